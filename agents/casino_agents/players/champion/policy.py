"""Asking the pretrained network about positions, each as its mover would see it."""

from typing import NamedTuple

import numpy as np

from casino_agents.networks.sampling import TIE
from casino_agents.players.pretrained import network_for
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    TURN,
    Array,
    PackedViews,
    States,
    begin_turn,
    copy_rules,
    entry,
    pack_view,
)

_AT_ONCE = 512  # more would not stay in the processor's cache


class PolicyOutput(NamedTuple):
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


def policy_at(states: States, rows: Array, *, openings: bool = True) -> PolicyOutput:
    """For `states[rows]`, which share their rules. Without `openings`, only the values."""
    width = MAX_LEGAL_ACTIONS if openings else 0
    found = PolicyOutput(
        np.full((len(rows), width), NO_OPENING, np.int16),
        np.full((len(rows), width), -np.inf, np.float32),
        np.empty(len(rows), np.float32),
    )
    used = 1
    for first in range(0, len(rows), _AT_ONCE):
        some = rows[first : first + _AT_ONCE]
        views = PackedViews.empty(len(some))
        _pack(states, some, openings, np.empty(1, TURN), *views)
        inputs = (network := network_for(views)).inputs_of_views(views)
        logits, found.values[first : first + len(some)] = network.predict(inputs)
        games = inputs.legal.games
        # Games come in order, so an action's place is its distance from its game's first.
        places = np.arange(len(logits)) - np.searchsorted(games, games)
        found.openings[first + games, places] = inputs.legal.ids
        found.logits[first + games, places] = logits
        used = max(used, places.max(initial=0) + 1)
    return PolicyOutput(found.openings[:, :used], found.logits[:, :used], found.values)


@entry
def _pack(
    states: States, rows: Array, openings: bool, turns: Array, views: Array, blank: States
) -> None:
    turn = turns[0]
    copy_rules(states[rows[0]], blank[0])
    for index, row in enumerate(rows):
        begin_turn(states[row], turn)
        turn.legal_count *= openings
        pack_view(states[row], turn, views[index])
