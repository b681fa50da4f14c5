"""Asking the pretrained network about positions, each as its mover would see it."""

from typing import NamedTuple

import numpy as np

from casino_agents.networks.sampling import TIE
from casino_agents.players.pretrained import nearest_networks, shipped_agent
from casino_env.encoding.layout import OBSERVATION_SIZE
from casino_env.encoding.observation import write_observation
from casino_env.encoding.turn import NO_OPENING, TURN, begin_turn, write_mask
from casino_env.jit import entry
from casino_env.rules.actions import ACTION_COUNT, MAX_LEGAL_ACTIONS
from casino_env.rules.state import Array, States

_AT_ONCE = 512  # more would not stay in the processor's cache


class Opinions(NamedTuple):
    """A row for each position. Its openings are in id order, and filled up with NO_OPENING."""

    openings: Array
    logits: Array
    values: Array

    def best(self) -> Array:
        """Each row's likeliest opening, with ties broken as `pretrained` breaks them."""
        on_top = self.logits >= self.logits.max(axis=1, keepdims=True) - TIE
        return np.array(self.openings[np.arange(len(on_top)), on_top.argmax(axis=1)], np.int64)

    def probabilities(self, temperature: float) -> Array:
        odds = np.exp((self.logits - self.logits.max(axis=1, keepdims=True)) / temperature)
        probabilities: Array = odds / odds.sum(axis=1, keepdims=True)
        return probabilities


def opinions_of(states: States, rows: Array, *, openings: bool = True) -> Opinions:
    """For `states[rows]`, which share their rules. Without `openings`, only the values."""
    width = MAX_LEGAL_ACTIONS if openings else 0
    found = Opinions(
        np.full((len(rows), width), NO_OPENING, np.int16),
        np.full((len(rows), width), -np.inf, np.float32),
        np.empty(len(rows), np.float32),
    )
    used = 1
    for first in range(0, len(rows), _AT_ONCE):
        some = rows[first : first + _AT_ONCE]
        observations = np.empty((len(some), OBSERVATION_SIZE), np.float32)
        masks = np.empty((len(some), ACTION_COUNT), np.int8)
        _observe(states, some, openings, np.empty(1, TURN), observations, masks)
        network = shipped_agent(nearest_networks(observations[:1]).item()).network
        features = network.features(observations, masks)
        logits, found.values[first : first + len(some)] = network.judge(features)
        # Games come in order, so an action's place is its distance from its game's first.
        places = np.arange(len(logits)) - np.searchsorted(features.games, features.games)
        found.openings[first + features.games, places] = features.ids
        found.logits[first + features.games, places] = logits
        used = max(used, places.max(initial=0) + 1)
    return Opinions(found.openings[:, :used], found.logits[:, :used], found.values)


@entry
def _observe(
    states: States, rows: Array, openings: bool, turns: Array, observations: Array, masks: Array
) -> None:
    turn = turns[0]
    for index, row in enumerate(rows):
        begin_turn(states[row], turn)
        turn.legal_count *= openings
        write_observation(states[row], turn, states[row].turn, observations[index])
        write_mask(turn, masks[index])
