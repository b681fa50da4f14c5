"""The champion's evaluator: the network plays out the deal for every seat, and values the next."""

import numpy as np

from casino_agents.networks.points import banked_margin
from casino_agents.players.champion.policy import policy_at
from casino_agents.players.pretrained import POINTS
from casino_env.lowlevel import (
    MAX_LEGAL_ACTIONS,
    Array,
    State,
    States,
    apply_move,
    cards_in_hands,
    close_round,
    entry,
    is_round_over,
    kernel,
    list_openings,
    richest_table,
    round_points,
    scratch,
    side_count,
    side_of,
)

_ASK, _VALUE, _SETTLED = range(3)


def roll_out(afterstates: States, seats: Array) -> Array:
    """Each seat's margin for the round, as expected at its first turn of the next deal.

    Under `draw`, a deal is a turn for each card now in hand.
    """
    rows = np.arange(len(seats), dtype=np.int64)
    moves_left, stages = np.empty_like(rows), np.empty_like(rows)
    _begin(afterstates, seats, moves_left, stages)
    while len(asking := rows[stages == _ASK]):
        best = policy_at(afterstates, asking).best()
        _play(afterstates, seats, asking, best, moves_left, stages)
    margins = np.empty(len(seats))
    _banked_margins(afterstates, seats, stages, POINTS.card_bonus, margins)
    unsettled = rows[stages == _VALUE]
    margins[unsettled] += policy_at(afterstates, unsettled, openings=False).values
    return margins


@entry
def _begin(states: States, seats: Array, moves_left: Array, stages: Array) -> None:
    for row in range(len(states)):
        held, rules = cards_in_hands(states[row]), states[row].rules
        just_dealt = held == rules.hand_size * states[row].players and not rules.draw
        moves_left[row] = 0 if just_dealt else held
        stages[row] = _play_forced(states[row], seats[row], moves_left[row:])


@entry
def _play(
    states: States, seats: Array, rows: Array, openings: Array, moves_left: Array, stages: Array
) -> None:
    for index, row in enumerate(rows):
        apply_move(states[row], openings[index], richest_table(states[row], openings[index]))
        moves_left[row] -= 1
        stages[row] = _play_forced(states[row], seats[row], moves_left[row:])


@kernel
def _play_forced(state: State, seat: int, moves_left: Array) -> int:
    """Play on for as long as there is no choice, and say what is needed next."""
    openings = scratch(MAX_LEGAL_ACTIONS)
    while not is_round_over(state):
        if moves_left[0] <= 0 and state.turn == seat:
            return _VALUE
        if list_openings(state, openings) > 1:
            return _ASK
        apply_move(state, openings[0], richest_table(state, openings[0]))
        moves_left[0] -= 1
    close_round(state)
    return _SETTLED


@entry
def _banked_margins(
    states: States, seats: Array, stages: Array, card_bonus: float, margins: Array
) -> None:
    for row in range(len(states)):
        state, margins[row] = states[row], 0.0
        if stages[row] != _SETTLED:
            margins[row] = banked_margin(state, seats[row], card_bonus)
            continue
        for side in range(side_count(state)):
            points, is_own = round_points(state, side), side == side_of(state, seats[row])
            margins[row] += points if is_own else -points / (side_count(state) - 1)
