"""Checking an observation, and reading it back into a game."""

from typing import Any

import numpy as np

from casino_env._jit import entry, kernel
from casino_env.arrays import Array
from casino_env.encoding.observation import (
    OBSERVATION,
    OBSERVATION_HIGH,
    ROUND_SCALE,
    SPADES_SCALE,
    SWEEP_SCALE,
    TARGET_SCALE,
)
from casino_env.encoding.turn import (
    NO_OPENING,
    TURN,
    UNFINISHED,
    Turn,
    begin_turn,
    is_offered,
    items_after,
    offer_picks,
)
from casino_env.errors import CasinoError
from casino_env.rules.actions import FIRST_CAPTURE, build_action
from casino_env.rules.cards import (
    DECK,
    DECK_SIZE,
    HIGH_ACE,
    Cards,
    cards_up_to,
    count,
    lowest,
    pips,
    without_lowest,
)
from casino_env.rules.groups import can_group
from casino_env.rules.hidden import can_sample, could_hold
from casino_env.rules.legality import can_complete, terms_of, usable_cards
from casino_env.rules.options import (
    MAX_HAND_SIZE,
    MAX_MOVES,
    MAX_PLAYERS,
    MIN_PLAYERS,
    RESOLVE,
    Rules,
)
from casino_env.rules.play import PAGE, add_build
from casino_env.rules.state import (
    MAX_BUILDS,
    NOBODY,
    State,
    States,
    blank_states,
    stock_size,
    unseen_cards,
)

# Reading an observation back, so that a policy can put questions to the rules.


_DEFAULT_RULES = Rules()


def states_for_reading() -> States:
    """One state to read observations into. A rule option that they lack keeps its default."""
    return blank_states(1, _DEFAULT_RULES, MIN_PLAYERS, single_round=False)


@kernel
def marked(plane: Any) -> Cards:
    cards = 0
    for card in range(DECK_SIZE):
        cards |= (plane[card] != 0) << card
    return cards


@kernel
def _unscale(level: float, scale: int) -> int:
    return int(np.int64(level * scale + 0.5))


@kernel
def _first_marked(flags: Any) -> int:
    for index in range(len(flags)):
        if flags[index]:
            return index
    return NOBODY


@kernel
def read_observation(vector: Array, state: State, turn: Turn) -> None:
    """Rebuild the game with the observer in seat 0 and play going clockwise.

    The other hands are filled with the lowest unseen cards. The stock has a size but no cards,
    and `turn` lists no actions: the mask has those.
    """
    seen = vector.view(OBSERVATION)[0]
    _read_rules(seen, state.rules)
    state.players = MIN_PLAYERS + (seen.seated[2] != 0) + (seen.seated[3] != 0)
    state.single_round = seen.single_round != 0
    state.over = _first_marked(seen.turn) == NOBODY
    state.turn = max(_first_marked(seen.turn), 0)
    state.dealer = max(_first_marked(seen.dealer), 0)
    state.last_capturer = _first_marked(seen.last_capturer)
    state.rounds_played = _unscale(seen.rounds_played, ROUND_SCALE)
    state.dealt = DECK_SIZE - _unscale(seen.stock_size, DECK_SIZE)
    state.loose, state.played_last = marked(seen.loose), marked(seen.played_last)
    for seat in range(MAX_PLAYERS):
        state.piles[seat] = marked(seen.piles[seat]) if seat < state.players else 0
        state.sweeps[seat] = _unscale(seen.sweeps[seat], SWEEP_SCALE)
        state.scores[seat] = _unscale(seen.scores[seat], int(state.rules.target))
        state.played[seat] = state.hands[seat] = 0
    played = marked(seen.played_by)
    while played:
        state.played[_seat_at(seen.played_by[lowest(played)])] |= 1 << lowest(played)
        played = without_lowest(played)
    _read_builds(seen, state)
    state.hands[0] = marked(seen.hand)
    _read_deck(seen, state)
    for seat in range(1, state.players):
        fill_hand(state, seat, _hand_size_at(seen, seat))
    _infer_deal(state)
    _read_move(seen, state, turn)


@kernel
def offer_actions(state: State, turn: Turn) -> bool:
    """List the observer's actions. False if the move that it has under way is impossible."""
    opening, picked = turn.opening, turn.picked
    begin_turn(state, turn)
    if state.over or state.turn != 0:
        turn.legal_count = 0
    if opening == NO_OPENING:
        return True
    is_open = is_offered(turn, opening)
    turn.opening, turn.picked, turn.legal_count = opening, picked, 0
    for index in range(state.build_count):
        cards = state.builds[index].cards
        is_open &= cards & picked == 0 or cards & ~picked == 0
    if not is_open:
        return False
    terms = terms_of(state, opening)
    later = items_after(state, picked, usable_cards(terms))
    return can_complete(state, terms, picked, later) and offer_picks(state, turn) == UNFINISHED


@kernel
def _seat_at(level: float) -> int:
    return (_unscale(level, MAX_PLAYERS) - 1) % MAX_PLAYERS


@kernel
def _read_builds(seen: Any, state: State) -> None:
    state.built = state.build_count = 0
    built = marked(seen.build_lowest)
    while built and state.build_count < MAX_BUILDS:
        first = lowest(built)
        cards, others = 1 << first, built
        while others:
            if seen.build_lowest[lowest(others)] == seen.build_lowest[first]:
                cards |= 1 << lowest(others)
            others = without_lowest(others)
        value = min(max(_unscale(seen.build_value[first], HIGH_ACE), 1), HIGH_ACE)
        add_build(state, cards, value, _seat_at(seen.build_owner[first]))
        built &= ~cards


@kernel
def _hand_size_at(seen: Any, seat: int) -> int:
    return min(_unscale(seen.hand_sizes[seat], MAX_HAND_SIZE), MAX_HAND_SIZE)


@kernel
def _read_deck(seen: Any, state: State) -> None:
    """Every card in play is in some field. If they number 52, `unseen` need not be read."""
    state.rules.deck, hidden = DECK, stock_size(state)
    for seat in range(1, state.players):
        hidden += _hand_size_at(seen, seat)
    if hidden != count(unseen_cards(state, 0)):
        state.rules.deck = DECK & ~unseen_cards(state, 0) | marked(seen.unseen)


@kernel
def _infer_deal(state: State) -> None:
    """No field has `hand_size` or `table_size`, so take the least that fit.

    A position that was set up need not list its played cards. So where the whole deck is in play
    and the played cards don't settle it, hands of four come first.
    """
    rules, players, stock = state.rules, state.players, stock_size(state)
    fewest, size = MAX_HAND_SIZE, 1
    for seat in range(players):
        dealt = count(state.hands[seat]) + (0 if rules.draw else count(state.played[seat]))
        fewest, size = min(fewest, dealt), min(max(size, dealt), MAX_HAND_SIZE)
    is_settled = stock > 0 if rules.draw else fewest == size and state.played_last != 0
    if rules.deck == DECK and not is_settled and stock % (MAX_HAND_SIZE * players) == 0:
        size = MAX_HAND_SIZE
    while size < MAX_HAND_SIZE and stock % (size * players) and not rules.draw:
        size += 1
    moves = min(count(rules.deck), MAX_MOVES)
    moves -= moves % (players if rules.draw else size * players)
    rules.hand_size, rules.table_size = size, count(rules.deck) - moves


@kernel
def fill_hand(state: State, seat: int, size: int) -> None:
    """Give an empty hand the lowest cards that seat 0 can't see and no earlier seat holds."""
    unseen = unseen_cards(state, 0)
    for earlier in range(1, seat):
        unseen &= ~state.hands[earlier]
    for _ in range(size):
        state.hands[seat] |= unseen ^ without_lowest(unseen)
        unseen = without_lowest(unseen)


@kernel
def _read_move(seen: Any, state: State, turn: Turn) -> None:
    cards = marked(seen.move_cards)
    turn.opening, turn.picked, turn.legal_count = NO_OPENING, cards & ~state.hands[0], 0
    if cards & state.hands[0]:
        card, value = lowest(cards & state.hands[0]), _first_marked(seen.move_builds) + 1
        turn.opening = build_action(card, value) if value >= pips(card) else FIRST_CAPTURE + card


@kernel
def _read_rules(seen: Any, rules: Any) -> None:
    rules.duty = _first_marked(seen.duty)
    rules.staged_builds = seen.staged_builds
    rules.extend_multiple = seen.extend_multiple
    rules.two_item_builds = seen.two_item_builds
    rules.counterclockwise = False
    rules.royal = seen.royal
    rules.multi_face_capture = seen.multi_face_capture
    rules.sweeps = seen.sweeps_score
    rules.partnerships = seen.partnerships
    rules.spade_scoring = seen.spade_scoring
    rules.draw = seen.draw
    rules.spades_points = _unscale(seen.spades_points, SPADES_SCALE)
    rules.target = _unscale(seen.target, TARGET_SCALE)
    rules.max_rounds = _unscale(seen.max_rounds, ROUND_SCALE)


# Refusing a user's observation that no game gives, before compiled code trusts what it says.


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
