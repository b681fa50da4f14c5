"""Playing on in many worlds at once, with policies that are asked a batch at a time."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from casino_agents.players.contracts import Games, Moves, turns_of
from casino_env.lowlevel import (
    MAX_MOVES,
    PAGE,
    RICHEST,
    Array,
    Cards,
    State,
    States,
    Turn,
    apply_move,
    begin_turn,
    cards_in_hands,
    close_round,
    entry,
    is_round_over,
    kernel,
    note_move,
    pick_records,
    richest_table,
    round_points,
    side_count,
    side_of,
)

Chooser = Callable[[Games, Array], Moves]
"""A move for each of the games at these rows. A table may be RICHEST."""

Horizon = Literal["next_deal", "own_turn", "round"]
"""Where play stops: as the next deal begins, at the seat's first turn in it, or at the very end.

Under `draw`, a deal is a turn for each card now in hand.
"""

_ASKING, _STOPPED, _SETTLED = range(3)
_ANY_SEAT = -1


def games_in(states: States, pages: Array | None = None) -> Games:
    """These very states as games to ask about and play on. Only `pages` give them a history."""
    journals = np.empty((len(states), 0), PAGE) if pages is None else pages.reshape(-1, 1)
    states["page"] = 0
    return Games(states, journals, turns_of(states))


def games_after(states: States, pages: Array | None, rows: Array, moves: Moves) -> Games:
    """For each of `moves`, a copy of the state at its row in which it has been made."""
    own_pages = None if pages is None else pick_records(pages, rows)
    games = games_in(pick_records(states, rows), own_pages)
    _make_moves(*games, *map(np.ascontiguousarray, moves))
    return games


def play_on(games: Games, seats: Array, choose: Chooser, horizon: Horizon) -> Array:
    """Play in place, up to the horizon. Returns which rounds ended, and those have been closed."""
    rows = np.arange(len(seats), dtype=np.int64)
    moves_left, stages = np.full_like(rows, MAX_MOVES), np.empty_like(rows)
    if horizon != "round":
        _count_moves_left(games.states, moves_left)
    waiting_for = seats.astype(np.int64) if horizon == "own_turn" else np.full_like(rows, _ANY_SEAT)
    progress = waiting_for, moves_left, stages
    _begin(*games, progress)
    while len(asking := rows[stages == _ASKING]):
        _play(*games, asking, *choose(games, asking), progress)
    is_settled: Array = stages == _SETTLED
    return is_settled


def final_margins(states: States, seats: Array) -> Array:
    """In closed rounds, the points of each seat's side less the mean of the other sides'."""
    margins = np.zeros(len(seats))
    _final_margins(states, seats, margins)
    return margins


@kernel
def make_move(state: State, journal: Array, opening: int, table: Cards) -> None:
    """`journal` has the page of this round, or is empty."""
    table = richest_table(state, opening) if table == RICHEST else table
    if len(journal):
        note_move(state, journal[0], opening, table)
    apply_move(state, opening, table)


@entry
def _make_moves(
    states: States, journals: Array, turns: Array, openings: Array, tables: Array
) -> None:
    for row in range(len(states)):
        make_move(states[row], journals[row], openings[row], tables[row])
        begin_turn(states[row], turns[row])


@entry
def _count_moves_left(states: States, moves_left: Array) -> None:
    for row in range(len(states)):
        held, rules = cards_in_hands(states[row]), states[row].rules
        just_dealt = held == rules.hand_size * states[row].players and not rules.draw
        moves_left[row] = 0 if just_dealt else held


@entry
def _begin(states: States, journals: Array, turns: Array, progress: tuple[Array, ...]) -> None:
    for row in range(len(states)):
        _play_forced(states[row], journals[row], turns[row], row, progress)


@entry
def _play(
    states: States,
    journals: Array,
    turns: Array,
    rows: Array,
    openings: Array,
    tables: Array,
    progress: tuple[Array, ...],
) -> None:
    _, moves_left, _ = progress
    for index, row in enumerate(rows):
        make_move(states[row], journals[row], openings[index], tables[index])
        moves_left[row] -= 1
        _play_forced(states[row], journals[row], turns[row], row, progress)


@kernel
def _play_forced(
    state: State, journal: Array, turn: Turn, row: int, progress: tuple[Array, ...]
) -> None:
    """Play on for as long as there is only one opening, and note what is needed next."""
    waiting_for, moves_left, stages = progress
    while not is_round_over(state):
        begin_turn(state, turn)
        if moves_left[row] <= 0 and (
            waiting_for[row] == _ANY_SEAT or waiting_for[row] == state.turn
        ):
            stages[row] = _STOPPED
            return
        if turn.legal_count > 1:
            stages[row] = _ASKING
            return
        make_move(state, journal, turn.legal[0], RICHEST)
        moves_left[row] -= 1
    close_round(state)
    stages[row] = _SETTLED


@entry
def _final_margins(states: States, seats: Array, margins: Array) -> None:
    for row in range(len(states)):
        state = states[row]
        for side in range(side_count(state)):
            points, is_own = round_points(state, side), side == side_of(state, seats[row])
            margins[row] += points if is_own else -points / (side_count(state) - 1)
