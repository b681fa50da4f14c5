"""What a seat may know, as arrays: the observation, the history and their layouts."""

from math import prod
from typing import Any, cast

import numpy as np

from casino_env._jit import entry, kernel
from casino_env._jit.intrinsics import add_multi_hot, write_multi_hot
from casino_env.arrays import Array
from casino_env.encoding.turn import NO_OPENING, Turn
from casino_env.rules.actions import BUILD, CAPTURE, announced_value, card_of, kind_of
from casino_env.rules.cards import DECK_SIZE, HIGH_ACE, Cards, count, lowest, without_lowest
from casino_env.rules.hidden import first_draw
from casino_env.rules.options import (
    DUTIES,
    MAX_HAND_SIZE,
    MAX_MOVES,
    MAX_PLAYERS,
    MAX_ROUNDS,
    MAX_SPADES_POINTS,
    MAX_TARGET,
    MIN_PLAYERS,
)
from casino_env.rules.state import (
    NOBODY,
    State,
    States,
    is_multiple,
    seat_after,
    stock_size,
    turns_between,
    unseen_cards,
)

# What each number of an observation means. docs/environment.md has the full table.
#
# Seats are counted from the observer in the order of play: 0 is the observer, and 1 moves next.


OBSERVATION_VERSION = 1

# What each count is divided by, to bring its usual values near 1.
SWEEP_SCALE = SPADES_SCALE = 4
TARGET_SCALE = ROUND_SCALE = 100

_MOST_POINTS_A_ROUND = 64
_CARDS, _SEATS = (DECK_SIZE,), (MAX_PLAYERS,)

# name: (shape, highest value)
_OBSERVATION: dict[str, tuple[tuple[int, ...], float]] = {
    "hand": (_CARDS, 1),
    "loose": (_CARDS, 1),
    "unseen": (_CARDS, 1),
    "piles": ((MAX_PLAYERS, DECK_SIZE), 1),
    "build_value": (_CARDS, 1),
    "build_owner": (_CARDS, 1),
    "build_multiple": (_CARDS, 1),
    "build_lowest": (_CARDS, 1),
    "played_by": (_CARDS, 1),
    "played_last": (_CARDS, 1),
    "move_cards": (_CARDS, 1),
    "move_captures": ((), 1),
    "move_builds": ((HIGH_ACE,), 1),
    "seated": (_SEATS, 1),
    "turn": (_SEATS, 1),
    "dealer": (_SEATS, 1),
    "last_capturer": (_SEATS, 1),
    "hand_sizes": (_SEATS, 1),
    "sweeps": (_SEATS, MAX_MOVES / SWEEP_SCALE),
    "scores": (_SEATS, _MOST_POINTS_A_ROUND * MAX_ROUNDS),
    "stock_size": ((), 1),
    "rounds_played": ((), MAX_ROUNDS / ROUND_SCALE),
    "single_round": ((), 1),
    "duty": ((len(DUTIES),), 1),
    "staged_builds": ((), 1),
    "extend_multiple": ((), 1),
    "two_item_builds": ((), 1),
    "counterclockwise": ((), 1),
    "royal": ((), 1),
    "multi_face_capture": ((), 1),
    "sweeps_score": ((), 1),
    "partnerships": ((), 1),
    "spade_scoring": ((), 1),
    "draw": ((), 1),
    "spades_points": ((), MAX_SPADES_POINTS / SPADES_SCALE),
    "target": ((), MAX_TARGET / TARGET_SCALE),
    "max_rounds": ((), MAX_ROUNDS / ROUND_SCALE),
}
_SECRETS: dict[str, tuple[tuple[int, ...], float]] = {
    "mover": (_SEATS, 1),
    "other_hands": ((MAX_PLAYERS - 1, DECK_SIZE), 1),
    "stock_order": (_CARDS, 1),
}


def _record(fields: dict[str, tuple[tuple[int, ...], float]]) -> np.dtype[np.void]:
    return np.dtype([(name, np.float32, shape) for name, (shape, _) in fields.items()])


def _highs(fields: dict[str, tuple[tuple[int, ...], float]]) -> Array:
    return np.concatenate(
        [np.full(prod(shape), high, np.float32) for shape, high in fields.values()]
    )


OBSERVATION = _record(_OBSERVATION)
"""The layout as a NumPy record: `observation.view(OBSERVATION)["hand"]`."""
SECRETS = _record(_SECRETS)
FULL_STATE = _record(_OBSERVATION | _SECRETS)
"""The layout of `state()`: the mover's observation, and then what it hides."""

HISTORY = np.dtype(
    [
        ("place", np.int8, MAX_PLAYERS),
        ("kind", np.int8, 3),
        ("card", np.int8, DECK_SIZE),
        ("value", np.int8, HIGH_ACE),
        ("table", np.int8, DECK_SIZE),
        ("drawn", np.int8, DECK_SIZE),
    ]
)
"""The layout of a row of the history, which is one move: `history.view(HISTORY)["card"]`."""
HISTORY_SHAPE = (MAX_MOVES, HISTORY.itemsize)

OBSERVATION_HIGH = _highs(_OBSERVATION)
FULL_STATE_HIGH = _highs(_OBSERVATION | _SECRETS)
OBSERVATION_SIZE = len(OBSERVATION_HIGH)
FULL_STATE_SIZE = len(FULL_STATE_HIGH)


# Writing what a seat may know as a vector of floats.


# Where these planes start in the vector.
_PILES, _PLAYED_BY, _MOVE_CARDS = (
    cast(Any, OBSERVATION.fields)[name][1] // OBSERVATION[name].base.itemsize
    for name in ("piles", "played_by", "move_cards")
)


@kernel
def mark(plane: Any, cards: Cards, level: float) -> None:
    while cards:
        plane[lowest(cards)] = level
        cards = without_lowest(cards)


@kernel
def write_observation(state: State, turn: Turn, seat: int, vector: Array) -> None:
    seen = vector.view(OBSERVATION)[0]
    write_multi_hot(seen.hand, state.hands[seat], 1.0)
    write_multi_hot(seen.loose, state.loose, 1.0)
    write_multi_hot(seen.unseen, unseen_cards(state, seat), 1.0)
    write_multi_hot(seen.played_by, state.played[seat], _level(0))
    for place in range(1, state.players):
        add_multi_hot(seen.played_by, state.played[seat_after(state, seat, place)], _level(place))
    write_multi_hot(seen.played_last, state.played_last, 1.0)
    # Storing is what takes the time, so only the numbers that may stay unwritten are cleared.
    for index in range(_PILES + MIN_PLAYERS * DECK_SIZE, _PLAYED_BY):
        vector[index] = 0
    for index in range(_MOVE_CARDS, OBSERVATION_SIZE):
        vector[index] = 0
    for place in range(state.players):
        _write_seat(state, seat_after(state, seat, place), place, seen)
    for index in range(state.build_count):
        _write_build(state, state.builds[index], seat, seen)
    # An unfinished move shows a hand card, so only the mover may see it.
    if turn.opening != NO_OPENING and seat == state.turn:
        write_multi_hot(seen.move_cards, turn.picked | 1 << card_of(turn.opening), 1.0)
        if kind_of(turn.opening) == CAPTURE:
            seen.move_captures = 1
        else:
            seen.move_builds[announced_value(turn.opening) - 1] = 1
    seen.stock_size = stock_size(state) / DECK_SIZE
    seen.rounds_played = state.rounds_played / ROUND_SCALE
    seen.single_round = state.single_round
    _write_rules(state.rules, seen)


@kernel
def _level(place: int) -> float:
    """What stands for a seat in a plane of cards."""
    return (place + 1) / MAX_PLAYERS


@kernel
def _write_seat(state: State, seat: int, place: int, seen: Any) -> None:
    write_multi_hot(seen.piles[place], state.piles[seat], 1.0)
    seen.seated[place] = 1
    seen.turn[place] = seat == state.turn and not state.over
    seen.dealer[place] = seat == state.dealer
    seen.last_capturer[place] = seat == state.last_capturer
    seen.hand_sizes[place] = count(state.hands[seat]) / MAX_HAND_SIZE
    seen.sweeps[place] = state.sweeps[seat] / SWEEP_SCALE
    seen.scores[place] = state.scores[seat] / state.rules.target


@kernel
def _write_build(state: State, build: Any, seat: int, seen: Any) -> None:
    add_multi_hot(seen.build_value, build.cards, build.value / HIGH_ACE)
    add_multi_hot(seen.build_owner, build.cards, _level(turns_between(state, seat, build.owner)))
    add_multi_hot(seen.build_multiple, build.cards, is_multiple(build))
    add_multi_hot(seen.build_lowest, build.cards, (lowest(build.cards) + 1) / DECK_SIZE)


@kernel
def _write_rules(rules: Any, seen: Any) -> None:
    seen.duty[rules.duty] = 1
    seen.staged_builds = rules.staged_builds
    seen.extend_multiple = rules.extend_multiple
    seen.two_item_builds = rules.two_item_builds
    seen.counterclockwise = rules.counterclockwise
    seen.royal = rules.royal
    seen.multi_face_capture = rules.multi_face_capture
    seen.sweeps_score = rules.sweeps
    seen.partnerships = rules.partnerships
    seen.spade_scoring = rules.spade_scoring
    seen.draw = rules.draw
    seen.spades_points = rules.spades_points / SPADES_SCALE
    seen.target = rules.target / TARGET_SCALE
    seen.max_rounds = rules.max_rounds / ROUND_SCALE


@kernel
def write_full_state(state: State, turn: Turn, vector: Array) -> None:
    write_observation(state, turn, state.turn, vector[:OBSERVATION_SIZE])
    vector[OBSERVATION_SIZE:] = 0
    secrets = vector[OBSERVATION_SIZE:].view(SECRETS)[0]
    secrets.mover[state.turn] = 1
    for place in range(1, state.players):
        mark(secrets.other_hands[place - 1], state.hands[seat_after(state, state.turn, place)], 1.0)
    for index in range(state.dealt, DECK_SIZE):
        secrets.stock_order[state.deck[index]] = (index - state.dealt + 1) / DECK_SIZE


# The round so far, as a seat recalls it: every move in order, and its own draws.


PAST = np.dtype(
    [
        ("move_count", np.int64),
        ("tables", np.int64, MAX_MOVES),
        ("openings", np.int16, MAX_MOVES),
        ("places", np.int8, MAX_MOVES),
        ("drawn", np.int8, MAX_MOVES),  # or NOBODY
    ],
    align=True,
)
"""A history, in a fifteenth of the room."""


def pack_histories(
    states: States, journals: Array, games: Array, seats: Array | None = None
) -> Array:
    """uint8 [games, bytes of a PAST], for a seat in each of `games`: by default the mover."""
    pasts = np.zeros((len(games), PAST.itemsize), np.uint8)
    _pack(states, journals, games, states["turn"][games] if seats is None else seats, pasts)
    return pasts


def histories_of(pasts: Array) -> Array:
    histories = np.zeros((len(pasts), *HISTORY_SHAPE), np.int8)
    _unpack(np.ascontiguousarray(pasts), histories)
    return histories


@entry
def _pack(states: States, journals: Array, games: Array, seats: Array, pasts: Array) -> None:
    for row, game in enumerate(games):
        state, seat, past = states[game], seats[row], pasts[row].view(PAST)[0]
        page = journals[game, state.page]
        drawn, past.move_count = state.deck[first_draw(state, page) : state.dealt], page.move_count
        for index in range(page.move_count):
            move = page.moves[index]
            past.tables[index], past.openings[index] = move.table, move.opening
            past.drawn[index] = drawn[index] if index < len(drawn) and move.seat == seat else NOBODY
            while seat_after(state, seat, past.places[index]) != move.seat:
                past.places[index] += 1


@entry
def _unpack(pasts: Array, histories: Array) -> None:
    for row in range(len(pasts)):
        past = pasts[row].view(PAST)[0]
        for index in range(past.move_count):
            move, opening = histories[row, index].view(HISTORY)[0], past.openings[index]
            move.place[past.places[index]] = 1
            move.kind[kind_of(opening)] = move.card[card_of(opening)] = 1
            if kind_of(opening) == BUILD:
                move.value[announced_value(opening) - 1] = 1
            mark(move.table, past.tables[index], 1)
            if past.drawn[index] != NOBODY:
                move.drawn[past.drawn[index]] = 1
