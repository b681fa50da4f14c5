"""The types of arrays, by their elements, and the checks on the arrays that users pass in."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from casino_env.errors import CasinoError, shown

IntArray: TypeAlias = NDArray[np.int64]
"""Indices, seats, action ids, sets of cards and random streams are all int64."""
Float32Array: TypeAlias = NDArray[np.float32]
Float64Array: TypeAlias = NDArray[np.float64]
BoolArray: TypeAlias = NDArray[np.bool_]
MaskArray: TypeAlias = NDArray[np.int8]
"""An action mask is int8, as Gymnasium's and PettingZoo's spaces require."""
ByteArray: TypeAlias = NDArray[np.uint8]
RecordArray: TypeAlias = Any
"""An array of a structured dtype. Compiled code reads a record's fields as attributes, which
NumPy's own types can't express."""
AnyArray: TypeAlias = NDArray[Any]
"""For code that handles arrays of every element type alike, such as a file format."""

_INT64 = np.iinfo(np.int64)


def _as_vector(name: str, values: Any, length: int | None) -> AnyArray:
    """Return `values` as an array `[length]`, or of any length for None. `name` is for errors."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.asarray(values, dtype=object)
    if array.ndim != 1 or length not in (None, len(array)):
        shape = "one dimension" if length is None else f"shape ({length},), one for each game"
        raise CasinoError(f"{name} must have {shape}, not shape {array.shape}")
    return array


def whole_numbers(
    name: str, values: Any, length: int | None, error: type[CasinoError] = CasinoError
) -> IntArray:
    """Return a user's `values` as a new int64 array `[length]`, or raise `error`.

    A `length` of None allows any length. `name` says in errors what the values are.
    """
    array = _as_vector(name, values, length)
    # NumPy hides a list's booleans among its integers, and a uint64 may not fit an int64.
    if array.dtype.kind not in "iu" or array.dtype == np.uint64 or isinstance(values, list | tuple):
        given = values if isinstance(values, list | tuple) else array.tolist()
        for game, value in enumerate(given):
            number = as_int(value)
            if number is None:
                raise error(f"game {game}: {name} must be whole numbers, not {shown(value)}")
            if not _INT64.min <= number <= _INT64.max:
                raise error(f"game {game}: {shown(value)} is too large for {name}")
    return array.astype(np.int64)


def as_int(value: Any) -> int | None:
    """Return an integer of any library's kind, such as a scalar tensor, as an int, or else None."""
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def numbers_between(name: str, values: Any, length: int | None, low: int, high: int) -> IntArray:
    """Return `values` as `whole_numbers` does, and refuse any outside `low` to `high`."""
    array = whole_numbers(name, values, length)
    if len(array) and not low <= array.min() <= array.max() <= high:
        wrong = array[(array < low) | (array > high)][0]
        raise CasinoError(f"{name} must be from {low:,} to {high:,}, not {wrong}")
    return array


def flags(name: str, values: Any, length: int) -> BoolArray:
    """Return a user's `values` as a new boolean array `[length]`, and refuse any other type."""
    array = _as_vector(name, values, length)
    if array.dtype != np.bool_:
        raise CasinoError(f"{name} must be booleans, not {array.dtype}")
    return array.copy()
