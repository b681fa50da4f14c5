"""Each side's points lost a round, with intervals."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from casino_agents.arena.stats.intervals import (
    Interval,
    largest_margin,
    mean_a_round,
    mean_interval,
)
from casino_agents.reviews.games import NamedGame
from casino_agents.reviews.judging import KINDS
from casino_agents.reviews.moves import Judged
from casino_env.lowlevel import moves_per_round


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
        self._most = max((largest_margin(one.game.rules) for one in games), default=0.0)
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
        mean, interval = mean_a_round(points[own].mean(axis=1), rounds[own], self._most, clip=False)
        assert mean is not None, "the side has rounds"
        assert interval is not None
        return Loss(mean, interval)


def _having(judged: Iterable[Judged], field: str, value: object) -> list[Judged]:
    return [one for one in judged if getattr(one[0], field) == value]
