"""What a seat sees when the piles lie face down, as they do at a real table.

It sees the cards that were played and captured since it last moved, its own move included. So every
move of a round is shown to it once, and counting the cards is left to its memory.
"""

from casino_env._jit import kernel, scratch
from casino_env._jit.intrinsics import write_multi_hot
from casino_env.arrays import Float32Array
from casino_env.encoding.observation import OBSERVATION, write_observation
from casino_env.encoding.turn import Turn
from casino_env.errors import CasinoError
from casino_env.rules.actions import CAPTURE, card_of, kind_of
from casino_env.rules.play import Journal, RoundHistory
from casino_env.rules.state import STATE, State

_STATE_WORDS = STATE.itemsize // 8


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


@kernel
def write_seen(
    state: State, journal: Journal, turn: Turn, seat: int, face_down: bool, vector: Float32Array
) -> None:
    """Write the observation of `seat` into `vector`, with the piles face up or face down."""
    if face_down:
        covered = scratch(_STATE_WORDS).view(STATE)
        covered[0] = state
        cover_piles(covered[0], journal[state.page], seat)
        state = covered[0]
    write_observation(state, turn, seat, vector)
    if face_down:
        write_multi_hot(vector.view(OBSERVATION)[0].unseen, 0, 1.0)


def refuse_history(face_down: bool, history: bool = True) -> None:
    """Raise a `CasinoError` if the history is asked for while the piles lie face down."""
    if face_down and history:
        raise CasinoError(
            "the history shows every card of the piles, so it can't be had with face_down=True"
        )
