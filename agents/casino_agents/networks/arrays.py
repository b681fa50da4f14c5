"""The checks on the arrays that a policy is given, before compiled code reads them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from casino_env import CasinoError
from casino_env.lowlevel import (
    ACTION_COUNT,
    HISTORY_SHAPE,
    OBSERVATION_SIZE,
    Array,
    field_at,
    require_readable,
)


def observed_batch(observations: Any, masks: Any) -> tuple[Array, Array]:
    """Copies: finite observations as float32 and masks as int8, with a row for each game."""
    try:
        observations, masks = np.asarray(observations).astype(np.float32, "C"), np.asarray(masks)
        is_mask = (masks >= 0).all()
    except (TypeError, ValueError) as error:
        raise CasinoError(f"a policy takes two arrays of numbers: {error}") from None
    games = len(masks) if masks.ndim == 2 else None
    if observations.shape != (games, OBSERVATION_SIZE) or masks.shape != (games, ACTION_COUNT):
        raise CasinoError(
            f"a policy takes observations of shape (games, {OBSERVATION_SIZE}) and masks of shape "
            f"(games, {ACTION_COUNT}), not {observations.shape} and {masks.shape}"
        )
    if not np.isfinite(observations).all():
        row, column = np.argwhere(~np.isfinite(observations))[0]
        raise CasinoError(
            f"observation {row} has {observations[row, column]} in {field_at(column)}"
        )
    if not is_mask:
        raise CasinoError("a mask holds 1 for each legal action and 0 for each other one")
    return observations, (masks != 0).astype(np.int8, "C")


def checked_histories(histories: Any, games: int) -> Array:
    try:
        array = np.asarray(histories).astype(np.float32)
    except (TypeError, ValueError) as error:
        raise CasinoError(f"a history is an array of numbers: {error}") from None
    if array.shape != (games, *HISTORY_SHAPE):
        raise CasinoError(f"histories must have shape {(games, *HISTORY_SHAPE)}, not {array.shape}")
    if len(others := array[(array != 0) & (array != 1)]):
        raise CasinoError(f"a history holds only 0 and 1, not {others[0]:g}")
    return array


def asks_for_history(function: Callable[..., Any]) -> bool:
    """Return whether a policy, or a network's `forward`, must be given the history.

    Raises if it has a parameter named `history` that would never be given.
    """
    is_given, parameter = needs_third_argument(function), _parameters(function).get("history")
    is_optional = parameter and (
        parameter.kind is parameter.KEYWORD_ONLY or parameter.default is None
    )
    if is_optional and not is_given:
        raise CasinoError(
            "a history is given only to a third argument that is positional and has no "
            "default; write (observations, masks, history), or remove the parameter"
        )
    return is_given


def needs_third_argument(function: Callable[..., Any]) -> bool:
    """Return whether `function` has a third parameter that is positional and has no default."""
    third = [*_parameters(function).values(), None, None, None][2]
    is_positional = third and third.kind in (third.POSITIONAL_ONLY, third.POSITIONAL_OR_KEYWORD)
    return bool(third and is_positional and third.default is third.empty)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # code written in C may have no signature
        return {}


def readable_batch(observations: Any, masks: Any, purpose: int) -> tuple[Array, Array]:
    """The same, for code that reads the positions back: each must be one that a game gives."""
    observations, masks = observed_batch(observations, masks)
    require_readable(observations, masks, purpose)
    return observations, masks
