"""The probability of winning a match of two sides, as what a search plays for."""

from functools import cache

import numpy as np

from casino_agents.players.search.playouts import has_two_sides
from casino_agents.solving.endgame import (
    MARGINS,
    POINTS,
    points_in_a_round,
    points_range,
)
from casino_env._jit import entry, kernel
from casino_env.arrays import BoolArray, Float64Array, IntArray
from casino_env.rules.state import States, side_of

_MAX_NEED = 128  # points from the target. While both sides need over half of it, only margins count
_MAX_SURPLUS = len(POINTS)  # points past the target
_CONCENTRATION = 5.0  # of the beta distribution; it gives a round's margin its measured spread
_PAYOFF_RESOLUTION = 1 << 20  # the solver's payoffs are whole numbers
_MARGIN_WEIGHT = 0.002  # of win probability a point, to play well in a match that is all but over


def score_matters(known: States) -> BoolArray:
    """Tell which games are matches of two sides in which one is near enough to the target."""
    is_near = known["rules"]["target"] - known["scores"][:, :2].max(axis=1) <= _MAX_NEED // 2
    matters: BoolArray = has_two_sides(known) & is_near & ~known["single_round"]
    return matters


def match_payoffs(known: States) -> IntArray:
    """Return the solver's payoffs, [games, points, points]: win probability first, then margin."""
    matters = score_matters(known)[:, np.newaxis, np.newaxis]
    probabilities = _win_probabilities_after_round(known) * matters
    rounded = np.rint(probabilities * _PAYOFF_RESOLUTION).astype(np.int64)
    payoffs: IntArray = rounded * 2 * len(POINTS) + MARGINS
    return payoffs


def match_utilities(
    known: States, games: IntArray, leaves: States, margins: Float64Array
) -> Float64Array:
    """Convert rollouts' margins to the probability of winning the match, plus a little margin.

    Args:
        known: The games that are being searched.
        games: [rollouts]: which of `known` each rollout is from.
        leaves: [rollouts]: the state in which each stopped.
        margins: [rollouts]: the round's margin that each promises its game's mover.
    """
    tables, seats = _win_probabilities_after_round(known), known["turn"][games]
    probabilities = np.empty(len(margins))
    _win_probabilities_at_leaves(tables, games, leaves, seats, margins, probabilities)
    utilities: Float64Array = probabilities * score_matters(known)[games] + _MARGIN_WEIGHT * margins
    return utilities


def _win_probabilities_after_round(known: States) -> Float64Array:
    """Return how likely side 0 is to win, as [games, its points in this round, side 1's points]."""
    needs = known["rules"]["target"][:, np.newaxis] - known["scores"][:, :2]
    # A tie past the target goes on, and only the difference matters there.
    needs = needs - np.minimum(needs.min(axis=1, keepdims=True), 0)
    needs_after = np.minimum(needs, _MAX_NEED - 1)[:, :, np.newaxis] + _MAX_SURPLUS - POINTS
    own, other = needs_after[:, 0], needs_after[:, 1]
    table = _win_probabilities_by_need(points_in_a_round(known[:1]))
    probabilities: Float64Array = table[own[:, :, np.newaxis], other[:, np.newaxis, :]]
    return probabilities


@cache
def _win_probabilities_by_need(round_points: int) -> Float64Array:
    """Tabulate how likely a side is to win, before a round that pays `round_points` is dealt.

    The indices are the points that the side and the other still need, each plus `_MAX_SURPLUS`.
    """
    table = np.empty((_MAX_SURPLUS + _MAX_NEED, _MAX_SURPLUS + _MAX_NEED))
    _fill_win_probabilities(round_points, table)
    return table


@entry
def _fill_win_probabilities(points: int, table: Float64Array) -> None:
    for own in range(len(table)):
        for other in range(len(table)):
            if min(own, other) <= _MAX_SURPLUS:  # a side has reached the target
                table[own, other] = 0.5 if own == other else own < other
            else:
                table[own, other] = _beta_binomial_mean(table, own, other - points, -1, points, 0.5)


@entry
def _win_probabilities_at_leaves(
    tables: Float64Array,
    games: IntArray,
    leaves: States,
    seats: IntArray,
    margins: Float64Array,
    out: Float64Array,
) -> None:
    for row in range(len(leaves)):
        is_side_0 = side_of(leaves[row], seats[row]) == 0
        own, most = points_range(leaves[row], 0)
        other, _ = points_range(leaves[row], 1)
        still_open = most - own
        # Side 0's share of the open points that would give the promised margin.
        to_come = (margins[row] if is_side_0 else -margins[row]) - (own - other)
        share = min(max(0.5 + 0.5 * to_come / max(1, still_open), 1e-6), 1 - 1e-6)
        table = tables[games[row]]
        probability = _beta_binomial_mean(table, own, other + still_open, 1, still_open, share)
        out[row] = probability if is_side_0 else 1 - probability


@kernel
def _beta_binomial_mean(
    table: Float64Array, row: int, column: int, step: int, points: int, share: float
) -> float:
    """Average `table[row + step * k, column - step * k]`, where a side wins k of `points`.

    k is taken to be beta-binomial, with a mean of `share * points`.
    """
    alpha, beta = _CONCENTRATION * share, _CONCENTRATION * (1 - share)
    weight = 1.0
    weights = total = 0.0
    for won in range(points + 1):
        weights += weight
        total += weight * table[row + step * won, column - step * won]
        if won < points:
            weight *= (points - won) * (won + alpha) / ((won + 1) * (points - won - 1 + beta))
    return total / weights
