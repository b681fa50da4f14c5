"""Lines of play in a two-player round, as rows of numbers, and the games that they lead to.

Each step of a line is a set of cards that chance deals, or a whole move. The players are known by
place: 0 is the seat to move at the start.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from casino_env import CasinoError, Game, Rules
from casino_env.lowlevel import (
    DECK,
    DECK_SIZE,
    PAGE,
    STATE,
    TOO_MANY,
    Array,
    States,
    card_of,
    could_hold,
    engine,
    entry,
    list_moves,
    play_move,
    scratch,
    start_page,
    table_cards,
)

TABLE, HAND, MOVE = range(3)

_AT_ONCE = 2048  # more would not stay in the processor's cache
_ROOM = 1 << 20  # for the moves of that many


class Act(NamedTuple):
    """What every line does at one depth."""

    kind: int
    place: int
    """Who gets the hand, or moves."""
    cards: int
    """How many are dealt."""


class Options(NamedTuple):
    """The steps that can follow each of some lines, line by line."""

    counts: Array
    steps: Array


def move_steps(openings: Array, tables: Array) -> Array:
    return np.asarray(openings << DECK_SIZE | tables)


def split_steps(steps: Array) -> tuple[Array, Array]:
    return steps >> DECK_SIZE, steps & DECK


def round_start(rules: Rules) -> States:
    """A round in which seat 0 moves first. Lines replace all the cards that it has dealt."""
    core = Game(rules, seed=0, episode="round").core
    core.states["dealer"] = 1
    engine.deal_again(*core)
    return core.states


def deals_from(start: States, lays_table: bool) -> list[list[Act]]:
    """The acts of each deal that is left. Laying the opening table counts as one."""
    state, rules = start[0], start["rules"][0]
    turn, size = int(state["turn"]), int(rules["hand_size"])
    hands = [int(state["hands"][turn ^ place]).bit_count() for place in (0, 1)]
    later = _deal([size, size], first=int(state["dealer"] == turn))
    table = [Act(TABLE, 0, int(rules["table_size"]))]
    stock = DECK_SIZE - int(state["dealt"])
    return [table] * lays_table + [_deal(hands, first=0)] + [later] * (stock // (2 * size))


def _deal(hands: list[int], first: int) -> list[Act]:
    moves = [Act(MOVE, (first + ply) % 2, 0) for ply in range(sum(hands))]
    return [Act(HAND, place, size) for place, size in enumerate(hands)] + moves


def batches(count: int) -> Iterator[slice]:
    return (slice(first, min(first + _AT_ONCE, count)) for first in range(0, count, _AT_ONCE))


def play_lines(start: States, acts: Sequence[Act], lines: Array) -> tuple[States, Array]:
    """The state and the journal that each line leads to. The stock has a size but no order."""
    states, journals = np.empty(len(lines), STATE), np.empty((len(lines), 1), PAGE)
    _play(start, np.array(acts, np.int64).reshape(-1, 3), lines, states, journals)
    return states, journals


def options_after(start: States, act: Act, states: States, journals: Array) -> Options:
    counts = np.empty(len(states), np.int64)
    if act.kind == MOVE:
        openings, steps = np.empty((2, _ROOM), np.int64)
        if (found := _list_moves(states, counts, openings, steps)) == TOO_MANY:
            raise CasinoError("this game is too large to solve: its tables allow too many moves")
        return Options(counts, move_steps(openings[:found], steps[:found]))
    deck = start["rules"]["deck"].item()
    cards = [1 << card for card in range(DECK_SIZE) if deck >> card & 1]
    sets = np.array(list(map(sum, combinations(cards, act.cards))), np.int64)
    steps = np.empty(len(states) * len(sets), np.int64)
    found = _list_deals(
        states, journals, act.kind, act.place, start["turn"].item(), sets, counts, steps
    )
    return Options(counts, steps[:found].copy())


def lines_of(worlds: States, pages: Array, acts: Sequence[Act], first_seats: Array) -> Array:
    """The lines that lead to games which have all got as far as `acts` go."""
    lines = np.zeros((len(worlds), len(acts)), np.int64)
    _trace(worlds, pages, np.array(acts, np.int64), first_seats, lines)
    return lines


@entry
def _play(start: States, acts: Array, lines: Array, states: States, journals: Array) -> None:
    for row in range(len(lines)):
        states[row] = start[0]
        state, journal = states[row], journals[row]
        start_page(state, journal)
        for depth in range(len(acts)):
            kind, place, step = acts[depth, 0], acts[depth, 1], lines[row, depth]
            if kind == MOVE:
                play_move(state, journal, step >> DECK_SIZE, step & DECK)
            elif kind == HAND:
                state.hands[start[0].turn ^ place] = step
            else:
                state.loose = journal[0].opening_table = step


@entry
def _list_moves(states: States, counts: Array, openings: Array, tables: Array) -> int:
    found = 0
    for row in range(len(states)):
        counts[row] = list_moves(states[row], openings[found:], tables[found:])
        if counts[row] == TOO_MANY:
            return TOO_MANY
        found += counts[row]
    return found


@entry
def _list_deals(
    states: States,
    journals: Array,
    kind: int,
    place: int,
    first_seat: int,
    sets: Array,
    counts: Array,
    steps: Array,
) -> int:
    found = 0
    for row in range(len(states)):
        state, counts[row] = states[row], 0
        gone = table_cards(state) | state.piles[0] | state.piles[1] if kind == HAND else 0
        gone |= state.hands[first_seat] if place == 1 else 0
        for cards in sets:
            if cards & gone:
                continue
            # Only where a line starts within a deal can a hand have a build to answer for.
            if not state.built or could_hold(state, journals[row, 0], first_seat ^ place, cards):
                steps[found] = cards
                found, counts[row] = found + 1, counts[row] + 1
    return found


@entry
def _trace(worlds: States, pages: Array, acts: Array, first_seats: Array, lines: Array) -> None:
    """Backwards, so that each hand is whole again by the time that it was dealt."""
    hands = scratch(2)
    for row in range(len(worlds)):
        page = pages[row]
        hands[0], hands[1], index = worlds[row].hands[0], worlds[row].hands[1], page.move_count
        for depth in range(len(acts) - 1, -1, -1):
            kind, seat = acts[depth, 0], first_seats[row] ^ acts[depth, 1]
            if kind == MOVE:
                index -= 1
                move = page.moves[index]
                lines[row, depth] = np.int64(move.opening) << DECK_SIZE | move.table
                hands[seat] |= 1 << card_of(move.opening)
            elif kind == HAND:
                lines[row, depth], hands[seat] = hands[seat], 0
            else:
                lines[row, depth] = page.opening_table
