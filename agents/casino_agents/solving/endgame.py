"""Perfect play for two once nothing is hidden, as in a last deal that leaves no card undealt.

The solver is alpha-beta search over whole moves. It maximises a table of *payoffs*: what seat 0
gains, indexed by its points in the round and then by those of seat 1.
"""

from typing import NamedTuple

import numpy as np

from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import BoolArray, Float64Array, IntArray, RecordArray
from casino_env.rules.actions import CAPTURE, card_of, kind_of
from casino_env.rules.cards import DECK, SPADES, Cards, count, worth
from casino_env.rules.legality import TOO_MANY, list_moves
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.play import (
    MOST_CARDS_POINTS,
    apply_move,
    certain_points,
    close_round,
    is_round_over,
    most_spades_points,
    round_points,
    side_pile,
    side_sweeps,
)
from casino_env.rules.rng import scramble
from casino_env.rules.state import STATE, State, States, stock_size, undealt_cards, undealt_count

UNSOLVED = -1
"""The opening that stands for no answer."""
BUDGET = 200_000
"""How many moves the solver lists in all for one position before it gives up."""
POINTS = np.arange(64)
"""The axis of a table of payoffs. No side makes more points than these in a round."""
MARGINS = np.subtract.outer(POINTS, POINTS)[np.newaxis]
"""[1, points, points]: the payoffs of playing for the round's margin."""

_MOVE_STACK_SIZE = 2048  # for the moves of all the positions on one line of play
_MAX_PLIES = 2 * MAX_HAND_SIZE + 1
_INFINITY = 1 << 40
_CACHE_SIZE = 1 << 12
_CACHE_ENTRY = np.dtype([("key", np.int64), ("low", np.int64), ("high", np.int64)])
"""An entry of the transposition table: a position's hash, and bounds on its value."""


class BestMoves(NamedTuple):
    """Each mover's best move, and its payoff under best play, all [games]."""

    openings: IntArray
    """UNSOLVED where cards are still hidden, or the table is too crowded."""
    tables: IntArray
    values: IntArray


def is_solvable(states: States) -> BoolArray:
    """Tell which games have two players, and hide nothing from the mover."""
    solvable: BoolArray = (states["players"] == 2) & hides_nothing(states)
    return solvable


def hides_nothing(states: States) -> BoolArray:
    """Tell in which games the mover can work out every card that is still to be played."""
    answers = np.empty(len(states), np.bool_)
    _find_hiding_nothing(states, answers)
    return answers


@entry
def _find_hiding_nothing(states: States, answers: BoolArray) -> None:
    for game in range(len(states)):
        answers[game] = nothing_is_hidden(states[game])


@kernel
def nothing_is_hidden(state: State) -> bool:
    """Return whether there is no stock, and the unseen cards are all in one hand or all undealt."""
    places = int(undealt_count(state) > 0)
    for seat in range(state.players):
        places += seat != state.turn and state.hands[seat] != 0
    return stock_size(state) == 0 and places <= 1


def solve(states: States, budget: int = BUDGET) -> BestMoves:
    """Return each mover's first best move, and its margin for the round under best play.

    This is plain alpha-beta, because `search` is on the benchmark's ladder, and must always give up
    at the same positions.
    """
    return _solve(states, MARGINS, budget, cache_size=0)


def solve_quickly(states: States, payoffs: IntArray) -> BestMoves:
    """Return a best move for each mover, with a transposition table and move ordering.

    `payoffs` is [1 or games, points, points]. A payoff must not fall with seat 0's points, nor
    rise with seat 1's.
    """
    return _solve(states, payoffs, BUDGET, _CACHE_SIZE)


def exact_values(states: States, seats: IntArray) -> Float64Array:
    """Return the margin of each state's seat in `seats` under best play, or NaN if unsolved."""
    openings, _, values = solve_quickly(states, MARGINS)
    values = np.where(states["turn"] == seats, values, -values)
    return np.where(openings == UNSOLVED, np.nan, values)


def solver_memory(cache_size: int) -> tuple[States, RecordArray]:
    """Return room for a line of play, and an empty transposition table of a power of two."""
    return np.empty(_MAX_PLIES, STATE), np.zeros(cache_size, _CACHE_ENTRY)


def _solve(states: States, payoffs: IntArray, budget: int, cache_size: int) -> BestMoves:
    best = BestMoves(*np.zeros((3, len(states)), np.int64))
    _solve_each(states, payoffs, budget, *solver_memory(cache_size), tuple(best))
    return best


@entry
def _solve_each(
    states: States,
    payoffs: IntArray,
    budget: int,
    line: States,
    cache: RecordArray,
    out: tuple[IntArray, ...],
) -> None:
    openings, tables, values = out
    for game in range(len(states)):
        openings[game] = UNSOLVED
        line[0] = states[game]
        if line[0].players != 2 or not nothing_is_hidden(line[0]):
            continue
        found = best_move(line, payoffs[game % len(payoffs)], budget, cache, scramble(game + 1))
        openings[game], tables[game], values[game] = found


@kernel
def best_move(
    line: States, payoffs: IntArray, budget: int, cache: RecordArray, salt: int
) -> tuple[int, int, int]:
    """Return the opening, table cards and payoff of the best move from `line[0]`.

    That state has two players, and every card is taken to be known. The opening is UNSOLVED if more
    than `budget` moves must be listed, and 0 if the round is over. `line` and `cache` are from
    `solver_memory`, and positions share the cache if they have one `salt` and follow from one deal.
    """
    if is_round_over(line[0]):
        return 0, 0, _final_payoff(line[0], payoffs, line[0].turn)
    return _alpha_beta(line, payoffs, budget, cache, salt)


@kernel
def _alpha_beta(
    line: States, payoffs: IntArray, budget: int, cache: RecordArray, salt: int
) -> tuple[int, int, int]:
    """Search for the `best_move` of a round that is not over.

    This is negamax as a loop, since Numba can't cache recursion. The position at each ply has the
    moves from `tried` up to `listed` still to try. Its mover is sure of `alpha` already, and the
    opponent has a way to allow no more than `beta`.

    Unless the transposition table `cache` is empty, it also orders the moves, and bounds each
    position's value. `salt` keeps the entries of different games apart.
    """
    openings, tables = scratch(_MOVE_STACK_SIZE), scratch(_MOVE_STACK_SIZE)
    keys, tried, listed = scratch(_MAX_PLIES), scratch(_MAX_PLIES), scratch(_MAX_PLIES)
    alpha, beta = scratch(_MAX_PLIES), scratch(_MAX_PLIES)
    ply, best, is_new = 0, 0, True
    alpha[0], beta[0] = -_INFINITY, _INFINITY
    while True:
        if is_new:
            first = tried[ply] = listed[ply] = listed[ply - 1] if ply else 0
            if len(cache) and ply:
                keys[ply] = _position_key(line[ply], salt)
                low, high = _payoff_bounds(line[ply], payoffs, cache, keys[ply])
                alpha[ply], beta[ply] = max(alpha[ply], low), min(beta[ply], high)
            if alpha[ply] < beta[ply]:
                found = list_moves(line[ply], openings[first:], tables[first:])
                budget -= found
                if found == TOO_MANY or budget < 0:
                    return UNSOLVED, 0, 0
                listed[ply] += found
            is_new = False
        if tried[ply] < listed[ply] and alpha[ply] < beta[ply]:
            if len(cache):
                _bring_richest_forward(openings, tables, tried[ply], listed[ply])
            line[ply + 1] = line[ply]
            apply_move(line[ply + 1], openings[tried[ply]], tables[tried[ply]])
            if not is_round_over(line[ply + 1]):
                ply += 1
                is_new = True
                alpha[ply], beta[ply] = -beta[ply - 1], -alpha[ply - 1]
                continue
            value = _final_payoff(line[ply + 1], payoffs, line[ply].turn)
        elif ply == 0:
            return openings[best], tables[best], alpha[0]
        else:
            if len(cache):
                _store_bounds(cache, keys[ply], alpha[ply], -beta[ply - 1], -alpha[ply - 1])
            value = -alpha[ply]
            ply -= 1
        if value > alpha[ply]:
            alpha[ply] = value
            best = tried[0] if ply == 0 else best
        tried[ply] += 1


@kernel
def _final_payoff(state: State, payoffs: IntArray, seat: int) -> int:
    """Close a round that is over, and return the payoff of `seat`."""
    close_round(state)
    payoff: int = payoffs[round_points(state, 0), round_points(state, 1)]
    return -payoff if seat else payoff


@kernel
def _bring_richest_forward(openings: IntArray, tables: IntArray, first: int, end: int) -> None:
    """Swap the richest capture that is left to `first`: it is the likeliest to cause a cutoff."""
    best, best_merit = first, -_INFINITY
    for move in range(first, end):
        cards = worth(tables[move] | 1 << card_of(openings[move]))
        merit = cards if kind_of(openings[move]) == CAPTURE else -cards
        if merit > best_merit:
            best, best_merit = move, merit
    openings[first], openings[best] = openings[best], openings[first]
    tables[first], tables[best] = tables[best], tables[first]


@kernel
def _position_key(state: State, salt: int) -> int:
    """Hash a position of one search. Of the piles, only what they will score counts."""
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
def _payoff_bounds(
    state: State, payoffs: IntArray, cache: RecordArray, key: int
) -> tuple[int, int]:
    """Return bounds on the mover's payoff: from the cache, or by the points still to be won."""
    cached = cache[key & len(cache) - 1]
    if cached.key != key:
        fewest, most = points_range(state, 0)
        their_fewest, their_most = points_range(state, 1)
        most += state.rules.sweeps * count(state.hands[0])
        their_most += state.rules.sweeps * count(state.hands[1])
        low, high = payoffs[fewest, their_most], payoffs[most, their_fewest]
        cached.key = key
        cached.low, cached.high = (-high, -low) if state.turn else (low, high)
    return cached.low, cached.high


@kernel
def _store_bounds(cache: RecordArray, key: int, value: int, alpha: int, beta: int) -> None:
    """Cache a searched value, which is only a bound at either edge of the alpha-beta window."""
    cached = cache[key & len(cache) - 1]
    if cached.key == key:
        cached.low = max(cached.low, value) if value > alpha else cached.low
        cached.high = min(cached.high, value) if value < beta else cached.high


# The points that are still to be won.


@entry
def points_in_a_round(states: States) -> int:
    """Return the points that a round pays out under the first state's rules, but for sweeps.

    Where cards stay undealt, this is about the mean.
    """
    state, deck = states[0], states[0].rules.deck
    unscored = certain_points(state, deck) * undealt_count(state) / count(deck)
    return _points_of_pile(state, deck, 0) - round(unscored)


@kernel
def points_range(state: State, side: int) -> tuple[int, int]:
    """Return the fewest and most points that one of two sides can get, if it sweeps no more.

    It reads which cards stay undealt, so the state must be a determinization.
    """
    dealt = state.rules.deck & ~undealt_cards(state)
    own, other = side_pile(state, side), side_pile(state, 1 - side)
    fewest = _points_of_pile(state, own, dealt & ~own)
    most = _points_of_pile(state, dealt & ~other, other)
    return fewest + side_sweeps(state, side), most + side_sweeps(state, side)


@kernel
def _points_of_pile(state: State, own: Cards, other: Cards) -> int:
    """Return what the final pile `own` would score against the final pile `other`."""
    return (
        certain_points(state, own)
        + MOST_CARDS_POINTS * (count(own & DECK) > count(other & DECK))
        + most_spades_points(state) * (count(own & SPADES) > count(other & SPADES))
    )
