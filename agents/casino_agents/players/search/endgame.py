"""Perfect play for two once the stock is empty, when each knows the other's hand."""

from typing import Any

import numpy as np

from casino_agents.players.base import Moves
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import Array
from casino_env.rules.actions import CAPTURE, card_of, kind_of
from casino_env.rules.cards import DECK, DECK_SIZE, SPADES, Cards, count, worth
from casino_env.rules.legality import TOO_MANY, list_moves
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.play import (
    MOST_CARDS_POINTS,
    apply_move,
    certain_points,
    close_round,
    is_round_over,
    round_points,
    side_pile,
    side_sweeps,
)
from casino_env.rules.rng import scramble
from casino_env.rules.state import STATE, State, States, stock_size

# The points that a side has for certain, and those that are still to be won.


@entry
def points_in_a_round(states: States) -> int:
    """Under the rules of the first state, without ties or sweeps."""
    return _points(states[0], states[0].rules.deck, 0)


@kernel
def points_range(state: State, side: int) -> tuple[int, int]:
    """The fewest and the most points that one of two sides can end with, if it sweeps no more."""
    own, other = side_pile(state, side), side_pile(state, 1 - side)
    fewest = _points(state, own, state.rules.deck & ~own)
    most = _points(state, state.rules.deck & ~other, other)
    return fewest + side_sweeps(state, side), most + side_sweeps(state, side)


@kernel
def _points(state: State, own: Cards, other: Cards) -> int:
    spades_points: int = 0 if state.rules.spade_scoring else state.rules.spades_points
    return (
        certain_points(state, own)
        + MOST_CARDS_POINTS * _has_more(own, other, DECK)
        + spades_points * _has_more(own, other, SPADES)
    )


@kernel
def _has_more(own: Cards, other: Cards, kind: Cards) -> bool:
    return count(own & kind) > count(other & kind)


# Perfect play for two once the stock is empty, when each knows the other's hand.


UNSOLVED = -1
BUDGET = 200_000
"""How many moves the solver lists in all for one position before it gives up."""

POINTS = np.arange(64)
"""All that a side can make in a round."""
MARGINS = np.subtract.outer(POINTS, POINTS)[np.newaxis]
"""The usual payoffs: seat 0's, by its points and then those of seat 1."""

_ROOM = 2048  # for the moves of all the positions on one line of play
_PLIES = 2 * MAX_HAND_SIZE + 1
_UNBOUNDED = 1 << 40
_BOUNDS = np.dtype([("key", np.int64), ("low", np.int64), ("high", np.int64)])
_REMEMBERED = 1 << 12


def is_solvable(states: States) -> Array:
    """Where no card is hidden."""
    solvable: Array = (states["players"] == 2) & (states["dealt"] == DECK_SIZE)
    return solvable


def solve(states: States, budget: int = BUDGET) -> tuple[Moves, Array]:
    """Each mover's first best move, and the round's margin if both play best from here.

    The opening is UNSOLVED where cards are still hidden, or the table is too crowded. This takes no
    shortcut, because the rungs of the ladder must go on giving up exactly where they always have.
    """
    return _solved(states, MARGINS, budget, remembered=0)


def solve_quickly(states: States, payoffs: Array) -> Moves:
    """A best move for each mover, or UNSOLVED. `payoffs` has one table for all, or one for each.

    A payoff must not fall with seat 0's points, nor rise with the other's.
    """
    return _solved(states, payoffs, BUDGET, _REMEMBERED)[0]


def exact_values(states: States, seats: Array) -> Array:
    """The margin of each state's seat in `seats` under best play, or NaN where that is unsolved."""
    moves, values = _solved(states, MARGINS, BUDGET, _REMEMBERED)
    values = np.where(states["turn"] == seats, values, -values)
    return np.where(moves.openings == UNSOLVED, np.nan, values)


def _solved(states: States, payoffs: Array, budget: int, remembered: int) -> tuple[Moves, Array]:
    moves, values = Moves.blank(len(states)), np.zeros(len(states), np.int64)
    room = np.empty(_PLIES, STATE), np.zeros(remembered, _BOUNDS)
    _solve_all(states, payoffs, budget, room, (*moves, values))
    return moves, values


@entry
def _solve_all(states: States, payoffs: Array, budget: int, room: Any, out: Any) -> None:
    (line, memory), (openings, tables, values) = room, out
    for game in range(len(states)):
        openings[game], line[0], own = UNSOLVED, states[game], payoffs[game % len(payoffs)]
        if line[0].players != 2 or stock_size(line[0]):
            continue
        if is_round_over(line[0]):
            openings[game], values[game] = 0, _final_payoff(line[0], own, line[0].turn)
        else:
            found = _alpha_beta(line, own, budget, memory, scramble(game + 1))
            openings[game], tables[game], values[game] = found


@kernel
def _alpha_beta(
    line: States, payoffs: Array, budget: int, memory: Array, salt: int
) -> tuple[int, int, int]:
    """Negamax over every whole move from `line[0]`, as a loop: Numba can't cache recursion.

    The position at each ply has the moves from `tried` up to `listed` still to try. Its mover is
    sure of `alpha` already, and the opponent has a way to allow no more than `beta`.

    Given a `memory`, it takes shortcuts: it orders the moves, and bounds each position's value.
    """
    openings, tables, keys = scratch(_ROOM), scratch(_ROOM), scratch(_PLIES)
    tried, listed, alpha, beta = scratch(_PLIES), scratch(_PLIES), scratch(_PLIES), scratch(_PLIES)
    ply, best, is_new = 0, 0, True
    alpha[0], beta[0] = -_UNBOUNDED, _UNBOUNDED
    while True:
        if is_new:
            first = tried[ply] = listed[ply] = listed[ply - 1] if ply else 0
            if len(memory) and ply:
                keys[ply] = _key(line[ply], salt)
                low, high = _bounds(line[ply], payoffs, memory, keys[ply])
                alpha[ply], beta[ply] = max(alpha[ply], low), min(beta[ply], high)
            if alpha[ply] < beta[ply]:
                found = list_moves(line[ply], openings[first:], tables[first:])
                budget -= found
                if found == TOO_MANY or budget < 0:
                    return UNSOLVED, 0, 0
                listed[ply] += found
            is_new = False
        if tried[ply] < listed[ply] and alpha[ply] < beta[ply]:
            if len(memory):
                _bring_forward(openings, tables, tried[ply], listed[ply])
            line[ply + 1] = line[ply]
            apply_move(line[ply + 1], openings[tried[ply]], tables[tried[ply]])
            if not is_round_over(line[ply + 1]):
                ply, is_new = ply + 1, True
                alpha[ply], beta[ply] = -beta[ply - 1], -alpha[ply - 1]
                continue
            value = _final_payoff(line[ply + 1], payoffs, line[ply].turn)
        elif ply == 0:
            return openings[best], tables[best], alpha[0]
        else:
            if len(memory):
                _remember(memory, keys[ply], alpha[ply], -beta[ply - 1], -alpha[ply - 1])
            value = -alpha[ply]
            ply -= 1
        if value > alpha[ply]:
            alpha[ply] = value
            best = tried[0] if ply == 0 else best
        tried[ply] += 1


@kernel
def _final_payoff(state: State, payoffs: Array, seat: int) -> int:
    close_round(state)
    payoff: int = payoffs[round_points(state, 0), round_points(state, 1)]
    return -payoff if seat else payoff


@kernel
def _bring_forward(openings: Array, tables: Array, first: int, end: int) -> None:
    """Of the moves that are left, the richest capture is the likeliest to settle the position."""
    best, best_merit = first, -_UNBOUNDED
    for move in range(first, end):
        cards = worth(tables[move] | 1 << card_of(openings[move]))
        merit = cards if kind_of(openings[move]) == CAPTURE else -cards
        if merit > best_merit:
            best, best_merit = move, merit
    openings[first], openings[best] = openings[best], openings[first]
    tables[first], tables[best] = tables[best], tables[first]


@kernel
def _key(state: State, salt: int) -> int:
    """The same for positions of one search that differ only in which equal cards each has won."""
    pile = state.piles[0]
    totals = certain_points(state, pile) | count(pile) << 8 | count(pile & SPADES) << 16
    totals |= state.sweeps[0] << 24 | state.sweeps[1] << 32 | state.last_capturer + 1 << 40
    key = scramble(scramble(salt + totals) + state.loose)
    key = scramble(key + (state.hands[0] | state.hands[1]))
    for index in range(state.build_count):
        build = state.builds[index]
        key += scramble(build.cards | build.value << 52 | build.owner << 56)
    return key


@kernel
def _bounds(state: State, payoffs: Array, memory: Array, key: int) -> tuple[int, int]:
    """Between which the mover's payoff lies: as remembered, or by the points still to be won."""
    known = memory[key & len(memory) - 1]
    if known.key != key:
        (fewest, most), (their_fewest, their_most) = points_range(state, 0), points_range(state, 1)
        most += state.rules.sweeps * count(state.hands[0])
        their_most += state.rules.sweeps * count(state.hands[1])
        low, high = payoffs[fewest, their_most], payoffs[most, their_fewest]
        known.key = key
        known.low, known.high = (-high, -low) if state.turn else (low, high)
    return known.low, known.high


@kernel
def _remember(memory: Array, key: int, value: int, alpha: int, beta: int) -> None:
    """A value at either edge of the window that it was searched in is only a bound."""
    known = memory[key & len(memory) - 1]
    if known.key == key:
        known.low = max(known.low, value) if value > alpha else known.low
        known.high = min(known.high, value) if value < beta else known.high
