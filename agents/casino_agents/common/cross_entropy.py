"""The score of a belief in bits, which its learning curve and `score_beliefs` share."""

import numpy as np

from casino_env.arrays import AnyArray

_LEAST_PROBABILITY = 2.0**-30  # so that a belief which is certain and wrong has a finite score


def cross_entropy(truth: AnyArray, belief: AnyArray) -> float:
    """Return the binary cross-entropy in bits, summed over two like arrays of probabilities."""
    true, believed = (np.asarray(one, np.float64).ravel() for one in (truth, belief))
    outcomes = np.concatenate([believed, 1 - believed]).clip(min=_LEAST_PROBABILITY)
    return float((np.concatenate([true, 1 - true]) * np.log2(1 / outcomes)).sum())
