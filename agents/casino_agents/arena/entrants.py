"""The agents in a tournament: their labels, and how they reach another process."""

import copy
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, cast

import cloudpickle

from casino_agents.common.fingerprints import Fingerprint
from casino_agents.common.plugins import one_line
from casino_agents.common.versions import UNPINNED, Pins
from casino_agents.players.composite import leaves_of
from casino_agents.players.contracts import Agent, moves_in_batches
from casino_agents.players.fingerprints import fingerprint_of
from casino_agents.players.naming import as_sent, expanded, pinned, stage_of
from casino_agents.players.pinning import make_pinned, with_pinned_policy
from casino_agents.players.registry import Entry, as_agent, label_of, name_of
from casino_env import CasinoError
from casino_env.lowlevel import shown

Entries = Entry | Iterable[Entry] | Mapping[str, Entry]

_WITHOUT_PICKLE = "enter it by name, or use one worker"


class Entrant(NamedTuple):
    label: str
    name: str | None
    """The lasting name that `make_agent` made it from, or None if it came as an object."""
    source: Agent | str | bytes
    """The agent itself, or once packed its name or its pickle."""
    pins: Pins = UNPINNED

    @property
    def agent(self) -> Agent:
        source = self.source
        return _unpack(source, self.pins) if isinstance(source, str | bytes) else source

    def fingerprint(self) -> Fingerprint:
        return fingerprint_of(self.name, self.agent)

    def packed(self, *, for_cluster: bool = False) -> "Entrant":
        """The same entrant as plain data. Lambdas and a notebook's classes travel too."""
        if self.name:
            return self._replace(source=as_sent(self.name) if for_cluster else self.name)
        try:
            return self._replace(source=cloudpickle.dumps(self.source))
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"can't send {self.label!r} to a worker ({one_line(error)}); {_WITHOUT_PICKLE}"
            ) from error


def agents_of(entrants: Iterable[Entrant]) -> dict[str, Agent]:
    """Return their agents, by label."""
    return {entrant.label: entrant.agent for entrant in entrants}


def is_yardstick(entrant: Entrant) -> bool:
    return moves_in_batches(agent := entrant.agent) and agent.is_yardstick


@lru_cache(maxsize=16)
def _unpack(source: str | bytes, pins: Pins) -> Agent:
    if isinstance(source, str):
        return make_pinned(source, pins)
    try:
        return cast(Agent, cloudpickle.loads(source))
    except (Exception, SystemExit) as error:
        raise CasinoError(
            f"a worker can't rebuild an agent ({one_line(error)}); {_WITHOUT_PICKLE}"
        ) from error


def enter(
    groups: Iterable[Entries], taken: Iterable[str] = (), pins: Pins = UNPINNED
) -> list[Entrant]:
    """An entrant for each agent, with a label that differs from the others and from `taken`."""
    entrants, labels = [], set(taken)
    for group in groups:
        for wish, entry in _labelled(group):
            if not isinstance(wish, str) or not wish:
                raise CasinoError(f"an agent's label or name must be some text, not {shown(wish)}")
            label, number = wish, 1
            while label in labels:
                number += 1
                label = f"{wish} #{number}"
            labels.add(label)
            entrants.append(_entrant(label, entry, pins))
    return entrants


def enter_one(entry: Entry, pins: Pins = UNPINNED) -> Entrant:
    return _entrant(label_of(entry), entry, pins)


def is_group(given: object) -> bool:
    """Whether it holds entries, and is not one itself."""
    is_one = hasattr(given, "choose") or isinstance(given, str | bytes)
    return isinstance(given, Iterable) and not is_one


def _labelled(group: Any) -> Iterable[tuple[Any, Any]]:
    group = group if is_group(group) else [group]
    if not isinstance(group, Mapping):
        return [(label_of(one), one) for entry in group for one in _snapshots(entry) or [entry]]
    labelled: list[tuple[Any, Any]] = []
    for label, entry in group.items():
        labelled += [
            (f"{label}@{stage.steps}", name)
            for name in _snapshots(entry)
            if (stage := stage_of(name))
        ] or [(label, entry)]
    return labelled


def _snapshots(entry: Any) -> list[str]:
    """The names that it stands for, if it has "@all"."""
    name = name_of(entry)
    return names if name and (names := expanded(name)) != [name] else []


def _entrant(label: str, entry: Any, pins: Pins) -> Entrant:
    if name := name_of(entry):
        agent = make_pinned(name := pinned(name, pins.agents), pins)
    else:
        agent = with_pinned_policy(as_agent(entry, label), pins)
    for leaf in leaves_of(agent):
        try:
            if not moves_in_batches(leaf):
                copy.deepcopy(leaf)
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"each seat needs its own copy of {label!r}, but copying fails "
                f"({one_line(error)}); give it a __deepcopy__ that shares what can't be copied"
            ) from error
    return Entrant(label, name, agent, pins)
