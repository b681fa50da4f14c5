"""95% intervals over shuffles. The matches of one share their luck, so they count as one draw."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit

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
    # The 1s make matches count as independent where too few went the other way to tell.
    design_effect = (shuffles * float(wins.var()) + 1) / (matches * rate * (1 - rate) + 1)
    slack = student_quantile(shuffles) ** 2 * design_effect / matches
    centre = (rate + slack / 2) / (1 + slack)
    reach = math.sqrt(slack * rate * (1 - rate) + slack**2 / 4) / (1 + slack)
    return Interval(min(rate, max(0.0, centre - reach)), max(rate, min(1.0, centre + reach)))


def mean_a_round(points: Array, rounds: Array, limit: float) -> Margin:
    """Points a round, which can't pass ±`limit`, and Student's interval by the delta method."""
    shuffles, total = len(rounds), float(rounds.sum())
    if not total:
        return None, None
    mean = float(points.sum()) / total
    if (rounds > 0).sum() < 2:
        return mean, Interval(-limit, limit)
    error = float((points - mean * rounds).std(ddof=1)) * math.sqrt(shuffles) / total
    reach = student_quantile(shuffles) * error
    return mean, Interval(max(-limit, mean - reach), min(limit, mean + reach))


def mean_reach(values: Sequence[float]) -> float:
    """Half the width of Student's interval, for two or more independent values."""
    return student_quantile(len(values)) * stdev(values) / math.sqrt(len(values))


def mean_interval(values: Sequence[float]) -> Interval:
    mean, reach = fmean(values), mean_reach(values)
    return Interval(mean - reach, mean + reach)


def student_quantile(samples: int) -> float:
    return float(stdtrit(max(samples - 1, 1), (1 + CONFIDENCE) / 2))
