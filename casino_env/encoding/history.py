"""The round so far, as a seat recalls it: every move in order, and its own draws."""

import numpy as np

from casino_env.encoding.layout import HISTORY, HISTORY_SHAPE
from casino_env.encoding.observation import mark
from casino_env.jit import entry
from casino_env.rules.actions import BUILD, announced_value, card_of, kind_of
from casino_env.rules.hidden import first_draw
from casino_env.rules.options import MAX_MOVES
from casino_env.rules.state import NOBODY, Array, States, seat_after

PAST = np.dtype(
    [
        ("move_count", np.int64),
        ("tables", np.int64, MAX_MOVES),
        ("openings", np.int16, MAX_MOVES),
        ("places", np.int8, MAX_MOVES),
        ("drawn", np.int8, MAX_MOVES),  # or NOBODY
    ],
    align=True,
)
"""A history, in a fifteenth of the room."""


def pack_pasts(states: States, journals: Array, games: Array, seats: Array | None = None) -> Array:
    """uint8 [games, bytes of a PAST], for a seat in each of `games`: by default the mover."""
    pasts = np.zeros((len(games), PAST.itemsize), np.uint8)
    _pack(states, journals, games, states["turn"][games] if seats is None else seats, pasts)
    return pasts


def histories_of(pasts: Array) -> Array:
    histories = np.zeros((len(pasts), *HISTORY_SHAPE), np.int8)
    _unpack(np.ascontiguousarray(pasts), histories)
    return histories


@entry
def _pack(states: States, journals: Array, games: Array, seats: Array, pasts: Array) -> None:
    for row, game in enumerate(games):
        state, seat, past = states[game], seats[row], pasts[row].view(PAST)[0]
        page = journals[game, state.page]
        drawn, past.move_count = state.deck[first_draw(state, page) : state.dealt], page.move_count
        for index in range(page.move_count):
            move = page.moves[index]
            past.tables[index], past.openings[index] = move.table, move.opening
            past.drawn[index] = drawn[index] if index < len(drawn) and move.seat == seat else NOBODY
            while seat_after(state, seat, past.places[index]) != move.seat:
                past.places[index] += 1


@entry
def _unpack(pasts: Array, histories: Array) -> None:
    for row in range(len(pasts)):
        past = pasts[row].view(PAST)[0]
        for index in range(past.move_count):
            move, opening = histories[row, index].view(HISTORY)[0], past.openings[index]
            move.place[past.places[index]] = 1
            move.kind[kind_of(opening)] = move.card[card_of(opening)] = 1
            if kind_of(opening) == BUILD:
                move.value[announced_value(opening) - 1] = 1
            mark(move.table, past.tables[index], 1)
            if past.drawn[index] != NOBODY:
                move.drawn[past.drawn[index]] = 1
