"""The legal actions of a batch, sampling among them, and checks on a policy's arrays.

A position has about four legal actions out of 574. So the legal actions of a batch are kept as one
flat list, game by game and by action id, and logits have one entry for each. In the shapes here,
`legal` is the length of that list. This module imports no torch.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from casino_env import CasinoError
from casino_env._jit import entry
from casino_env.arrays import Float32Array, Float64Array, IntArray, MaskArray, whole_numbers
from casino_env.encoding.decoding import field_at, require_readable
from casino_env.encoding.observation import HISTORY_SHAPE, OBSERVATION_SIZE
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.rng import uniform

NO_CHOICE = -1
"""What `sample` gives for a game that has no legal action."""
TIE = 1e-4
"""Logits this close are equal: rounding differs with a row's place in its batch."""

_Floats = NDArray[np.floating[Any]]


class Chosen(NamedTuple):
    """An action id for each game, and the log of the probability with which it was chosen."""

    actions: IntArray
    log_probs: Float32Array


class LegalActions:
    """The legal actions of many games as one flat list, game by game and by action id.

    Args:
        games: [legal], the game that each action belongs to.
        ids: [legal], each action's id.
        game_count: The number of games, including any that have no legal action.
    """

    def __init__(self, games: IntArray, ids: IntArray, game_count: int) -> None:
        self.games, self.ids, self.game_count = games, ids, game_count

    @staticmethod
    def of_masks(masks: MaskArray) -> "LegalActions":
        """List the actions that the masks, [games, 574], allow."""
        games, ids = np.divmod(np.flatnonzero(masks != 0), ACTION_COUNT)
        return LegalActions(games, ids, len(masks))

    def choose(self, logits: _Floats, temperature: float, streams: IntArray) -> Chosen:
        """Choose an action id for each game as `sample` does. A game that has none gets id 0."""
        if logits.shape != self.ids.shape or streams.shape != (self.game_count,):
            raise CasinoError(
                f"these are {len(self.ids):,} legal actions of {self.game_count:,} games, "
                f"not {len(logits):,} of {len(streams):,}"
            )
        indices, log_probs = sample(logits, self.games, temperature, streams)
        # NO_CHOICE is -1, and so selects the 0 that is appended.
        return Chosen(np.append(self.ids, 0)[indices], log_probs)

    def probabilities(self, logits: _Floats, temperature: float) -> Float64Array:
        """Return the probability that `choose` takes each legal action, as [legal]."""
        if temperature == 0:
            indices, _ = sample(logits, self.games, 0, np.zeros(self.game_count, np.int64))
            return np.bincount(indices[indices >= 0], minlength=len(logits)).astype(np.float64)
        highest = np.full(self.game_count, -np.inf, logits.dtype)
        np.maximum.at(highest, self.games, logits)
        weights = np.exp((logits - highest[self.games]).astype(np.float64) / temperature)
        probabilities: Float64Array = weights / np.bincount(self.games, weights)[self.games]
        return probabilities

    def indices_of(self, actions: ArrayLike) -> IntArray:
        """Find an action id of each game in the list, and return their indices, as [games].

        A game that has no legal action gets the index just past the list's end. For any other
        game, an illegal action is refused.
        """
        ids = whole_numbers("actions", actions, self.game_count)
        wanted = np.arange(self.game_count) * ACTION_COUNT + ids
        indices: IntArray = np.searchsorted(self._keys[:-1], wanted)
        is_legal = (self._keys[indices] == wanted) & (ids >= 0) & (ids < ACTION_COUNT)
        if not is_legal.all():
            has_ended = np.bincount(self.games, minlength=self.game_count) == 0
            wrong = np.flatnonzero(~is_legal & ~has_ended)
            if len(wrong):
                raise CasinoError(f"action {ids[wrong[0]]} is not legal in game {wrong[0]}")
            indices[has_ended] = len(self.ids)
        return indices

    @cached_property
    def _keys(self) -> IntArray:
        """A number for each legal action, in rising order, and then one that matches no action."""
        return np.append(self.games * ACTION_COUNT + self.ids, -1)

    def to_dense(self, numbers: _Floats, fill: float) -> Float32Array:
        """Scatter `numbers`, [legal], into [games, 574], with `fill` for the illegal actions."""
        dense = np.full((self.game_count, ACTION_COUNT), fill, np.float32)
        dense[self.games, self.ids] = numbers
        return dense


def sample(
    logits: _Floats, games: IntArray, temperature: float, streams: IntArray
) -> tuple[IntArray, Float32Array]:
    """Sample one entry for each game from the softmax of that game's logits.

    Args:
        logits: [legal].
        games: [legal], the game that each logit belongs to, in rising order.
        temperature: What the logits are divided by. With 0, the first of the highest is taken.
        streams: [games], each game's random stream, which is advanced in place.

    Returns:
        The indices into `logits` and their log-probabilities, both [games]. A game that has no
        logit gets NO_CHOICE.
    """
    chosen = np.full(len(streams), NO_CHOICE, np.int64)
    log_probs = np.zeros(len(streams), np.float32)
    _sample(logits, games, float(temperature), streams, np.empty(len(games)), chosen, log_probs)
    return chosen, log_probs


@entry
def _sample(
    logits: _Floats,
    games: IntArray,
    temperature: float,
    streams: IntArray,
    weights: Float64Array,
    chosen: IntArray,
    log_probs: Float32Array,
) -> None:
    end = 0
    while end < len(games):
        game, first, best = games[end], end, end
        while end < len(games) and games[end] == game:
            best = end if logits[end] > logits[best] else best
            end += 1
        chosen[game] = best
        if temperature == 0:
            for index in range(best - 1, first - 1, -1):
                chosen[game] = index if logits[best] - logits[index] <= TIE else chosen[game]
            continue
        total = 0.0
        for index in range(first, end):
            weights[index] = math.exp((logits[index] - logits[best]) / temperature)
            total += weights[index]
        left = total * uniform(streams[game:])
        for index in range(first, end):
            left -= weights[index]
            if left < 0:
                chosen[game] = index
                break
        log_probs[game] = (logits[chosen[game]] - logits[best]) / temperature - math.log(total)


def first_best(values: _Floats, tie: float = TIE) -> IntArray:
    """Return the argmax of each row of `values`, taking the first within `tie` of the highest."""
    columns: IntArray = (values >= values.max(axis=1, keepdims=True) - tie).argmax(axis=1)
    return columns


# Checks on a policy's arguments, which compiled code would otherwise trust


def checked_batch(observations: Any, masks: Any) -> tuple[Float32Array, MaskArray]:
    """Copy a user's observations, [games, 790], and masks, [games, 574], or refuse them."""
    try:
        observations = np.asarray(observations).astype(np.float32, "C")
        masks = np.asarray(masks)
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


def readable_batch(observations: Any, masks: Any, purpose: int) -> tuple[Float32Array, MaskArray]:
    """Copy a user's observations and masks, refusing any position that no game could give.

    Code that decodes positions needs this. `purpose` says how much is checked, as in
    `require_readable`.
    """
    observations, masks = checked_batch(observations, masks)
    require_readable(observations, masks, purpose)
    return observations, masks


def checked_histories(histories: ArrayLike, games: int) -> Float32Array:
    """Copy a user's histories, [games, 48, 177], or refuse them."""
    try:
        array = np.asarray(histories).astype(np.float32)
    except (TypeError, ValueError) as error:
        raise CasinoError(f"a history is an array of numbers: {error}") from None
    if array.shape != (games, *HISTORY_SHAPE):
        raise CasinoError(f"histories must have shape {(games, *HISTORY_SHAPE)}, not {array.shape}")
    others = array[(array != 0) & (array != 1)]
    if len(others):
        raise CasinoError(f"a history holds only 0 and 1, not {others[0]:g}")
    return array


def asks_for_history(function: Callable[..., Any]) -> bool:
    """Return whether a policy, or a network's `forward`, must be given the history.

    Raises:
        CasinoError: If it has a parameter named `history` that would never be given.
    """
    if needs_third_argument(function):
        return True
    history = _parameters(function).get("history")
    if history and (history.kind is history.KEYWORD_ONLY or history.default is None):
        raise CasinoError(
            "a history is given only to a third argument that is positional and has no "
            "default; write (observations, masks, history), or remove the parameter"
        )
    return False


def needs_third_argument(function: Callable[..., Any]) -> bool:
    """Return whether `function` has a third parameter that is positional and has no default."""
    parameters = list(_parameters(function).values())
    if len(parameters) < 3:
        return False
    third = parameters[2]
    is_positional = third.kind in (third.POSITIONAL_ONLY, third.POSITIONAL_OR_KEYWORD)
    return is_positional and third.default is third.empty


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # code written in C may have no signature
        return {}
