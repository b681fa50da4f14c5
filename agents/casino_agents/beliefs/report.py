"""What `score_beliefs` returns: mean bits by deal and move, with intervals over the rounds."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from casino_agents.arena.statistics import Interval, mean_half_width
from casino_agents.common.storage import FolderKind, OutputFolder, has_mark, passes
from casino_agents.common.tables import TABLES_FILE, Row, Table, Tabular, to_csv
from casino_agents.players.learned import Lineup
from casino_env.arrays import Float64Array

BELIEFS_VERSION = 1

_JSON, _CSV = "beliefs.json", "beliefs.csv"
_TITLE = "Bits a decision about the hand of"
_NO_GAP = 1e-6  # bits; less is rounding

BELIEFS_FOLDER = FolderKind(
    "beliefs",
    lambda folder: passes(folder / _JSON, has_mark('"beliefs"')),
    {_JSON: has_mark('"beliefs"'), _CSV: has_mark("deal,move,"), TABLES_FILE: has_mark(_TITLE)},
)


class Decision(NamedTuple):
    """The scores in bits at one decision. The fields are those of `ScoreRow`, and the round."""

    round: int
    deal: int
    move: int
    counting: float
    beliefs: Sequence[float]
    exact: float
    hand_counting: float
    hand_exact: float


class Estimate(NamedTuple):
    """A mean over the rounds, and its 95% interval."""

    mean: float
    ci: Interval


class ScoreRow(NamedTuple):
    """The mean scores of some decisions, in bits.

    Args:
        deal: The deal of the round, from 1, or None in the total.
        move: The move of the deal that is about to be made, from 1, or None in the total.
        counting: The binary cross-entropy of counting, summed over the unseen cards.
        beliefs: That of each belief, by its label.
        exact: That of the exact marginals.
        recovered: Each belief's share of the gap from `counting` to `exact`, or None if none.
        hand_counting: The entropy of the whole hand, by counting.
        hand_exact: Its entropy under the exact posterior.
        given_away: The first less the second, which is what the agent's policy reveals.
    """

    deal: int | None
    move: int | None
    counting: Estimate
    beliefs: dict[str, Estimate]
    exact: Estimate
    recovered: dict[str, Estimate | None]
    hand_counting: Estimate
    hand_exact: Estimate
    given_away: Estimate


class BeliefScores(Tabular):
    """The result of `score_beliefs`, which prints as a table. See docs/beliefs.md.

    Args:
        decisions: The scores of every decision. Each round has the same deals and moves.
        settings: All that decides the figures, such as the `agent`, the `rules` and the `seed`.
        lineup: What to say of the networks' policies and games.

    Attributes:
        rows: A `ScoreRow` for each deal and move at which the other hand is hidden.
        total: The `ScoreRow` of all those decisions together.
    """

    def __init__(
        self, decisions: Sequence[Decision], settings: Mapping[str, Any], lineup: Lineup
    ) -> None:
        self.settings, self._lineup = dict(settings), lineup
        in_order = sorted(decisions, key=_place)
        self.rows = [self._row(*place, list(own)) for place, own in groupby(in_order, _place)]
        self.total = self._row(None, None, decisions)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings, the total and the rows as plain data."""
        return {
            "version": BELIEFS_VERSION,
            **self.settings,
            "policies": self._lineup.policies,
            "other_games": self._lineup.other_games,
            "total": _plain(self.total),
            "rows": list(map(_plain, self.rows)),
        }

    def to_json(self) -> str:
        """Return the text of `beliefs.json`, which holds `to_dict()`."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """Return the text of `beliefs.csv`, with a line for each figure of each row."""
        game = {key: self.settings[key] for key in ("agent", "rules")}
        lines = []
        for row in (*self.rows, self.total):
            for score in ScoreRow._fields[2:]:
                found = getattr(row, score)
                for belief, one in found.items() if isinstance(found, dict) else [(None, found)]:
                    mean, (low, high) = one or (None, (None, None))
                    place = {"deal": row.deal, "move": row.move, "score": score, "belief": belief}
                    lines.append(place | {"mean": mean, "ci_low": low, "ci_high": high} | game)
        return to_csv(lines)

    def write(self, folder: OutputFolder) -> None:
        """Write the JSON, the CSV and the LaTeX, in place of those of any earlier scores."""
        folder.write(_JSON, self.to_json() + "\n")
        folder.write(_CSV, self.to_csv())
        folder.write(TABLES_FILE, self.to_latex())

    def tables(self) -> list[Table]:
        """Return the one table, whose last row is the total."""
        agent, labels = self.settings["agent"], self.settings["beliefs"]
        title = (
            f"{_TITLE} {agent}: {self.settings['rules']}, 2 players, "
            f"{self.settings['rounds']:,} rounds against itself"
        )
        header = ["deal", "move", "counting", *labels, "exact"]
        header += ["recovered" if len(labels) == 1 else f"{label} recovers" for label in labels]
        header += ["hand: counting", "hand: exact", "given away"]
        note = (
            "The first columns sum the binary cross-entropy over the unseen cards, and the last "
            "three are of the whole hand. The last row has 95% intervals over the rounds."
        )
        rows = [_cells(row) for row in (*self.rows, self.total)]
        learned = []
        for label, teacher in self.settings["learned_from"].items():
            learned.append(f"{label} learned from {teacher}.")
            if label in self.settings["of_other_agents"]:
                learned.append("The agent that plays here is another, or has changed since.")
        return [Table(title, header, rows, note).with_note(*learned, self._lineup.note())]

    def _row(self, deal: int | None, move: int | None, decisions: Sequence[Decision]) -> ScoreRow:
        rounds = [one.round for one in decisions]

        def by_round(bits: Sequence[float]) -> Float64Array:
            return np.bincount(rounds, bits) / np.bincount(rounds)

        counting, exact, hand_counting, hand_exact = (
            by_round([getattr(one, field) for one in decisions])
            for field in ("counting", "exact", "hand_counting", "hand_exact")
        )
        beliefs = {
            label: by_round([one.beliefs[number] for one in decisions])
            for number, label in enumerate(self.settings["beliefs"])
        }
        return ScoreRow(
            deal,
            move,
            _mean(counting),
            {label: _mean(bits) for label, bits in beliefs.items()},
            _mean(exact),
            {label: _share(counting - bits, counting - exact) for label, bits in beliefs.items()},
            _mean(hand_counting),
            _mean(hand_exact),
            _mean(hand_counting - hand_exact),
        )


def _place(decision: Decision) -> tuple[int, int]:
    return decision.deal, decision.move


def _mean(values: Float64Array) -> Estimate:
    mean, half_width = float(values.mean()), mean_half_width(values.tolist())
    return Estimate(mean, Interval(mean - half_width, mean + half_width))


def _share(parts: Float64Array, wholes: Float64Array) -> Estimate | None:
    """Return the ratio of two means over the same rounds, with the delta method's interval."""
    if wholes.mean() < _NO_GAP:
        return None
    ratio = parts.mean() / wholes.mean()
    return _mean(ratio + (parts - ratio * wholes) / wholes.mean())


def _plain(value: Any) -> Any:
    """Return a row, or a part of one, with dicts in place of its named tuples."""
    if isinstance(value, ScoreRow | Estimate):
        value = value._asdict()
    return {key: _plain(one) for key, one in value.items()} if isinstance(value, dict) else value


def _cells(row: ScoreRow) -> Row:
    def cell(one: Estimate | None, form: str = "z.2f") -> str:
        if one is None:
            return ""
        interval = f" ±{one.ci.high - one.mean:{form}}" if row.deal is None else ""
        return f"{one.mean:{form}}{interval}"

    return [
        str(row.deal or "all"),
        str(row.move or ""),
        *map(cell, (row.counting, *row.beliefs.values(), row.exact)),
        *(cell(share, "z.0%") for share in row.recovered.values()),
        *map(cell, (row.hand_counting, row.hand_exact, row.given_away)),
    ]
