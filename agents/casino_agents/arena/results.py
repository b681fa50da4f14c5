"""What `evaluate` returns: a tournament's figures, worked out from its matches, and their tables.

`statistics.py` has the mathematics, and `report.py` renders the pictures and the HTML page.
"""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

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
from casino_agents.common.names import Pins
from casino_agents.common.tables import Row, Table, Tabular, to_csv, with_split_intervals
from casino_agents.players.learned import Lineup
from casino_agents.players.spec import AgentSpec
from casino_agents.players.text import Replies
from casino_env import CasinoError
from casino_env.arrays import Float64Array, IntArray
from casino_env.errors import require_choice
from casino_env.rules.play import SOURCES, max_round_points

if TYPE_CHECKING:
    from casino_agents.arena.report import Chart

RESULTS_VERSION = 2
RESULTS_FILE = "results.json"

_MAX_FAULTS = 10  # for each agent
_MOVE_COUNTS = ("captures", "builds", "steals", "robbed")
_SOURCE_HEADINGS = ("cards", "spades", "TD", "2S", "aces", "sweeps")
_CROSS_TABLE_COLUMN = 15  # the least width of a column, in characters

Pairing = tuple[str, str]
"""The labels of two agents that meet."""


class Pair(NamedTuple):
    """How `a` did against `b`, or with more than two sides against a table of `b`s.

    Args:
        a: The label of the agent whose result this is.
        b: The label of its opponent.
        matches: The matches that they played.
        wins: The matches that `a` won.
        draws: The ties, which are the matches that nobody won.
        forfeits: The matches that either agent lost by a fault.
        win_rate: `wins / matches`.
        win_rate_ci: The 95% interval of the win rate.
        margin: The points a round by which `a` leads the mean of the other sides, or None if no
            round was finished.
        margin_ci: The 95% interval of the margin, or None if there is no margin.
    """

    a: str
    b: str
    matches: int
    wins: int
    draws: int
    forfeits: int
    win_rate: float
    win_rate_ci: Interval
    margin: float | None
    margin_ci: Interval | None


class Habits(NamedTuple):
    """What a side played by one agent does in a mean round, over all of that agent's pairings.

    The figures are None for an agent that finished no round.

    Args:
        agent: The agent's label.
        points: Its points, by their source, such as "aces".
        captures: Its moves that capture.
        builds: Its moves that build.
        steals: Its moves that capture or take over another side's build.
        robbed: Other sides' moves that capture or take over its build.
    """

    agent: str
    points: dict[str, float | None]
    captures: float | None
    builds: float | None
    steals: float | None
    robbed: float | None


class Provenance(NamedTuple):
    """What a reader needs to know to get the same results, beside the tournament's conditions."""

    package_version: str | None
    pins: Pins
    benchmark: dict[str, Any] | None
    """The benchmark's `version` and whether it is `official`, or None for another tournament."""
    lineup: Lineup
    fingerprints: Fingerprints
    """By label. An agent that entered as an object has one only if there is a folder."""
    changes: tuple[str, ...]
    """The changes of agents across which the folder's matches were combined."""

    def note(self) -> str:
        """Return the sentences that every table carries about policies, games and changes."""
        return f"{self.lineup.note()} {note_on(self.changes)}".strip()

    def __str__(self) -> str:
        words = f"casino-env {self.package_version or '(not installed)'}"
        if self.benchmark:
            mark = "official" if self.benchmark["official"] else "unofficial"
            words = f"Casino benchmark, version {self.benchmark['version']}: {mark}; {words}"
        return f"{words}, with {' and '.join(self.pins.agents)}"


class Results(Tabular):
    """The result of `evaluate`, which prints as a cross-table. See docs/arena.md.

    Args:
        conditions: The game, the seed and the number of matches, which all pairings share.
        agents: Each agent's spec, by its label.
        outcomes: For each pairing, the results of its units of work, in the order of the shuffles.
        anchors: The ratings that are held fixed, by label.
        provenance: The versions, policies and fingerprints behind the results.

    Attributes:
        agents: The labels, in the order in which they entered.
        names: By label, the name that each agent was made from, or None for an object.
        pairs: A `Pair` for each pairing.
        policies: By label, the policy that each network played.
        other_games: By label, the game that a network learned, if that is another.
        changes: The changes of agents across which matches were combined, as sentences.
        faults: Up to ten of each agent's forfeits.
    """

    def __init__(
        self,
        conditions: Conditions,
        agents: Mapping[str, AgentSpec],
        outcomes: Mapping[Pairing, Sequence[UnitResult]],
        anchors: Mapping[str, float],
        provenance: Provenance,
    ) -> None:
        self.conditions = conditions
        self.agents = tuple(agents)
        self.names = {label: spec.name for label, spec in agents.items()}
        self.anchors = dict(anchors)
        self.provenance = provenance
        self.policies = provenance.lineup.policies
        self.other_games = provenance.lineup.other_games
        self.changes = provenance.changes
        # For each pairing, a row for each shuffle whose unit was played with a `Measure`.
        self.measured = {
            pairing: [row for unit in units for row in unit.measured]
            for pairing, units in outcomes.items()
        }
        self._stages = {label: spec.stage for label, spec in agents.items() if spec.stage}
        # For each pairing and each of `SHUFFLE_COUNTS`, an array [shuffles].
        self._counts: dict[Pairing, dict[str, IntArray]] = {}
        self._tallies: dict[str, Counter[str]] = {agent: Counter() for agent in agents}
        faults = []
        for pairing, units in outcomes.items():
            self._counts[pairing] = {
                name: np.concatenate([unit.by_shuffle[name] for unit in units])
                for name in SHUFFLE_COUNTS
            }
            for unit in units:
                faults += unit.faults
                for agent, tally in zip(pairing, unit.tallies, strict=True):
                    self._tallies[agent].update(tally)
        by_agent = ([fault for fault in faults if fault.agent == agent] for agent in agents)
        self.faults = [fault for own in by_agent for fault in own[:_MAX_FAULTS]]
        self.pairs = [self.pair(*pairing) for pairing in outcomes]

    def met(self, a: str, b: str) -> bool:
        """Tell whether there is a result of one agent against another.

        Args:
            a: An agent's label.
            b: Its opponent's label.

        Returns:
            Whether `pair(a, b)` exists.
        """
        return (a, b) in self._counts or (self.conditions.sides == 2 and (b, a) in self._counts)

    def pair(self, a: str, b: str) -> Pair:
        """Return one agent's result against another, in whichever order the two were entered.

        Args:
            a: An agent's label.
            b: Its opponent's label.

        Returns:
            The win rate and the margin of `a`, with their intervals.

        Raises:
            CasinoError: If a label is unknown, or the two did not meet.
        """
        for label in (a, b):
            require_choice("agent", label, self.agents)
        if not self.met(a, b):
            raise CasinoError(f"{a!r} did not play against {b!r}")
        if (a, b) in self._counts:
            counts = self._counts[a, b]
            wins, losses, lead = counts["wins"], counts["losses"], counts["lead"]
        else:
            counts = self._counts[b, a]
            wins, losses, lead = counts["losses"], counts["wins"], -counts["lead"]
        matches = self.conditions.matches
        margin, margin_ci = self._margin(lead, counts["rounds"])
        return Pair(
            a=a,
            b=b,
            matches=matches,
            wins=int(wins.sum()),
            draws=matches - int(wins.sum() + losses.sum()),
            forfeits=int(counts["forfeits"].sum()),
            win_rate=int(wins.sum()) / matches,
            win_rate_ci=win_rate_interval(wins, self.conditions.sides),
            margin=margin,
            margin_ci=margin_ci,
        )

    @cached_property
    def ratings(self) -> list[Rating]:
        """Each agent's Elo rating with its interval, best first."""
        sides = self.conditions.sides
        wins = self._stacked("wins")
        ties = sides - wins - self._stacked("losses")
        return fit_ratings(list(self._counts), ties / sides + wins, sides, self.anchors)

    @property
    def margins(self) -> Float64Array | None:
        """The matrix [agents, agents] of each row's margin against each column.

        It is None unless the game has two sides, and every two agents finished a round.
        """
        margins = np.zeros((len(self.agents), len(self.agents)))
        for (row, a), (column, b) in combinations(enumerate(self.agents), 2):
            is_known = self.conditions.sides == 2 and self.met(a, b)
            margin = self.pair(a, b).margin if is_known else None
            if margin is None:
                return None
            margins[row, column] = margin
            margins[column, row] = 0 - margin  # never -0.0
        return margins

    @cached_property
    def nash_mixture(self) -> dict[str, float] | None:
        """Each agent's weight in the maximum-entropy Nash equilibrium of `margins`, if any."""
        if (margins := self.margins) is None:
            return None
        return dict(zip(self.agents, max_entropy_nash(margins).tolist(), strict=True))

    @property
    def dealer_edge(self) -> Margin:
        """The points a round by which the dealer's side leads, and their interval."""
        return self._margin(self._stacked("dealer_lead").sum(0), self._stacked("rounds").sum(0))

    @property
    def habits(self) -> list[Habits]:
        """Each agent's points and kinds of move in a mean round."""
        habits = []
        for agent, tally in self._tallies.items():
            points = {source: _ratio(tally[source], tally["rounds"]) for source in SOURCES}
            moves = {name: _ratio(tally[name], tally["rounds"]) for name in _MOVE_COUNTS}
            habits.append(Habits(agent, points, **moves))
        return habits

    @property
    def replies(self) -> dict[str, Replies]:
        """The counts of prompts and failed replies of each agent that is or holds a `TextAgent`."""
        return replies_in(self._tallies)

    @property
    def seconds_per_move(self) -> dict[str, float | None]:
        """Each agent's mean time for a move, which is the only figure that a rerun changes."""
        return {
            agent: _ratio(tally["seconds"], tally["timed_moves"])
            for agent, tally in self._tallies.items()
        }

    def _margin(self, lead: IntArray, rounds: IntArray) -> Margin:
        """Return a margin, from each shuffle's rounds and its lead summed over the other sides."""
        points = lead / (self.conditions.sides - 1)
        return mean_per_round(points, rounds, max_round_points(self.conditions.rules))

    def _stacked(self, name: str) -> IntArray:
        """Return one of `SHUFFLE_COUNTS` as an array [pairings, shuffles]."""
        return np.array([counts[name] for counts in self._counts.values()])

    # The reports.

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain data.

        Returns:
            The figures under the names of their attributes, and the tournament's settings.
        """
        edge, edge_ci = self.dealer_edge
        margins = self.margins
        return {
            "version": RESULTS_VERSION,
            "package_version": self.provenance.package_version,
            **self.provenance.pins.as_dict(),
            "benchmark": self.provenance.benchmark,
            **self.conditions.as_dict(),
            "agents": list(self.agents),
            "names": self.names,
            "policies": self.policies,
            "other_games": self.other_games,
            "changes": list(self.changes),
            "pairs": [pair._asdict() for pair in self.pairs],
            "anchors": self.anchors,
            "ratings": [rating._asdict() for rating in self.ratings],
            "margins": None if margins is None else margins.tolist(),
            "nash_mixture": self.nash_mixture,
            "habits": [habits._asdict() for habits in self.habits],
            "dealer_edge": edge,
            "dealer_edge_ci": edge_ci,
            "faults": [fault._asdict() for fault in self.faults],
            "replies": {agent: counts._asdict() for agent, counts in self.replies.items()},
            "seconds_per_move": self.seconds_per_move,
            "fingerprints": self.provenance.fingerprints,
        }

    def to_json(self) -> str:
        """Return the results as JSON.

        Returns:
            The text of `results.json`, which holds `to_dict()`.
        """
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """Return the pairings' results as CSV.

        Returns:
            The text of `pairs.csv`: a row for each of `pairs`, with the game and the policies.
        """
        rows = []
        for pair in self.pairs:
            row = with_split_intervals(pair._asdict())
            row |= {"rules": str(self.conditions.rules), "players": self.conditions.players}
            for side, label in ("a", pair.a), ("b", pair.b):
                row[f"{side}_policy"] = self.policies.get(label)
                row[f"{side}_other_game"] = self.other_games.get(label)
            rows.append(row | {"changes": "; ".join(self.changes)})
        return to_csv(rows)

    def to_html(self) -> str:
        """Return the results as a web page.

        Returns:
            The text of `report.html`, which has every table and picture and needs no other file.
        """
        from casino_agents.arena.report import html_page  # loads Matplotlib

        return html_page(str(self.provenance), self._charts, self.tables(), self.faults)

    def figures(self) -> dict[str, str]:
        """Render the win rates and the ratings as pictures.

        Returns:
            Each picture as SVG, by the name of its file.
        """
        return {chart.file_name: chart.svg.decode() for chart in self._charts}

    def tables(self) -> list[Table]:
        """Return the results as tables.

        Returns:
            The cross-table, the ratings, the points and the moves a round, and any replies.
        """
        return all_tables(self)

    def _shown(self) -> list[Table]:
        return [_cross_table(self)]

    @cached_property
    def _charts(self) -> list["Chart"]:
        from casino_agents.arena import report  # loads Matplotlib

        # The best comes first. Snapshots keep their own order, in which forgetting shows.
        agents = self.agents if self._stages else [rating.agent for rating in self.ratings]
        win_rates = np.array(
            [
                [self.pair(a, b).win_rate if self.met(a, b) else np.nan for b in agents]
                for a in agents
            ]
        )
        caption = _caption(self)
        charts = [
            report.win_rates_chart(agents, win_rates, self.conditions.sides, caption),
            report.ratings_chart(self.ratings, caption),
        ]
        if self._stages:
            charts.append(report.progress_chart(self.ratings, self._stages, caption))
        return charts


def replies_in(tallies: Mapping[str, Counter[str]]) -> dict[str, Replies]:
    """Return the counts of replies, for each agent whose tally shows that it was prompted."""
    return {
        agent: Replies(*(tally[name] for name in Replies._fields))
        for agent, tally in tallies.items()
        if tally["prompts"]
    }


def _ratio(total: float, count: float) -> float | None:
    return total / count if count else None


# The tables.


def all_tables(results: Results, width: float = math.inf) -> list[Table]:
    """Return every table. Where `width` characters can't hold the cross-table, list the pairs."""
    fits = _CROSS_TABLE_COLUMN * (len(results.agents) + 1) <= width
    main = _cross_table(results) if fits else _pairs_table(results)
    others = [
        _ratings_table(results),
        _points_table(results),
        _moves_table(results),
        replies_table(results.replies),
    ]
    return [main, *(table.with_note(_caption(results)) for table in others if table.rows)]


def _cross_table(results: Results) -> Table:
    agents = results.agents
    rows: list[Row] = [
        [a, *(_pair_cells(results.pair(a, b)) if results.met(a, b) else "" for b in agents)]
        for a in agents
    ]
    note = _pairs_note(results, "The row's", "the column")
    return Table(str(results.conditions), ["", *agents], rows, note)


def _pairs_table(results: Results) -> Table:
    rows: list[Row] = [[pair.a, pair.b, *_pair_cells(pair)] for pair in results.pairs]
    note = _pairs_note(results, "The first agent's", "the second")
    return Table(str(results.conditions), ["", "against", "win rate", "margin"], rows, note)


def _pairs_note(results: Results, whose: str, whom: str) -> str:
    others = results.conditions.sides - 1
    against = whom if others == 1 else f"{others} of {whom}"
    note = f"{whose} win rate and margin a round against {against}, with 95% intervals."
    if ties := sum(pair.draws for pair in results.pairs):
        note += f" Draws: {ties:,}."
    if forfeits := sum(pair.forfeits for pair in results.pairs):
        note += f" Forfeits: {forfeits:,}."
    return f"{note} {results.provenance.note()}".strip()


def _ratings_table(results: Results) -> Table:
    fixed = ", ".join(f"{agent} at {elo:z.0f}" for agent, elo in results.anchors.items())
    header = ["", "Elo", "95% interval"]
    note = f"Bradley-Terry, with {fixed}."
    rows = {rating.agent: rating_cells(rating) for rating in results.ratings}
    margins, mixture = results.margins, results.nash_mixture
    if margins is not None and mixture:
        header += ["Nash weight", "v the mixture"]
        note += " No agent has a positive margin against the mixture with these Nash weights."
        for agent, margin in zip(mixture, margins @ list(mixture.values()), strict=True):
            rows[agent] += [f"{mixture[agent]:.2f}", f"{margin:+z.2f}"]
    return Table("Ratings", header, list(rows.values()), note)


def _points_table(results: Results) -> Table:
    rows: list[Row] = []
    for habits in results.habits:
        known = [points for points in habits.points.values() if points is not None]
        figures = *habits.points.values(), sum(known) if known else None
        rows.append([habits.agent, *map(_format_mean, figures)])
    edge = format_margin(*results.dealer_edge)
    note = f"The dealer's edge is {edge} points a round." if edge else "No round was finished."
    return Table("Points a round", ["", *_SOURCE_HEADINGS, "total"], rows, note)


def _moves_table(results: Results) -> Table:
    seconds = results.seconds_per_move
    rows: list[Row] = []
    for habits in results.habits:
        counts = (_format_mean(getattr(habits, name)) for name in _MOVE_COUNTS)
        rows.append([habits.agent, *counts, _format_duration(seconds[habits.agent])])
    return Table("Moves a round", ["", *_MOVE_COUNTS, "time a move"], rows)


def replies_table(replies: Mapping[str, Replies]) -> Table:
    """Return the table of each `TextAgent`'s prompts and failed replies, which may have no rows."""
    rows: list[Row] = [
        [agent, *(f"{count:,}" for count in counts)] for agent, counts in replies.items()
    ]
    header = ["", "prompts", "unreadable", "illegal", "moves given up"]
    return Table("Replies", header, rows, "A move is given up when every try for it has failed.")


def _caption(results: Results) -> str:
    """Return the sentences that name the game and the policies under a table or a picture."""
    return f"The game is {results.conditions.game}. {results.provenance.note()}".strip()


def _pair_cells(pair: Pair) -> tuple[str, str]:
    low, high = pair.win_rate_ci
    win_rate = f"{pair.win_rate:.1%} ({100 * low:.1f}-{100 * high:.1f})"
    return win_rate, format_margin(pair.margin, pair.margin_ci)


def rating_cells(rating: Rating) -> list[str]:
    """Return a table's cells for an agent, its rating and the interval, which an anchor lacks."""
    low, high = rating.elo_ci
    interval = f"{low:+z.0f} to {high:+z.0f}" if low < high else ""
    return [rating.agent, f"{rating.elo:+z.0f}", interval]


def format_margin(margin: float | None, interval: Interval | None) -> str:
    """Return text such as "+1.25 ±0.10". Of an asymmetric interval, ± gives the longer side."""
    if margin is None or interval is None:
        return ""
    half_width = max(interval.high - margin, margin - interval.low)
    return f"{margin:+z.2f} ±{half_width:.2f}"


def _format_mean(mean: float | None) -> str:
    return "" if mean is None else f"{mean:.2f}"


def _format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"
