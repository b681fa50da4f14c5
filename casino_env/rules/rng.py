"""The project's own random numbers (SplitMix64), so that no library upgrade changes a shuffle.

A stream is a one-element int64 array that holds the generator's counter.
"""

import secrets
from typing import Any, TypeAlias

import numpy as np

from casino_env._jit import entry, kernel

Stream: TypeAlias = Any

MAX_SEED = 2**63 - 1
FIRST_DERIVED_SEED = 1 << 62
"""Derived and fresh seeds are at least this, so they never meet the small ones of evaluation."""

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - 2**64  # the counter's increment, as a signed number


def fresh_seed() -> int:
    """Return a new seed from the operating system's randomness."""
    return FIRST_DERIVED_SEED + secrets.randbelow(MAX_SEED + 1 - FIRST_DERIVED_SEED)


@kernel
def scramble(number: int) -> int:
    """Return a one-to-one hash of all 64 bits of `number`."""
    bits = np.uint64(number)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ bits >> np.uint64(31)))


@kernel
def derive_seed(seed: int, branch: int) -> int:
    """Return an independent seed for each `branch`. It is at least FIRST_DERIVED_SEED."""
    mixed = scramble(scramble(seed + _GOLDEN_GAMMA) + (branch + 1) * _GOLDEN_GAMMA)
    return mixed & MAX_SEED | FIRST_DERIVED_SEED


@entry
def derived_seed(seed: int, branch: int) -> int:
    """Return `derive_seed(seed, branch)` to a caller in Python, which can't run that kernel."""
    return derive_seed(seed, branch)


@kernel
def below(stream: Stream, limit: int) -> int:
    """Sample an integer from 0 to `limit` - 1, with a bias under limit / 2**40."""
    stream[0] += _GOLDEN_GAMMA
    return (scramble(stream[0]) & (1 << 40) - 1) * limit >> 40


@kernel
def uniform(stream: Stream) -> float:
    """Sample a float from 0 up to, but not including, 1."""
    stream[0] += _GOLDEN_GAMMA
    return (scramble(stream[0]) & (1 << 53) - 1) / (1 << 53)


@kernel
def shuffle(stream: Stream, items: Any) -> None:
    """Shuffle an array in place, by the Fisher-Yates method."""
    for last in range(len(items) - 1, 0, -1):
        other = below(stream, last + 1)
        items[last], items[other] = items[other], items[last]
