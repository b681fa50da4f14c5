"""A rule-based player. How it plays is fixed for good: it is a rung of the benchmark's ladder.

It gives each move a merit in points: what the move takes, less what it leaves to the opponents,
plus what it keeps or sets up for later. It reads no hand but the mover's, and never the stock.
"""

from typing import NamedTuple

import numpy as np

from casino_agents.players.base import Games, MoveProbabilities, Moves, StochasticPlayer
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import Array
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
from casino_env.rules.play import certain_points, is_sweep, side_pile
from casino_env.rules.state import (
    State,
    States,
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
_WITHIN_REACH = 0.4  # any other table card that the rest of the hand can take
_OWN_TAKER = 1.1  # the card that would take it
_LEFTOVER = 0.4  # a card that the last capture would bring in
_LEFTOVERS_TO_COME = 0.8  # points, for the cards that are yet to be trailed

_VALUES = HIGH_ACE + 1


class HeuristicAgent(StochasticPlayer):
    """Counts cards, builds when that is likely safe, and fights for the last capture."""

    observation_only = True

    def moves(self, games: Games, rows: Array, streams: Array) -> Moves:
        moves = Moves.blank(len(rows))
        _heuristic_moves(games.states, rows, *moves)
        return moves

    def move_probabilities(self, games: Games, rows: Array) -> MoveProbabilities:
        return MoveProbabilities.certain(self.moves(games, rows, np.zeros_like(rows)))


class Outlook(NamedTuple):
    """What the mover has worked out by counting cards."""

    card_price: float
    spade_price: float
    unseen: Cards
    against: int  # how many of those the opponents hold at their next turns
    announced: Cards  # unseen cards of the values that opponents have built


class Hauls(NamedTuple):
    """What could be captured from the table that a move leaves."""

    values: Values  # those that could take anything
    cards: Array  # for each value, every card that it could take


@entry
def _heuristic_moves(states: States, rows: Array, openings: Array, tables: Array) -> None:
    for index, row in enumerate(rows):
        openings[index], tables[index] = heuristic_move(states[row])


@kernel
def heuristic_move(state: State) -> tuple[int, Cards]:
    """The best of each opening's richest move. Of equals, the first."""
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
    own_side, unseen = side_of(state, state.turn), unseen_cards(state, state.turn)
    against = announced = 0
    for seat in range(state.players):
        if side_of(state, seat) != own_side:
            against += count(state.hands[seat]) or min(state.rules.hand_size, stock_size(state))
    for index in range(state.build_count):
        if side_of(state, state.builds[index].owner) != own_side:
            announced |= unseen & _takers(state, state.builds[index].value)
    spades_points = 0 if state.rules.spade_scoring else state.rules.spades_points
    card_price = _CARD * _is_open(state, DECK)
    spade_price = _SPADE * spades_points * _is_open(state, SPADES)
    return Outlook(card_price, spade_price, unseen, against, announced)


@kernel
def _is_open(state: State, kind: Cards) -> bool:
    """Whether no side has more than half of these cards yet."""
    most = 0
    for side in range(side_count(state)):
        most = max(most, count(side_pile(state, side) & kind))
    return 2 * most <= count(kind & state.rules.deck)


@kernel
def _worth(state: State, outlook: Outlook, cards: Cards) -> float:
    majorities = outlook.card_price * count(cards) + outlook.spade_price * count(cards & SPADES)
    return certain_points(state, cards) + majorities


@kernel
def _takers(state: State, value: int) -> Cards:
    """The cards that capture this value."""
    if state.rules.royal and (value == 1 or value == HIGH_ACE):
        return ACES if value == HIGH_ACE else 0
    return cards_with_pips(value)


@kernel
def merit_of(state: State, outlook: Outlook, opening: int, table: Cards) -> float:
    card, captures = 1 << card_of(opening), kind_of(opening) == CAPTURE
    hand = state.hands[state.turn] & ~card
    left = table_cards(state) & ~table if captures else table_cards(state) | card
    hauls = _hauls_after(state, opening, table, scratch(_VALUES))
    merit = (
        _worth(state, outlook, card | table) + is_sweep(state, opening, table) if captures else 0.0
    )

    # The hand cards, the opponents' and the mover's, that the table would let capture.
    reach, next_capture, values = 0, 0.0, hauls.values
    chance_held = outlook.against / max(1, count(outlook.unseen))
    while values:
        takers, haul = _takers(state, lowest(values)), hauls.cards[lowest(values)]
        values = without_lowest(values)
        merit += _OPPONENTS_TAKER * chance_held * _worth(state, outlook, takers & outlook.unseen)
        if takers & hand:
            safety = _safety(state, outlook, hauls, haul)
            merit += _OWN_TAKER * safety * _worth(state, outlook, 1 << highest(takers & hand))
            reach, next_capture = reach | haul, max(next_capture, safety)

    # Each table card either falls to an opponent or is still there at the mover's next turn.
    own_builds, cards = _own_builds_after(state, opening, table), left
    while cards:
        one = 1 << lowest(cards)
        cards = without_lowest(cards)
        safety = _safety(state, outlook, hauls, one)
        if_safe = (_IN_OWN_BUILD if one & own_builds else _WITHIN_REACH) if one & reach else 0.0
        merit += _worth(state, outlook, one) * (safety * if_safe + (1 - safety) * _EXPOSED)

    if stock_size(state) == 0:
        # The fewer turns that follow a capture, the likelier it is to be the last.
        chance_last = max(captures / (count(hand) + 1), next_capture / max(1, count(hand)))
        leftovers = _LEFTOVER * _worth(state, outlook, left & ~reach) + _LEFTOVERS_TO_COME
        merit += chance_last * leftovers
    return merit


@kernel
def _own_builds_after(state: State, opening: int, table: Cards) -> Cards:
    cards = 1 << card_of(opening) | table if kind_of(opening) == BUILD else 0
    for index in range(state.build_count):
        if state.builds[index].owner == state.turn:
            cards |= state.builds[index].cards & ~table
    return cards


@kernel
def _hauls_after(state: State, opening: int, table: Cards, cards: Array) -> Hauls:
    card = 1 << card_of(opening)
    loose = state.loose & ~table | (card if kind_of(opening) == TRAIL else 0)
    cards[:] = 0
    sums = group_values(loose) & (1 << _VALUES) - 2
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
    return Hauls(values, cards)


@kernel
def _safety(state: State, outlook: Outlook, hauls: Hauls, cards: Cards) -> float:
    """The chance that no opponent holds a card that could take any of `cards`."""
    dangers, values = 0, hauls.values
    while values:
        if hauls.cards[lowest(values)] & cards:
            dangers |= _takers(state, lowest(values))
        values = without_lowest(values)
    if dangers & outlook.announced:
        return 0.0
    harmless, unseen = count(outlook.unseen & ~dangers), count(outlook.unseen)
    safe_hands = all_hands = 1.0
    for held in range(outlook.against):
        safe_hands *= max(0, harmless - held)
        all_hands *= unseen - held
    return safe_hands / all_hands
