"""Going back to a seat's earlier turns, in many games at once, with only what that seat knew.

The history has every move, and each card that a seat played had been dealt to it. So its earlier
hands follow from the history and its present hand, and the earlier tables from playing the moves
again. No hidden card is needed, and so this works on a view's state as on a true one.
"""

from typing import NamedTuple

import numpy as np

from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import IntArray, RecordArray
from casino_env.errors import CasinoError
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, count, lowest
from casino_env.rules.hidden import first_draw
from casino_env.rules.options import MAX_MOVES, MAX_PLAYERS
from casino_env.rules.play import ROUND_HISTORY, Journal, RoundHistory, apply_move, open_round
from casino_env.rules.rng import scramble
from casino_env.rules.state import STATE, State, States, moves_made, round_length

NO_TURN = 0
"""The key that stands for a turn which a seat has not had."""

_HANDS_OF_A_ROUND = (MAX_MOVES + 1) * MAX_PLAYERS
_NOT_FOUND = -1


class EarlierTurns(NamedTuple):
    """One turn of one seat in each of some games, as arrays of shape [rows]."""

    states: States
    """The games at the start of those turns. The other hands have the right sizes only."""
    histories: RecordArray
    """The moves of the round up to then."""
    keys: IntArray
    """A hash of all that the seat had seen, or NO_TURN, in which case the rest is undefined."""


def earlier_turns(
    states: States,
    journals: RecordArray,
    start: States | None,
    rows: IntArray,
    seats: IntArray,
    back: int,
    whole_match: bool,
) -> EarlierTurns:
    """Return some games as they stood at an earlier turn of one of their seats.

    Args:
        states: The states of a batch, `[batch]`, which share their rules.
        journals: Their journals, `[batch, rounds]`.
        start: `[1]`, the position that all of them were set up from, if any. Without it, a round
            that was not dealt has no turns.
        rows: The games to go back in, `[rows]`.
        seats: The seat in each of those, `[rows]`.
        back: 1 is the seat's latest move, 2 the one before, and so on. 0 is the present turn, for
            which the seat must be to move.
        whole_match: Whether to go back into earlier rounds too.

    Raises:
        CasinoError: If that needs the hands of an earlier round under `draw`.
    """
    if whole_match and states["rules"]["draw"][0] and states["page"][rows].any():
        raise CasinoError(
            "under draw a memory lasts one round at most: a view doesn't tell what its seat held "
            "in earlier ones"
        )
    found = EarlierTurns(
        np.empty(len(rows), STATE), np.empty(len(rows), ROUND_HISTORY), np.empty_like(rows)
    )
    starts = np.empty(0, STATE) if start is None else start
    # Turns of other games, or from other first positions, must get other keys.
    salt = hash((*states[["rules", "players", "single_round"]][0].item(), starts.tobytes()))
    _rewind_all(states, journals, starts, rows, seats, back, whole_match, salt, *found)
    return found


@entry
def _rewind_all(
    states: States,
    journals: RecordArray,
    starts: States,
    rows: IntArray,
    seats: IntArray,
    back: int,
    whole_match: bool,
    salt: int,
    earlier: States,
    histories: RecordArray,
    keys: IntArray,
) -> None:
    for place, row in enumerate(rows):
        state, journal, seat = states[row], journals[row], seats[place]
        first_page = 0 if whole_match else state.page
        page, moves = _find_turn(journal, first_page, state.page, seat, back)
        keys[place] = NO_TURN
        if moves == _NOT_FOUND:
            continue
        if page == 0 and len(starts):
            earlier[place] = starts[0]
            for depth in range(DECK_SIZE):  # for the cards that the seat drew
                earlier[place].deck[depth] = state.deck[depth]
        elif _was_dealt(state, journal, page):
            earlier[place] = state
            _deal_again(earlier[place], journal, page)
        else:
            continue
        key = _play_again(state, journal[page], page, moves, seat, earlier[place])
        for number in range(first_page, page + 1):
            length = moves if number == page else journal[number].move_count
            key = _hash_in_moves(key, journal[number], length)
        for side in range(state.players if whole_match else 0):
            key = scramble(key + earlier[place].scores[side])
        keys[place] = scramble(key + salt) | 1
        earlier[place].page = 0
        histories[place] = journal[page]
        histories[place].move_count = moves


@kernel
def _find_turn(
    journal: Journal, first_page: int, last_page: int, seat: int, back: int
) -> tuple[int, int]:
    """Return the round of a seat's earlier turn, and the moves of it before, or _NOT_FOUND."""
    if back == 0:
        return last_page, journal[last_page].move_count
    for page in range(last_page, first_page - 1, -1):
        for index in range(journal[page].move_count - 1, -1, -1):
            back -= journal[page].moves[index].seat == seat
            if back == 0:
                return page, index
    return 0, _NOT_FOUND


@kernel
def _was_dealt(state: State, journal: Journal, page: int) -> bool:
    """Return whether the history of a round goes back to its first move."""
    moves = moves_made(state) if page == state.page else round_length(state)
    return bool(journal[page].move_count == moves)


@kernel
def _deal_again(state: State, journal: Journal, page: int) -> None:
    """Put a game back to the start of one of its rounds. The cards in its hands are undefined."""
    for scored in range(page, state.page + state.over):
        state.rounds_played -= 1
        for seat in range(state.players):
            for points in journal[scored].points[seat]:
                state.scores[seat] -= points
    state.over, state.dealer = False, journal[page].dealer
    open_round(state)
    state.loose = journal[page].opening_table


@kernel
def _play_again(
    now: State, history: RoundHistory, page: int, moves: int, seat: int, earlier: State
) -> int:
    """Make the first `moves` of a round in `earlier`, and return a hash of the seat's hands."""
    hands = scratch(_HANDS_OF_A_ROUND)
    _undo_hands(now, history, page, seat, hands)
    key = seat
    for index in range(moves + 1):
        for holder in range(now.players):
            earlier.hands[holder] = hands[index * MAX_PLAYERS + holder]
        key = scramble(key + earlier.hands[seat])
        if index < moves:
            apply_move(earlier, history.moves[index].opening, history.moves[index].table)
    return key


@kernel
def _undo_hands(now: State, history: RoundHistory, page: int, seat: int, hands: IntArray) -> None:
    """Write each holder's hand before each move of a round, at `move * MAX_PLAYERS + holder`."""
    for holder in range(MAX_PLAYERS):
        held = now.hands[holder] if page == now.page else 0
        hands[history.move_count * MAX_PLAYERS + holder] = held
    draws_begin = first_draw(now, history)
    for index in range(history.move_count - 1, -1, -1):
        move, before = history.moves[index], hands[index * MAX_PLAYERS :]
        kept = before[MAX_PLAYERS + move.seat]
        was_refilled = count(kept) == now.rules.hand_size
        was_deal = was_refilled and not now.rules.draw
        for holder in range(MAX_PLAYERS):
            before[holder] = 0 if was_deal else before[MAX_PLAYERS + holder]
        if was_refilled and now.rules.draw:
            drawn = now.deck[draws_begin + index] if move.seat == seat else lowest(kept)
            before[move.seat] &= ~(1 << drawn)
        before[move.seat] |= 1 << card_of(move.opening)


@kernel
def _hash_in_moves(key: int, history: RoundHistory, moves: int) -> int:
    """Mix into a hash how a round opened, and its first `moves`."""
    key = scramble(scramble(key + history.dealer) + history.opening_table)
    for index in range(moves):
        key = scramble(scramble(key + history.moves[index].opening) + history.moves[index].table)
    return key
