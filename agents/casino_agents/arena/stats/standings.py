"""The figures of a tournament, worked out from its matches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.conditions import Conditions
from casino_agents.arena.matches import UnitResult
from casino_agents.arena.stats.intervals import (
    Interval,
    Margin,
    largest_margin,
    mean_a_round,
    rate_interval,
)
from casino_agents.arena.stats.meta_game import max_entropy_nash
from casino_agents.arena.stats.ratings import Rating, rate
from casino_agents.arena.tally import SHUFFLE_COUNTS
from casino_agents.common.fingerprints import Fingerprints, note_on
from casino_agents.common.versions import Pins
from casino_agents.players.learned import Lineup
from casino_agents.players.naming import stage_of
from casino_agents.players.text.agent import Replies
from casino_env import CasinoError
from casino_env.lowlevel import SOURCES, Array, require_choice

_MAX_FAULTS = 10  # for each agent

Pairing = tuple[str, str]


class Pair(NamedTuple):
    """How `a` did against `b`, or with more than two sides against a table of `b`s."""

    a: str
    b: str
    matches: int
    wins: int
    draws: int
    """Matches that nobody won."""
    forfeits: int
    """Matches that either agent lost by a fault."""
    win_rate: float
    """`wins / matches`."""
    win_rate_ci: Interval
    margin: float | None
    """The points a round by which `a` leads the mean of the other sides, if any was finished."""
    margin_ci: Interval | None


class Habits(NamedTuple):
    """What a side played by this agent does in a mean round, over all its pairings.

    The figures are None for an agent that finished no round.
    """

    agent: str
    points: dict[str, float | None]
    """By source."""
    captures: float | None
    builds: float | None
    steals: float | None
    """Its moves that capture or take over another side's build."""
    robbed: float | None
    """Other sides' moves that capture or take over its build."""


class Provenance(NamedTuple):
    """What a reader needs to know to get the same results, beside the conditions."""

    package_version: str | None
    pins: Pins
    benchmark: dict[str, Any] | None
    """Its `version`, and whether the results are `official`. None for any other tournament."""
    lineup: Lineup = Lineup()
    fingerprints: Fingerprints = {}  # noqa: RUF012 (it is never changed)
    """By label. An agent that entered as an object has one only if there is a folder."""
    changes: tuple[str, ...] = ()
    """The changes of agents across which the folder's matches were combined."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "package_version": self.package_version,
            **self.pins.as_dict(),
            "benchmark": self.benchmark,
        }

    def note(self) -> str:
        """Return the sentences that every table carries about policies, games and changes."""
        return f"{self.lineup.note()} {note_on(self.changes)}".strip()

    def __str__(self) -> str:
        words = f"casino-env {self.package_version or '(not installed)'}"
        if self.benchmark:
            mark = "official" if self.benchmark["official"] else "unofficial"
            words = f"Casino benchmark, version {self.benchmark['version']}: {mark}; {words}"
        return f"{words}, with {' and '.join(self.pins.agents)}"


class Standings:
    def __init__(
        self,
        conditions: Conditions,
        agents: Mapping[str, str | None],
        outcomes: Mapping[Pairing, Sequence[UnitResult]],
        anchors: Mapping[str, float],
        provenance: Provenance,
    ) -> None:
        self.provenance, self.names = provenance, dict(agents)
        """By label, the name that each agent was made from, or None for an object."""
        self.stages = {
            label: at for label, name in agents.items() if name and (at := stage_of(name))
        }
        self.policies, self.other_games = provenance.lineup
        self.changes = provenance.changes
        self.conditions, self.agents, self.anchors = conditions, tuple(agents), dict(anchors)
        self._counts = {pairing: _joined(parts) for pairing, parts in outcomes.items()}
        self._tallies: dict[str, Counter[str]] = {agent: Counter() for agent in agents}
        faults = []
        for pairing, parts in outcomes.items():
            for outcome in parts:
                faults += outcome.faults
                for agent, tally in zip(pairing, outcome.tallies, strict=True):
                    self._tallies[agent].update(tally)
        by_agent = ([fault for fault in faults if fault.agent == agent] for agent in agents)
        self.faults = [fault for own in by_agent for fault in own[:_MAX_FAULTS]]
        self.pairs = [self.pair(*pairing) for pairing in outcomes]

    def met(self, a: str, b: str) -> bool:
        """Whether `pair(a, b)` exists."""
        return (a, b) in self._counts or (self.conditions.sides == 2 and (b, a) in self._counts)

    def pair(self, a: str, b: str) -> Pair:
        """The result of `a` against `b`, in whichever order the two were entered."""
        for label in (a, b):
            require_choice("agent", label, self.agents)
        if not self.met(a, b):
            raise CasinoError(f"{a!r} did not play against {b!r}")
        mirrored = (a, b) not in self._counts
        counts = self._counts[(b, a) if mirrored else (a, b)]
        wins, matches = counts["losses" if mirrored else "wins"], self.conditions.matches
        return Pair(
            a,
            b,
            matches,
            int(wins.sum()),
            matches - int(counts["wins"].sum() + counts["losses"].sum()),
            int(counts["forfeits"].sum()),
            int(wins.sum()) / matches,
            rate_interval(wins, self.conditions.sides),
            *self._margin(-counts["lead"] if mirrored else counts["lead"], counts["rounds"]),
        )

    def _margin(self, lead: Array, rounds: Array) -> Margin:
        most = largest_margin(self.conditions.rules)
        return mean_a_round(lead / (self.conditions.sides - 1), rounds, most)

    @cached_property
    def ratings(self) -> list[Rating]:
        """Best first."""
        sides = self.conditions.sides
        wins, losses = self._stacked("wins"), self._stacked("losses")
        return rate(list(self._counts), wins + (sides - wins - losses) / sides, sides, self.anchors)

    @property
    def margins(self) -> Array | None:
        """[a, b] is the margin of `agents[a]` against `agents[b]`, if two sides played them all."""
        margins = np.zeros((len(self.agents),) * 2)
        for (row, a), (column, b) in combinations(enumerate(self.agents), 2):
            is_known = self.conditions.sides == 2 and self.met(a, b)
            if (margin := self.pair(a, b).margin if is_known else None) is None:
                return None
            margins[row, column], margins[column, row] = margin, 0 - margin
        return margins

    @cached_property
    def nash_mixture(self) -> dict[str, float] | None:
        """By agent: its weight in the most even of the mixtures that none beats by `margins`."""
        if (margins := self.margins) is None:
            return None
        return dict(zip(self.agents, max_entropy_nash(margins).tolist(), strict=True))

    @property
    def dealer_edge(self) -> Margin:
        """The points a round by which the dealer's side leads, and their interval."""
        return self._margin(self._stacked("dealer_lead").sum(0), self._stacked("rounds").sum(0))

    def _stacked(self, name: str) -> Array:
        return np.array([counts[name] for counts in self._counts.values()])

    @property
    def habits(self) -> list[Habits]:
        habits = []
        for agent, tally in self._tallies.items():
            points = {source: _mean(tally[source], tally["rounds"]) for source in SOURCES}
            moves = (_mean(tally[name], tally["rounds"]) for name in Habits._fields[2:])
            habits.append(Habits(agent, points, *moves))
        return habits

    @property
    def replies(self) -> dict[str, Replies]:
        """For each agent that is, or has in it, a `TextAgent`."""
        return replies_in(self._tallies)

    @property
    def seconds_per_move(self) -> dict[str, float | None]:
        """By agent. These are the only figures that differ from run to run."""
        return {
            agent: _mean(tally["seconds"], tally["timed_moves"])
            for agent, tally in self._tallies.items()
        }


def replies_in(tallies: Mapping[str, Counter[str]]) -> dict[str, Replies]:
    """Return the counts of replies, for each agent whose tally shows that it was prompted."""
    return {
        agent: Replies(*(tally[name] for name in Replies._fields))
        for agent, tally in tallies.items()
        if tally["prompts"]
    }


def _mean(total: float, count: float) -> float | None:
    return total / count if count else None


def _joined(outcomes: Sequence[UnitResult]) -> dict[str, Array]:
    return {
        name: np.concatenate([one.by_shuffle[name] for one in outcomes]) for name in SHUFFLE_COUNTS
    }
