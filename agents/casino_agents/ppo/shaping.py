"""Reward shaping that changes no episode's total: a loan on each captured card."""

import numpy as np

from casino_env.jit import entry
from casino_env.rules.cards import count
from casino_env.rules.scoring import side_pile
from casino_env.rules.state import Array, States, side_count


def card_leads(states: States, players: int) -> Array:
    """[games, players]: the cards of each seat's side, less the mean of the other sides'."""
    leads = np.empty((len(states), players), np.float32)
    _card_leads(states, leads)
    return leads


@entry
def _card_leads(states: States, leads: Array) -> None:
    for game in range(len(states)):
        state, captured = states[game], 0
        for seat in range(state.players):
            captured += count(state.piles[seat])
        for seat in range(state.players):
            own = count(side_pile(state, seat))
            leads[game, seat] = own - (captured - own) / (side_count(state) - 1)
