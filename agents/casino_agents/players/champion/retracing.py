"""The positions that a round went through, rebuilt from its moves and one guess at the hands."""

from typing import Any

import numpy as np

from casino_env.jit import entry, kernel, scratch
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, Cards, count, lowest, without_lowest
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.play import apply_move, first_seat, open_round
from casino_env.rules.state import (
    HAND_SIZE,
    MOVES_PER_ROUND,
    STATE,
    Array,
    State,
    States,
    seat_after,
    stock_size,
)


def retrace(world: States, page: Array) -> States:
    """The position before each move of the round so far, for one world and its journal page.

    There are none under `draw`, where nobody knows what a hand held when, or for a round that
    began from a position.
    """
    positions = np.empty(MOVES_PER_ROUND + 1, STATE)
    return positions[: _retrace(world, page, positions)]


@entry
def _retrace(worlds: States, pages: Array, positions: States) -> int:
    world, page = worlds[0], pages[0]
    held = 0
    for seat in range(world.players):
        held += count(world.hands[seat])
    if world.rules.draw or page.move_count != MOVES_PER_ROUND - stock_size(world) - held:
        return 0
    positions[0] = world
    _stack_deck(positions[0], page)
    open_round(positions[0])
    for index in range(page.move_count):
        positions[index + 1] = positions[index]
        apply_move(positions[index + 1], page.moves[index].opening, page.moves[index].table)
    return int(page.move_count)


@kernel
def _stack_deck(state: State, page: Any) -> None:
    """Order the cards dealt so far as they must have come: each seat was dealt what it played."""
    hands, moves_a_deal, place = scratch(MAX_PLAYERS), HAND_SIZE * state.players, 0
    for first in range(0, page.move_count + 1, moves_a_deal):
        for seat in range(state.players):
            hands[seat] = state.hands[seat] if first + moves_a_deal > page.move_count else 0
        for index in range(first, min(first + moves_a_deal, page.move_count)):
            hands[page.moves[index].seat] |= 1 << card_of(page.moves[index].opening)
        for turns in range(state.players):
            place = _lay(state, place, hands[seat_after(state, first_seat(state), turns)])
        if first == 0:
            place = _lay(state, place, page.opening_table)


@kernel
def _lay(state: State, place: int, cards: Cards) -> int:
    while cards and place < DECK_SIZE:
        state.deck[place] = lowest(cards)
        cards = without_lowest(cards)
        place += 1
    return place
