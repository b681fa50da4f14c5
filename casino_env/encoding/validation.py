"""Refusing a user's observation that no game gives, before compiled code trusts what it says."""

from typing import Any

import numpy as np

from casino_env.encoding.decoding import offer_actions, read_observation, states_for_reading
from casino_env.encoding.layout import OBSERVATION, OBSERVATION_HIGH
from casino_env.encoding.turn import (
    TURN,
    Turn,
)
from casino_env.errors import CasinoError
from casino_env.jit import entry, kernel
from casino_env.rules.cards import cards_up_to, count
from casino_env.rules.groups import can_group
from casino_env.rules.hidden import can_sample, could_hold
from casino_env.rules.journal import PAGE
from casino_env.rules.options import MAX_HAND_SIZE, MAX_PLAYERS, RESOLVE
from casino_env.rules.state import Array, State, States, stock_size, unseen_cards

VALUING, CHOOSING, PLAYING_ON = range(3)
"""What an observation is wanted for. Each asks more of it than the one before."""

_FAULTS = (
    "",
    f"a hand has at most {MAX_HAND_SIZE} cards",
    "a card is in two places",
    "the rule options don't fit each other or the table",
    "the move under way is not one that has picks left to make",
    "its mask allows an action that its seat can't take now",
    "the sizes of the hands and the stock don't fit each other or the unseen cards",
    "no hands fit the builds on the table",
)
_SOUND, _HAND, _PLACES, _RULES, _MOVE, _MASK, _SIZES, _BUILDS = range(len(_FAULTS))
_HIGHEST = OBSERVATION_HIGH * 1.01  # a buffer of half floats rounds


def require_readable(observations: Array, masks: Array, purpose: int) -> None:
    """Rows of padding pass: those with no action to choose or, for a value, with only zeros."""
    rows = np.flatnonzero(masks.any(axis=1) | (purpose == VALUING and observations.any(axis=1)))
    outside = ((observations < 0) | (observations > _HIGHEST))[rows]
    if outside.any():
        place, column = np.argwhere(outside)[0]
        raise CasinoError(
            f"observation {rows[place]} has {observations[rows[place], column]:g} in "
            f"{field_at(column)}, which runs from 0 to {OBSERVATION_HIGH[column]:g}"
        )
    room = states_for_reading(), np.zeros(1, TURN), np.zeros(1, PAGE)
    row, fault = _first_fault(observations, masks, rows, purpose, *room)
    if fault != _SOUND:
        raise CasinoError(f"observation {row} is impossible: {_FAULTS[fault]}")


def field_at(column: int) -> str:
    starts = {name: start // 4 for name, (_, start, *_) in (OBSERVATION.fields or {}).items()}
    return f"column {column} ({[name for name in starts if starts[name] <= column][-1]})"


@entry
def _first_fault(
    observations: Array,
    masks: Array,
    rows: Array,
    purpose: int,
    states: States,
    turns: Array,
    pages: Array,
) -> tuple[int, int]:
    for row in rows:
        read_observation(observations[row], states[0], turns[0])
        fault = _fault_of_turn(states[0], turns[0])
        if fault == _SOUND and purpose >= CHOOSING and not _mask_fits(turns[0], masks[row]):
            fault = _MASK
        if fault == _SOUND and purpose == PLAYING_ON:
            fault = _fault_of_position(states[0], pages[0])
        if fault != _SOUND:
            return row, fault
    return 0, _SOUND


@kernel
def _mask_fits(turn: Turn, mask: Array) -> bool:
    """A mask may leave legal actions out."""
    allowed = 0
    for index in range(turn.legal_count):
        allowed += mask[turn.legal[index]]
    return bool(allowed == mask.sum())


@kernel
def _fault_of_turn(state: State, turn: Turn) -> int:
    hand, rules = state.hands[0], state.rules
    if count(hand) > MAX_HAND_SIZE:
        return _HAND
    if hand & (state.loose | state.built) or state.loose & state.built:
        return _PLACES
    if rules.duty < 0 or (rules.staged_builds and rules.duty != RESOLVE):
        return _RULES
    if rules.partnerships and state.players != MAX_PLAYERS:
        return _RULES
    return _SOUND if offer_actions(state, turn) else _MOVE


@kernel
def _fault_of_position(state: State, page: Any) -> int:
    placed = state.hands[0] | state.loose | state.built
    for seat in range(state.players):
        if placed & state.piles[seat]:
            return _PLACES
        placed |= state.piles[seat]
    if not _sizes_fit(state):
        return _SIZES
    is_backed = _builds_fit(state) and could_hold(state, page, 0, state.hands[0])
    return _SOUND if is_backed and can_sample(state, page, 0) else _BUILDS


@kernel
def _sizes_fit(state: State) -> bool:
    """Hands shrink in turn, and the stock holds whole deals or, under draw, keeps them full."""
    rules = state.rules
    stock, deal, own = stock_size(state), rules.hand_size * state.players, count(state.hands[0])
    hidden, size, moves = stock, own, count(rules.deck) - rules.table_size
    for seat in range(1, state.players):
        if not own - 1 <= count(state.hands[seat]) <= size:
            return False
        size = count(state.hands[seat])
        hidden += size
    if hidden != count(unseen_cards(state, 0)) or not 0 <= stock <= moves - deal:
        return False
    if max(state.dealer, state.last_capturer) >= state.players:
        return False
    return bool(stock == 0 or (size == rules.hand_size if rules.draw else stock % deal == 0))


@kernel
def _builds_fit(state: State) -> bool:
    owners = 0
    for index in range(state.build_count):
        build = state.builds[index]
        is_second = state.rules.duty == RESOLVE and owners >> build.owner & 1
        if is_second or build.owner >= state.players or count(build.cards) < 2:
            return False
        if build.cards & ~cards_up_to(build.value) or not can_group(build.cards, 0, build.value):
            return False
        owners |= 1 << build.owner
    return True
