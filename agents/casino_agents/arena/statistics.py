"""Confidence intervals over shuffles, Elo ratings, and the Nash mixture of a tournament."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import linprog, minimize
from scipy.special import expit, stdtrit, xlogy

from casino_env import CasinoError, Rules
from casino_env.arrays import Array

# 95% intervals over shuffles, whose matches share their luck and so count as one observation.
#
# Two agents that nearly always play alike get the same result on most shuffles. The spread of such
# a
# sample says little, since the rare shuffles that differ may all be missing from it. Each interval
# therefore makes room for some that weren't seen, but only where most results are the same.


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


# Bradley-Terry ratings on the Elo scale, with bootstrap intervals over shuffles.
#
# A side wins in proportion to its strength, 10 ** (rating / 400). So one `a` beats a table of `b`s
# with odds of strength(a) to (sides - 1) * strength(b).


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


# The zero-sum game in which each player picks one of the agents, and is paid its margin.
#
# Its maximum-entropy equilibrium is the one of Balduzzi et al., "Re-evaluating evaluation" (2018).


_TINY = 1e-12
_TOLERANCE = 1e-4  # as a share of the largest margin
_NO_FURTHER_DESCENT = 8  # SLSQP's status when rounding errors outweigh what is left to gain


def max_entropy_nash(margins: Array) -> Array:
    """Of the mixtures that no row of this antisymmetric matrix beats, the most even."""
    payoffs = margins / (np.abs(margins).max() or 1)
    weights = _widest_equilibrium(payoffs)
    used = weights > -payoffs @ weights
    # Every equilibrium is on these agents, and breaks even with each of them.
    even = np.vstack([payoffs[np.ix_(used, used)], np.ones(used.sum())])
    mixture = np.zeros(len(payoffs))
    mixture[used] = _most_even(weights[used], null_space(even, 1e-9), payoffs[np.ix_(~used, used)])
    mixture /= mixture.sum()
    if not (payoffs @ mixture).max() < _TOLERANCE:
        raise CasinoError("the solvers' rounding errors gave a Nash mixture that an agent beats")
    return mixture


def _widest_equilibrium(payoffs: Array) -> Array:
    """One in which each agent either has weight or loses to it. Tucker's theorem says it exists."""
    agents = len(payoffs)
    zeros, ones = np.zeros((agents, 1)), np.ones((agents, 1))
    # The last variable is the least of any agent's weight plus its loss.
    limits = np.block([[payoffs, zeros], [payoffs - np.eye(agents), ones]])
    objective = np.append(zeros, -1)
    found = linprog(objective, limits, np.zeros(2 * agents), [np.append(ones, 0)], [1])
    if not found.success:
        raise CasinoError(f"the linear program for the Nash mixture failed: {found.message}")
    weights: Array = found.x[:-1]
    return weights


def _most_even(start: Array, directions: Array, outsiders: Array) -> Array:
    """Move from `start` along `directions`, as far as none of the `outsiders` comes to win."""
    if not directions.size:
        return start

    def negative_entropy(steps: Array) -> tuple[float, Array]:
        weights = np.maximum(start + directions @ steps, _TINY)
        return float(xlogy(weights, weights).sum()), directions.T @ np.log(weights)

    limits = np.vstack([np.eye(len(start)), -outsiders])
    within = {
        "type": "ineq",
        "fun": lambda steps: limits @ (start + directions @ steps),
        "jac": lambda _: limits @ directions,
    }
    found = minimize(
        negative_entropy,
        np.zeros(directions.shape[1]),
        jac=True,
        method="SLSQP",
        constraints=within,
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    if not (found.success or found.status == _NO_FURTHER_DESCENT):
        raise CasinoError(f"the search for the most even Nash mixture failed: {found.message}")
    weights: Array = np.maximum(start + directions @ found.x, 0)
    return weights
