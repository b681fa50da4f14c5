"""Bradley-Terry ratings on the Elo scale, with bootstrap intervals over shuffles.

A side wins in proportion to its strength, 10 ** (rating / 400). So one `a` beats a table of `b`s
with odds of strength(a) to (sides - 1) * strength(b).
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from casino_agents.arena.stats.intervals import CONFIDENCE, Interval
from casino_env.lowlevel import Array

_ELO = 400 / math.log(10)
_RESAMPLES = 1000
_MAX_BLOCKS = 1000
_MAX_STEPS = 500


class Rating(NamedTuple):
    agent: str
    elo: float
    elo_ci: Interval


def rate(
    pairings: Sequence[tuple[str, str]], shares: Array, sides: int, anchors: Mapping[str, float]
) -> list[Rating]:
    """Every agent's rating, best first. The `anchors` keep the ratings given.

    `shares[pairing, shuffle]` is how many of its matches `a` won, with its share of draws.
    """
    agents = list(dict.fromkeys(agent for pairing in pairings for agent in pairing))
    signs = np.array([[(agent == a) - (agent == b) for agent in agents] for a, b in pairings])
    known = np.array([anchors.get(agent, 0.0) for agent in agents])
    free = np.array([agent not in anchors for agent in agents])
    offsets = signs @ known / _ELO - math.log(sides - 1)
    elos = np.tile(known, (1 + _RESAMPLES, 1))
    elos[:, free] = _ELO * _fit(signs[:, free], offsets, *_resample(shares, sides))
    bounds = np.quantile(elos[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    ratings = map(Rating, agents, elos[0].tolist(), map(Interval, *bounds.tolist()))
    return sorted(ratings, key=lambda rating: -rating.elo)


def _resample(shares: Array, sides: int) -> tuple[Array, Array]:
    """Each pairing's wins and losses: in row 0 as they were, then by the Bayesian bootstrap.

    A shuffle has one weight in all pairings. Each pairing also gets one drawn match, weighted like
    the rest, which keeps a rating finite and its interval open when an agent wins every match.
    """
    generator = np.random.default_rng(0)
    pairings, shuffles = shares.shape
    starts = np.arange(0, shuffles, math.ceil(shuffles / _MAX_BLOCKS))
    weights = generator.standard_exponential((1 + _RESAMPLES, len(starts)))
    weights[0] = 1

    def totals(by_shuffle: Array, share_of_draw: float) -> Array:
        drawn = generator.gamma(share_of_draw, size=(1 + _RESAMPLES, pairings))
        drawn[0] = share_of_draw
        blocks = np.add.reduceat(by_shuffle, starts, axis=1, dtype=float)
        # Not `@`, whose threads stall for a long time when every core is busy.
        weighted: Array = np.einsum("rb,pb->rp", weights, blocks)
        return weighted + np.maximum(drawn, 1e-6)

    return totals(shares, 1 / sides), totals(sides - shares, 1 - 1 / sides)


def _fit(signs: Array, offsets: Array, wins: Array, losses: Array) -> Array:
    """The most likely log-strengths for every row of `wins` at once, by Newton's method."""
    strengths = np.zeros((len(wins), signs.shape[1]))
    for _ in range(_MAX_STEPS):
        odds = strengths @ signs.T + offsets
        chance, against = expit(odds), expit(-odds)
        slope = (wins * against - losses * chance) @ signs
        curvature = signs.T * ((wins + losses) * chance * against)[:, np.newaxis] @ signs
        step = np.linalg.solve(curvature, slope[..., np.newaxis])[..., 0]
        reach = np.abs(step @ signs.T).max(axis=1, keepdims=True) + 1e-12
        # A whole step can overshoot. This share of one always climbs a logistic likelihood.
        strengths += step * np.log1p(reach) / reach
        if reach.max() < 1e-6:
            break
    return strengths
