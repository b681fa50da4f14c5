"""The legal actions of many games as one flat list, since a game has about four of the 574."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from casino_agents.networks.sampling import sample
from casino_env import CasinoError
from casino_env.lowlevel import ACTION_COUNT, Array, whole_numbers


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

    def chances(self, logits: Array, temperature: float) -> Array:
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
