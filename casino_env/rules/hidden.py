"""The cards that a seat can't see: wiping them from a state, and guessing them again."""

from typing import Any

from casino_env._jit import kernel, scratch
from casino_env.arrays import Array
from casino_env.rules.actions import card_of
from casino_env.rules.cards import DECK_SIZE, Cards, count, has, lowest, without_lowest
from casino_env.rules.legality import can_stage, held_values
from casino_env.rules.options import MAX_HAND_SIZE, MAX_MOVES, MAX_PLAYERS, NO_DUTY
from casino_env.rules.rng import Stream, below, scramble, shuffle
from casino_env.rules.state import State, cards_in_hands, is_multiple, stock_size, unseen_cards

_MAX_BRANCHES = MAX_HAND_SIZE * MAX_MOVES
_VISITED = 4096
_ENDLESS, _PATIENCE = 1 << 62, 1 << 24  # hands to draw before giving up
_NO_FIT = -1
_TRIES_AT_DRAWS = 64


@kernel
def _lay_out(cards: Cards, row: Any) -> None:
    for place in range(count(cards)):
        row[place] = lowest(cards)
        cards = without_lowest(cards)


@kernel
def _deal_unseen(state: State, seats: int, row: Array) -> None:
    """Refill the hands of `seats` (a bit set), and then the stock, from a row of cards."""
    place = 0
    for seat in range(state.players):
        if has(seats, seat):
            size, state.hands[seat] = count(state.hands[seat]), 0
            for _ in range(size):
                state.hands[seat] |= 1 << row[place]
                place += 1
    for index in range(stock_size(state)):
        state.deck[state.dealt + index] = row[place + index]


@kernel
def first_draw(state: State, page: Any) -> int:
    """From here up to the stock, the deck has the card drawn after each of the page's moves."""
    # Once the stock is out, each move leaves the hands a card shorter.
    short = state.rules.hand_size * state.players - cards_in_hands(state)
    return int(state.dealt - (max(0, page.move_count - short) if state.rules.draw else 0))


@kernel
def _forget_deals(state: State, page: Any, seat: int) -> None:
    """Wipe the part of the deck that has been dealt, but for `seat`'s own draws."""
    drawn = state.deck[first_draw(state, page) : state.dealt]
    state.deck[: state.dealt - len(drawn)] = 0
    for index in range(len(drawn)):
        drawn[index] *= page.moves[index].seat == seat


@kernel
def conceal(state: State, page: Any, seat: int) -> None:
    """Put the unseen cards in card order and forget the seed, leaving only what `seat` knows."""
    row = scratch(DECK_SIZE)
    _lay_out(unseen_cards(state, seat), row)
    _deal_unseen(state, ~(1 << seat), row)
    _forget_deals(state, page, seat)
    state.seed = 0
    # Stale builds are public, but equal views should have equal bytes.
    for index in range(state.build_count, len(state.builds)):
        build = state.builds[index]
        build.cards = build.value = build.owner = 0


@kernel
def sample_hidden(state: State, page: Any, seat: int, stream: Stream) -> None:
    """Place anew the cards that `seat` can't see, so that every move on `page` was legal.

    Each such placement is equally likely: every hand that the moves say something about is drawn
    by itself from all the unseen cards, and the draw stands if no two of them overlap. The other
    hands and the stock can be filled in equally many ways whatever was drawn.
    """
    unseen = unseen_cards(state, seat)
    whole_row = scratch(DECK_SIZE)
    row = whole_row[: count(unseen)]
    _lay_out(unseen, row)
    bound, hands = _bound_seats(state, page, seat), scratch(MAX_PLAYERS)
    taken = _draw_hands(state, page, bound, stream, row, hands, _ENDLESS)
    for other in range(state.players):
        if has(bound, other):
            state.hands[other] = hands[other]
    row = whole_row[: count(unseen & ~taken)]
    _lay_out(unseen & ~taken, row)
    shuffle(stream, row)
    _deal_unseen(state, ~(bound | 1 << seat), row)
    _forget_deals(state, page, seat)
    # From a side stream, so that this changes no later world.
    side_stream = scratch(1)
    side_stream[0] = scramble(stream[0])
    for _ in range(_TRIES_AT_DRAWS if state.rules.draw else 0):
        if _guess_draws(state, page, seat, side_stream):
            break


@kernel
def _guess_draws(state: State, page: Any, seat: int, stream: Stream) -> bool:
    """Say when the other seats drew their cards, and whether that lets them make their moves."""
    drawn = state.deck[first_draw(state, page) : state.dealt]
    hands, options = scratch(MAX_PLAYERS), scratch(MAX_HAND_SIZE)
    for other in range(MAX_PLAYERS):
        hands[other] = state.hands[other]
    fits = True
    for index in range(page.move_count - 1, -1, -1):
        entry = page.moves[index]
        hand = hands[entry.seat]
        if index < len(drawn) and entry.seat != seat:
            _lay_out(hand, options)
            shuffle(stream, options[: count(hand)])
            for card in options[: count(hand)]:
                drawn[index] = card
                if allows_move(state, entry, hand & ~(1 << card)):
                    break
            else:
                fits = False
        kept = hand & ~(1 << drawn[index]) if index < len(drawn) else hand
        hands[entry.seat] = kept | 1 << card_of(entry.opening)
    return fits


@kernel
def can_sample(state: State, page: Any, seat: int) -> bool:
    """Whether `sample_hidden` ends, for a state that may not come from play."""
    unseen, row, stream = unseen_cards(state, seat), scratch(DECK_SIZE), scratch(1)
    _lay_out(unseen, row)
    stream[0] = 0
    bound, hands = _bound_seats(state, page, seat), scratch(MAX_PLAYERS)
    return (
        _draw_hands(state, page, bound, stream, row[: count(unseen)], hands, _PATIENCE) != _NO_FIT
    )


@kernel
def _bound_seats(state: State, page: Any, seat: int) -> int:
    """As a bit set, the other seats whose moves or builds say something of their hands."""
    bound = 0
    for other in range(state.players):
        if other != seat and _has_shown_anything(state, page, other):
            bound |= 1 << other
    return bound


@kernel
def _draw_hands(
    state: State, page: Any, seats: int, stream: Stream, row: Array, hands: Array, tries: int
) -> Cards:
    """Fill `hands` for `seats` from a row of cards. Returns all the cards taken, or _NO_FIT."""
    taken, waiting = 0, seats
    while waiting and tries:
        other, tries = lowest(waiting), tries - 1
        hands[other] = _random_hand(stream, row, count(state.hands[other]))
        if not could_hold(state, page, other, hands[other]):
            continue
        if hands[other] & taken:
            taken, waiting = 0, seats
        else:
            taken, waiting = taken | hands[other], without_lowest(waiting)
    return _NO_FIT if waiting else taken


@kernel
def _random_hand(stream: Stream, row: Array, size: int) -> Cards:
    hand = 0
    while count(hand) < size:
        hand |= 1 << row[below(stream, len(row))]
    return hand


@kernel
def _in_this_deal(state: State, entry: Any, seat: int) -> bool:
    return bool(entry.seat == seat) and has(state.played[seat], card_of(entry.opening))


@kernel
def _has_shown_anything(state: State, page: Any, seat: int) -> bool:
    for index in range(page.move_count):
        entry = page.moves[index]
        if (entry.held or entry.staged) and _in_this_deal(state, entry, seat):
            return True
    for index in range(state.build_count):  # noqa: SIM110 (Numba can't compile `any`)
        if state.builds[index].owner == seat:
            return True
    return False


@kernel
def _backs(state: State, hand: Cards, value: int, may_stage: bool) -> bool:
    return has(held_values(state, hand), value) or (may_stage and can_stage(state, hand, value))


@kernel
def allows_move(state: State, entry: Any, hand: Cards) -> bool:
    """Whether the move was legal for a player whom it left with `hand`."""
    if entry.held & ~held_values(state, hand):
        return False
    return not entry.staged or _backs(state, hand, int(entry.staged), True)


@kernel
def could_hold(state: State, page: Any, seat: int, hand: Cards) -> bool:
    """Whether `hand` fits the builds that `seat` owns and the moves it has made in this deal."""
    # A game that began from a position has builds that no move on the page made.
    for index in range(state.build_count if state.rules.duty != NO_DUTY else 0):
        build = state.builds[index]
        if build.owner == seat and not _backs(state, hand, build.value, not is_multiple(build)):
            return False
    own_moves, moves = scratch(MAX_MOVES), 0
    earlier = hand
    for index in range(page.move_count - 1, -1, -1):
        entry = page.moves[index]
        if _in_this_deal(state, entry, seat):
            if not allows_move(state, entry, earlier):
                return False
            earlier |= 1 << card_of(entry.opening)
            own_moves[moves] = index
            moves += 1
    return not state.rules.draw or _could_have_drawn(state, page, own_moves[:moves], hand)


@kernel
def _could_have_drawn(state: State, page: Any, own_moves: Array, hand: Cards) -> bool:
    """Whether some order of draws gave the player the right cards for each move.

    A depth-first search back through `own_moves`, latest first, over which card was just drawn.
    """
    depth_needed = 0
    for depth in range(len(own_moves)):
        if page.moves[own_moves[depth]].held or page.moves[own_moves[depth]].staged:
            depth_needed = depth + 1
    visited = scratch(_VISITED)
    visited[:] = 0
    hands, depths = scratch(_MAX_BRANCHES), scratch(_MAX_BRANCHES)
    branches, hands[0], depths[0] = 1, hand, 0
    while branches:
        branches -= 1
        hand, depth = hands[branches], depths[branches]
        if depth == depth_needed:
            return True
        entry = page.moves[own_moves[depth]]
        # Only a draw fills a hand up again; without one there is a single way back.
        choices = hand if count(hand) == state.rules.hand_size else 1 << DECK_SIZE
        while choices:
            kept = hand & ~(1 << lowest(choices))
            choices = without_lowest(choices)
            key = kept | (depth + 1) << DECK_SIZE
            if visited[scramble(key) & _VISITED - 1] != key and allows_move(state, entry, kept):
                visited[scramble(key) & _VISITED - 1] = key
                hands[branches], depths[branches] = kept | 1 << card_of(entry.opening), depth + 1
                branches += 1
    return False
