"""The agents in a tournament: their labels, and how they reach another process."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import cloudpickle

from casino_agents.common.plugins import one_line
from casino_agents.common.versions import lasting_name
from casino_agents.parallel.bundle import with_relative_paths
from casino_agents.players.contracts import Agent, moves_in_batches
from casino_agents.players.registry import make_agent
from casino_env import CasinoError
from casino_env.lowlevel import shown

Entry = str | os.PathLike[str] | Agent
Entries = Entry | Iterable[Entry] | Mapping[str, Entry]

_WITHOUT_PICKLE = "enter it by name, or use one worker"


class Entrant(NamedTuple):
    label: str
    name: str | None
    """The lasting name that `make_agent` made it from, or None if it came as an object."""
    source: Agent | str | bytes
    """The agent itself, or once packed its name or its pickle."""

    @property
    def agent(self) -> Agent:
        return _unpack(self.source) if isinstance(self.source, str | bytes) else self.source

    def packed(self, *, for_cluster: bool = False) -> "Entrant":
        """The same entrant as plain data. Lambdas and a notebook's classes travel too."""
        if self.name:
            return self._replace(
                source=with_relative_paths(self.name) if for_cluster else self.name
            )
        try:
            return self._replace(source=cloudpickle.dumps(self.source))
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"can't send {self.label!r} to a worker ({one_line(error)}); {_WITHOUT_PICKLE}"
            ) from error


def is_quick(entrant: Entrant) -> bool:
    return moves_in_batches(agent := entrant.agent) and agent.is_quick


def is_yardstick(entrant: Entrant) -> bool:
    return moves_in_batches(agent := entrant.agent) and agent.is_yardstick


@lru_cache(maxsize=16)
def _unpack(source: str | bytes) -> Agent:
    if isinstance(source, str):
        return make_agent(source)
    try:
        return cast(Agent, cloudpickle.loads(source))
    except (Exception, SystemExit) as error:
        raise CasinoError(
            f"a worker can't rebuild an agent ({one_line(error)}); {_WITHOUT_PICKLE}"
        ) from error


def enter(
    groups: Iterable[Entries], taken: Iterable[str] = (), pins: Sequence[str] = ()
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


def _labelled(group: Any) -> Iterable[tuple[Any, Any]]:
    if (
        hasattr(group, "choose")
        or isinstance(group, str | bytes)
        or not isinstance(group, Iterable)
    ):
        group = [group]
    if isinstance(group, Mapping):
        return group.items()
    return [(_name(entry) or type(entry).__name__, entry) for entry in group]


def _name(entry: Any) -> str | None:
    return os.fspath(entry) if isinstance(entry, str | os.PathLike) else None


def _entrant(label: str, entry: Any, pins: Sequence[str]) -> Entrant:
    if name := _name(entry):
        name = lasting_name(name, pins)
    agent = entry if name is None else make_agent(name)
    if isinstance(agent, type):
        raise CasinoError(f"{agent.__name__} is a class; enter an instance, {agent.__name__}()")
    if not callable(getattr(agent, "choose", None)):
        advice = "wrap a policy in PolicyAgent" if callable(agent) else "give a name or an agent"
        raise CasinoError(f"{label!r} is no agent: it has no method choose(view); {advice}")
    if not moves_in_batches(agent):
        try:
            copy.deepcopy(agent)
        except (Exception, SystemExit) as error:
            raise CasinoError(
                f"each seat needs its own copy of {label!r}, but copying fails "
                f"({one_line(error)}); give it a __deepcopy__ that shares what can't be copied"
            ) from error
    return Entrant(label, name, agent)
