"""A tournament's statistics: confidence intervals, Elo ratings and the Nash mixture.

The matches of one shuffle share their luck, so a shuffle is one observation, and every 95% interval
is taken over shuffles. Two agents that nearly always play alike get the same result on most of
them. The spread of such a sample says little, since the rare shuffles that differ may all be
missing from it. Each interval therefore makes room for some that weren't seen, but only where most
results are the same.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import linprog, minimize
from scipy.special import expit, stdtrit, xlogy

from casino_env import CasinoError
from casino_env.arrays import Float64Array, IntArray

CONFIDENCE = 0.95

_ELO_PER_LOGIT = 400 / math.log(10)
_RESAMPLES = 1000
_MAX_BLOCKS = 1000  # with more shuffles than this, neighbours share one bootstrap weight
_MAX_NEWTON_STEPS = 500
# Later digits are rounding errors, which differ between processors and would rank equal agents.
_ELO_DECIMALS = 6
_BATCH_ENTRIES = 1 << 20  # of the largest array in fitting a batch of resamples

_MIN_WEIGHT = 1e-12  # keeps the logarithm in the entropy finite
_NASH_TOLERANCE = 1e-4  # as a share of the largest margin
_NO_FURTHER_DESCENT = 8  # SLSQP's status when rounding errors outweigh what is left to gain


class Interval(NamedTuple):
    """A 95% confidence interval.

    Args:
        low: Its lower end.
        high: Its upper end.
    """

    low: float
    high: float


class Rating(NamedTuple):
    """One agent's rating in a tournament.

    Args:
        agent: The agent's label.
        elo: Its Bradley-Terry rating, on the Elo scale.
        elo_ci: The 95% interval of that rating. An anchor's has no width.
    """

    agent: str
    elo: float
    elo_ci: Interval


Margin = tuple[float, Interval] | tuple[None, None]
"""The mean points a round and their interval, or two Nones if no round was finished."""


# Confidence intervals.


def win_rate_interval(wins: IntArray, sides: int) -> Interval:
    """Return Wilson's interval for a win rate, corrected for the matches that share a shuffle.

    The sample size is the effective one: as many independent matches as would give the variance
    that is seen between shuffles.

    Args:
        wins: [shuffles], the matches won on each shuffle.
        sides: The number of sides, which is also the number of matches on each shuffle.
    """
    shuffles = len(wins)
    matches = shuffles * sides
    rate = float(wins.sum()) / matches
    # This makes matches count as independent where too few went the other way to tell.
    unseen = 1 + 2 * float(_levelness(wins))
    design_effect = (shuffles * float(wins.var()) + unseen) / (matches * rate * (1 - rate) + unseen)
    slack = student_quantile(shuffles) ** 2 * design_effect / matches  # z² / n in Wilson's formula
    centre = (rate + slack / 2) / (1 + slack)
    half_width = math.sqrt(slack * rate * (1 - rate) + slack**2 / 4) / (1 + slack)
    low = max(0.0, centre - half_width)
    high = min(1.0, centre + half_width)
    return Interval(min(rate, low), max(rate, high))


def mean_per_round(
    points: Float64Array, rounds: IntArray | Float64Array, limit: float, *, clip: bool = True
) -> Margin:
    """Return the mean points a round, and their interval.

    The interval is Student's, by the delta method. Where over a quarter of the shuffles have the
    same result it becomes a score interval, as Wilson's is for a rate: a mean further from the one
    seen implies more of the shuffles that differ, and so more variance.

    Args:
        points: [shuffles], the total points of each shuffle.
        rounds: [shuffles], the finished rounds of each shuffle.
        limit: A shuffle that wasn't seen is taken to give between -`limit` and `limit` a round.
        clip: Whether no mean can pass `limit`, so that the interval ends there.
    """
    points, rounds = points[rounds > 0], rounds[rounds > 0]
    shuffles = len(rounds)
    total = float(rounds.sum())
    if not total:
        return None, None
    mean = float(points.sum()) / total
    bound = float(limit) if clip else math.inf
    if shuffles < 2:
        return mean, Interval(-bound, bound)

    residuals = points - mean * rounds
    quantile = student_quantile(shuffles)
    half_width = quantile * (float(residuals.std(ddof=1)) * math.sqrt(shuffles) / total)

    # How many shuffles have the commonest result. From a quarter to a half of them, `sparseness`
    # rises from 0, which leaves Student's interval as it is, to 1.
    alike = int(np.unique((points / rounds).round(9), return_counts=True)[1].max())
    sparseness = min(max(4 * (alike - 1) / (shuffles - 1) - 1, 0), 1)
    # The third moment over the second is the usual size and sign of a shuffle that differs.
    squares = residuals * residuals
    usual = float((squares * residuals).sum() / (squares.sum() or 1))

    def distance_to_end(sign: int) -> float:
        # The worst case counts for less with each differing shuffle that shows what they are like.
        worst = max(limit - sign * mean, 0) * total / shuffles / (1 + shuffles - alike)
        shift = sparseness * quantile**2 * (max(sign * usual, 0) + worst) / (2 * total)
        return shift + math.hypot(shift, half_width)

    low, high = mean - distance_to_end(-1), mean + distance_to_end(1)
    return mean, Interval(max(-bound, low), min(bound, high))


def mean_interval(values: Sequence[float]) -> Interval:
    """Return Student's interval for the mean of two or more independent values."""
    mean, half_width = fmean(values), mean_half_width(values)
    return Interval(mean - half_width, mean + half_width)


def mean_half_width(values: Sequence[float]) -> float:
    """Return the half-width of Student's interval for the mean of independent values."""
    return student_quantile(len(values)) * stdev(values) / math.sqrt(len(values))


def student_quantile(samples: int) -> float:
    """Return the critical value of Student's t for a 95% interval over this many samples."""
    return float(stdtrit(max(samples - 1, 1), (1 + CONFIDENCE) / 2))


def _levelness(wins: IntArray | Float64Array) -> Float64Array:
    """Return 0 if at most half of the shuffles are level, rising to 1 at three quarters.

    A level shuffle has one win, which is what every side gets when all play alike. `wins` has the
    shape [..., shuffles], and the result [...].
    """
    levelness: Float64Array = np.clip(4 * (wins == 1).mean(axis=-1) - 2, 0, 1)
    return levelness


# Elo ratings.


def fit_ratings(
    pairings: Sequence[tuple[str, str]],
    scores: Float64Array,
    sides: int,
    anchors: Mapping[str, float],
) -> list[Rating]:
    """Fit Bradley-Terry ratings on the Elo scale, with bootstrap intervals over shuffles.

    A side wins in proportion to its strength, 10 ** (rating / 400). So one `a` beats a table of
    `b`s with odds of strength(a) to (sides - 1) * strength(b).

    Args:
        pairings: The labels (`a`, `b`) of each pairing.
        scores: [pairings, shuffles], the matches that `a` won, plus its share of the ties.
        sides: The number of sides, which is also the number of matches on each shuffle.
        anchors: The ratings that are held fixed, by label.

    Returns:
        Every agent's rating, best first, with equal ones in the order of `pairings`.
    """
    agents = list(dict.fromkeys(agent for pairing in pairings for agent in pairing))
    index_of = {agent: index for index, agent in enumerate(agents)}
    firsts, seconds = np.array([[index_of[a], index_of[b]] for a, b in pairings]).T
    identity = sparse.csr_array(sparse.identity(len(agents)))
    signs = identity[firsts] - identity[seconds]
    anchor_elos = np.array([anchors.get(agent, 0.0) for agent in agents])
    is_free = np.array([agent not in anchors for agent in agents])
    offsets = signs @ anchor_elos / _ELO_PER_LOGIT - math.log(sides - 1)

    wins, losses = _bootstrap(scores, sides)
    log_strengths = _fit_resamples(signs[:, is_free.nonzero()[0]], offsets, wins, losses)
    elos = np.tile(anchor_elos, (1 + _RESAMPLES, 1))
    # Adding zero turns -0.0 into 0.0.
    elos[:, is_free] = (_ELO_PER_LOGIT * log_strengths).round(_ELO_DECIMALS) + 0.0
    lows, highs = np.quantile(elos[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    intervals = map(Interval, lows.tolist(), highs.tolist())
    return sorted(map(Rating, agents, elos[0].tolist(), intervals), key=lambda one: -one.elo)


def _bootstrap(scores: Float64Array, sides: int) -> tuple[Float64Array, Float64Array]:
    """Return the wins and the losses of each pairing, as they were and by the Bayesian bootstrap.

    A shuffle has one weight in all pairings. Each pairing also gets one tied match, weighted like
    the rest, which keeps a rating finite and its interval open when an agent wins every match.
    Where most shuffles are level, the resamples also get a few wins and losses in the proportion of
    level play, since the rare shuffles that aren't level may be missing from the sample.

    Returns:
        Two arrays [1 + resamples, pairings], whose row 0 has the matches as they were.
    """
    rng, unseen_rng = np.random.default_rng(0), np.random.default_rng(1)
    pairings, shuffles = scores.shape
    block_starts = np.arange(0, shuffles, math.ceil(shuffles / _MAX_BLOCKS))
    weights = rng.standard_exponential((1 + _RESAMPLES, len(block_starts)))
    weights[0] = 1
    unseen = _levelness(scores)

    def resample(by_shuffle: Float64Array, share_of_tie: float) -> Float64Array:
        totals: Float64Array = rng.gamma(share_of_tie, size=(1 + _RESAMPLES, pairings))
        totals[0] = share_of_tie
        np.maximum(totals, 1e-6, out=totals)
        totals[1:] += unseen_rng.gamma(sides * share_of_tie * unseen, 2, (_RESAMPLES, pairings))
        blocks = np.add.reduceat(by_shuffle, block_starts, axis=1, dtype=float)
        # Not `@`, whose threads stall for a long time when every core is busy.
        totals += np.einsum("rb,pb->rp", weights, blocks)
        return totals

    return resample(scores, 1 / sides), resample(sides - scores, 1 - 1 / sides)


def _fit_resamples(
    signs: Any, offsets: Float64Array, wins: Float64Array, losses: Float64Array
) -> Float64Array:
    """Return the most likely log-strengths [resamples, agents], fitted a batch at a time.

    Args:
        signs: A sparse array [pairings, agents], with 1 for a pairing's `a` and -1 for its `b`.
        offsets: [pairings], the log-odds of `a` when every log-strength to be fitted is 0.
        wins: [resamples, pairings], the matches that `a` won. Row 0 has them as they were.
        losses: [resamples, pairings], the matches that `a` lost.
    """
    pairings, agents = signs.shape
    # Every resample lies near the matches as they were, so their fit is a good start.
    start = _newton(signs, offsets, wins[:1], losses[:1], np.zeros(agents))[0]
    size = max(1, _BATCH_ENTRIES // max(pairings, agents**2))
    batches = (slice(first, first + size) for first in range(0, len(wins), size))
    return np.vstack([_newton(signs, offsets, wins[rows], losses[rows], start) for rows in batches])


def _newton(
    signs: Any, offsets: Float64Array, wins: Float64Array, losses: Float64Array, start: Float64Array
) -> Float64Array:
    """Return the most likely log-strengths for each row of `wins` and `losses`, from `start`."""
    agents = len(start)
    log_strengths = np.tile(start, (len(wins), 1))
    # The Hessian is a graph's Laplacian, with an edge for each pairing of two fitted agents.
    entries = signs.tocsr()
    edges = np.flatnonzero(np.diff(entries.indptr) == 2)
    firsts = entries.indptr[edges]
    edge_cells = entries.indices[firsts] * agents + entries.indices[firsts + 1]
    diagonal = np.arange(agents)
    for _ in range(_MAX_NEWTON_STEPS):
        logits = log_strengths @ signs.T + offsets
        p_win, p_loss = expit(logits), expit(-logits)
        gradient = (wins * p_loss - losses * p_win) @ signs
        information = (wins + losses) * p_win * p_loss
        hessian = np.zeros((len(wins), agents, agents))  # of the negative log-likelihood
        np.subtract.at(hessian.reshape(len(wins), -1).T, edge_cells, information.T[edges])
        hessian += hessian.transpose(0, 2, 1)
        hessian[:, diagonal, diagonal] = information @ abs(signs)
        step = np.linalg.solve(hessian, gradient[..., np.newaxis])[..., 0]
        change = np.abs(step @ signs.T).max(axis=1, keepdims=True) + 1e-12
        # A whole step can overshoot. This share of one always climbs a logistic likelihood.
        log_strengths += step * np.log1p(change) / change
        if change.max() < 1e-6:
            return log_strengths
    raise CasinoError(
        f"the ratings did not converge in {_MAX_NEWTON_STEPS} steps of Newton's method"
    )


# The Nash mixture.


def max_entropy_nash(margins: Float64Array) -> Float64Array:
    """Return the maximum-entropy Nash equilibrium of the meta-game between a tournament's agents.

    In that zero-sum game each player picks one of the agents, and is paid its margin. See Balduzzi
    et al., "Re-evaluating evaluation" (2018).

    Args:
        margins: [agents, agents], the antisymmetric margins of each row against each column.

    Returns:
        [agents], the weights of the most even of the mixtures that no agent beats.
    """
    payoffs = margins / (np.abs(margins).max() or 1)
    weights = _max_support_equilibrium(payoffs)
    support = weights > -payoffs @ weights
    # Every equilibrium is on these agents, breaks even with each of them, and adds up to one.
    equalities = np.vstack([payoffs[np.ix_(support, support)], np.ones(support.sum())])
    mixture = np.zeros(len(payoffs))
    mixture[support] = _maximise_entropy(
        weights[support], null_space(equalities, 1e-9), payoffs[np.ix_(~support, support)]
    )
    mixture /= mixture.sum()
    if not (payoffs @ mixture).max() < _NASH_TOLERANCE:
        raise CasinoError("the solvers' rounding errors gave a Nash mixture that an agent beats")
    return mixture


def _max_support_equilibrium(payoffs: Float64Array) -> Float64Array:
    """Return an equilibrium in which each agent either has weight, or loses to the mixture.

    Tucker's theorem of strict complementarity says that there is one.
    """
    agents = len(payoffs)
    zeros, ones = np.zeros((agents, 1)), np.ones((agents, 1))
    # The last variable is the least of any agent's weight plus its loss.
    inequalities = np.block([[payoffs, zeros], [payoffs - np.eye(agents), ones]])
    objective = np.append(zeros, -1)
    found = linprog(objective, inequalities, np.zeros(2 * agents), [np.append(ones, 0)], [1])
    if not found.success:
        raise CasinoError(f"the linear program for the Nash mixture failed: {found.message}")
    weights: Float64Array = found.x[:-1]
    return weights


def _maximise_entropy(
    start: Float64Array, directions: Float64Array, outsiders: Float64Array
) -> Float64Array:
    """Return the weights [support] of the equilibrium with the most entropy.

    Args:
        start: [support], the weights of any one equilibrium.
        directions: [support, directions], a basis of the changes that keep its equalities.
        outsiders: [other agents, support], the payoffs of those who must not come to beat it.
    """
    if not directions.size:
        return start

    def negative_entropy_and_gradient(steps: Float64Array) -> tuple[float, Float64Array]:
        weights = np.maximum(start + directions @ steps, _MIN_WEIGHT)
        return float(xlogy(weights, weights).sum()), directions.T @ np.log(weights)

    inequalities = np.vstack([np.eye(len(start)), -outsiders])
    constraints = {
        "type": "ineq",
        "fun": lambda steps: inequalities @ (start + directions @ steps),
        "jac": lambda _: inequalities @ directions,
    }
    found = minimize(
        negative_entropy_and_gradient,
        np.zeros(directions.shape[1]),
        jac=True,
        method="SLSQP",
        constraints=constraints,
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    if not (found.success or found.status == _NO_FURTHER_DESCENT):
        raise CasinoError(f"the search for the most even Nash mixture failed: {found.message}")
    weights: Float64Array = np.maximum(start + directions @ found.x, 0)
    return weights
