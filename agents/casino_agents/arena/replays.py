"""Upgrading a log of version 1, which has no fingerprints, by playing stored matches again."""

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import NamedTuple

from casino_agents.arena.matches import Unit, UnitResult, play_unit
from casino_agents.players.composite import is_quick

_NOTICE_SECONDS = 3.0
_TIMES = ("seconds", "timed_moves")


class Stored(NamedTuple):
    """A unit with today's agents in it, and how it came out when it was stored."""

    unit: Unit
    outcome: UnitResult

    @property
    def labels(self) -> set[str]:
        return {self.unit.a.label, self.unit.b.label}

    @property
    def is_quick(self) -> bool:
        return is_quick(self.unit.a.agent) and is_quick(self.unit.b.agent)


class Verdict(NamedTuple):
    changed: Set[str]
    """Labels of which at least one now plays otherwise."""
    unchecked: Set[str]
    """Those with no pairing that repeats under a seed."""


def replay(doubted: Set[str], stored: Sequence[Stored]) -> Verdict:
    """`stored` has a unit for each pairing."""
    unchecked = set(doubted)
    # First the pairings that can blame only one agent, and of those the quick ones.
    in_order = sorted(stored, key=lambda one: (len(one.labels & doubted), not one.is_quick))
    with _notice_if_slow():
        for one in in_order:
            if one.labels & unchecked and (is_same := _plays_the_same(one)) is not None:
                if not is_same:
                    return Verdict(_narrowed(one.labels & doubted, in_order), set())
                unchecked -= one.labels
    return Verdict(set(), unchecked)


def _narrowed(suspects: Set[str], stored: Sequence[Stored]) -> Set[str]:
    """Of two suspects, one that plays otherwise against a third agent too, or else both."""
    for one in stored if len(suspects) > 1 else ():
        if len(one.labels & suspects) == 1 and _plays_the_same(one) is False:
            return one.labels & suspects
    return suspects


def _plays_the_same(stored: Stored) -> bool | None:
    """None if the agents don't repeat even themselves."""
    if _agree(again := play_unit(stored.unit), stored.outcome):
        return True
    return False if _agree(again, play_unit(stored.unit)) else None


def _agree(again: UnitResult, stored: UnitResult) -> bool:
    if stored.digests:
        return stored.digests == again.digests
    # Version 1 counted the moves of a forfeited round too.
    counts_agree = bool(stored.faults) or all(map(_same_counts, again.tallies, stored.tallies))
    return again.by_shuffle == stored.by_shuffle and counts_agree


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
