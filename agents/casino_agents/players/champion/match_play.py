"""The chance of winning a match of two sides, from the score and how the round is going.

The points that are still open are taken to fall as a beta-binomial, in this round and later ones.
"""

from functools import cache

import numpy as np

from casino_agents.players.search.endgame import MARGINS, POINTS
from casino_agents.players.search.stakes import points_in_a_round, points_range
from casino_env.lowlevel import Array, States, entry, kernel, side_of

_FAR = 128
"""Points from the target. While both sides are further than half of this, only margins count."""
_SURPLUS = len(POINTS)
_EVENNESS = 5.0  # of the beta distribution; it gives a round's margin its measured spread
_PAYOFF_STEPS = 1 << 20
_MARGIN_WEIGHT = 0.002  # chance a point, so that it plays well in a match that is all but decided


def score_matters(known: States) -> Array:
    has_two_sides = (known["players"] == 2) | known["rules"]["partnerships"]
    is_near = known["rules"]["target"] - known["scores"][:, :2].max(axis=1) <= _FAR // 2
    matters: Array = has_two_sides & is_near & ~known["single_round"]
    return matters


def match_payoffs(known: States) -> Array:
    """For the solver, a table for each game: the chance of the match, and then the margin."""
    chances = _chances_after_the_round(known) * score_matters(known)[:, np.newaxis, np.newaxis]
    payoffs: Array = np.rint(chances * _PAYOFF_STEPS).astype(np.int64) * 2 * len(POINTS) + MARGINS
    return payoffs


def match_merits(known: States, games: Array, leaves: States, margins: Array) -> Array:
    """For `leaves` of the `known` games at `games`, which promise those games' movers `margins`.

    A merit is the chance of the match, and a little of the margin.
    """
    chances, seats = np.empty(len(margins)), known["turn"][games]
    _expected_chances(_chances_after_the_round(known), games, leaves, seats, margins, chances)
    merits: Array = chances * score_matters(known)[games] + _MARGIN_WEIGHT * margins
    return merits


def _chances_after_the_round(known: States) -> Array:
    """[games, side 0's points in this round, side 1's]: the chance that side 0 wins the match."""
    needs = known["rules"]["target"][:, np.newaxis] - known["scores"][:, :2]
    # A tie past the target goes on, and only the difference matters there.
    needs = needs - np.minimum(needs.min(axis=1, keepdims=True), 0)
    own, other = (np.minimum(needs, _FAR - 1)[:, :, np.newaxis] + _SURPLUS - POINTS).swapaxes(0, 1)
    table = _chances_by_need(points_in_a_round(known[:1]))
    chances: Array = table[own[:, :, np.newaxis], other[:, np.newaxis, :]]
    return chances


@cache
def _chances_by_need(round_points: int) -> Array:
    """By the points that a side and the other lack, plus _SURPLUS, before a round is dealt."""
    chances = np.empty((_SURPLUS + _FAR, _SURPLUS + _FAR))
    _fill_chances(round_points, chances)
    return chances


@entry
def _fill_chances(points: int, chances: Array) -> None:
    for own in range(len(chances)):
        for other in range(len(chances)):
            if min(own, other) <= _SURPLUS:
                chances[own, other] = 0.5 if own == other else own < other
            else:
                chances[own, other] = _mean(chances, own, other - points, -1, points, 0.5)


@entry
def _expected_chances(
    tables: Array, games: Array, leaves: States, seats: Array, margins: Array, chances: Array
) -> None:
    for row in range(len(leaves)):
        is_side_0 = side_of(leaves[row], seats[row]) == 0
        (own, most), (other, _) = points_range(leaves[row], 0), points_range(leaves[row], 1)
        still_open = most - own
        to_come = (margins[row] if is_side_0 else -margins[row]) - (own - other)
        share = min(max(0.5 + 0.5 * to_come / max(1, still_open), 1e-6), 1 - 1e-6)
        chance = _mean(tables[games[row]], own, other + still_open, 1, still_open, share)
        chances[row] = chance if is_side_0 else 1 - chance


@kernel
def _mean(table: Array, row: int, column: int, step: int, points: int, share: float) -> float:
    """Of `table[row + step * k, column - step * k]`, where k of `points` fall to one side."""
    alpha, beta = _EVENNESS * share, _EVENNESS * (1 - share)
    weight, weights, total = 1.0, 0.0, 0.0
    for won in range(points + 1):
        weights += weight
        total += weight * table[row + step * won, column - step * won]
        if won < points:
            weight *= (points - won) * (won + alpha) / ((won + 1) * (points - won - 1 + beta))
    return total / weights
