"""95% intervals over shuffles, whose matches share their luck and so count as one observation.

Two agents that nearly always play alike get the same result on most shuffles. The spread of such a
sample says little, since the rare shuffles that differ may all be missing from it. Each interval
therefore makes room for some that weren't seen, but only where most results are the same.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from casino_env import Rules
from casino_env.lowlevel import Array

CONFIDENCE = 0.95


class Interval(NamedTuple):
    low: float
    high: float


Margin = tuple[float, Interval] | tuple[None, None]
"""None where no round was finished."""


def rate_interval(wins: Array, matches_a_shuffle: int) -> Interval:
    """Wilson's interval, for as many independent matches as would give the spread of `wins`."""
    shuffles = len(wins)
    matches = shuffles * matches_a_shuffle
    rate = float(wins.sum()) / matches
    # This makes matches count as independent where too few went the other way to tell.
    unseen = 1 + 2 * float(levelness(wins))
    design_effect = (shuffles * float(wins.var()) + unseen) / (matches * rate * (1 - rate) + unseen)
    slack = student_quantile(shuffles) ** 2 * design_effect / matches
    centre = (rate + slack / 2) / (1 + slack)
    half_width = math.sqrt(slack * rate * (1 - rate) + slack**2 / 4) / (1 + slack)
    low, high = max(0.0, centre - half_width), min(1.0, centre + half_width)
    return Interval(min(rate, low), max(rate, high))


def levelness(wins: Array) -> Array:
    """Return 0 if at most half of the shuffles are level, rising to 1 at three quarters.

    The last axis of `wins` has an agent's wins on each shuffle. A level shuffle has one win, which
    is what every side gets when all play alike.
    """
    weight: Array = np.clip(4 * (wins == 1).mean(axis=-1) - 2, 0, 1)
    return weight


def largest_margin(rules: Rules) -> float:
    """Return the most points by which a side can lead in one round."""
    # Ten points for cards, aces and casinos; a sweep takes at least two of the 52 cards.
    return 10.0 + (14 if rules.spade_scoring else rules.spades_points) + 26 * rules.sweeps


def mean_a_round(points: Array, rounds: Array, limit: float, *, clip: bool = True) -> Margin:
    """Return the mean points a round, and their interval.

    The interval is Student's, by the delta method. Where over a quarter of the shuffles have the
    same result it becomes a score interval, as Wilson's is for a rate: a mean further from the one
    seen implies more of the shuffles that differ, and so more variance.

    Args:
        points: The total points of each shuffle.
        rounds: The finished rounds of each shuffle.
        limit: A shuffle that wasn't seen is taken to give between -`limit` and `limit` a round.
        clip: Whether no mean can pass `limit`, so that the interval ends there.
    """
    points, rounds = points[rounds > 0], rounds[rounds > 0]
    shuffles, total = len(rounds), float(rounds.sum())
    if not total:
        return None, None
    mean = float(points.sum()) / total
    bound = limit if clip else math.inf
    if shuffles < 2:
        return mean, Interval(-bound, bound)
    residuals, quantile = points - mean * rounds, student_quantile(shuffles)
    students = quantile * (float(residuals.std(ddof=1)) * math.sqrt(shuffles) / total)
    alike = int(np.unique((points / rounds).round(9), return_counts=True)[1].max())
    sparseness = min(max(4 * (alike - 1) / (shuffles - 1) - 1, 0), 1)
    # The third moment over the second is the usual size and sign of a shuffle that differs.
    squares = residuals * residuals
    seen = float((squares * residuals).sum() / (squares.sum() or 1))

    def distance(sign: int) -> float:
        # The worst case counts for less with each differing shuffle that shows what they are like.
        worst = max(limit - sign * mean, 0) * total / shuffles / (1 + shuffles - alike)
        shift = sparseness * quantile**2 * (max(sign * seen, 0) + worst) / (2 * total)
        return shift + math.hypot(shift, students)

    return mean, Interval(max(-bound, mean - distance(-1)), min(bound, mean + distance(1)))


def mean_reach(values: Sequence[float]) -> float:
    """Half the width of Student's interval, for two or more independent values."""
    return student_quantile(len(values)) * stdev(values) / math.sqrt(len(values))


def mean_interval(values: Sequence[float]) -> Interval:
    mean, reach = fmean(values), mean_reach(values)
    return Interval(mean - reach, mean + reach)


def student_quantile(samples: int) -> float:
    return float(stdtrit(max(samples - 1, 1), (1 + CONFIDENCE) / 2))
