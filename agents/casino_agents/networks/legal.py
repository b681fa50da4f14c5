"""The legal actions of many games as one flat list, and sampling among them."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from casino_env import CasinoError
from casino_env._jit import entry
from casino_env.arrays import Array, whole_numbers
from casino_env.encoding.decoding import field_at, require_readable
from casino_env.encoding.observation import HISTORY_SHAPE, OBSERVATION_SIZE
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.rng import uniform

# Choosing among the legal actions by their logits, each game with its own random stream.


NO_CHOICE = -1
TIE = 1e-4
"""Logits this close are equal: rounding differs with a row's place in its batch."""


def first_best(values: Array, tie: float = TIE) -> Array:
    """Each row's first place that is within `tie` of its highest."""
    places: Array = (values >= values.max(axis=1, keepdims=True) - tie).argmax(axis=1)
    return places


def sample(logits: Array, games: Array, temperature: float, streams: Array) -> tuple[Array, Array]:
    """For each game, the index of the chosen logit and the log of its probability.

    Temperature 0 takes the first of the highest logits. A game with no legal action gets NO_CHOICE.
    """
    chosen, log_probs = (
        np.full(len(streams), NO_CHOICE, np.int64),
        np.zeros(len(streams), np.float32),
    )
    _sample(logits, games, float(temperature), streams, np.empty(len(games)), (chosen, log_probs))
    return chosen, log_probs


@entry
def _sample(
    logits: Array, games: Array, temperature: float, streams: Array, weights: Array, out: Any
) -> None:
    (chosen, log_probs), end = out, 0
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


# The legal actions of many games as one flat list, since a game has about four of the 574.


class Chosen(NamedTuple):
    actions: Array
    log_probs: Array


class LegalActions:
    """Game by game, and within a game by id."""

    def __init__(self, games: Array, ids: Array, game_count: int) -> None:
        self.games, self.ids, self.game_count = games, ids, game_count

    @staticmethod
    def of_masks(masks: Array) -> "LegalActions":
        games, ids = np.divmod(np.flatnonzero(masks != 0), ACTION_COUNT)
        return LegalActions(games, ids, len(masks))

    def choose(self, logits: Array, temperature: float, streams: Array) -> Chosen:
        """An action for each game, from its own random stream. One that has none gets action 0."""
        if logits.shape != self.ids.shape or streams.shape != (self.game_count,):
            raise CasinoError(
                f"these are {len(self.ids):,} legal actions of {self.game_count:,} games, "
                f"not {len(logits):,} of {len(streams):,}"
            )
        places, log_probs = sample(logits, self.games, temperature, streams)
        # NO_CHOICE is -1, and so indexes the added last id.
        return Chosen(np.append(self.ids, 0)[places], log_probs)

    def probabilities(self, logits: Array, temperature: float) -> Array:
        """For each legal action, the chance that `choose` takes it."""
        if temperature == 0:
            places, _ = sample(logits, self.games, 0, np.zeros(self.game_count, np.int64))
            return np.bincount(places[places >= 0], minlength=len(logits)).astype(np.float64)
        tops = np.full(self.game_count, -np.inf, logits.dtype)
        np.maximum.at(tops, self.games, logits)
        weights = np.exp((logits - tops[self.games]).astype(np.float64) / temperature)
        chances: Array = weights / np.bincount(self.games, weights)[self.games]
        return chances

    def places_of(self, actions: Any) -> Array:
        """Where each game's action stands in the list: just past its end if the game has none."""
        actions = whole_numbers("actions", actions, self.game_count)
        wanted = np.arange(self.game_count) * ACTION_COUNT + actions
        places: Array = np.searchsorted(self._keys[:-1], wanted)
        is_legal = (self._keys[places] == wanted) & (actions >= 0) & (actions < ACTION_COUNT)
        if not is_legal.all():
            has_ended = np.bincount(self.games, minlength=self.game_count) == 0
            if len(wrong := np.flatnonzero(~is_legal & ~has_ended)):
                game = wrong[0]
                raise CasinoError(f"action {actions[game]} is not legal in game {game}")
            places[has_ended] = len(self.ids)
        return places

    @cached_property
    def _keys(self) -> Array:
        """In rising order, and then one that matches nothing."""
        return np.append(self.games * ACTION_COUNT + self.ids, -1)

    def spread(self, numbers: Array, elsewhere: float) -> Array:
        """[games, 574], from a number for each legal action."""
        table = np.full((self.game_count, ACTION_COUNT), elsewhere, np.float32)
        table[self.games, self.ids] = numbers
        return table


# The checks on the arrays that a policy is given, before compiled code reads them.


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
