"""What the worlds so far say of each candidate, and which decisions are still open."""

from typing import NamedTuple

import numpy as np

from casino_env.lowlevel import Array

# A few worlds say little of how far two moves' values scatter, so they start from the usual.
_USUAL_VARIANCE, _USUAL_WEIGHT = 0.8, 4
_ROLLOUT_ERROR = 0.03  # points that no number of worlds removes: the network plays and values them
_DOUBT = 1.2  # standard deviations, within which a move may yet catch up with the best


class Belief(NamedTuple):
    """Normal, about each candidate's advantage over the first. Both are [games, candidates]."""

    means: Array
    variances: Array

    def contenders(self) -> Array:
        """The best and those that may yet catch up, or none where there is no such other."""
        best = np.arange(len(self.means)), self.means.argmax(axis=1)
        deviations = np.sqrt(self.variances + self.variances[best][:, np.newaxis])
        close = self.means[best][:, np.newaxis] - self.means <= _DOUBT * deviations
        contenders: Array = close & (close.sum(axis=1, keepdims=True) > 1)
        return contenders


def belief_from(values: Array, expected: Array, error: float) -> Belief:
    """Weigh paired differences against the `expected` advantages, which err by about `error`.

    `values` are [games, candidates, worlds], with NaN where a move was not tried. The first was
    tried wherever another was. A NaN in `expected` leaves a move to its worlds alone.
    """
    differences = values - values[:, :1]
    counts = np.isfinite(differences).sum(axis=2)
    means = np.nansum(differences, axis=2) / np.maximum(counts, 1)
    squares = np.nansum((differences - means[:, :, np.newaxis]) ** 2, axis=2)
    scatter = (squares + _USUAL_WEIGHT * _USUAL_VARIANCE) / (counts + _USUAL_WEIGHT)
    precisions = 1 / (scatter / np.maximum(counts, 1) + _ROLLOUT_ERROR**2)
    prior_precisions = np.isfinite(expected) / error**2
    variances = 1 / (precisions + prior_precisions)
    means = (precisions * means + prior_precisions * np.nan_to_num(expected)) * variances
    means[:, 0] = variances[:, 0] = 0
    return Belief(np.where(counts > 0, means, -np.inf), variances)
