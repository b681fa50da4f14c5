"""The project's own random numbers (SplitMix64), so that no library upgrade changes a shuffle.

A stream is a one-element int64 array that holds the generator's counter.
"""

import secrets
from typing import Any, TypeAlias

import numpy as np

from casino_env._jit import entry, kernel

Stream: TypeAlias = Any

MAX_SEED = 2**63 - 1
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - 2**64
FIRST_DERIVED_SEED = 1 << 62
"""Derived and fresh seeds are at least this, so they never meet the small ones of evaluation."""


def fresh_seed() -> int:
    """Draw a seed for a shuffle from the operating system's randomness."""
    return FIRST_DERIVED_SEED + secrets.randbelow(MAX_SEED + 1 - FIRST_DERIVED_SEED)


@kernel
def scramble(number: int) -> int:
    """A one-to-one mix of all 64 bits."""
    bits = np.uint64(number)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ bits >> np.uint64(31)))


@kernel
def derive_seed(seed: int, branch: int) -> int:
    """Another seed for each `branch`. It is at least 2**62, so never an evaluation seed."""
    mixed = scramble(scramble(seed + _GOLDEN_GAMMA) + (branch + 1) * _GOLDEN_GAMMA)
    return mixed & MAX_SEED | FIRST_DERIVED_SEED


@entry
def derived_seed(seed: int, branch: int) -> int:
    """`derive_seed`, for Python."""
    return derive_seed(seed, branch)


@kernel
def below(stream: Stream, limit: int) -> int:
    """A number from 0 to `limit` - 1. Scaling 40 bits leaves a bias under limit / 2**40."""
    stream[0] += _GOLDEN_GAMMA
    return (scramble(stream[0]) & (1 << 40) - 1) * limit >> 40


@kernel
def uniform(stream: Stream) -> float:
    """A number from 0 up to, but not including, 1."""
    stream[0] += _GOLDEN_GAMMA
    return (scramble(stream[0]) & (1 << 53) - 1) / (1 << 53)


@kernel
def shuffle(stream: Stream, items: Any) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = below(stream, last + 1)
        items[last], items[other] = items[other], items[last]
