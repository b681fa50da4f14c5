"""What a tournament found."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casino_agents.arena import tables
from casino_agents.arena.conditions import Conditions
from casino_agents.arena.intervals import Interval, Margin, mean_a_round, rate_interval
from casino_agents.arena.matches import Outcome
from casino_agents.arena.ratings import Rating, rate
from casino_agents.arena.tally import DEAL_COUNTS
from casino_env.errors import CasinoError, require_choice
from casino_env.rules.scoring import SOURCES
from casino_env.rules.state import Array

if TYPE_CHECKING:
    from rich.console import RenderableType

RESULTS_VERSION = 1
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
    pinned_agents: tuple[str, ...]
    benchmark: dict[str, Any] | None
    """Its `version`, and whether the results are `official`. None for any other tournament."""

    def __str__(self) -> str:
        words = f"casino-env {self.package_version or '(not installed)'}"
        if self.benchmark:
            mark = "official" if self.benchmark["official"] else "unofficial"
            words = f"Casino benchmark, version {self.benchmark['version']}: {mark}; {words}"
        return f"{words}, with {' and '.join(self.pinned_agents)}"


class Results:
    """The outcome of `evaluate`. It shows itself as a cross-table. See docs/arena.md."""

    def __init__(
        self,
        conditions: Conditions,
        agents: Sequence[str],
        outcomes: Mapping[Pairing, Sequence[Outcome]],
        anchors: Mapping[str, float],
        provenance: Provenance,
    ) -> None:
        self.provenance = provenance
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
        rules = self.conditions.rules
        # Ten points for cards, aces and casinos; a sweep takes at least two of the 52 cards.
        most = 10.0 + (14 if rules.spade_scoring else rules.spades_points) + 26 * rules.sweeps
        return mean_a_round(lead / (self.conditions.sides - 1), rounds, most)

    @cached_property
    def ratings(self) -> list[Rating]:
        """Best first."""
        sides = self.conditions.sides
        wins, losses = self._stacked("wins"), self._stacked("losses")
        return rate(list(self._counts), wins + (sides - wins - losses) / sides, sides, self.anchors)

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
    def seconds_per_move(self) -> dict[str, float | None]:
        """By agent. These are the only figures that differ from run to run."""
        return {
            agent: _mean(tally["seconds"], tally["timed_moves"])
            for agent, tally in self._tallies.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes."""
        edge, edge_ci = self.dealer_edge
        return {
            "version": RESULTS_VERSION,
            **self.provenance._asdict(),
            **self.conditions.as_dict(),
            "agents": list(self.agents),
            "pairs": [pair._asdict() for pair in self.pairs],
            "anchors": self.anchors,
            "ratings": [rating._asdict() for rating in self.ratings],
            "habits": [habits._asdict() for habits in self.habits],
            "dealer_edge": edge,
            "dealer_edge_ci": edge_ci,
            "faults": [fault._asdict() for fault in self.faults],
            "seconds_per_move": self.seconds_per_move,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """A row for each of `pairs`."""
        return tables.pairs_csv(self.pairs)

    def to_html(self) -> str:
        """A self-contained page with every table, a heat map and a ratings plot."""
        from casino_agents.arena.report import report  # loads matplotlib

        return report(self)

    def __rich__(self) -> "RenderableType":
        return tables.cross_table(self).__rich__()

    def _repr_html_(self) -> str:
        return tables.cross_table(self).html()

    def __repr__(self) -> str:
        return tables.cross_table(self).text()


def _mean(total: float, count: float) -> float | None:
    return total / count if count else None


def _joined(outcomes: Sequence[Outcome]) -> dict[str, Array]:
    return {name: np.concatenate([one.by_deal[name] for one in outcomes]) for name in DEAL_COUNTS}
