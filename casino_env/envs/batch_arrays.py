"""The arrays that go into and come out of a `BatchEnv`, and the checks on them.

Compiled code trusts every shape and index, so nothing reaches it unchecked. It gets copies of the
inputs, which neither another thread nor the writing of the outputs can change after the check.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from casino_env.encoding.layout import OBSERVATION_SIZE
from casino_env.errors import CasinoError, IllegalMoveError, shown
from casino_env.game.move import Move, encode_move
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.state import Array

_NO_ACTION = -1
_INT64 = np.iinfo(np.int64)


class Step(NamedTuple):
    """What `BatchEnv.reset` and `step` return, with a row for each game."""

    observation: Array
    """float32 [games, observation size], for the seat to move. No columns if skipped."""
    action_mask: Array
    """int8 [games, 574], for the seat to move."""
    seat: Array
    """int64 [games]: the seat to move."""
    rewards: Array
    """float32 [games, players]: what this step paid to each seat."""
    terminated: Array
    """bool [games]: this step ended the episode. The rows above show the next one."""
    truncated: Array
    """bool [games]: `max_rounds` stopped the match in this step."""


class Finished(NamedTuple):
    """The episodes that ended in the last step, with a row for each."""

    games: Array
    """int64 [ended]: their places in the batch."""
    seeds: Array
    scores: Array
    """int64 [ended, players]."""
    winners: Array
    """bool [ended, players]."""
    observations: Array
    """float32 [ended, players, observation size]: each seat's last observation."""


def step_arrays(out: Step | None, games: int, players: int, observe: bool) -> Step:
    """The arrays of `out` if compiled code can write to them, or fresh ones if it is None."""
    if out is not None and not isinstance(out, Step):
        raise CasinoError(f"out must be a Step, not {type(out).__name__}")
    observation, mask, seat, rewards, terminated, truncated = out or (None,) * len(Step._fields)
    observation, width = (observation, OBSERVATION_SIZE) if observe else (None, 0)
    return Step(
        output_array("out.observation", observation, (games, width), np.float32),
        output_array("out.action_mask", mask, (games, ACTION_COUNT), np.int8),
        output_array("out.seat", seat, (games,), np.int64),
        output_array("out.rewards", rewards, (games, players), np.float32),
        output_array("out.terminated", terminated, (games,), np.bool_),
        output_array("out.truncated", truncated, (games,), np.bool_),
    )


def output_array(name: str, out: Any, shape: tuple[int, ...], dtype: type) -> Array:
    """`out` if compiled code can write to it, or a fresh array if it is None."""
    if out is None:
        return np.empty(shape, dtype)
    if not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype):
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise CasinoError(f"{name} must be a {np.dtype(dtype)} array of shape {shape}, not {found}")
    if not out.flags.carray:
        raise CasinoError(f"{name} must be writable and C-contiguous")
    return out


def _one_each(name: str, values: Any, length: int | None) -> Array:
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
) -> Array:
    """`values` as a contiguous int64 vector."""
    array = _one_each(name, values, length)
    if array.dtype.kind not in "iu" or array.dtype == np.uint64 or isinstance(values, list | tuple):
        given = values if isinstance(values, list | tuple) else array.tolist()
        for game, value in enumerate(given):
            if not _is_whole(value):
                raise error(f"game {game}: {name} must be whole numbers, not {shown(value)}")
            if not _INT64.min <= int(value) <= _INT64.max:
                raise error(f"game {game}: {shown(value)} is too large for {name}")
    return array.astype(np.int64)


def _is_whole(value: Any) -> bool:
    """Whether it is an integer of any library's kind, such as a tensor with no dimensions."""
    try:
        operator.index(value)
    except TypeError:
        return False
    return not isinstance(value, bool)


def numbers_between(name: str, values: Any, length: int | None, low: int, high: int) -> Array:
    array = whole_numbers(name, values, length)
    if len(array) and not low <= array.min() <= array.max() <= high:
        wrong = array[(array < low) | (array > high)][0]
        raise CasinoError(f"{name} must be from {low:,} to {high:,}, not {wrong}")
    return array


def flags(name: str, values: Any, length: int) -> Array:
    array = _one_each(name, values, length)
    if array.dtype != np.bool_:
        raise CasinoError(f"{name} must be booleans, not {array.dtype}")
    return array.copy()


def split_moves(actions: Any, tables: Array, active: Array) -> tuple[Any, Array]:
    """Turn each `Move` in a list of actions into its opening and its table cards.

    A move that the engine has no name for becomes an action that it refuses. So does whatever
    stands for a game that waits, such as None.
    """
    if not isinstance(actions, list | tuple) or len(actions) != len(tables):
        return actions, tables
    actions, tables = list(actions), tables.copy()
    for game, action in enumerate(actions):
        if not active[game]:
            actions[game] = _NO_ACTION
        elif isinstance(action, Move):
            try:
                actions[game], tables[game] = encode_move(action)
            except IllegalMoveError:
                actions[game] = _NO_ACTION
    return actions, tables
