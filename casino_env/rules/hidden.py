"""The cards that a seat can't see: wiping them from a state, and sampling them again.

`conceal` makes the state behind a `View`. `sample_hidden` makes a determinization: a full state
that the seat can't tell from the real one. The public moves constrain it, since a player who
builds must hold certain values.
"""

from typing import Any

from casino_env._jit import kernel, scratch
from casino_env.arrays import IntArray
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, Cards, count, has, lowest, without_lowest
from casino_env.rules.legality import can_stage, held_values
from casino_env.rules.options import MAX_HAND_SIZE, MAX_MOVES, MAX_PLAYERS, NO_DUTY
from casino_env.rules.play import RoundHistory
from casino_env.rules.rng import Stream, below, scramble, shuffle
from casino_env.rules.state import (
    State,
    cards_in_hands,
    is_multiple,
    stock_size,
    undealt_count,
    unseen_cards,
)

_MAX_BRANCHES = MAX_HAND_SIZE * MAX_MOVES
_VISITED = 4096  # the size of the hash table of searched hands
_MAX_TRIES = 1 << 24  # hands that `can_sample` tries before it gives up
_UNLIMITED_TRIES = 1 << 62
_NO_FIT = -1
_TRIES_AT_DRAWS = 64  # at an order of the other seats' drawn cards that fits their moves


@kernel
def conceal(state: State, history: RoundHistory, seat: int) -> None:
    """Put the unseen cards in card order and forget the seed, leaving only what `seat` knows."""
    row = scratch(DECK_SIZE)
    _list_cards(unseen_cards(state, seat), row)
    _deal_unseen(state, ~(1 << seat), row)
    _forget_deals(state, history, seat)
    state.seed = 0
    # Stale builds are public, but equal views should have equal bytes.
    for index in range(state.build_count, len(state.builds)):
        build = state.builds[index]
        build.cards = build.value = build.owner = 0


@kernel
def sample_hidden(state: State, history: RoundHistory, seat: int, stream: Stream) -> None:
    """Place anew the cards that `seat` can't see, so that every move of `history` was legal.

    Each such placement is equally likely, by rejection sampling: every constrained hand is sampled
    by itself from all the unseen cards, and the samples stand if no two of them overlap.
    The other unseen cards can be placed in equally many ways, whatever was sampled.
    """
    unseen = unseen_cards(state, seat)
    buffer = scratch(DECK_SIZE)
    row = buffer[: count(unseen)]
    _list_cards(unseen, row)
    constrained = _constrained_seats(state, history, seat)
    hands = scratch(MAX_PLAYERS)
    taken = _sample_hands(state, history, constrained, stream, row, hands, _UNLIMITED_TRIES)
    for other in range(state.players):
        if has(constrained, other):
            state.hands[other] = hands[other]
    row = buffer[: count(unseen & ~taken)]
    _list_cards(unseen & ~taken, row)
    shuffle(stream, row)
    _deal_unseen(state, ~(constrained | 1 << seat), row)
    _forget_deals(state, history, seat)
    # The drawn cards are sampled from another stream, so as to change no later determinization.
    side_stream = scratch(1)
    side_stream[0] = scramble(stream[0])
    for _ in range(_TRIES_AT_DRAWS if state.rules.draw else 0):
        if _sample_draws(state, history, seat, side_stream):
            break


@kernel
def can_sample(state: State, history: RoundHistory, seat: int) -> bool:
    """Return whether `sample_hidden` would end, for a state that may not come from play."""
    unseen = unseen_cards(state, seat)
    row = scratch(DECK_SIZE)[: count(unseen)]
    _list_cards(unseen, row)
    stream = scratch(1)
    stream[0] = 0
    constrained = _constrained_seats(state, history, seat)
    hands = scratch(MAX_PLAYERS)
    return _sample_hands(state, history, constrained, stream, row, hands, _MAX_TRIES) != _NO_FIT


@kernel
def first_draw(state: State, history: RoundHistory) -> int:
    """Return the index in the deck of the card that was drawn after the history's first move.

    Under the option `draw`, the deck has from there up to the stock the card drawn after each move.
    Otherwise the index is that of the stock.
    """
    # Once the stock is out, each move leaves the hands a card shorter.
    short = state.rules.hand_size * state.players - cards_in_hands(state)
    return int(state.dealt - (max(0, history.move_count - short) if state.rules.draw else 0))


@kernel
def _list_cards(cards: Cards, row: IntArray) -> None:
    """Write the cards of a set at the start of `row`, in card order."""
    for place in range(count(cards)):
        row[place] = lowest(cards)
        cards = without_lowest(cards)


@kernel
def _deal_unseen(state: State, seats: int, row: IntArray) -> None:
    """Refill the hands of `seats` (a bit set), the stock and the undealt cards, from a row."""
    place = 0
    for seat in range(state.players):
        if has(seats, seat):
            size = count(state.hands[seat])
            state.hands[seat] = 0
            for _ in range(size):
                state.hands[seat] |= 1 << row[place]
                place += 1
    for index in range(stock_size(state)):
        state.deck[state.dealt + index] = row[place + index]
    for index in range(undealt_count(state)):
        state.deck[index] = row[place + stock_size(state) + index]


@kernel
def _forget_deals(state: State, history: RoundHistory, seat: int) -> None:
    """Wipe the part of the deck that has been dealt, except the cards that `seat` drew."""
    drawn = state.deck[first_draw(state, history) : state.dealt]
    state.deck[undealt_count(state) : state.dealt - len(drawn)] = 0
    for index in range(len(drawn)):
        drawn[index] *= history.moves[index].seat == seat


@kernel
def _sample_draws(state: State, history: RoundHistory, seat: int, stream: Stream) -> bool:
    """Sample when the other seats drew their cards, and return whether that fits their moves."""
    drawn = state.deck[first_draw(state, history) : state.dealt]
    hands, options = scratch(MAX_PLAYERS), scratch(MAX_HAND_SIZE)
    for other in range(MAX_PLAYERS):
        hands[other] = state.hands[other]
    fits = True
    for index in range(history.move_count - 1, -1, -1):
        move = history.moves[index]
        hand = hands[move.seat]
        if index < len(drawn) and move.seat != seat:
            _list_cards(hand, options)
            shuffle(stream, options[: count(hand)])
            for card in options[: count(hand)]:
                drawn[index] = card
                if allows_move(state, move, hand & ~(1 << card)):
                    break
            else:
                fits = False
        kept = hand & ~(1 << drawn[index]) if index < len(drawn) else hand
        hands[move.seat] = kept | 1 << card_of(move.opening)
    return fits


@kernel
def _constrained_seats(state: State, history: RoundHistory, seat: int) -> int:
    """Return, as a bit set, the other seats whose moves or builds constrain their hands."""
    constrained = 0
    for other in range(state.players):
        if other != seat and _is_constrained(state, history, other):
            constrained |= 1 << other
    return constrained


@kernel
def _sample_hands(
    state: State,
    history: RoundHistory,
    seats: int,
    stream: Stream,
    row: IntArray,
    hands: IntArray,
    tries: int,
) -> Cards:
    """Fill `hands` for the bit set `seats` from a row of cards. Return those taken, or _NO_FIT."""
    taken, waiting = 0, seats
    while waiting and tries:
        tries -= 1
        other = lowest(waiting)
        hands[other] = _sample_hand(stream, row, count(state.hands[other]))
        if not could_hold(state, history, other, hands[other]):
            continue
        if hands[other] & taken:
            taken, waiting = 0, seats
        else:
            taken |= hands[other]
            waiting = without_lowest(waiting)
    return _NO_FIT if waiting else taken


@kernel
def _sample_hand(stream: Stream, row: IntArray, size: int) -> Cards:
    hand = 0
    while count(hand) < size:
        hand |= 1 << row[below(stream, len(row))]
    return hand


# What a seat's moves and builds say about its hand.


@kernel
def could_hold(state: State, history: RoundHistory, seat: int, hand: Cards) -> bool:
    """Return whether `hand` fits the builds that `seat` owns, and its moves in this deal."""
    # A game that began from a position has builds that no move of the history made.
    for index in range(state.build_count if state.rules.duty != NO_DUTY else 0):
        build = state.builds[index]
        if build.owner == seat and not _backs(state, hand, build.value, not is_multiple(build)):
            return False
    own_moves = scratch(MAX_MOVES)
    moves = 0
    earlier = hand
    for index in range(history.move_count - 1, -1, -1):
        move = history.moves[index]
        if _in_this_deal(state, move, seat):
            if not allows_move(state, move, earlier):
                return False
            earlier |= 1 << card_of(move.opening)
            own_moves[moves] = index
            moves += 1
    return not state.rules.draw or _could_have_drawn(state, history, own_moves[:moves], hand)


@kernel
def allows_move(state: State, move: Any, hand: Cards) -> bool:
    """Return whether a recorded move was legal for a player whom it left with `hand`."""
    if move.held & ~held_values(state, hand):
        return False
    return not move.staged or _backs(state, hand, int(move.staged), True)


@kernel
def _in_this_deal(state: State, move: Any, seat: int) -> bool:
    return bool(move.seat == seat) and has(state.played[seat], card_of(move.opening))


@kernel
def _is_constrained(state: State, history: RoundHistory, seat: int) -> bool:
    """Return whether `seat` owns a build, or has shown in this deal that it holds a value."""
    for index in range(history.move_count):
        move = history.moves[index]
        if (move.held or move.staged) and _in_this_deal(state, move, seat):
            return True
    for index in range(state.build_count):  # noqa: SIM110 (Numba can't compile `any`)
        if state.builds[index].owner == seat:
            return True
    return False


@kernel
def _backs(state: State, hand: Cards, value: int, may_stage: bool) -> bool:
    """Return whether `hand` entitles its player to own a build of `value`."""
    return has(held_values(state, hand), value) or (may_stage and can_stage(state, hand, value))


@kernel
def _could_have_drawn(
    state: State, history: RoundHistory, own_moves: IntArray, hand: Cards
) -> bool:
    """Return whether some order of draws gave the player the right cards for each move.

    This is a depth-first search over which card was just drawn. It goes back through `own_moves`,
    which has the indices of the player's moves in the history, the latest first.
    """
    depth_needed = 0
    for depth in range(len(own_moves)):
        if history.moves[own_moves[depth]].held or history.moves[own_moves[depth]].staged:
            depth_needed = depth + 1
    visited = scratch(_VISITED)
    visited[:] = 0
    hands, depths = scratch(_MAX_BRANCHES), scratch(_MAX_BRANCHES)
    hands[0], depths[0] = hand, 0
    branches = 1
    while branches:
        branches -= 1
        hand, depth = hands[branches], depths[branches]
        if depth == depth_needed:
            return True
        move = history.moves[own_moves[depth]]
        # Only a draw fills a hand up again; without one there is a single way back.
        choices = hand if count(hand) == state.rules.hand_size else 1 << DECK_SIZE
        while choices:
            kept = hand & ~(1 << lowest(choices))
            choices = without_lowest(choices)
            key = kept | (depth + 1) << DECK_SIZE
            if visited[scramble(key) & _VISITED - 1] != key and allows_move(state, move, kept):
                visited[scramble(key) & _VISITED - 1] = key
                hands[branches], depths[branches] = kept | 1 << card_of(move.opening), depth + 1
                branches += 1
    return False
