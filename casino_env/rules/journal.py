"""Playing a whole match, and keeping its public history: one page for each round."""

from typing import Any, TypeAlias

import numpy as np

from casino_env.jit import kernel
from casino_env.rules.actions import BUILD, announced_value, card_of, kind_of
from casino_env.rules.cards import Cards, total_pips
from casino_env.rules.options import KEEP, MAX_MOVES, MAX_PLAYERS
from casino_env.rules.play import (
    apply_move,
    close_round,
    cut_for_dealer,
    first_seat,
    is_round_over,
    open_round,
    shuffle_deck,
)
from casino_env.rules.scoring import SOURCES, points_by_source
from casino_env.rules.state import Array, State, table_cards

Journal: TypeAlias = Any
"""An array of PAGE records. There must be room for the page after the one in use."""

ENTRY = np.dtype(
    [
        ("table", np.int64),
        ("opening", np.int16),
        ("held", np.int16),  # the values that the mover had to hold afterwards
        ("staged", np.int8),  # a value that the mover had to hold or be able to stage, or 0
        ("seat", np.int8),
        ("robbed", np.int8),  # bit s: the move used a build of seat s, who is not the mover
    ],
    align=True,
)
PAGE = np.dtype(
    [
        ("move_count", np.int64),
        ("dealer", np.int64),
        ("opening_table", np.int64),
        ("points", np.int8, (MAX_PLAYERS, len(SOURCES))),  # set when the round ends
        ("moves", ENTRY, MAX_MOVES),
    ],
    align=True,
)


def with_room(journals: Array, page: int) -> Array:
    """`journals`, or a longer copy if the last axis has no room for the page after `page`."""
    *games, pages = journals.shape
    if page + 1 < pages:
        return journals
    longer = np.zeros((*games, page + 2 + page // 2), PAGE)
    longer.view(np.uint8)[..., : pages * PAGE.itemsize] = journals.view(np.uint8)
    return longer


@kernel
def start_page(state: State, journal: Journal) -> None:
    page = journal[state.page]
    page.move_count, page.dealer, page.opening_table = 0, state.dealer, table_cards(state)


@kernel
def start_match(state: State, journal: Journal, seed: int) -> None:
    state.seed = seed
    state.over = False
    state.rounds_played = state.page = 0
    for seat in range(MAX_PLAYERS):
        state.scores[seat] = 0
    cut_for_dealer(state)
    _start_round(state, journal)


@kernel
def _start_round(state: State, journal: Journal) -> None:
    shuffle_deck(state)
    open_round(state)
    start_page(state, journal)


@kernel
def _write_entry(state: State, entry: Any, opening: int, table: Cards) -> None:
    """The move, and what it shows of the mover's hand."""
    held = robbed = 0
    for index in range(state.build_count):
        build = state.builds[index]
        if build.owner != state.turn and build.cards & table:
            robbed |= 1 << build.owner
        elif build.owner == state.turn and not build.cards & table and state.rules.duty == KEEP:
            held |= 1 << build.value
    staged = 0
    if kind_of(opening) == BUILD:
        value = announced_value(opening)
        single = total_pips(table | 1 << card_of(opening)) == value
        if state.rules.staged_builds and single and not robbed:
            staged = value
        else:
            held |= 1 << value
    entry.seat, entry.opening, entry.table = state.turn, opening, table
    entry.held, entry.staged, entry.robbed = held, staged, robbed


@kernel
def note_move(state: State, page: Any, opening: int, table: Cards) -> None:
    """Add to the page a move that is about to be made."""
    _write_entry(state, page.moves[page.move_count], opening, table)
    page.move_count += 1


@kernel
def play_move(state: State, journal: Journal, opening: int, table: Cards) -> None:
    """Make a legal move. If it ends a round and not the episode, deal the next round."""
    page = journal[state.page]
    note_move(state, page, opening, table)
    apply_move(state, opening, table)
    if not is_round_over(state):
        return
    close_round(state)
    for seat in range(state.players):
        for source, points in enumerate(points_by_source(state, seat)):
            page.points[seat, source] = points
    if not state.over:
        state.dealer = first_seat(state)
        state.page += 1
        _start_round(state, journal)
