"""What a card would capture from a table that may lie some moves ahead, and what that is worth.

These only make features, and take no notice of the owner's duty. The observer sits in seat 0.
"""

import math
from typing import NamedTuple

from casino_env.lowlevel import (
    DECK,
    DECK_SIZE,
    MOST_CARDS_POINTS,
    NUMERALS,
    SPADES,
    TEN,
    Cards,
    State,
    Values,
    capture_value,
    cards_with_pips,
    certain_points,
    count,
    group_values,
    groupable_cards,
    has,
    highest,
    kernel,
    pips,
    pips_among,
    richest_grouping,
    side_count,
    side_pile,
    total_pips,
)

_GROUPED_EXACTLY = 10  # cards; beyond that it takes long, and nearly all of them fit anyway


class Table(NamedTuple):
    loose: Cards
    built: Cards
    """The cards of the state's builds that are still there."""
    new_build: Cards
    new_value: int


class Race(NamedTuple):
    """For a majority: our side against the best of the others."""

    lead: int
    in_play: int


class Prices(NamedTuple):
    """What one more card and one more spade are worth towards the majorities, in points."""

    card: float
    spade: float


@kernel
def race_for(state: State, kind: Cards) -> Race:
    own, best_other = count(side_pile(state, 0) & kind), 0
    in_play = count(kind & state.rules.deck) - own
    for side in range(1, side_count(state)):
        taken = count(side_pile(state, side) & kind)
        best_other, in_play = max(best_other, taken), in_play - taken
    return Race(own - best_other, in_play)


@kernel
def prices_in(state: State) -> Prices:
    spades_points = 0 if state.rules.spade_scoring else state.rules.spades_points
    return Prices(
        MOST_CARDS_POINTS * _slope(race_for(state, DECK)),
        spades_points * _slope(race_for(state, SPADES)),
    )


@kernel
def _slope(race: Race) -> float:
    """Of an S-curve over the lead: steep in a close race that is nearly run, and flat after it."""
    if abs(race.lead) > race.in_play or race.in_play == 0:
        return 0.0
    variance = 1.2 * race.in_play + 2
    spread = race.lead * race.lead + variance
    return 0.01 + 0.75 * variance / (spread * math.sqrt(spread))


@kernel
def priced(state: State, prices: Prices, cards: Cards) -> float:
    majorities = prices.card * count(cards) + prices.spade * count(cards & SPADES)
    return certain_points(state, cards) + majorities


@kernel
def without(table: Table, cards: Cards) -> Table:
    value = 0 if table.new_build & cards else table.new_value
    return Table(table.loose & ~cards, table.built & ~cards, table.new_build & ~cards, value)


@kernel
def values_on(state: State, table: Table) -> Values:
    """Those that would capture anything."""
    values = group_values(table.loose)
    if not state.rules.royal:
        values = values & NUMERALS | pips_among(table.loose)
    for index in range(state.build_count):
        values |= (state.builds[index].cards & table.built != 0) << state.builds[index].value
    return (values | 1 << table.new_value) & ~1


@kernel
def catch_of(state: State, table: Table, value: int) -> Cards:
    """The table cards of the richest capture with one of the `values_on` it."""
    if value > TEN and not state.rules.royal:
        faces = table.loose & cards_with_pips(value)
        return faces if state.rules.multi_face_capture else 1 << highest(faces)
    catch = groupable_cards(table.loose, value)
    if 2 < count(catch) <= _GROUPED_EXACTLY and total_pips(catch) != value:
        catch = richest_grouping(0, catch, value, DECK_SIZE)
    for index in range(state.build_count):
        if state.builds[index].value == value:
            catch |= state.builds[index].cards & table.built
    return catch | (table.new_build if value == table.new_value else 0)


@kernel
def gain_of(state: State, prices: Prices, table: Table, catch: Cards) -> float:
    sweeps = state.rules.sweeps and catch == table.loose | table.built | table.new_build
    return priced(state, prices, catch) + (1 if sweeps else 0)


@kernel
def best_capture(state: State, prices: Prices, table: Table, hand: Cards) -> tuple[float, Cards]:
    """What the best capture with a card of `hand` gains, and all its cards. Zeros for none."""
    best_gain, best_cards, values = 0.0, 0, values_on(state, table)
    while hand:
        card = highest(hand)
        hand &= ~cards_with_pips(pips(card))
        if has(values, capture_value(state, card)):
            catch = catch_of(state, table, capture_value(state, card))
            gain = gain_of(state, prices, table, catch) + priced(state, prices, 1 << card)
            if gain > best_gain:
                best_gain, best_cards = gain, catch | 1 << card
    return best_gain, best_cards
