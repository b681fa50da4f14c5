"""The tables in which results are shown."""

import math
from collections.abc import Iterable, Mapping

from casino_agents.arena.stats.intervals import Interval
from casino_agents.arena.stats.ratings import Rating
from casino_agents.arena.stats.standings import Pair, Standings
from casino_agents.common.table import Row, Table, to_csv, with_split_intervals
from casino_agents.players.text.agent import Replies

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
