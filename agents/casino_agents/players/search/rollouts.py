"""The search's own evaluator: rule-based players play on, and then the piles are judged."""

import math

import numpy as np

from casino_agents.players.baselines import greedy_move
from casino_agents.players.heuristic import heuristic_move
from casino_env.lowlevel import (
    DECK,
    MOST_CARDS_POINTS,
    SPADES,
    TURN,
    Array,
    Cards,
    State,
    States,
    Turn,
    apply_move,
    begin_turn,
    below,
    cards_in_hands,
    certain_points,
    close_round,
    count,
    entry,
    is_round_over,
    kernel,
    scratch,
    side_count,
    side_of,
    side_pile,
    side_sweeps,
)

_SPREAD = 1.2  # the variance of a lead grows by about this much for each card still in play


def roll_out(afterstates: States, seats: Array) -> Array:
    """Each seat's likely margin for the round, after the rest of the deal and a turn more each.

    The extra turns show what the deal leaves on the table. Under `draw`, a deal is a turn for
    each card now in hand.
    """
    margins = np.empty(len(afterstates))
    _roll_out(afterstates, seats, np.zeros(1, TURN), margins)
    return margins


@entry
def _roll_out(states: States, seats: Array, turns: Array, margins: Array) -> None:
    for index, seat in enumerate(seats):
        _play_on(states[index], seat, turns[0])
        margins[index] = _likely_margin(states[index], seat)


@kernel
def _play_on(state: State, seat: int, turn: Turn) -> None:
    """`heuristic` plays, except that in half of the worlds `seat`'s opponents are greedy."""
    stream = scratch(1)
    stream[0] = state.seed
    against_greedy = below(stream, 2) == 0
    moves = state.players + cards_in_hands(state)
    while moves and not is_round_over(state):
        if against_greedy and side_of(state, state.turn) != side_of(state, seat):
            begin_turn(state, turn)
            opening, table = greedy_move(state, turn, stream)
        else:
            opening, table = heuristic_move(state)
        apply_move(state, opening, table)
        moves -= 1
    if is_round_over(state):
        close_round(state)


@kernel
def _likely_margin(state: State, seat: int) -> float:
    """The points of `seat`'s side less the mean of the others'. Exact once the round is closed."""
    margin, others = 0.0, side_count(state) - 1
    spades_points = 0 if state.rules.spade_scoring else state.rules.spades_points
    for side in range(side_count(state)):
        points = (
            certain_points(state, side_pile(state, side))
            + side_sweeps(state, side)
            + MOST_CARDS_POINTS * _chance_of_most(state, side, DECK)
            + spades_points * _chance_of_most(state, side, SPADES)
        )
        margin += points if side == side_of(state, seat) else -points / others
    return margin


@kernel
def _chance_of_most(state: State, side: int, kind: Cards) -> float:
    own = count(side_pile(state, side) & kind)
    best_other, in_play = 0, count(kind & state.rules.deck) - own
    for other in range(side_count(state)):
        if other != side:
            taken = count(side_pile(state, other) & kind)
            best_other, in_play = max(best_other, taken), in_play - taken
    lead = own - best_other
    if abs(lead) > in_play or in_play == 0:
        return 1.0 if lead > 0 else 0.0
    # An S-curve from roots alone, which unlike exp give the same bits on every machine.
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + _SPREAD * in_play)
