"""Telling whether an agent is still the one that played a folder's matches.

Our own agents are known by a version and networks by their weights. Where that can't settle it,
some of the stored matches are played again.
"""

import ast
import hashlib
import inspect
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from pprint import pformat
from typing import NamedTuple

from casino_agents.arena.entrants import Entrant, is_quick
from casino_agents.arena.executors import open_executor
from casino_agents.arena.log import Identity
from casino_agents.arena.matches import Outcome, Unit, play_unit
from casino_agents.players.registry import FROM_WEIGHTS, built_in, split_options
from casino_env.errors import warn

# The rounds to play again, in whole deals: many where a batch pays, few where a move takes long.
_QUICK_ROUNDS, _SLOW_ROUNDS = 1024, 8
_NOTICE_SECONDS = 3.0
_TIMES = ("seconds", "timed_moves")


def identity_of(entrant: Entrant) -> Identity:
    """`replay` marks an agent with a user's code in it, which may load or import anything."""
    if entrant.name is None:
        return {"replay": True}
    source, options = split_options(entrant.name)
    identity: Identity = {"options": pformat(options)}
    if own := built_in(source):
        files = sorted(own.weights.glob("*.safetensors")) if own.weights else []
        return identity | {"agent": source, "version": own.version, "weights": _weights(files)}
    if Path(source).exists():
        identity |= {"version": FROM_WEIGHTS.version, "weights": _weights([Path(source)])}
        return identity | {"replay": "network" in options}
    place, _, name = source.rpartition(":")
    return identity | {"agent": name, "code": _code(place, entrant), "replay": True}


def _weights(paths: Sequence[Path]) -> list[str]:
    if not paths:
        return []
    from casino_agents.networks.weights import weights_digest  # loads torch

    return list(map(weights_digest, paths))


def _code(place: str, entrant: Entrant) -> list[str]:
    """The user's files that name and define it. An edit there may change only a rare move."""
    files = {Path(place)} if place.endswith(".py") else set()
    for holder in (sys.modules.get(place), inspect.getmodule(type(entrant.agent))):
        if holder and holder.__name__.partition(".")[0] not in ("casino_env", "casino_agents"):
            files.add(Path(getattr(holder, "__file__", None) or ""))
    digests = set()
    for file in files:
        with suppress(OSError, SyntaxError, ValueError):
            plain = ast.unparse(ast.parse(file.read_bytes()))  # without comments and layout
            digests.add(hashlib.sha256(plain.encode()).hexdigest()[:16])
    return sorted(digests)


class Stored(NamedTuple):
    """A unit with today's agents in it, and how it came out when it was stored."""

    unit: Unit
    outcome: Outcome

    @property
    def labels(self) -> set[str]:
        return {self.unit.a.label, self.unit.b.label}

    @property
    def is_quick(self) -> bool:
        return is_quick(self.unit.a) and is_quick(self.unit.b)


def changed_agents(doubted: Set[str], stored: Sequence[Stored]) -> Set[str]:
    """Labels of which at least one now plays otherwise, or none. `stored` has a unit a pairing."""
    unchecked = set(doubted)
    # First the pairings that can blame only one agent, and of those the quick ones.
    in_order = sorted(stored, key=lambda one: (len(one.labels & doubted), not one.is_quick))
    with _notice_if_slow(), open_executor(1):
        for one in in_order:
            if one.labels & unchecked and (is_same := _plays_the_same(one)) is not None:
                if not is_same:
                    return _narrowed(one.labels & doubted, in_order)
                unchecked -= one.labels
    for label in sorted(unchecked):
        warn(f"can't tell whether {label!r} has changed, as its matches don't repeat under a seed")
    return set()


def _narrowed(suspects: Set[str], stored: Sequence[Stored]) -> Set[str]:
    """Of two suspects, one that plays otherwise against a third agent too, or else both."""
    for one in stored if len(suspects) > 1 else ():
        if len(one.labels & suspects) == 1 and _plays_the_same(one) is False:
            return one.labels & suspects
    return suspects


def _plays_the_same(stored: Stored) -> bool | None:
    """None if the agents don't repeat even themselves."""
    unit, outcome = stored
    wanted = _QUICK_ROUNDS if stored.is_quick else _SLOW_ROUNDS
    enough = 1 + sum(rounds < wanted for rounds in accumulate(outcome.by_deal["rounds"]))
    # Without digests of the moves, only the counts of a whole unit tell enough.
    few = unit._replace(deals=unit.deals[:enough]) if outcome.digests else unit
    if _agree(again := play_unit(few), outcome):
        return True
    if not _agree(again, play_unit(few)):
        return None
    # A policy may round differently in a batch of another size.
    return stored.is_quick and few.deals != unit.deals and _agree(play_unit(unit), outcome)


def _agree(again: Outcome, stored: Outcome) -> bool:
    if stored.digests:
        return stored.digests[: len(again.digests)] == again.digests
    # Version 1 counted the moves of a forfeited round too.
    counts_agree = bool(stored.faults) or all(map(_same_counts, again.tallies, stored.tallies))
    return again.by_deal == stored.by_deal and counts_agree


def _same_counts(one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    return all(one[name] == other[name] for name in one.keys() & other.keys() - {*_TIMES})


@contextmanager
def _notice_if_slow() -> Iterator[None]:
    words = "casino: playing a few stored matches again, to see that the agents haven't changed"
    timer = threading.Timer(_NOTICE_SECONDS, lambda: print(words, file=sys.stderr))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
