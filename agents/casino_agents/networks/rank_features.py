"""The features of the network `ranks`, which look a reply ahead."""

import math
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from casino_agents.networks.features import write_risks
from casino_agents.networks.legal import LegalActions
from casino_env._jit import entry, kernel
from casino_env.arrays import Array
from casino_env.encoding.decoding import offer_actions, read_observation, states_for_reading
from casino_env.encoding.packed import PackedViews, unpack_view
from casino_env.encoding.turn import TURN, Turn, is_offered, richest_after
from casino_env.rules.actions import (
    BUILD,
    CAPTURE,
    FIRST_PICK,
    TRAIL,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import (
    DECK,
    DECK_SIZE,
    HIGH_ACE,
    NUMERALS,
    RANKS,
    SPADES,
    TEN,
    Cards,
    Values,
    cards_with_pips,
    count,
    has,
    highest,
    lowest,
    pips,
    pips_among,
    subset_sums,
    total_pips,
    without_lowest,
)
from casino_env.rules.groups import group_values, groupable_cards, richest_grouping
from casino_env.rules.legality import capture_value, held_values
from casino_env.rules.play import MOST_CARDS_POINTS, certain_points, side_pile
from casino_env.rules.state import (
    State,
    States,
    copy_records,
    side_count,
    side_of,
    table_cards,
    unseen_cards,
)

# What a card would capture from a table that may lie some moves ahead, and what that is worth.
#
# These only make features, and take no notice of the owner's duty. The observer sits in seat 0.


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


# The features of a position that go by rank, and those of the races for the majorities.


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


# What may follow an action: a rival's reply with each rank, and then the mover's next turn.


SEQUEL = record_of(
    "held loose captures gain takes_our_build we_could_build",
    # If a rival plays this rank. The `answer` is our best capture after theirs, the `swing` what
    # theirs gains and costs us together, and the `gift` what we gain if they trail it instead.
    "answer swing likely_swing likely_gain gift could_build could_raise",
)
"""For each rank, on the table that an action leaves."""

LOOKAHEAD = record_of(
    "taken_worth hand_worth table_worth next_gain second_gain next_captures next_builds",
    "mean_gift build_risk raise_risk",
    # Expected, if the rivals make the capture with the greatest swing among those that they hold.
    "reply_chance swing declined_swing reply_gain answer answer_chance build_lost balance",
    worst_chances=(np.float32, 2),
    worst_swings=(np.float32, 2),
    cards=RACE,
    spades=RACE,
)

_ALL_VALUES = (2 << HIGH_ACE) - 2
_DOUBT = 0.1  # of the chance that a rival lacks a rank, so much is left once they announce it


class _After(NamedTuple):
    hand: Cards
    table: Table
    values: Values
    """Those that would capture anything."""
    sums: Values
    """Of loose cards."""
    raisable: int
    """The value of the new build if it is single, or 0."""
    next_gain: float


@kernel
def write_lookahead(
    state: State, turn: Turn, action: int, outlook: Outlook, ranks: Any, sequels: Any, ahead: Any
) -> int:
    """Fill in a SEQUEL for each rank, and a LOOKAHEAD. Returns the rank of the hand card."""
    opening, prices = action if action < FIRST_PICK else turn.opening, outlook.prices
    card, kind, value = card_of(opening), kind_of(opening), announced_value(opening)
    hand, used = state.hands[0] & ~(1 << card), richest_after(state, turn, action) | 1 << card
    loose = state.loose | used if kind == TRAIL else state.loose & ~used
    table = Table(loose, state.built & ~used, used if kind == BUILD else 0, value)
    taken = used if kind == CAPTURE else 0
    write_races(outlook, taken, ahead)
    ahead.taken_worth, ahead.hand_worth = priced(state, prices, taken), priced(state, prices, hand)
    ahead.table_worth = priced(state, prices, loose | table.built | table.new_build)
    next_gain, gone = best_capture(state, prices, table, hand)
    ahead.next_gain = next_gain
    if gone:
        ahead.second_gain, _ = best_capture(state, prices, without(table, gone), hand & ~gone)
    raisable = value if total_pips(used) == value else 0
    sums = subset_sums(loose) & ~1
    after = _After(hand, table, values_on(state, table), sums, raisable, next_gain)
    threats = 0
    for rank in range(RANKS):
        threats |= _write_sequel(state, outlook, after, rank, sequels[rank], ahead) << rank
    _write_expected_reply(state, outlook, threats, ranks, sequels, ahead)
    ahead.balance = ahead.taken_worth + next_gain - ahead.swing
    return card >> 2


@kernel
def _write_sequel(
    state: State, outlook: Outlook, after: _After, rank: int, sequel: Any, ahead: Any
) -> bool:
    """Returns whether a rival may capture with this rank."""
    cards, value = cards_with_pips(rank + 1), capture_value(state, 4 * rank)
    prices, table, risk = outlook.prices, after.table, outlook.risks[rank]
    sequel.held, sequel.loose = count(after.hand & cards), count(table.loose & cards)
    if not (after.hand & cards or risk):
        return False
    catch = catch_of(state, table, value) if has(after.values, value) else 0
    if catch:
        sequel.captures, sequel.gain = 1, gain_of(state, prices, table, catch)
        sequel.takes_our_build = catch & table.new_build != 0
    build_values = _ALL_VALUES if state.rules.royal else NUMERALS
    buildable = after.sums << rank + 1 & build_values
    raised = 1 << after.raisable + rank + 1 & build_values if after.raisable else 0
    if after.hand & cards:
        held = held_values(state, after.hand & ~(1 << highest(after.hand & cards)))
        could_build = (buildable | after.values & 1 << value) & held != 0
        sequel.we_could_build = could_build + (raised & held != 0)
        ahead.next_captures += catch != 0
        ahead.next_builds += could_build
    if not risk:
        return False
    theirs = outlook.unseen & cards
    trailed = Table(
        table.loose | 1 << highest(theirs), table.built, table.new_build, table.new_value
    )
    sequel.gift = best_capture(state, prices, trailed, after.hand)[0] - after.next_gain
    ahead.mean_gift += sequel.gift * count(theirs) / count(outlook.unseen)
    sequel.could_build, sequel.could_raise = _risk_of(outlook, buildable), _risk_of(outlook, raised)
    ahead.build_risk += risk * sequel.could_build / 4
    ahead.raise_risk += risk * sequel.could_raise
    if catch:
        gain = sequel.gain + mean_worth(state, prices, theirs)
        sequel.answer, _ = best_capture(state, prices, without(table, catch), after.hand)
        sequel.swing = gain + after.next_gain - sequel.answer
        sequel.likely_swing, sequel.likely_gain = risk * sequel.swing, risk * gain
    return catch != 0


@kernel
def _risk_of(outlook: Outlook, values: Values) -> float:
    total = 0.0
    while values:
        total += outlook.risks[(lowest(values) - 1) % RANKS]
        values = without_lowest(values)
    return total


@kernel
def _write_expected_reply(
    state: State, outlook: Outlook, threats: int, ranks: Any, sequels: Any, ahead: Any
) -> None:
    """Take the ranks in `threats` from the worst down: each is played if none before it is held."""
    pool, holds_none, place = count(outlook.unseen), 1.0, 0
    while threats:
        rank = _worst(threats, sequels)
        threats &= ~(1 << rank)
        sequel, lacks_it = sequels[rank], 1.0
        for _ in range(count(outlook.unseen & cards_with_pips(rank + 1))):
            lacks_it *= max(0, pool - outlook.against) / pool
            pool -= 1
        lacks_it *= _DOUBT if ranks[rank].rivals_built else 1
        chance, holds_none = holds_none * (1 - lacks_it), holds_none * lacks_it
        ahead.swing += chance * sequel.swing
        ahead.declined_swing += chance * sequel.swing * ranks[rank].declined
        ahead.reply_gain += chance * (sequel.gain + ranks[rank].unseen_worth)
        ahead.answer += chance * sequel.answer
        ahead.answer_chance += chance * (sequel.answer > 0)
        ahead.build_lost += chance * sequel.takes_our_build
        if place < len(ahead.worst_chances):
            ahead.worst_chances[place], ahead.worst_swings[place] = chance, sequel.swing
        place += 1
    ahead.reply_chance = 1 - holds_none


@kernel
def _worst(threats: int, sequels: Any) -> int:
    worst = lowest(threats)
    while threats:
        worst = lowest(threats) if sequels[lowest(threats)].swing > sequels[worst].swing else worst
        threats = without_lowest(threats)
    return worst


# The rank features of a batch of positions, as arrays.


RANK_SIZE, STAKES_SIZE, SEQUEL_SIZE, LOOKAHEAD_SIZE = (
    record.itemsize // 4 for record in (RANK, STAKES, SEQUEL, LOOKAHEAD)
)

Numbers = TypeVar("Numbers")


class RankFeatures(NamedTuple, Generic[Numbers]):
    ranks: Numbers
    """[games, 13, RANK_SIZE]"""
    stakes: Numbers
    """[games, STAKES_SIZE]"""
    sequels: Numbers
    """[legal, 13, SEQUEL_SIZE]"""
    lookaheads: Numbers
    """[legal, LOOKAHEAD_SIZE]"""
    own_ranks: Numbers
    """[legal]: the rank of each action's hand card."""


def rank_features_of_views(views: PackedViews, legal: LegalActions) -> RankFeatures[Array]:
    features, room = _blank_features(legal), (copy_records(views.blank), np.empty(1, TURN))
    _write_from_views(views.rows, *room, np.empty(RANKS), (*features, legal.games, legal.ids))
    return features


def rank_features_of_observations(observations: Array, legal: LegalActions) -> RankFeatures[Array]:
    """The observations must have been checked."""
    features, room = _blank_features(legal), (states_for_reading(), np.empty(1, TURN))
    out = *features, legal.games, legal.ids
    _write_from_observations(observations, *room, np.empty(RANKS), out)
    return features


def _blank_features(legal: LegalActions) -> RankFeatures[Array]:
    games, actions = legal.game_count, len(legal.ids)
    return RankFeatures(
        np.zeros((games, RANKS, RANK_SIZE), np.float32),
        np.zeros((games, STAKES_SIZE), np.float32),
        np.zeros((actions, RANKS, SEQUEL_SIZE), np.float32),
        np.zeros((actions, LOOKAHEAD_SIZE), np.float32),
        np.zeros(actions, np.int64),
    )


@entry
def _write_from_views(views: Array, states: States, turns: Array, risks: Array, out: Any) -> None:
    row = 0
    for game in range(len(views)):
        unpack_view(views[game], states[0], turns[0])
        row = _write_game(states[0], turns[0], risks, out, game, row)


@entry
def _write_from_observations(
    observations: Array, states: States, turns: Array, risks: Array, out: Any
) -> None:
    row, games = 0, out[-2]
    for game in range(len(observations)):
        read_observation(observations[game], states[0], turns[0])
        if row < len(games) and games[row] == game:
            offer_actions(states[0], turns[0])
        row = _write_game(states[0], turns[0], risks, out, game, row)


@kernel
def _write_game(state: State, turn: Turn, risks: Array, out: Any, game: int, row: int) -> int:
    """Write the position, and its actions, which begin at `row`. Returns the next game's row."""
    all_ranks, stakes, sequels, lookaheads, own_ranks, games, ids = out
    outlook, ranks = outlook_of(state, risks), all_ranks[game].view(RANK)[:, 0]
    write_ranks(state, outlook, ranks)
    write_stakes(state, outlook, stakes[game].view(STAKES)[0])
    while row < len(games) and games[row] == game:
        if is_offered(turn, ids[row]):  # the rules can't be asked about any other
            own = sequels[row].view(SEQUEL)[:, 0], lookaheads[row].view(LOOKAHEAD)[0]
            own_ranks[row] = write_lookahead(state, turn, ids[row], outlook, ranks, *own)
        row += 1
    return row
