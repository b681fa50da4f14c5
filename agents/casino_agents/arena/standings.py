"""The figures of a tournament, worked out from its matches, and their tables."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.entrants import Conditions
from casino_agents.arena.matches import SHUFFLE_COUNTS, UnitResult
from casino_agents.arena.statistics import (
    Interval,
    Margin,
    Rating,
    fit_ratings,
    max_entropy_nash,
    mean_per_round,
    win_rate_interval,
)
from casino_agents.common.fingerprints import Fingerprints, note_on
from casino_agents.common.tables import Row, Table, to_csv, with_split_intervals
from casino_agents.common.versions import Pins
from casino_agents.players.learned import Lineup
from casino_agents.players.spec import AgentSpec
from casino_agents.players.text import Replies
from casino_env import CasinoError
from casino_env.arrays import Array
from casino_env.errors import require_choice
from casino_env.rules.play import SOURCES, max_round_points

# The figures of a tournament, worked out from its matches.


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
        agents: Mapping[str, AgentSpec],
        outcomes: Mapping[Pairing, Sequence[UnitResult]],
        anchors: Mapping[str, float],
        provenance: Provenance,
    ) -> None:
        self.provenance, self.names = (
            provenance,
            {label: spec.name for label, spec in agents.items()},
        )
        """By label, the name that each agent was made from, or None for an object."""
        self.stages = {label: spec.stage for label, spec in agents.items() if spec.stage}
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
            win_rate_interval(wins, self.conditions.sides),
            *self._margin(-counts["lead"] if mirrored else counts["lead"], counts["rounds"]),
        )

    def _margin(self, lead: Array, rounds: Array) -> Margin:
        most = max_round_points(self.conditions.rules)
        return mean_per_round(lead / (self.conditions.sides - 1), rounds, most)

    @cached_property
    def ratings(self) -> list[Rating]:
        """Best first."""
        sides = self.conditions.sides
        wins, losses = self._stacked("wins"), self._stacked("losses")
        return fit_ratings(
            list(self._counts), wins + (sides - wins - losses) / sides, sides, self.anchors
        )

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


# The tables in which results are shown.


_NARROWEST_COLUMN = 15
_SOURCE_HEADINGS = ("cards", "spades", "TD", "2S", "aces", "sweeps")


def cross_table(results: Standings) -> Table:
    agents = results.agents
    rows: list[Row] = [
        [a, *(_cell(results.pair(a, b)) if results.met(a, b) else "" for b in agents)]
        for a in agents
    ]
    note = _legend(results, "The row's", "the column")
    return Table(str(results.conditions), ["", *agents], rows, note)


def pairs_table(results: Standings) -> Table:
    """The cross-table's figures, for a screen that is too narrow for it."""
    rows: list[Row] = [[pair.a, pair.b, *_cell(pair)] for pair in results.pairs]
    note = _legend(results, "The first agent's", "the second")
    return Table(str(results.conditions), ["", "against", "win rate", "margin"], rows, note)


def _legend(results: Standings, whose: str, whom: str) -> str:
    others = results.conditions.sides - 1
    against = whom if others == 1 else f"{others} of {whom}"
    note = f"{whose} win rate and margin a round against {against}, with 95% intervals."
    for what in ("draws", "forfeits"):
        if count := sum(getattr(pair, what) for pair in results.pairs):
            note += f" {what.title()}: {count:,}."
    return f"{note} {results.provenance.note()}".strip()


def _cell(pair: Pair) -> tuple[str, str]:
    low, high = pair.win_rate_ci
    return (
        f"{pair.win_rate:.1%} ({100 * low:.1f}-{100 * high:.1f})",
        with_reach(pair.margin, pair.margin_ci),
    )


def with_reach(margin: float | None, interval: Interval | None) -> str:
    if margin is None or interval is None:
        return ""
    return f"{margin:+z.2f} ±{max(interval.high - margin, margin - interval.low):.2f}"


def rating_cells(rating: Rating) -> list[str]:
    low, high = rating.elo_ci
    return [rating.agent, f"{rating.elo:+z.0f}", f"{low:+z.0f} to {high:+z.0f}" * (low < high)]


def ratings_table(results: Standings) -> Table:
    fixed = ", ".join(f"{agent} at {elo:z.0f}" for agent, elo in results.anchors.items())
    header, note = ["", "Elo", "95% interval"], f"Bradley-Terry, with {fixed}."
    rows = {rating.agent: rating_cells(rating) for rating in results.ratings}
    if (margins := results.margins) is not None and (mixture := results.nash_mixture):
        header += ["Nash weight", "v the mixture"]
        note += " No agent has a positive margin against the mixture with these Nash weights."
        for agent, margin in zip(mixture, margins @ list(mixture.values()), strict=True):
            rows[agent] += [f"{mixture[agent]:.2f}", f"{margin:+z.2f}"]
    return Table("Ratings", header, list(rows.values()), note)


def points_table(results: Standings) -> Table:
    rows: list[Row] = [
        [agent, *map(_figure, [*points.values(), _total(points.values())])]
        for agent, points, *_ in results.habits
    ]
    edge = with_reach(*results.dealer_edge)
    note = f"The dealer's edge is {edge} points a round." if edge else "No round was finished."
    return Table("Points a round", ["", *_SOURCE_HEADINGS, "total"], rows, note)


def habits_table(results: Standings) -> Table:
    seconds = results.seconds_per_move
    rows: list[Row] = [
        [agent, *map(_figure, counts), _duration(seconds[agent])]
        for agent, _, *counts in results.habits
    ]
    header = ["", "captures", "builds", "steals", "robbed", "time a move"]
    return Table("Moves a round", header, rows)


def replies_table(replies: Mapping[str, Replies]) -> Table:
    rows: list[Row] = [
        [agent, *(f"{count:,}" for count in counts)] for agent, counts in replies.items()
    ]
    header = ["", "prompts", "unreadable", "illegal", "moves given up"]
    return Table("Replies", header, rows, "A move is given up when every try for it has failed.")


def _total(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None


def _figure(figure: float | None) -> str:
    return "" if figure is None else f"{figure:.2f}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


def all_tables(results: Standings, width: float = math.inf) -> list[Table]:
    """Every table, for a screen of `width` characters."""
    pairings = (
        cross_table if _NARROWEST_COLUMN * (len(results.agents) + 1) <= width else pairs_table
    )
    others = [kind(results) for kind in (ratings_table, points_table, habits_table)]
    others.append(replies_table(results.replies))
    return [pairings(results), *(one.with_note(caption(results)) for one in others if one.rows)]


def caption(results: Standings) -> str:
    """Return the sentences that name the game and the policies under a table or a picture."""
    return f"The game is {results.conditions.game}. {results.provenance.note()}".strip()


def pairs_csv(results: Standings) -> str:
    conditions, rows = results.conditions, []
    for pair in results.pairs:
        row = with_split_intervals(pair._asdict())
        row |= {"rules": str(conditions.rules), "players": conditions.players}
        for side, label in ("a", pair.a), ("b", pair.b):
            row[f"{side}_policy"] = results.policies.get(label)
            row[f"{side}_other_game"] = results.other_games.get(label)
        rows.append(row | {"changes": "; ".join(results.changes)})
    return to_csv(rows)
