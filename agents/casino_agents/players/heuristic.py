"""A rule-based player. How it plays is fixed for good: it is a rung of the benchmark's ladder.

It gives each move a merit in points: what the move takes, less what it leaves to the opponents,
plus what it keeps or sets up for later. It reads no hand but the mover's, and never the stock.
"""

from typing import NamedTuple

import numpy as np

from casino_agents.players.base import Games, MoveProbabilities, Moves, StochasticPlayer
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import IntArray
from casino_env.rules.actions import (
    BUILD,
    CAPTURE,
    MAX_LEGAL_ACTIONS,
    TRAIL,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import (
    ACES,
    DECK,
    HIGH_ACE,
    SPADES,
    TEN,
    Cards,
    Values,
    cards_with_pips,
    count,
    highest,
    lowest,
    without_lowest,
)
from casino_env.rules.groups import group_values, groupable_cards
from casino_env.rules.legality import list_openings, richest_table
from casino_env.rules.play import certain_points, is_sweep, most_spades_points, side_pile
from casino_env.rules.state import (
    State,
    States,
    most_at_stake,
    side_count,
    side_of,
    stock_size,
    table_cards,
    unseen_cards,
)

# The weights were fitted on round margins against greedy and in self-play, and then rounded.
# A card is worth its own points, and this much towards each majority that is still open:
_CARD = 0.3
_SPADE = 0.18
# A captured card counts its worth once. These count it so many times:
_EXPOSED = -1.2  # a table card that an opponent can take
_OPPONENTS_TAKER = -1.5  # the card that would take it
_IN_OWN_BUILD = 0.8
_CAPTURABLE = 0.4  # any other table card that the rest of the hand can take
_OWN_TAKER = 1.1  # the card that would take it
_LEFTOVER = 0.4  # a card that the last capture would bring in
_LEFTOVERS_TO_COME = 0.8  # points, for the cards that are yet to be trailed

_VALUES = HIGH_ACE + 1


class HeuristicAgent(StochasticPlayer):
    """An agent that counts cards, builds when that is likely safe, and seeks the last capture."""

    observation_only = True

    def moves(self, games: Games, rows: IntArray, streams: IntArray) -> Moves:
        moves = Moves.blank(len(rows))
        _heuristic_moves(games.states, rows, *moves)
        return moves

    def move_probabilities(self, games: Games, rows: IntArray) -> MoveProbabilities:
        return MoveProbabilities.certain(self.moves(games, rows, np.zeros_like(rows)))


class Outlook(NamedTuple):
    """What the mover has worked out by counting cards."""

    card_price: float
    """What any card is worth, in points, towards most cards."""
    spade_price: float
    """What a spade is worth, in points, towards most spades."""
    unseen: Cards
    opponents_cards: int
    """How many of the unseen cards the opponents hold at their next turns."""
    announced: Cards
    """The unseen cards of the values that opponents have built."""


class Captures(NamedTuple):
    """What could be captured from the table that a move leaves."""

    values: Values
    """The values that could take anything."""
    cards: IntArray
    """For each value, the set of all the cards that it could take."""


@entry
def _heuristic_moves(states: States, rows: IntArray, openings: IntArray, tables: IntArray) -> None:
    for index, row in enumerate(rows):
        openings[index], tables[index] = heuristic_move(states[row])


@kernel
def heuristic_move(state: State) -> tuple[int, Cards]:
    """Rate each opening's richest move, and return the first best: its opening and table cards."""
    openings = scratch(MAX_LEGAL_ACTIONS)
    choices = list_openings(state, openings)
    outlook = outlook_of(state)
    best_opening, best_table, best_merit = 0, 0, 0.0
    for index in range(choices):
        table = richest_table(state, openings[index])
        merit = merit_of(state, outlook, openings[index], table) if choices > 1 else 0.0
        if index == 0 or merit > best_merit:
            best_opening, best_table, best_merit = openings[index], table, merit
    return best_opening, best_table


@kernel
def outlook_of(state: State) -> Outlook:
    """Count the cards from the seat of the mover."""
    own_side, unseen = side_of(state, state.turn), unseen_cards(state, state.turn)
    opponents_cards = announced = 0
    for seat in range(state.players):
        if side_of(state, seat) != own_side:
            opponents_cards += count(state.hands[seat]) or min(
                state.rules.hand_size, stock_size(state)
            )
    for index in range(state.build_count):
        if side_of(state, state.builds[index].owner) != own_side:
            announced |= unseen & _takers(state, state.builds[index].value)
    card_price = _CARD * _is_majority_open(state, DECK)
    spade_price = _SPADE * most_spades_points(state) * _is_majority_open(state, SPADES)
    return Outlook(card_price, spade_price, unseen, opponents_cards, announced)


@kernel
def _is_majority_open(state: State, cards: Cards) -> bool:
    """Return whether no side yet has more than half of those `cards` that may get dealt."""
    most = 0
    for side in range(side_count(state)):
        most = max(most, count(side_pile(state, side) & cards))
    return 2 * most <= most_at_stake(state, state.turn, cards)


@kernel
def _worth(state: State, outlook: Outlook, cards: Cards) -> float:
    """Return the points of `cards`, with their share of each majority that is still open."""
    majorities = outlook.card_price * count(cards) + outlook.spade_price * count(cards & SPADES)
    return certain_points(state, cards) + majorities


@kernel
def _takers(state: State, value: int) -> Cards:
    """Return the cards of the deck that can capture `value`."""
    if state.rules.royal and (value == 1 or value == HIGH_ACE):
        return ACES if value == HIGH_ACE else 0
    return cards_with_pips(value)


@kernel
def merit_of(state: State, outlook: Outlook, opening: int, table: Cards) -> float:
    """Rate a legal move in points, for the mover."""
    card = 1 << card_of(opening)
    is_capture = kind_of(opening) == CAPTURE
    hand = state.hands[state.turn] & ~card
    left = table_cards(state) & ~table if is_capture else table_cards(state) | card
    possible = _captures_after(state, opening, table, scratch(_VALUES))
    merit = 0.0
    if is_capture:
        merit = _worth(state, outlook, card | table) + is_sweep(state, opening, table)

    # The hand cards, the opponents' and the mover's, that the table would let capture.
    capturable = 0  # the table cards that the rest of the mover's hand can take
    next_capture = 0.0  # how likely the safest of those captures is to be left to it
    values = possible.values
    probability_held = outlook.opponents_cards / max(1, count(outlook.unseen))
    while values:
        takers, taken = _takers(state, lowest(values)), possible.cards[lowest(values)]
        values = without_lowest(values)
        unseen_takers = takers & outlook.unseen
        merit += _OPPONENTS_TAKER * probability_held * _worth(state, outlook, unseen_takers)
        if takers & hand:
            safety = _safety(state, outlook, possible, taken)
            merit += _OWN_TAKER * safety * _worth(state, outlook, 1 << highest(takers & hand))
            capturable |= taken
            next_capture = max(next_capture, safety)

    # Each table card either falls to an opponent or is still there at the mover's next turn.
    own_builds = _own_builds_after(state, opening, table)
    cards = left
    while cards:
        one = 1 << lowest(cards)
        cards = without_lowest(cards)
        safety = _safety(state, outlook, possible, one)
        if_safe = 0.0
        if one & capturable:
            if_safe = _IN_OWN_BUILD if one & own_builds else _CAPTURABLE
        merit += _worth(state, outlook, one) * (safety * if_safe + (1 - safety) * _EXPOSED)

    if stock_size(state) == 0:
        # The fewer turns that follow a capture, the likelier it is to be the last.
        probability_last = max(is_capture / (count(hand) + 1), next_capture / max(1, count(hand)))
        leftovers = _LEFTOVER * _worth(state, outlook, left & ~capturable) + _LEFTOVERS_TO_COME
        merit += probability_last * leftovers
    return merit


@kernel
def _own_builds_after(state: State, opening: int, table: Cards) -> Cards:
    """Return the cards that will be in the mover's builds after a move."""
    cards = 1 << card_of(opening) | table if kind_of(opening) == BUILD else 0
    for index in range(state.build_count):
        if state.builds[index].owner == state.turn:
            cards |= state.builds[index].cards & ~table
    return cards


@kernel
def _captures_after(state: State, opening: int, table: Cards, cards: IntArray) -> Captures:
    """Work out what each value could capture after a move. `cards` is room for the result."""
    card = 1 << card_of(opening)
    loose = state.loose & ~table | (card if kind_of(opening) == TRAIL else 0)
    cards[:] = 0
    sums = group_values(loose) & (1 << _VALUES) - 2  # from 1 to the highest
    while sums:
        value = lowest(sums)
        sums = without_lowest(sums)
        is_sum = value <= TEN or state.rules.royal
        cards[value] = groupable_cards(loose, value) if is_sum else loose & cards_with_pips(value)
    for index in range(state.build_count):
        cards[state.builds[index].value] |= state.builds[index].cards & ~table
    if kind_of(opening) == BUILD:
        cards[announced_value(opening)] |= card | table
    values = 0
    for value in range(1, _VALUES):
        values |= (cards[value] != 0) << value
    return Captures(values, cards)


@kernel
def _safety(state: State, outlook: Outlook, possible: Captures, cards: Cards) -> float:
    """Return the probability that no opponent holds a card that could take any of `cards`."""
    dangers, values = 0, possible.values
    while values:
        if possible.cards[lowest(values)] & cards:
            dangers |= _takers(state, lowest(values))
        values = without_lowest(values)
    if dangers & outlook.announced:
        return 0.0
    harmless, unseen = count(outlook.unseen & ~dangers), count(outlook.unseen)
    safe_hands = all_hands = 1.0
    for held in range(outlook.opponents_cards):
        safe_hands *= max(0, harmless - held)
        all_hands *= unseen - held
    return safe_hands / all_hands
