"""Bradley-Terry ratings on the Elo scale, with bootstrap intervals over shuffles.

A side wins in proportion to its strength, 10 ** (rating / 400). So one `a` beats a table of `b`s
with odds of strength(a) to (sides - 1) * strength(b).
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from casino_agents.arena.stats.intervals import CONFIDENCE, Interval, levelness
from casino_env import CasinoError
from casino_env.lowlevel import Array

_ELO = 400 / math.log(10)
_RESAMPLES = 1000
_MAX_BLOCKS = 1000
_MAX_STEPS = 500
# Later digits are rounding errors, which differ between processors and would rank equal agents.
_DECIMALS = 6
_BATCH_ENTRIES = 1 << 20  # of the largest array in fitting a batch of resamples


class Rating(NamedTuple):
    agent: str
    elo: float
    elo_ci: Interval


def rate(
    pairings: Sequence[tuple[str, str]], shares: Array, sides: int, anchors: Mapping[str, float]
) -> list[Rating]:
    """Return every agent's rating, best first, with equal ones in the order of `pairings`.

    `shares[pairing, shuffle]` is how many of its matches `a` won, with its share of draws. The
    `anchors` keep the ratings given.
    """
    agents = list(dict.fromkeys(agent for pairing in pairings for agent in pairing))
    numbers = {agent: number for number, agent in enumerate(agents)}
    firsts, seconds = np.array([[numbers[a], numbers[b]] for a, b in pairings]).T
    identity = sparse.csr_array(sparse.identity(len(agents)))
    signs = identity[firsts] - identity[seconds]
    known = np.array([anchors.get(agent, 0.0) for agent in agents])
    free = np.array([agent not in anchors for agent in agents])
    offsets = signs @ known / _ELO - math.log(sides - 1)
    elos = np.tile(known, (1 + _RESAMPLES, 1))
    strengths = _fit(signs[:, free.nonzero()[0]], offsets, *_resample(shares, sides))
    elos[:, free] = (_ELO * strengths).round(_DECIMALS) + 0.0  # the sum turns -0.0 into 0.0
    bounds = np.quantile(elos[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    ratings = map(Rating, agents, elos[0].tolist(), map(Interval, *bounds.tolist()))
    return sorted(ratings, key=lambda rating: -rating.elo)


def _resample(shares: Array, sides: int) -> tuple[Array, Array]:
    """Each pairing's wins and losses: in row 0 as they were, then by the Bayesian bootstrap.

    A shuffle has one weight in all pairings. Each pairing also gets one drawn match, weighted like
    the rest, which keeps a rating finite and its interval open when an agent wins every match.
    Where most shuffles are level, the resamples also get a few wins and losses in the proportion of
    level play, since the rare shuffles that aren't level may be missing from the sample.
    """
    generator, of_unseen = np.random.default_rng(0), np.random.default_rng(1)
    pairings, shuffles = shares.shape
    starts = np.arange(0, shuffles, math.ceil(shuffles / _MAX_BLOCKS))
    weights = generator.standard_exponential((1 + _RESAMPLES, len(starts)))
    weights[0] = 1
    unseen = levelness(shares)

    def totals(by_shuffle: Array, share_of_draw: float) -> Array:
        found: Array = generator.gamma(share_of_draw, size=(1 + _RESAMPLES, pairings))
        found[0] = share_of_draw
        np.maximum(found, 1e-6, out=found)
        found[1:] += of_unseen.gamma(sides * share_of_draw * unseen, 2, (_RESAMPLES, pairings))
        blocks = np.add.reduceat(by_shuffle, starts, axis=1, dtype=float)
        # Not `@`, whose threads stall for a long time when every core is busy.
        found += np.einsum("rb,pb->rp", weights, blocks)
        return found

    return totals(shares, 1 / sides), totals(sides - shares, 1 - 1 / sides)


def _fit(signs: Any, offsets: Array, wins: Array, losses: Array) -> Array:
    """Return the most likely log-strengths [resamples, agents], fitted a batch at a time.

    Args:
        signs: A sparse array [pairings, agents], with 1 for a pairing's `a` and -1 for its `b`.
        offsets: [pairings], the log-odds of `a` when every strength to be fitted is 0.
        wins: [resamples, pairings], with the matches as they were in row 0.
        losses: The same for the matches that `a` lost.
    """
    pairings, agents = signs.shape
    # Every resample lies near the matches as they were, so their fit is a good start.
    start = _maximise(signs, offsets, wins[:1], losses[:1], np.zeros(agents))[0]
    size = max(1, _BATCH_ENTRIES // max(pairings, agents**2))
    batches = (slice(first, first + size) for first in range(0, len(wins), size))
    return np.vstack([_maximise(signs, offsets, wins[at], losses[at], start) for at in batches])


def _maximise(signs: Any, offsets: Array, wins: Array, losses: Array, start: Array) -> Array:
    """Maximise the likelihood of each row of `wins` and `losses`, by Newton's method."""
    strengths, diagonal = np.tile(start, (len(wins), 1)), np.arange(len(start))
    # The curvature is a graph's Laplacian, with an edge for each pairing of two fitted agents.
    entries = signs.tocsr()
    edges = np.flatnonzero(np.diff(entries.indptr) == 2)
    firsts = entries.indptr[edges]
    cells = entries.indices[firsts] * len(start) + entries.indices[firsts + 1]
    for _ in range(_MAX_STEPS):
        odds = strengths @ signs.T + offsets
        chance, against = expit(odds), expit(-odds)
        slope = (wins * against - losses * chance) @ signs
        information = (wins + losses) * chance * against
        curvature = np.zeros((len(wins), len(start), len(start)))
        np.subtract.at(curvature.reshape(len(wins), -1).T, cells, information.T[edges])
        curvature += curvature.transpose(0, 2, 1)
        curvature[:, diagonal, diagonal] = information @ abs(signs)
        step = np.linalg.solve(curvature, slope[..., np.newaxis])[..., 0]
        change = np.abs(step @ signs.T).max(axis=1, keepdims=True) + 1e-12
        # A whole step can overshoot. This share of one always climbs a logistic likelihood.
        strengths += step * np.log1p(change) / change
        if change.max() < 1e-6:
            return strengths
    raise CasinoError(f"the ratings did not converge in {_MAX_STEPS} steps of Newton's method")
