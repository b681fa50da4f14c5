"""Perfect play for two once the stock is empty, when each knows the other's hand."""

import numpy as np

from casino_agents.players.contracts import Moves
from casino_env.lowlevel import (
    MAX_HAND_SIZE,
    STATE,
    TOO_MANY,
    Array,
    State,
    States,
    apply_move,
    close_round,
    entry,
    is_round_over,
    kernel,
    list_moves,
    round_points,
    scratch,
    stock_size,
)

UNSOLVED = -1
BUDGET = 200_000
"""How many moves the solver lists in all for one position before it gives up."""

_ROOM = 2048  # for the moves of all the positions on one line of play
_PLIES = 2 * MAX_HAND_SIZE + 1
_UNBOUNDED = 1 << 20


def solve(states: States, budget: int = BUDGET) -> tuple[Moves, Array]:
    """Each mover's best move, and the round's margin if both play best from here.

    The opening is UNSOLVED where cards are still hidden, or the table is too crowded.
    """
    moves, margins = Moves.blank(len(states)), np.zeros(len(states), np.int64)
    _solve_all(states, budget, np.empty(_PLIES, STATE), *moves, margins)
    return moves, margins


@entry
def _solve_all(
    states: States, budget: int, line: States, openings: Array, tables: Array, margins: Array
) -> None:
    for game in range(len(states)):
        openings[game] = UNSOLVED
        if states[game].players == 2 and stock_size(states[game]) == 0:
            line[0] = states[game]
            openings[game], tables[game], margins[game] = _alpha_beta(line, budget)


@kernel
def _alpha_beta(line: States, budget: int) -> tuple[int, int, int]:
    """Negamax over every whole move from `line[0]`, as a loop: Numba can't cache recursion.

    The position at each ply has the moves from `tried` up to `listed` still to try. Its mover is
    sure of `alpha` already, and the opponent has a way to allow no more than `beta`.
    """
    openings, tables = scratch(_ROOM), scratch(_ROOM)
    tried, listed, alpha, beta = scratch(_PLIES), scratch(_PLIES), scratch(_PLIES), scratch(_PLIES)
    ply, best, is_new = 0, 0, True
    alpha[0], beta[0] = -_UNBOUNDED, _UNBOUNDED
    while True:
        if is_new:
            first = listed[ply - 1] if ply else 0
            found = list_moves(line[ply], openings[first:], tables[first:])
            budget -= found
            if found == TOO_MANY or budget < 0:
                return UNSOLVED, 0, 0
            tried[ply], listed[ply], is_new = first, first + found, False
        if tried[ply] < listed[ply] and alpha[ply] < beta[ply]:
            line[ply + 1] = line[ply]
            apply_move(line[ply + 1], openings[tried[ply]], tables[tried[ply]])
            if not is_round_over(line[ply + 1]):
                ply, is_new = ply + 1, True
                alpha[ply], beta[ply] = -beta[ply - 1], -alpha[ply - 1]
                continue
            margin = _final_margin(line[ply + 1], line[ply].turn)
        elif ply == 0:
            return openings[best], tables[best], alpha[0]
        else:
            margin = -alpha[ply]
            ply -= 1
        if margin > alpha[ply]:
            alpha[ply] = margin
            best = tried[0] if ply == 0 else best
        tried[ply] += 1


@kernel
def _final_margin(state: State, seat: int) -> int:
    close_round(state)
    return round_points(state, seat) - round_points(state, 1 - seat)
