"""Reading an observation back into a state, and refusing an observation that no game gives.

A policy that has only observations reads them back so that it can ask the rules about them, as a
network's features do. Compiled code checks no index, so a user's observations go through
`require_readable` first.
"""

from math import prod
from typing import Any

import numpy as np

from casino_env._jit import entry, kernel
from casino_env.arrays import Float32Array, IntArray, MaskArray, RecordArray
from casino_env.encoding.observation import (
    OBSERVATION,
    OBSERVATION_HIGH,
    ROUND_SCALE,
    SPADES_SCALE,
    SWEEP_SCALE,
    TARGET_SCALE,
)
from casino_env.encoding.turn import (
    TURN,
    UNFINISHED,
    Turn,
    begin_turn,
    is_offered,
    items_after,
    offer_picks,
)
from casino_env.errors import CasinoError
from casino_env.rules.actions import FIRST_CAPTURE, NO_OPENING, build_action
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
    PRESETS,
    RESOLVE,
)
from casino_env.rules.play import ROUND_HISTORY, RoundHistory, add_build
from casino_env.rules.state import (
    MAX_BUILDS,
    NOBODY,
    State,
    States,
    blank_states,
    round_length,
    stock_size,
    undealt_count,
    unseen_cards,
)

VALUING, CHOOSING, PLAYING_ON = range(3)
"""What an observation is wanted for: to estimate its value, to choose an action, or to play the
game on from it. Each purpose needs stricter checks than the one before."""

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
_VALID, _HAND, _PLACES, _RULES, _MOVE, _MASK, _SIZES, _BUILDS = range(len(_FAULTS))
_FACE_DOWN = len(_FAULTS)
_UPPER_BOUNDS = OBSERVATION_HIGH * 1.01  # with room for the rounding of float16


def states_for_reading() -> States:
    """Return one state to read observations into. An option that has no field keeps its default."""
    return blank_states(1, PRESETS["classic"], MIN_PLAYERS, single_round=False)


@kernel
def read_observation(vector: Float32Array, state: State, turn: Turn) -> None:
    """Rebuild a game from `vector`, `[OBSERVATION_SIZE]`, with the observer in seat 0.

    Play goes clockwise, and the other hands are filled with the lowest unseen cards. The stock and
    any undealt cards have a number but no names. `turn` gets the move under way and no legal
    actions: the mask has those, or `offer_actions` lists them.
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
    state.loose, state.played_last = _marked_cards(seen.loose), _marked_cards(seen.played_last)
    for seat in range(MAX_PLAYERS):
        state.piles[seat] = _marked_cards(seen.piles[seat]) if seat < state.players else 0
        state.sweeps[seat] = _unscale(seen.sweeps[seat], SWEEP_SCALE)
        state.scores[seat] = _unscale(seen.scores[seat], int(state.rules.target))
        state.played[seat] = state.hands[seat] = 0
    played = _marked_cards(seen.played_by)
    while played:
        state.played[_seat_at(seen.played_by[lowest(played)])] |= 1 << lowest(played)
        played = without_lowest(played)
    _read_builds(seen, state)
    state.hands[0] = _marked_cards(seen.hand)
    undealt = _read_deck(seen, state)
    for seat in range(1, state.players):
        fill_hand(state, seat, _hand_size_at(seen, seat))
    _infer_deal(state, undealt)
    _read_move(seen, state, turn)


@kernel
def offer_actions(state: State, turn: Turn) -> bool:
    """List the actions of seat 0 in `turn`. Return False if its move under way is impossible."""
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
def fill_hand(state: State, seat: int, size: int) -> None:
    """Give an empty hand the lowest cards that seat 0 can't see and no earlier seat holds."""
    unseen = unseen_cards(state, 0)
    for earlier in range(1, seat):
        unseen &= ~state.hands[earlier]
    for _ in range(size):
        state.hands[seat] |= unseen ^ without_lowest(unseen)
        unseen = without_lowest(unseen)


@kernel
def _marked_cards(plane: Any) -> Cards:
    """Return the set of the cards whose entry in `plane`, `[DECK_SIZE]`, is not zero."""
    cards = 0
    for card in range(DECK_SIZE):
        cards |= (plane[card] != 0) << card
    return cards


@kernel
def _unscale(level: float, scale: int) -> int:
    """Return the whole number that was divided by `scale` to give `level`."""
    return int(np.int64(level * scale + 0.5))


@kernel
def _first_marked(flags: Any) -> int:
    """Return the index of the first entry that is not zero, or NOBODY."""
    for index in range(len(flags)):
        if flags[index]:
            return index
    return NOBODY


@kernel
def _seat_at(level: float) -> int:
    """Return the seat that the number `level` stands for in a field such as `played_by`."""
    return (_unscale(level, MAX_PLAYERS) - 1) % MAX_PLAYERS


@kernel
def _read_builds(seen: Any, state: State) -> None:
    state.built = state.build_count = 0
    built = _marked_cards(seen.build_lowest)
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
def _read_deck(seen: Any, state: State) -> int:
    """Find the cards in play, and return how many are unseen but in no hand and not in the stock.

    Each card is in some field. Where all 52 get dealt, `unseen` isn't read.
    """
    state.rules.deck = DECK
    hidden = stock_size(state)
    for seat in range(1, state.players):
        hidden += _hand_size_at(seen, seat)
    if hidden == count(unseen_cards(state, 0)):
        return 0
    state.rules.deck = DECK & ~unseen_cards(state, 0) | _marked_cards(seen.unseen)
    return 0 if state.rules.draw else max(0, count(unseen_cards(state, 0)) - hidden)


@kernel
def _infer_deal(state: State, undealt: int) -> None:
    """Set the least `hand_size` and `table_size` that fit, and the `deals` that leave `undealt`.

    No field has these options. A position that was set up need not list its played cards. So where
    the whole deck is in play and the played cards don't settle the sizes, hands of four are
    preferred.
    """
    rules, players, stock = state.rules, state.players, stock_size(state)
    fewest, size = MAX_HAND_SIZE, 1
    for seat in range(players):
        dealt = count(state.hands[seat]) + (0 if rules.draw else count(state.played[seat]))
        fewest = min(fewest, dealt)
        size = min(max(size, dealt), MAX_HAND_SIZE)
    is_settled = stock > 0 if rules.draw else fewest == size and state.played_last != 0
    cards, full_deal = count(rules.deck) - undealt, MAX_HAND_SIZE * players
    fits_full_deals = stock % full_deal == 0 and stock + full_deal <= cards
    if rules.deck == DECK and not is_settled and fits_full_deals:
        size = MAX_HAND_SIZE
    while size < MAX_HAND_SIZE and stock % (size * players) and not rules.draw:
        size += 1
    moves = min(cards, MAX_MOVES)
    moves -= moves % (players if rules.draw else size * players)
    rules.hand_size, rules.table_size = size, cards - moves
    rules.deals = moves // (size * players) if undealt else 0


@kernel
def _read_move(seen: Any, state: State, turn: Turn) -> None:
    cards = _marked_cards(seen.move_cards)
    turn.opening, turn.picked, turn.legal_count = NO_OPENING, cards & ~state.hands[0], 0
    if cards & state.hands[0]:
        card = lowest(cards & state.hands[0])
        value = _first_marked(seen.move_builds) + 1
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


def require_readable(observations: Float32Array, masks: MaskArray, purpose: int) -> None:
    """Raise CasinoError if an observation, or its mask, can't come from a game with face-up piles.

    Rows of padding pass: those with an empty mask or, for VALUING, with only zeros.

    Args:
        observations: An array `[rows, OBSERVATION_SIZE]`.
        masks: Their action masks, `[rows, ACTION_COUNT]`.
        purpose: VALUING, CHOOSING or PLAYING_ON.
    """
    rows = np.flatnonzero(masks.any(axis=1) | (purpose == VALUING and observations.any(axis=1)))
    outside = ((observations < 0) | (observations > _UPPER_BOUNDS))[rows]
    if outside.any():
        index, column = np.argwhere(outside)[0]
        row = rows[index]
        raise CasinoError(
            f"observation {row} has {observations[row, column]:g} in "
            f"{field_at(column)}, which runs from 0 to {OBSERVATION_HIGH[column]:g}"
        )
    states, turns, histories = states_for_reading(), np.zeros(1, TURN), np.zeros(1, ROUND_HISTORY)
    row, fault = _first_fault(observations, masks, rows, purpose, states, turns, histories)
    if fault == _FACE_DOWN:
        raise CasinoError(
            f"observation {row} lacks the unseen cards or some of the piles, as it does with "
            "face_down=True; this policy counts on them, so give it face-up observations"
        )
    if fault != _VALID:
        raise CasinoError(f"observation {row} is impossible: {_FAULTS[fault]}")


def field_at(column: int) -> str:
    """Return words for a column of the observation, such as "column 60 (loose)"."""
    names: list[str] = []
    for name in OBSERVATION.names or ():
        names += [name] * prod(OBSERVATION[name].shape)
    return f"column {column} ({names[column]})"


@entry
def _first_fault(
    observations: Float32Array,
    masks: MaskArray,
    rows: IntArray,
    purpose: int,
    states: States,
    turns: RecordArray,
    histories: RecordArray,
) -> tuple[int, int]:
    """Return the first of `rows` that is impossible and its fault, or _VALID."""
    for row in rows:
        read_observation(observations[row], states[0], turns[0])
        if _is_face_down(observations[row].view(OBSERVATION)[0], states[0]):
            return row, _FACE_DOWN
        fault = _fault_of_turn(states[0], turns[0])
        if fault == _VALID and purpose >= CHOOSING and not _mask_fits(turns[0], masks[row]):
            fault = _MASK
        if fault == _VALID and purpose == PLAYING_ON:
            fault = _fault_of_position(states[0], histories[0])
        if fault != _VALID:
            return row, fault
    return 0, _VALID


@kernel
def _is_face_down(seen: Any, state: State) -> bool:
    """Return whether an observation, which `state` was read from, has its piles face down.

    From the last move of a round on, no card is hidden, and only the piles and the played cards can
    tell. Where those are also what a smaller deck shows when dealt face up, the answer is False.
    """
    if _marked_cards(seen.unseen):
        return False
    if stock_size(state) or _first_marked(seen.hand_sizes[1:]) != NOBODY:
        return True
    if state.last_capturer != NOBODY and state.piles[state.last_capturer] == 0:
        return True
    for seat in range(state.players):
        if state.piles[seat] and not state.piles[seat] & state.played[seat]:
            return False
    # Face up, the next seat has played as many cards as the observer has held.
    is_one_lap = count(state.played[0]) == 1 and count(state.played[1]) <= count(state.hands[0])
    return is_one_lap and state.rules.deck != DECK


@kernel
def _mask_fits(turn: Turn, mask: MaskArray) -> bool:
    """Return whether a mask allows only legal actions. It may leave some of them out."""
    allowed = 0
    for index in range(turn.legal_count):
        allowed += mask[turn.legal[index]]
    return bool(allowed == mask.sum())


@kernel
def _fault_of_turn(state: State, turn: Turn) -> int:
    """Return what is wrong with the hand, the table, the rules or the move, or _VALID."""
    hand, rules = state.hands[0], state.rules
    if count(hand) > MAX_HAND_SIZE:
        return _HAND
    if hand & (state.loose | state.built) or state.loose & state.built:
        return _PLACES
    if rules.duty < 0 or (rules.staged_builds and rules.duty != RESOLVE):
        return _RULES
    if rules.partnerships and state.players != MAX_PLAYERS:
        return _RULES
    return _VALID if offer_actions(state, turn) else _MOVE


@kernel
def _fault_of_position(state: State, history: RoundHistory) -> int:
    """Return what would keep a game from being played on from `state`, or _VALID."""
    placed = state.hands[0] | state.loose | state.built
    for seat in range(state.players):
        if placed & state.piles[seat]:
            return _PLACES
        placed |= state.piles[seat]
    if not _sizes_fit(state):
        return _SIZES
    is_backed = _builds_fit(state) and could_hold(state, history, 0, state.hands[0])
    return _VALID if is_backed and can_sample(state, history, 0) else _BUILDS


@kernel
def _sizes_fit(state: State) -> bool:
    """Return whether the hands shrink in turn, and the stock has a size that dealing leaves."""
    rules = state.rules
    deal = rules.hand_size * state.players
    stock = stock_size(state)
    hidden = stock + undealt_count(state)
    size = own = count(state.hands[0])
    for seat in range(1, state.players):
        if not own - 1 <= count(state.hands[seat]) <= size:
            return False
        size = count(state.hands[seat])
        hidden += size
    if hidden != count(unseen_cards(state, 0)) or not 0 <= stock <= round_length(state) - deal:
        return False
    if max(state.dealer, state.last_capturer) >= state.players:
        return False
    return bool(stock == 0 or (size == rules.hand_size if rules.draw else stock % deal == 0))


@kernel
def _builds_fit(state: State) -> bool:
    """Return whether every build has a possible owner, and cards that make its value."""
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
