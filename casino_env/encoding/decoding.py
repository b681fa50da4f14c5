"""Reading an observation back, so that a policy can put questions to the rules."""

from typing import Any

import numpy as np

from casino_env.encoding.layout import (
    OBSERVATION,
    ROUND_SCALE,
    SPADES_SCALE,
    SWEEP_SCALE,
    TARGET_SCALE,
)
from casino_env.encoding.turn import (
    NO_OPENING,
    UNFINISHED,
    Turn,
    begin_turn,
    is_offered,
    items_after,
    offer_picks,
)
from casino_env.jit import kernel
from casino_env.rules.actions import FIRST_CAPTURE, build_action
from casino_env.rules.cards import (
    DECK,
    DECK_SIZE,
    HIGH_ACE,
    Cards,
    count,
    lowest,
    pips,
    without_lowest,
)
from casino_env.rules.legality import can_complete, terms_of, usable_cards
from casino_env.rules.options import MAX_HAND_SIZE, MAX_MOVES, MAX_PLAYERS, MIN_PLAYERS, Rules
from casino_env.rules.play import add_build
from casino_env.rules.state import (
    MAX_BUILDS,
    NOBODY,
    Array,
    State,
    States,
    blank_states,
    stock_size,
    unseen_cards,
)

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
