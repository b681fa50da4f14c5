"""The features of a position that go by rank, and those of the races for the majorities."""

import math
from typing import Any, NamedTuple

import numpy as np

from casino_agents.networks.action_features import write_risks
from casino_agents.networks.rank_features.catches import (
    Prices,
    Race,
    Table,
    best_capture,
    catch_of,
    gain_of,
    priced,
    prices_in,
    race_for,
    values_on,
)
from casino_env.lowlevel import (
    DECK,
    RANKS,
    SPADES,
    Array,
    Cards,
    State,
    Values,
    capture_value,
    cards_with_pips,
    count,
    has,
    kernel,
    side_of,
    table_cards,
    unseen_cards,
)

ANNOUNCED_RISK = 0.95
"""The chance that a rival holds the value of their build."""


def record_of(*floats: str, **others: Any) -> np.dtype[Any]:
    """A float for each word of `floats`, and then the other fields."""
    return np.dtype([*((name, np.float32) for name in " ".join(floats).split()), *others.items()])


RANK = record_of(
    "held loose unseen risk held_worth loose_worth unseen_worth",
    "rivals_played just_trailed rivals_built we_built captures gain",
    # What a rival who holds this rank has let lie: in their last turn, and in an earlier one too.
    "declined declined_gain declined_earlier",
)
RACE = record_of("standing we_are_close they_are_close")
STAKES = record_of(
    "card_price spade_price hand_worth table_worth rivals_worth best_gain", cards=RACE, spades=RACE
)


class Outlook(NamedTuple):
    """What the mover has worked out by counting cards."""

    prices: Prices
    cards: Race
    spades: Race
    unseen: Cards
    against: int
    """How many of those the rivals hold at their next turns."""
    announced: Values
    risks: Array
    """For each rank, the chance that a rival holds it."""


@kernel
def outlook_of(state: State, risks: Array) -> Outlook:
    unseen, against, announced = unseen_cards(state, 0), 0, _built_values(state, rivals=True)
    for seat in range(1, state.players):
        against += count(state.hands[seat]) if side_of(state, seat) else 0
    write_risks(state, risks)
    for rank in range(RANKS):
        if risks[rank] and has(announced, capture_value(state, 4 * rank)):
            risks[rank] = max(risks[rank], ANNOUNCED_RISK)
    against = against or min(state.rules.hand_size, count(unseen))
    cards, spades = race_for(state, DECK), race_for(state, SPADES)
    return Outlook(prices_in(state), cards, spades, unseen, against, announced, risks)


@kernel
def _built_values(state: State, rivals: bool) -> Values:
    values = 0
    for index in range(state.build_count):
        is_rivals = side_of(state, state.builds[index].owner) != 0
        values |= (is_rivals == rivals) << state.builds[index].value
    return values


@kernel
def write_races(outlook: Outlook, taken: Cards, features: Any) -> None:
    """As they stand once our side has also `taken` these cards."""
    _write_race(outlook.cards, count(taken), 10, features.cards)
    _write_race(outlook.spades, count(taken & SPADES), 4, features.spades)


@kernel
def _write_race(race: Race, gained: int, close: int, features: Any) -> None:
    lead, in_play = race.lead + gained, race.in_play - gained
    doubt = 1.2 * in_play if abs(lead) <= in_play else 0
    features.standing = lead / math.sqrt(lead * lead + doubt) if lead else 0
    features.we_are_close = max(0, 1 - max(0, (in_play - lead) // 2 + 1) / close)
    features.they_are_close = max(0, 1 - max(0, (in_play + lead) // 2 + 1) / close)


@kernel
def write_stakes(state: State, outlook: Outlook, stakes: Any) -> None:
    prices, table = outlook.prices, Table(state.loose, state.built, 0, 0)
    write_races(outlook, 0, stakes)
    stakes.card_price, stakes.spade_price = 3 * prices.card, 3 * prices.spade
    stakes.hand_worth = priced(state, prices, state.hands[0])
    stakes.table_worth = priced(state, prices, table_cards(state))
    stakes.rivals_worth = outlook.against * mean_worth(state, prices, outlook.unseen)
    stakes.best_gain, _ = best_capture(state, prices, table, state.hands[0])


@kernel
def mean_worth(state: State, prices: Prices, cards: Cards) -> float:
    return priced(state, prices, cards) / max(1, count(cards))


@kernel
def write_ranks(state: State, outlook: Outlook, ranks: Any) -> None:
    """Fill in a RANK record for each rank. They start as zeros."""
    prices, hand, table = outlook.prices, state.hands[0], Table(state.loose, state.built, 0, 0)
    played = rivals_played = 0
    for seat in range(state.players):
        played |= state.played[seat]
        rivals_played |= state.played[seat] if side_of(state, seat) else 0
    last = rivals_played & state.played_last
    before = _table_before(state, last)
    earlier = Table(before.loose & ~played, 0, 0, 0)
    values, we_built = values_on(state, table), _built_values(state, rivals=False)
    declined = values_on(state, before) if last else 0
    declined_earlier = values_on(state, earlier) if rivals_played & ~last else 0
    for number in range(RANKS):
        rank, value = ranks[number], capture_value(state, 4 * number)
        cards = cards_with_pips(number + 1)
        rank.held, rank.held_worth = count(hand & cards), priced(state, prices, hand & cards)
        rank.loose = count(table.loose & cards)
        rank.loose_worth = priced(state, prices, table.loose & cards)
        rank.unseen, rank.risk = count(outlook.unseen & cards) / 2, outlook.risks[number]
        rank.unseen_worth = mean_worth(state, prices, outlook.unseen & cards)
        rank.rivals_played = count(rivals_played & cards)
        rank.just_trailed = last & table.loose & cards != 0
        rank.rivals_built, rank.we_built = has(outlook.announced, value), has(we_built, value)
        if has(values, value):
            rank.captures = 1
            rank.gain = gain_of(state, prices, table, catch_of(state, table, value))
        if has(declined, value):
            rank.declined = 1
            rank.declined_gain = gain_of(state, prices, before, catch_of(state, before, value))
        rank.declined_earlier = has(declined_earlier, value)


@kernel
def _table_before(state: State, cards: Cards) -> Table:
    """As far as it is still there: the table before these cards were trailed or built on it."""
    undone = 0
    for index in range(state.build_count):
        undone |= state.builds[index].cards if state.builds[index].cards & cards else 0
    return Table((state.loose | undone) & ~cards, state.built & ~undone, 0, 0)
