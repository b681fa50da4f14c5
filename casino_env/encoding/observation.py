"""Writing what a seat may know as a vector of floats."""

from typing import Any, cast

from casino_env.encoding.layout import (
    OBSERVATION,
    OBSERVATION_SIZE,
    ROUND_SCALE,
    SECRETS,
    SPADES_SCALE,
    SWEEP_SCALE,
    TARGET_SCALE,
)
from casino_env.encoding.turn import NO_OPENING, Turn
from casino_env.intrinsics import paint, paint_over
from casino_env.jit import kernel
from casino_env.rules.actions import CAPTURE, announced_value, card_of, kind_of
from casino_env.rules.cards import DECK_SIZE, HIGH_ACE, Cards, count, lowest, without_lowest
from casino_env.rules.options import MAX_HAND_SIZE, MAX_PLAYERS, MIN_PLAYERS
from casino_env.rules.state import (
    Array,
    State,
    is_multiple,
    seat_after,
    stock_size,
    turns_between,
    unseen_cards,
)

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
    paint(seen.hand, state.hands[seat], 1.0)
    paint(seen.loose, state.loose, 1.0)
    paint(seen.unseen, unseen_cards(state, seat), 1.0)
    paint(seen.played_by, state.played[seat], _level(0))
    for place in range(1, state.players):
        paint_over(seen.played_by, state.played[seat_after(state, seat, place)], _level(place))
    paint(seen.played_last, state.played_last, 1.0)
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
        paint(seen.move_cards, turn.picked | 1 << card_of(turn.opening), 1.0)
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
    paint(seen.piles[place], state.piles[seat], 1.0)
    seen.seated[place] = 1
    seen.turn[place] = seat == state.turn and not state.over
    seen.dealer[place] = seat == state.dealer
    seen.last_capturer[place] = seat == state.last_capturer
    seen.hand_sizes[place] = count(state.hands[seat]) / MAX_HAND_SIZE
    seen.sweeps[place] = state.sweeps[seat] / SWEEP_SCALE
    seen.scores[place] = state.scores[seat] / state.rules.target


@kernel
def _write_build(state: State, build: Any, seat: int, seen: Any) -> None:
    paint_over(seen.build_value, build.cards, build.value / HIGH_ACE)
    paint_over(seen.build_owner, build.cards, _level(turns_between(state, seat, build.owner)))
    paint_over(seen.build_multiple, build.cards, is_multiple(build))
    paint_over(seen.build_lowest, build.cards, (lowest(build.cards) + 1) / DECK_SIZE)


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
