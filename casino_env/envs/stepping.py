"""One step of one game, as both environments take it."""

from typing import Any, TypeAlias

import numpy as np

from casino_env.encoding.turn import (
    NO_OPENING,
    UNFINISHED,
    Turn,
    begin_turn,
    is_offered,
    take_action,
)
from casino_env.envs.rewards import (
    DENSE,
    FORFEITED_POINTS,
    FORFEITED_WIN,
    WIN,
    pay_for_result,
    pay_for_round,
    pay_side,
)
from casino_env.jit import kernel
from casino_env.rules.actions import CAPTURE, FIRST_PICK, card_of, kind_of
from casino_env.rules.journal import Journal, play_move
from casino_env.rules.legality import is_legal
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.play import is_sweep
from casino_env.rules.scoring import certain_points
from casino_env.rules.state import NOBODY, Array, State, side_of

Ledger: TypeAlias = Any

# With each action goes either the set of table cards of a whole move, or one of these.
WITH_PICKS, RICHEST = -1, -2

LEDGER = np.dtype(
    [
        ("paid", np.int64, MAX_PLAYERS),  # by side: the points that rewards have covered
        ("forfeiter", np.int64),  # the seat whose illegal action ended the episode, or NOBODY
    ]
)


@kernel
def begin_episode(state: State, turn: Turn, ledger: Ledger) -> None:
    for side in range(MAX_PLAYERS):
        ledger.paid[side] = state.scores[side]
    ledger.forfeiter = NOBODY
    begin_turn(state, turn)


@kernel
def has_ended(state: State, ledger: Ledger) -> bool:
    return bool(state.over or ledger.forfeiter != NOBODY)


@kernel
def is_acceptable(state: State, turn: Turn, action: int, table: int) -> bool:
    if table == WITH_PICKS or table == RICHEST:  # noqa: SIM109 (compiles to less)
        return is_offered(turn, action)
    return 0 <= action < FIRST_PICK and is_legal(state, action, table)


@kernel
def forfeit(state: State, turn: Turn, ledger: Ledger, scheme: int, rewards: Array) -> None:
    ledger.forfeiter = state.turn
    turn.opening, turn.picked, turn.legal_count = NO_OPENING, 0, 0
    penalty = FORFEITED_WIN if scheme == WIN else FORFEITED_POINTS
    pay_side(state, side_of(state, state.turn), penalty, rewards)


@kernel
def step_game(
    state: State,
    journal: Journal,
    turn: Turn,
    ledger: Ledger,
    action: int,
    table: int,
    scheme: int,
    rewards: Array,
) -> bool:
    """Take an acceptable action. Returns whether it wrote to `rewards`, which must be zeros."""
    opening = action
    if table < 0:
        table = take_action(state, turn, action, table == WITH_PICKS)
        if table == UNFINISHED:
            return False
        opening = turn.opening
    side, rounds_played, certain = side_of(state, state.turn), state.rounds_played, 0
    if scheme == DENSE and kind_of(opening) == CAPTURE:
        certain = certain_points(state, table | 1 << card_of(opening))
        certain += is_sweep(state, opening, table)
    play_move(state, journal, opening, table)
    begin_turn(state, turn)
    if state.rounds_played == rounds_played:
        if certain:
            ledger.paid[side] += certain
            pay_side(state, side, certain, rewards)
        return certain != 0
    if scheme != WIN:
        pay_for_round(state, ledger.paid[:], rewards)
    elif state.over:
        pay_for_result(state, rewards)
    return True
