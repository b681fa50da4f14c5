"""The zero-sum game in which each player picks one of the agents, and is paid its margin.

Its maximum-entropy equilibrium is the one of Balduzzi et al., "Re-evaluating evaluation" (2018).
"""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog, minimize
from scipy.special import xlogy

from casino_env import CasinoError
from casino_env.lowlevel import Array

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
