"""What a seat may know, as arrays: the observation, the history, and their layouts.

A seat is given by its *place*, counted from the observer in the order of play: 0 is the observer,
and 1 moves next. docs/environment.md says what each field means. Every stored network depends on
these layouts, so a new rule option adds no field.
"""

from math import prod
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from casino_env._jit import entry, kernel
from casino_env._jit.intrinsics import add_multi_hot, write_multi_hot
from casino_env.arrays import ByteArray, Float32Array, IntArray, RecordArray
from casino_env.encoding.turn import Turn
from casino_env.rules.actions import BUILD, CAPTURE, NO_OPENING, announced_value, card_of, kind_of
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

OBSERVATION_VERSION = 1

# What each count is divided by, to bring its usual values near 1.
SWEEP_SCALE = SPADES_SCALE = 4
TARGET_SCALE = ROUND_SCALE = 100

_MOST_POINTS_A_ROUND = 64
_CARDS, _SEATS = (DECK_SIZE,), (MAX_PLAYERS,)

_Fields: TypeAlias = dict[str, tuple[tuple[int, ...], float]]
"""For each field by name, its shape and its highest value."""

_OBSERVATION: _Fields = {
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
_HIDDEN: _Fields = {
    "mover": (_SEATS, 1),
    "other_hands": ((MAX_PLAYERS - 1, DECK_SIZE), 1),
    "stock_order": (_CARDS, 1),
}


def _layout(fields: _Fields) -> np.dtype[np.void]:
    return np.dtype([(name, np.float32, shape) for name, (shape, _) in fields.items()])


def _upper_bounds(fields: _Fields) -> Float32Array:
    return np.concatenate(
        [np.full(prod(shape), high, np.float32) for shape, high in fields.values()]
    )


OBSERVATION = _layout(_OBSERVATION)
"""The layout as a NumPy record: `observation.view(OBSERVATION)["hand"]`."""
HIDDEN = _layout(_HIDDEN)
FULL_STATE = _layout(_OBSERVATION | _HIDDEN)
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
PACKED_HISTORY = np.dtype(
    [
        ("move_count", np.int64),
        ("tables", np.int64, MAX_MOVES),
        ("openings", np.int16, MAX_MOVES),
        ("places", np.int8, MAX_MOVES),
        ("drawn", np.int8, MAX_MOVES),  # or NOBODY
    ],
    align=True,
)
"""The layout of a packed history, which takes a fifteenth of the bytes of an unpacked one."""

OBSERVATION_HIGH = _upper_bounds(_OBSERVATION)
FULL_STATE_HIGH = _upper_bounds(_OBSERVATION | _HIDDEN)
OBSERVATION_SIZE = len(OBSERVATION_HIGH)
FULL_STATE_SIZE = len(FULL_STATE_HIGH)


# Where these fields start in the vector.
_PILES, _PLAYED_BY, _MOVE_CARDS = (
    cast(Any, OBSERVATION.fields)[name][1] // OBSERVATION[name].base.itemsize
    for name in ("piles", "played_by", "move_cards")
)


@kernel
def write_observation(state: State, turn: Turn, seat: int, vector: Float32Array) -> None:
    """Write all of `vector`, `[OBSERVATION_SIZE]`, with what `seat` may know."""
    seen = vector.view(OBSERVATION)[0]
    write_multi_hot(seen.hand, state.hands[seat], 1.0)
    write_multi_hot(seen.loose, state.loose, 1.0)
    write_multi_hot(seen.unseen, unseen_cards(state, seat), 1.0)
    write_multi_hot(seen.played_by, state.played[seat], _seat_level(0))
    for place in range(1, state.players):
        add_multi_hot(
            seen.played_by, state.played[seat_after(state, seat, place)], _seat_level(place)
        )
    write_multi_hot(seen.played_last, state.played_last, 1.0)
    # Writing to memory takes most of the time, so only entries that may stay unwritten are zeroed.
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
def _seat_level(place: int) -> float:
    """Return the number that stands for the seat at `place` in a field such as `played_by`."""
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
    add_multi_hot(
        seen.build_owner, build.cards, _seat_level(turns_between(state, seat, build.owner))
    )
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
def write_full_state(state: State, turn: Turn, vector: Float32Array) -> None:
    """Write `vector`, `[FULL_STATE_SIZE]`: the mover's observation, and then what it hides."""
    write_observation(state, turn, state.turn, vector[:OBSERVATION_SIZE])
    vector[OBSERVATION_SIZE:] = 0
    hidden = vector[OBSERVATION_SIZE:].view(HIDDEN)[0]
    hidden.mover[state.turn] = 1
    for place in range(1, state.players):
        _mark_cards(
            hidden.other_hands[place - 1], state.hands[seat_after(state, state.turn, place)], 1.0
        )
    for index in range(state.dealt, DECK_SIZE):
        hidden.stock_order[state.deck[index]] = (index - state.dealt + 1) / DECK_SIZE


@kernel
def _mark_cards(plane: Any, cards: Cards, level: float) -> None:
    """Set the entry of each of `cards` in `plane`, `[DECK_SIZE]`, to `level`."""
    while cards:
        plane[lowest(cards)] = level
        cards = without_lowest(cards)


# The history: the moves of the round in order, and the cards that the seat itself drew.


def pack_histories(
    states: States, journals: RecordArray, games: IntArray, seats: IntArray | None = None
) -> ByteArray:
    """Return the history that one seat recalls in each of some games, packed into bytes.

    Args:
        states: The states of a batch, `[batch]`.
        journals: Their journals, `[batch, rounds]`.
        games: The indices of the games to pack, `[games]`.
        seats: The seat in each of those games, `[games]`. By default it is the mover.

    Returns:
        An array `[games, PACKED_HISTORY.itemsize]`.
    """
    packed = np.zeros((len(games), PACKED_HISTORY.itemsize), np.uint8)
    if seats is None:
        seats = states["turn"][games]
    _pack(states, journals, games, seats, packed)
    return packed


def unpack_histories(packed: ByteArray) -> NDArray[np.int8]:
    """Unpack rows from `pack_histories` into histories `[games, *HISTORY_SHAPE]`."""
    histories = np.zeros((len(packed), *HISTORY_SHAPE), np.int8)
    _unpack(np.ascontiguousarray(packed), histories)
    return histories


@entry
def _pack(
    states: States, journals: RecordArray, games: IntArray, seats: IntArray, packed: ByteArray
) -> None:
    for row, game in enumerate(games):
        state, seat = states[game], seats[row]
        history = packed[row].view(PACKED_HISTORY)[0]
        public = journals[game, state.page]
        drawn = state.deck[first_draw(state, public) : state.dealt]
        history.move_count = public.move_count
        for index in range(public.move_count):
            move = public.moves[index]
            history.tables[index], history.openings[index] = move.table, move.opening
            is_own_draw = index < len(drawn) and move.seat == seat
            history.drawn[index] = drawn[index] if is_own_draw else NOBODY
            while seat_after(state, seat, history.places[index]) != move.seat:
                history.places[index] += 1


@entry
def _unpack(packed: ByteArray, histories: NDArray[np.int8]) -> None:
    for row in range(len(packed)):
        history = packed[row].view(PACKED_HISTORY)[0]
        for index in range(history.move_count):
            move = histories[row, index].view(HISTORY)[0]
            opening = history.openings[index]
            move.place[history.places[index]] = 1
            move.kind[kind_of(opening)] = move.card[card_of(opening)] = 1
            if kind_of(opening) == BUILD:
                move.value[announced_value(opening) - 1] = 1
            _mark_cards(move.table, history.tables[index], 1)
            if history.drawn[index] != NOBODY:
                move.drawn[history.drawn[index]] = 1
