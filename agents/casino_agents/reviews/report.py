"""What `review` returns: the points lost a round, and the forms in which they are shown."""

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.console import Group
from rich.text import Text

from casino_agents.arena.standings import replies_table, with_reach
from casino_agents.arena.statistics import Interval, mean_interval, mean_per_round
from casino_agents.common.fingerprints import note_on
from casino_agents.common.tables import Row, Table, Tabular, printable, to_csv, with_split_intervals
from casino_agents.reviews.judging import KINDS, Judged, NamedGame, Notes
from casino_env.rules.options import moves_per_round
from casino_env.rules.play import max_round_points

# Each side's points lost a round, with intervals.


class Loss(NamedTuple):
    """In points a round."""

    points: float
    points_ci: Interval


class SideReview(NamedTuple):
    side: str
    rounds: float
    """Once for each side that it had. A part of a game's last round counts as that part."""
    moves: int
    agreed: int
    """The moves to which the judge preferred no other."""
    off_path: int
    loss: Loss
    by_deal: dict[int, Loss]
    by_kind: dict[str, Loss]


class Ledger:
    """Games that begin alike share their luck, and count as one draw."""

    def __init__(self, games: Sequence[NamedGame], samples: int) -> None:
        starts = {one.name: next(one.game.replay()).position() for one in games}
        numbers = {start: number for number, start in enumerate(dict.fromkeys(starts.values()))}
        self._draws = {name: numbers[start] for name, start in starts.items()}
        self._rounds, self._samples = dict[str, np.ndarray](), samples
        self._most = max((max_round_points(one.game.rules) for one in games), default=0.0)
        for name, game, sides in games:
            rounds = max(1, len(game.history) / moves_per_round(game.rules)) * bool(game.history)
            for side in filter(None, sides):
                self._rounds.setdefault(side, np.zeros(len(numbers)))[self._draws[name]] += rounds

    @property
    def covers_the_cards(self) -> bool:
        """Whether every side has several draws. Intervals of one cover only the judge's noise."""
        return all(np.count_nonzero(rounds) > 1 for rounds in self._rounds.values())

    def sides(self, judged: Sequence[Judged]) -> dict[str, SideReview]:
        deals, sides = sorted({move.deal for move, _ in judged}), {}
        for side, rounds in self._rounds.items():
            if own := [one for one in judged if one[0].side == side]:
                sides[side] = SideReview(
                    side,
                    float(rounds.sum()),
                    len(own),
                    sum(move.kind is None for move, _ in own),
                    sum(move.off_path for move, _ in own),
                    whole := self._loss(side, own),
                    {one: self._part(whole, side, _having(own, "deal", one)) for one in deals},
                    {one: self._part(whole, side, _having(own, "kind", one)) for one in KINDS},
                )
        return sides

    def _part(self, whole: Loss, side: str, judged: Iterable[Judged]) -> Loss:
        """Return a part of a side's loss. Its interval ends no higher than that of the whole."""
        points, (low, high) = self._loss(side, judged)
        most = max(whole.points_ci.high, points)
        return Loss(points, Interval(max(low, min(points, -most)), min(high, most)))

    def _loss(self, side: str, judged: Iterable[Judged]) -> Loss:
        rounds = self._rounds[side]
        points = np.zeros((len(rounds), self._samples))
        for move, found in judged:
            points[self._draws[move.game]] += found.losses
        if not self.covers_the_cards:
            by_sample = points.sum(axis=0) / rounds.sum()
            return Loss(float(by_sample.mean()), mean_interval(by_sample.tolist()))
        own = rounds > 0
        mean, interval = mean_per_round(
            points[own].mean(axis=1), rounds[own], self._most, clip=False
        )
        assert mean is not None, "the side has rounds"
        assert interval is not None
        return Loss(mean, interval)


def _having(judged: Iterable[Judged], field: str, value: object) -> list[Judged]:
    return [one for one in judged if getattr(one[0], field) == value]


# What `review` returns, and the forms in which it is shown.


REVIEW_VERSION = 1


class Review(Tabular):
    """The outcome of `review`. See docs/review.md."""

    def __init__(
        self,
        games: Sequence[NamedGame],
        judged: Sequence[Judged],
        settings: Mapping[str, Any],
        worst: int,
        notes: Notes,
    ) -> None:
        self._lineup, self.replies, self.changes = notes
        self.policies, self.other_games = self._lineup
        self.settings = dict(settings)
        """All that decides the figures, beside the games or the agents."""
        self.games = {one.name: one.game for one in games}
        self.moves = [move for move, _ in judged]
        self._ledger = Ledger(games, settings["samples"])
        sides = self._ledger.sides(judged).items()
        self.sides = dict(sorted(sides, key=lambda named: named[0] == settings["against"]))
        # Picked by the first sample, so that the losses shown were not picked for being large.
        suspects = sorted(judged, key=lambda one: -one[1].suspected)
        distinct = {(move.position, move.move): move for move, _ in suspects if move.loss > 0}
        self.worst = sorted(list(distinct.values())[:worst], key=lambda move: -move.loss)

    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes."""
        sides = [
            side._asdict()
            | {"loss": side.loss._asdict()}
            | {"by_deal": [{"deal": key, **one._asdict()} for key, one in side.by_deal.items()]}
            | {"by_kind": [{"kind": key, **one._asdict()} for key, one in side.by_kind.items()]}
            for side in self.sides.values()
        ]
        return {
            "version": REVIEW_VERSION,
            **self.settings,
            **self._lineup._asdict(),
            "replies": {agent: counts._asdict() for agent, counts in self.replies.items()},
            "changes": self.changes,
            "games": len(self.games),
            "intervals_cover_the_cards": self._ledger.covers_the_cards,
            "sides": sides,
            "worst": [move.as_dict() for move in self.worst],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """A row for each of `moves`."""
        game = {key: self.settings[key] for key in ("rules", "players")}
        return to_csv(
            [
                with_split_intervals(move.as_dict())
                | game
                | {"policy": self.policies.get(move.side)}
                for move in self.moves
            ]
        )

    def tables(self) -> list[Table]:
        sides = self.sides.values()
        by_deal = [{f"deal {deal}": loss for deal, loss in one.by_deal.items()} for one in sides]
        tables = [
            self._split("Points lost a round, by deal", by_deal),
            self._split("Points lost a round, by kind of mistake", [one.by_kind for one in sides]),
            replies_table(self.replies),
            self._worst_moves(),
        ]
        game = f"The game is {self.settings['rules']}, {self.settings['players']} players."
        note = f"{self._lineup.note()} {note_on(self.changes)}".strip()
        others = [table.with_note(game, note) for table in tables if table.rows]
        return [self._totals().with_note(note), *others]

    def _totals(self) -> Table:
        header = ["", "rounds", "moves", "agreed", "points lost"]
        rows = [
            [
                name,
                f"{one.rounds:,.1f}".removesuffix(".0"),
                f"{one.moves:,}",
                f"{one.agreed / one.moves:.0%}",
                _cell(one.loss),
            ]
            for name, one in self.sides.items()
        ]
        covered = "the cards and " * self._ledger.covers_the_cards
        note = f"The 95% intervals cover {covered}the judge's sampling, and not its blind spots."
        if any(one.off_path for one in self.sides.values()):
            header.append("off path")
            note += " Off its path, nash takes all legal hands as alike."
            for row, one in zip(rows, self.sides.values(), strict=True):
                row.append(f"{one.off_path:,}")
        facts = self.settings
        against = f", against {facts['against']}" if facts["against"] else ""
        title = (
            f"Points lost a round, as {facts['judge']} judges: {facts['rules']}, "
            f"{facts['players']} players{against}"
        )
        return Table(title, header, list(rows), note)

    def _split(self, title: str, by_side: Sequence[Mapping[str, Loss]]) -> Table:
        rows: list[Row] = [[part, *(_cell(one[part]) for one in by_side)] for part in by_side[0]]
        return Table(title, ["", *self.sides], rows)

    def _worst_moves(self) -> Table:
        rows: list[Row] = [
            [
                str(place),
                one.side,
                str(one.move),
                str(one.best),
                f"{one.kind}{' (off path)' * one.off_path}",
                _cell(Loss(one.loss, one.loss_ci)),
            ]
            for place, one in enumerate(self.worst, 1)
        ]
        return Table("The worst moves", ["", "side", "played", "better", "kind", "lost"], rows)

    def _positions(self) -> list[str]:
        """Lines of their own, since a table would fold them."""
        lines = [
            line
            for place, one in enumerate(self.worst, 1)
            for line in (printable(f"# {place}: move {one.number} of {one.game}"), one.position)
        ]
        return ["", "Their positions, for Game.from_position:", *lines] if lines else []

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self._positions()])

    def __rich__(self) -> Group:
        return Group(super().__rich__(), *map(Text, self._positions()))

    def _repr_html_(self) -> str:
        positions = html.escape("\n".join(self._positions()))
        return f"{super()._repr_html_()}<pre>{positions}</pre>"


def _cell(loss: Loss) -> str:
    return with_reach(*loss).removeprefix("+")
