"""Playing a match: making moves, dealing, keeping the public history, and scoring.

`start_match` and `play_move` are all that an environment needs. A search, which keeps no history,
calls `apply_move` and `close_round` itself. Moves must be legal: `legality.py` decides that.
"""

from typing import Any, TypeAlias

import numpy as np

from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import IntArray, RecordArray
from casino_env.rules.actions import BUILD, CAPTURE, TRAIL, announced_value, card_of, kind_of
from casino_env.rules.cards import (
    ACES,
    BIG_CASINO,
    DECK,
    DECK_SIZE,
    JACK_OF_SPADES,
    LITTLE_CASINO,
    RANKS,
    SPADES,
    Cards,
    card_points,
    count,
    has,
    total_pips,
)
from casino_env.rules.options import KEEP, MAX_MOVES, MAX_PLAYERS, Rules
from casino_env.rules.rng import below, derive_seed, shuffle
from casino_env.rules.state import (
    NOBODY,
    State,
    States,
    round_length,
    seat_after,
    side_count,
    side_of,
    stock_size,
    table_cards,
    undealt_count,
)

SOURCES = ("cards", "spades", "big_casino", "little_casino", "aces", "sweeps")
"""What a side scores for."""
MOST_CARDS_POINTS = 3

RECORDED_MOVE = np.dtype(
    [
        ("table", np.int64),
        ("opening", np.int16),
        ("held", np.int16),  # the values that the mover had to hold afterwards
        ("staged", np.int8),  # a value that the mover had to hold or be able to stage, or 0
        ("seat", np.int8),
        ("robbed", np.int8),  # bit s: the move used a build of seat s, who is not the mover
    ],
    align=True,
)
"""One move of a round's history, and what it showed of the mover's hand."""
ROUND_HISTORY = np.dtype(
    [
        ("move_count", np.int64),
        ("dealer", np.int64),
        ("opening_table", np.int64),
        ("points", np.int8, (MAX_PLAYERS, len(SOURCES))),  # set when the round ends
        ("moves", RECORDED_MOVE, MAX_MOVES),
    ],
    align=True,
)
"""The public history of one round."""

RoundHistory: TypeAlias = Any
"""One ROUND_HISTORY record."""
Journal: TypeAlias = RecordArray
"""The history of a match: one ROUND_HISTORY record for each round, `[rounds]`. The round in play is
at the index `state.page`, and there must be room for one more after it."""

# Each use of a game's seed has its own branch of `derive_seed`. Round r is shuffled by branch r.
_CUT_BRANCH, _NEXT_GAME_BRANCH = -1, -2


@kernel
def start_match(state: State, journal: Journal, seed: int) -> None:
    """Start an episode from `seed`, in a state that has its rules, and deal the first round."""
    state.seed = seed
    state.over = False
    state.rounds_played = state.page = 0
    for seat in range(MAX_PLAYERS):
        state.scores[seat] = 0
    cut_for_dealer(state)
    _start_round(state, journal)


@kernel
def play_move(state: State, journal: Journal, opening: int, table: Cards) -> None:
    """Make and record a legal move. If it ends a round and not the episode, deal the next one."""
    history = journal[state.page]
    record_move(state, history, opening, table)
    apply_move(state, opening, table)
    if not is_round_over(state):
        return
    close_round(state)
    for seat in range(state.players):
        for source, points in enumerate(points_by_source(state, seat)):
            history.points[seat, source] = points
    if not state.over:
        state.dealer = first_seat(state)
        state.page += 1
        _start_round(state, journal)


@kernel
def apply_move(state: State, opening: int, table: Cards) -> None:
    """Make a legal move, refill the hands if that is due, and pass the turn."""
    seat = state.turn
    card = 1 << card_of(opening)
    state.hands[seat] &= ~card
    state.played_last = state.played_last & ~state.played[seat] | card
    state.played[seat] |= card
    state.sweeps[seat] += is_sweep(state, opening, table)
    _remove_from_table(state, table)
    if kind_of(opening) == TRAIL:
        state.loose |= card
    elif kind_of(opening) == CAPTURE:
        state.piles[seat] |= card | table
        state.last_capturer = seat
    else:
        add_build(state, card | table, announced_value(opening), seat)
    state.turn = seat_after(state, seat, 1)
    if state.rules.draw and stock_size(state):
        state.hands[seat] |= _take_from_stock(state, 1)
    elif state.hands[state.turn] == 0 and stock_size(state):
        _deal_hands(state)


@kernel
def is_sweep(state: State, opening: int, table: Cards) -> bool:
    """Return whether a move that is about to be made scores a sweep."""
    return bool(state.rules.sweeps) and kind_of(opening) == CAPTURE and table == table_cards(state)


@kernel
def _remove_from_table(state: State, cards: Cards) -> None:
    """Take `cards`, which are whole items, off the table."""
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
    """Put a new build on the table."""
    build = state.builds[state.build_count]
    build.cards, build.value, build.owner = cards, value, owner
    state.build_count += 1
    state.built |= cards


@kernel
def is_round_over(state: State) -> bool:
    """Return whether the round's last card has been played."""
    # Hands shrink in turn, so when the mover's is empty they all are.
    return bool(state.hands[state.turn] == 0)


@kernel
def close_round(state: State) -> None:
    """Give out the leftovers, add up the points, and decide whether that ends the episode."""
    if state.last_capturer != NOBODY:
        state.piles[state.last_capturer] |= table_cards(state)
        _remove_from_table(state, table_cards(state))
    for seat in range(state.players):
        state.scores[seat] += round_points(state, seat)
    state.rounds_played += 1
    state.over = (
        state.single_round
        or state.rounds_played >= state.rules.max_rounds
        or winning_side(state) != NOBODY
    )


# Shuffling and dealing.


@kernel
def _start_round(state: State, journal: Journal) -> None:
    shuffle_deck(state)
    open_round(state)
    start_round_history(state, journal)


@kernel
def next_game_seed(seed: int) -> int:
    """Return the seed of the episode that follows the one with `seed`."""
    return derive_seed(seed, _NEXT_GAME_BRANCH)


@kernel
def cut_for_dealer(state: State) -> None:
    """Choose the first dealer from the game's seed."""
    stream = scratch(1)
    stream[0] = derive_seed(state.seed, _CUT_BRANCH)
    state.dealer = below(stream, state.players)


@kernel
def shuffle_deck(state: State) -> None:
    """Shuffle the deck, by the seed and the number of the round alone and never by the moves."""
    stream = scratch(1)
    stream[0] = derive_seed(state.seed, state.rounds_played)
    first_in_play = DECK_SIZE - count(state.rules.deck)
    outside, inside = 0, first_in_play
    for card in range(DECK_SIZE):
        is_in_play = has(state.rules.deck, card)
        state.deck[inside if is_in_play else outside] = card
        inside += is_in_play
        outside += not is_in_play
    shuffle(stream, state.deck[first_in_play:])
    if state.rules.deals:
        _set_aside_undealt(state)


@kernel
def _set_aside_undealt(state: State) -> None:
    """Move the bottom cards, which are never dealt, to the front of the deck, out of the stock."""
    cards, undealt = scratch(DECK_SIZE), undealt_count(state)
    for depth in range(DECK_SIZE):
        cards[(depth + undealt) % DECK_SIZE] = state.deck[depth]
    for depth in range(DECK_SIZE):
        state.deck[depth] = cards[depth]


@kernel
def open_round(state: State) -> None:
    """Deal a new round from the deck as it lies: the hands, and then the table."""
    for seat in range(MAX_PLAYERS):
        state.piles[seat] = state.sweeps[seat] = 0
    state.built = state.build_count = 0
    state.dealt = DECK_SIZE - state.rules.table_size - round_length(state)
    state.last_capturer = NOBODY
    _deal_hands(state)
    state.loose = _take_from_stock(state, state.rules.table_size)


@kernel
def first_seat(state: State) -> int:
    """Return the seat that starts each deal of this round."""
    return int((state.dealer + 1) % state.players)


@kernel
def _deal_hands(state: State) -> None:
    """Deal a whole hand at a time, in the order of play."""
    state.turn = first_seat(state)
    state.played_last = 0
    for turns in range(state.players):
        seat = seat_after(state, state.turn, turns)
        state.hands[seat] = _take_from_stock(state, state.rules.hand_size)
        state.played[seat] = 0


@kernel
def _take_from_stock(state: State, number: int) -> Cards:
    cards = 0
    for _ in range(number):
        cards |= 1 << state.deck[state.dealt]
        state.dealt += 1
    return cards


# Keeping the history.


@kernel
def start_round_history(state: State, journal: Journal) -> None:
    """Begin the history of the round in play, from the table as it lies."""
    history = journal[state.page]
    history.move_count = 0
    history.dealer = state.dealer
    history.opening_table = table_cards(state)


@kernel
def record_move(state: State, history: RoundHistory, opening: int, table: Cards) -> None:
    """Add to the round's history a move that is about to be made."""
    _write_move(state, history.moves[history.move_count], opening, table)
    history.move_count += 1


@kernel
def _write_move(state: State, move: Any, opening: int, table: Cards) -> None:
    """Fill in a RECORDED_MOVE, before the move is made."""
    held = robbed = 0
    for index in range(state.build_count):
        build = state.builds[index]
        if build.owner != state.turn and build.cards & table:
            robbed |= 1 << build.owner
        elif build.owner == state.turn and not build.cards & table and state.rules.duty == KEEP:
            held |= 1 << build.value
    staged = 0
    if kind_of(opening) == BUILD:
        value = announced_value(opening)
        single = total_pips(table | 1 << card_of(opening)) == value
        if state.rules.staged_builds and single and not robbed:
            staged = value
        else:
            held |= 1 << value
    move.seat, move.opening, move.table = state.turn, opening, table
    move.held, move.staged, move.robbed = held, staged, robbed


def extended_journals(journals: RecordArray, current: int) -> RecordArray:
    """Return `journals` `[..., rounds]`, or a longer copy if no round fits after `current`."""
    *games, rounds = journals.shape
    if current + 1 < rounds:
        return journals
    longer = np.zeros((*games, current + 2 + current // 2), ROUND_HISTORY)
    longer.view(np.uint8)[..., : rounds * ROUND_HISTORY.itemsize] = journals.view(np.uint8)
    return longer


# Scoring a round, and deciding who wins.


def max_round_points(rules: Rules) -> int:
    """Return an upper bound on the points that one side scores in a round."""
    aces_and_casinos = 4 + 2 + 1
    spades = RANKS + 1 if rules.spade_scoring else rules.spades_points
    sweeps = DECK_SIZE // 2 if rules.sweeps else 0  # a sweep takes at least two cards
    return MOST_CARDS_POINTS + aces_and_casinos + spades + sweeps


@kernel
def most_spades_points(state: State) -> int:
    """Return the points for most spades, which are none under spade scoring."""
    return 0 if state.rules.spade_scoring else int(state.rules.spades_points)


@kernel
def side_pile(state: State, seat: int) -> Cards:
    """Return the cards that the side of `seat` has captured in this round."""
    pile: Cards = state.piles[seat]
    return pile | state.piles[seat ^ 2] if state.rules.partnerships else pile


@kernel
def side_sweeps(state: State, seat: int) -> int:
    """Return the number of sweeps that the side of `seat` has scored in this round."""
    sweeps: int = state.sweeps[seat]
    return sweeps + state.sweeps[seat ^ 2] if state.rules.partnerships else sweeps


@kernel
def _has_most(state: State, seat: int, kind: Cards) -> bool:
    """Return whether the side of `seat` has captured more cards of `kind` than every other."""
    own = count(side_pile(state, seat) & kind)
    for side in range(side_count(state)):
        if side != side_of(state, seat) and count(side_pile(state, side) & kind) >= own:
            return False
    return True


@kernel
def _single_spade_points(state: State, cards: Cards) -> int:
    """Return the points of spade scoring. The two of spades has its second as Little Casino."""
    return count(cards & SPADES) + count(cards & JACK_OF_SPADES) if state.rules.spade_scoring else 0


@kernel
def certain_points(state: State, cards: Cards) -> int:
    """Return the points that `cards` score whatever else is captured: all but the majorities."""
    return card_points(cards) + _single_spade_points(state, cards)


@kernel
def banked_points(state: State, seat: int) -> int:
    """Return what the side of `seat` has scored for certain this round: all but the majorities."""
    return certain_points(state, side_pile(state, seat)) + side_sweeps(state, seat)


@kernel
def points_by_source(state: State, seat: int) -> tuple[int, int, int, int, int, int]:
    """Return the points of the side of `seat` as the piles stand, in the order of SOURCES."""
    pile = side_pile(state, seat)
    spades_points = most_spades_points(state)
    has_most_spades = spades_points > 0 and _has_most(state, seat, SPADES)
    return (
        MOST_CARDS_POINTS * _has_most(state, seat, DECK),
        spades_points * has_most_spades + _single_spade_points(state, pile),
        card_points(pile & BIG_CASINO),
        card_points(pile & LITTLE_CASINO),
        card_points(pile & ACES),
        side_sweeps(state, seat),
    )


@kernel
def round_points(state: State, seat: int) -> int:
    """Return the total points of the side of `seat` in this round, as the piles stand."""
    total = 0
    for points in points_by_source(state, seat):
        total += points
    return total


@kernel
def top_score(state: State) -> int:
    """Return the highest score of any side in the match."""
    top = 0
    for side in range(side_count(state)):
        top = max(top, state.scores[side])
    return top


@kernel
def sides_on_top(state: State) -> int:
    """Return the number of sides that share the highest score."""
    top = top_score(state)
    level = 0
    for side in range(side_count(state)):
        level += state.scores[side] == top
    return level


@kernel
def winning_side(state: State) -> int:
    """Return the side that the scores make the winner of the episode, or NOBODY.

    A side wins by leading alone. In a match it must have reached the target too.
    """
    top = top_score(state)
    if sides_on_top(state) == 1 and (state.single_round or top >= state.rules.target):
        for side in range(side_count(state)):
            if state.scores[side] == top:
                return side
    return NOBODY


def winning_sides(states: States) -> IntArray:
    """Return the side that has won each of the finished games `[games]`, or NOBODY."""
    winners = np.empty(len(states), np.int64)
    _fill_winning_sides(states, winners)
    return winners


@entry
def _fill_winning_sides(states: States, winners: IntArray) -> None:
    for game in range(len(states)):
        winners[game] = winning_side(states[game])


@kernel
def is_winner(state: State, seat: int) -> bool:
    """Return whether the episode is over, and the side of `seat` has won it."""
    return bool(state.over) and winning_side(state) == side_of(state, seat)


@kernel
def is_truncated(state: State) -> bool:
    """Return whether `max_rounds` stopped the match before any side had won."""
    return bool(state.over) and not state.single_round and winning_side(state) == NOBODY
