"""What a seat sees when the piles lie face down, as they do at a real table.

It sees the cards that were played and captured since it last moved, its own move included. So every
move of a round is shown to it once, and counting the cards is left to its memory.
"""

from casino_env._jit import kernel
from casino_env.rules.actions import CAPTURE, card_of, kind_of
from casino_env.rules.play import RoundHistory
from casino_env.rules.state import State


@kernel
def cover_piles(state: State, history: RoundHistory, seat: int) -> None:
    """Leave in the piles and the played cards only those of the moves since `seat` last moved.

    This spoils the state for play, so it must be a copy. An observation of it is the face-down one,
    once its `unseen` is set to zero.
    """
    state.played_last = 0
    for owner in range(state.players):
        state.piles[owner] = state.played[owner] = 0
    for index in range(history.move_count - 1, -1, -1):
        move = history.moves[index]
        card = 1 << card_of(move.opening)
        state.played_last |= 0 if state.played[move.seat] else card
        state.played[move.seat] |= card
        if kind_of(move.opening) == CAPTURE:
            state.piles[move.seat] |= card | move.table
        if move.seat == seat:
            break
