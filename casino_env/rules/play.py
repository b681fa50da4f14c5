"""Moving the cards: deals, moves and the end of a round."""

from casino_env.jit import kernel, scratch
from casino_env.rules.actions import CAPTURE, TRAIL, announced_value, card_of, kind_of
from casino_env.rules.cards import DECK_SIZE, Cards, count, has
from casino_env.rules.options import MAX_PLAYERS
from casino_env.rules.rng import below, derive_seed, shuffle
from casino_env.rules.scoring import round_points, winning_side
from casino_env.rules.state import (
    NOBODY,
    State,
    seat_after,
    stock_size,
    table_cards,
)

# Branches of a game's seed. Round r is shuffled by branch r.
_CUT, _NEXT_GAME = -1, -2


@kernel
def next_game_seed(seed: int) -> int:
    return derive_seed(seed, _NEXT_GAME)


@kernel
def cut_for_dealer(state: State) -> None:
    stream = scratch(1)
    stream[0] = derive_seed(state.seed, _CUT)
    state.dealer = below(stream, state.players)


@kernel
def shuffle_deck(state: State) -> None:
    """The order depends on the seed and the number of the round alone, never on the moves."""
    stream = scratch(1)
    stream[0] = derive_seed(state.seed, state.rounds_played)
    outside, inside = 0, _top_of_deck(state)
    for card in range(DECK_SIZE):
        is_in_play = has(state.rules.deck, card)
        state.deck[inside if is_in_play else outside] = card
        inside, outside = inside + is_in_play, outside + (not is_in_play)
    shuffle(stream, state.deck[_top_of_deck(state) :])


@kernel
def _top_of_deck(state: State) -> int:
    return DECK_SIZE - count(state.rules.deck)


@kernel
def _take_from_stock(state: State, number: int) -> Cards:
    cards = 0
    for _ in range(number):
        cards |= 1 << state.deck[state.dealt]
        state.dealt += 1
    return cards


@kernel
def first_seat(state: State) -> int:
    return int((state.dealer + 1) % state.players)


@kernel
def _deal_hands(state: State) -> None:
    """A whole hand at a time, in the order of play."""
    state.turn = first_seat(state)
    state.played_last = 0
    for turns in range(state.players):
        seat = seat_after(state, state.turn, turns)
        state.hands[seat] = _take_from_stock(state, state.rules.hand_size)
        state.played[seat] = 0


@kernel
def open_round(state: State) -> None:
    """Deal a new round from the deck as it lies: the hands, and then the table."""
    for seat in range(MAX_PLAYERS):
        state.piles[seat] = state.sweeps[seat] = 0
    state.built = state.build_count = 0
    state.dealt, state.last_capturer = _top_of_deck(state), NOBODY
    _deal_hands(state)
    state.loose = _take_from_stock(state, state.rules.table_size)


@kernel
def _lift(state: State, cards: Cards) -> None:
    """Take whole items off the table."""
    state.loose &= ~cards
    if state.built & cards:
        state.built &= ~cards
        kept = 0
        for index in range(state.build_count):
            if not state.builds[index].cards & cards:
                state.builds[kept] = state.builds[index]
                kept += 1
        state.build_count = kept


@kernel
def add_build(state: State, cards: Cards, value: int, owner: int) -> None:
    build = state.builds[state.build_count]
    build.cards, build.value, build.owner = cards, value, owner
    state.build_count += 1
    state.built |= cards


@kernel
def is_sweep(state: State, opening: int, table: Cards) -> bool:
    return bool(state.rules.sweeps) and kind_of(opening) == CAPTURE and table == table_cards(state)


@kernel
def apply_move(state: State, opening: int, table: Cards) -> None:
    """Make a legal move, refill the hands if that is due, and pass the turn."""
    seat, card = state.turn, 1 << card_of(opening)
    state.hands[seat] &= ~card
    state.played_last = state.played_last & ~state.played[seat] | card
    state.played[seat] |= card
    state.sweeps[seat] += is_sweep(state, opening, table)
    _lift(state, table)
    if kind_of(opening) == TRAIL:
        state.loose |= card
    elif kind_of(opening) == CAPTURE:
        state.piles[seat] |= card | table
        state.last_capturer = seat
    else:
        add_build(state, card | table, announced_value(opening), seat)
    state.turn = seat_after(state, seat, 1)
    if stock_size(state) and state.rules.draw:
        state.hands[seat] |= _take_from_stock(state, 1)
    elif stock_size(state) and state.hands[state.turn] == 0:
        _deal_hands(state)


@kernel
def is_round_over(state: State) -> bool:
    """Hands shrink in turn, so when the mover's is empty they all are."""
    return bool(state.hands[state.turn] == 0)


@kernel
def close_round(state: State) -> None:
    """Give out the leftovers, add up the points, and see whether that ends the episode."""
    if state.last_capturer != NOBODY:
        state.piles[state.last_capturer] |= table_cards(state)
        _lift(state, table_cards(state))
    for seat in range(state.players):
        state.scores[seat] += round_points(state, seat)
    state.rounds_played += 1
    state.over = (
        state.single_round
        or state.rounds_played >= state.rules.max_rounds
        or winning_side(state) != NOBODY
    )
