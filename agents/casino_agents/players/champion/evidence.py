"""What the worlds so far say of each candidate, and which decisions are still open."""

from typing import NamedTuple

import numpy as np

from casino_env.lowlevel import Array

# A few worlds say little of how far two moves' values scatter, so they start from the usual.
_USUAL_VARIANCE, _USUAL_WEIGHT = 1.8, 4
_DOUBT = 1.1  # standard deviations, within which a move may yet overtake the best
_TRIFLE = 0.02  # a lead in points that is not worth more worlds


class Belief(NamedTuple):
    """Normal, about each candidate's advantage over the first. Both are [games, candidates]."""

    means: Array
    variances: Array

    def contenders(self) -> Array:
        """The best and those that may yet overtake it, or none where there is no such other."""
        best = np.arange(len(self.means)), self.means.argmax(axis=1)
        deviations = np.sqrt(self.variances + self.variances[best][:, np.newaxis])
        close = self.means + _DOUBT * deviations >= self.means[best][:, np.newaxis] + _TRIFLE
        close[best] = True
        contenders: Array = close & (close.sum(axis=1, keepdims=True) > 1)
        return contenders


def belief_from(values: Array, expected: Array, prior_worlds: float) -> Belief:
    """Average the paired differences with the `expected` advantages, as if from `prior_worlds`.

    So the network counts as much where the cards matter little as where they matter a lot: its
    error grows in step with the scatter between worlds.

    `values` are [games, candidates, worlds], with NaN where a move was not tried. The first was
    tried wherever another was. A NaN in `expected` leaves a move to its worlds alone.
    """
    differences = values - values[:, :1]
    counts, totals = np.isfinite(differences).sum(axis=2), np.nansum(differences, axis=2)
    squares = np.nansum(differences**2, axis=2) - totals**2 / np.maximum(counts, 1)
    scatter = (squares + _USUAL_WEIGHT * _USUAL_VARIANCE) / (counts + _USUAL_WEIGHT)
    weights = np.maximum(counts, 1) + prior_worlds * np.isfinite(expected)
    means = (totals + prior_worlds * np.nan_to_num(expected)) / weights
    variances = scatter / weights
    means[:, 0] = variances[:, 0] = 0
    return Belief(np.where(counts > 0, means, -np.inf), variances)
