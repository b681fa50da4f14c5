"""The further features of the network `ranks`, which look a rival's reply and one more turn ahead.

A position has features for each rank (RANK) and for what is at stake (STAKES). Each legal action
has, for each rank, what a reply with that rank would lead to (REPLY), and a summary of those
(LOOKAHEAD). Cards are valued in points, with a price for their share of the majorities.

As in `features.py`, the mover sits in seat 0, and any change needs a new FEATURES_VERSION. The
look-ahead only makes features, so it takes no notice of the duties of a build's owner.
"""

import math
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from casino_agents.networks.features import rivals_hand_size, write_risks
from casino_agents.networks.legal import LegalActions
from casino_env._jit import entry, kernel
from casino_env.arrays import AnyArray, ByteArray, Float32Array, Float64Array, RecordArray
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
from casino_env.rules.play import MOST_CARDS_POINTS, certain_points, most_spades_points, side_pile
from casino_env.rules.state import (
    State,
    States,
    copy_records,
    most_at_stake,
    side_count,
    side_of,
    table_cards,
    unseen_cards,
)

_ANNOUNCED_RISK = 0.95  # the probability that a rival holds the value of their build
_DOUBT = 0.1  # what is left of the probability that a rival lacks a rank, once they announce it
_GROUPED_EXACTLY = 10  # cards; beyond that it takes long, and nearly all of them fit anyway
_ALL_VALUES = (2 << HIGH_ACE) - 2


def record(*floats: str, **others: Any) -> np.dtype[Any]:
    """Make a record type with a float32 field for each word of `floats`, and then the others."""
    names = " ".join(floats).split()
    return np.dtype([(name, np.float32) for name in names] + list(others.items()))


RANK = record(
    "held loose unseen risk held_worth loose_worth unseen_worth",
    "rivals_played just_trailed rivals_built we_built captures gain",
    # What a rival who holds this rank has let lie: in their last turn, and in an earlier one too.
    "declined declined_gain declined_earlier",
)
"""One rank in a position: where its cards are, their worth, and what one would capture."""

RACE = record("standing we_are_close they_are_close")
STAKES = record(
    "card_price spade_price hand_worth table_worth rivals_worth best_gain", cards=RACE, spades=RACE
)
"""What is still to be won in a position, and how the races for the majorities stand."""

REPLY = record(
    "held loose captures gain takes_our_build we_could_build",
    # If a rival plays this rank. The `answer` is our best capture after theirs, the `swing` what
    # theirs gains and costs us together, and the `gift` what we gain if they trail it instead.
    "answer swing likely_swing likely_gain gift could_build could_raise",
)
"""What a card of one rank could do on the table that an action leaves."""

LOOKAHEAD = record(
    "taken_worth hand_worth table_worth next_gain second_gain next_captures next_builds",
    "mean_gift build_risk raise_risk",
    # Expected, if the rivals make the capture with the greatest swing among those that they hold.
    "reply_probability swing declined_swing reply_gain",
    "answer answer_probability build_lost balance",
    worst_probabilities=(np.float32, 2),
    worst_swings=(np.float32, 2),
    cards=RACE,
    spades=RACE,
)
"""What an action takes, and what is expected of the rivals' reply and of the mover's next turn."""

RANK_SIZE = RANK.itemsize // 4
STAKES_SIZE = STAKES.itemsize // 4
REPLY_SIZE = REPLY.itemsize // 4
LOOKAHEAD_SIZE = LOOKAHEAD.itemsize // 4

Numbers = TypeVar("Numbers")


class RankFeatures(NamedTuple, Generic[Numbers]):
    """The rank features of a batch of positions and their legal actions, as arrays or tensors."""

    ranks: Numbers
    """[games, 13, RANK_SIZE]"""
    stakes: Numbers
    """[games, STAKES_SIZE]"""
    replies: Numbers
    """[legal, 13, REPLY_SIZE]"""
    lookaheads: Numbers
    """[legal, LOOKAHEAD_SIZE]"""
    card_ranks: Numbers
    """[legal]: the rank of each action's hand card."""


class Table(NamedTuple):
    """A table that may lie some moves ahead of the state's."""

    loose: Cards
    built: Cards
    """The cards of the state's builds that are still there."""
    new_build: Cards
    """The cards of a build that the mover's action has made, which announces `new_value`."""
    new_value: int


class _Race(NamedTuple):
    """The race for a majority: our side's lead over the best other, and the most cards to come."""

    lead: int
    in_play: int


class Prices(NamedTuple):
    """What one more card and one more spade are worth towards the majorities, in points."""

    card: float
    spade: float


class CardCounts(NamedTuple):
    """What the mover has worked out by counting cards."""

    prices: Prices
    cards: _Race
    spades: _Race
    unseen: Cards
    rivals_hold: int
    """How many of the unseen cards the rivals hold at their next turns."""
    announced: Values
    """The values of the rivals' builds."""
    risks: Float64Array
    """For each rank, the probability that a rival holds it."""


class _AfterAction(NamedTuple):
    """The mover's hand and the table after an action."""

    hand: Cards
    held: Values
    """The values that the hand's cards capture."""
    table: Table
    values: Values
    """The values that would capture anything."""
    sums: Values
    """The totals that some of the loose cards add up to."""
    raisable: int
    """The value of the new build if it is single, or 0."""
    next_gain: float
    """What the mover's best capture would gain, if the table stayed as it is."""


def rank_features_of_views(views: PackedViews, legal: LegalActions) -> RankFeatures[AnyArray]:
    """Compute the rank features of the positions that packed views show."""
    features = _blank_features(legal)
    buffers = copy_records(views.blank), np.empty(1, TURN), np.empty(RANKS)
    _write_from_views(views.rows, *buffers, (*features, legal.games, legal.ids))
    return features


def rank_features_of_observations(
    observations: Float32Array, legal: LegalActions
) -> RankFeatures[AnyArray]:
    """Compute the rank features from observations, which must have been checked."""
    features = _blank_features(legal)
    buffers = states_for_reading(), np.empty(1, TURN), np.empty(RANKS)
    _write_from_observations(observations, *buffers, (*features, legal.games, legal.ids))
    return features


def _blank_features(legal: LegalActions) -> RankFeatures[AnyArray]:
    games, actions = legal.game_count, len(legal.ids)
    return RankFeatures(
        np.zeros((games, RANKS, RANK_SIZE), np.float32),
        np.zeros((games, STAKES_SIZE), np.float32),
        np.zeros((actions, RANKS, REPLY_SIZE), np.float32),
        np.zeros((actions, LOOKAHEAD_SIZE), np.float32),
        np.zeros(actions, np.int64),
    )


@entry
def _write_from_views(
    views: ByteArray, states: States, turns: RecordArray, risks: Float64Array, out: Any
) -> None:
    row = 0
    for game in range(len(views)):
        unpack_view(views[game], states[0], turns[0])
        row = _write_game(states[0], turns[0], risks, out, game, row)


@entry
def _write_from_observations(
    observations: Float32Array, states: States, turns: RecordArray, risks: Float64Array, out: Any
) -> None:
    row, games = 0, out[-2]
    for game in range(len(observations)):
        read_observation(observations[game], states[0], turns[0])
        if row < len(games) and games[row] == game:
            offer_actions(states[0], turns[0])
        row = _write_game(states[0], turns[0], risks, out, game, row)


@kernel
def _write_game(
    state: State, turn: Turn, risks: Float64Array, out: Any, game: int, row: int
) -> int:
    """Write a position, and its actions, which begin at `row`. Return the next game's row."""
    all_ranks, stakes, replies, lookaheads, card_ranks, games, ids = out
    counts = count_cards(state, risks)
    ranks = all_ranks[game].view(RANK)[:, 0]
    _write_ranks(state, counts, ranks)
    _write_stakes(state, counts, stakes[game].view(STAKES)[0])
    while row < len(games) and games[row] == game:
        if is_offered(turn, ids[row]):  # the rules can't be asked about any other
            records = replies[row].view(REPLY)[:, 0], lookaheads[row].view(LOOKAHEAD)[0]
            card_ranks[row] = _write_lookahead(state, turn, ids[row], counts, ranks, *records)
        row += 1
    return row


# The features of a position


@kernel
def count_cards(state: State, risks: Float64Array) -> CardCounts:
    """Work out what the mover knows by counting cards. `risks`, [13], is filled in and kept."""
    unseen, rivals_hold = unseen_cards(state, 0), rivals_hand_size(state)
    announced = _built_values(state, rivals=True)
    write_risks(state, risks)
    for rank in range(RANKS):
        if risks[rank] and has(announced, capture_value(state, 4 * rank)):
            risks[rank] = max(risks[rank], _ANNOUNCED_RISK)
    cards, spades = _race_for(state, DECK), _race_for(state, SPADES)
    prices = Prices(MOST_CARDS_POINTS * _slope(cards), most_spades_points(state) * _slope(spades))
    return CardCounts(prices, cards, spades, unseen, rivals_hold, announced, risks)


@kernel
def _built_values(state: State, rivals: bool) -> Values:
    """Return the values of the rivals' builds, or of our own side's."""
    values = 0
    for index in range(state.build_count):
        is_rivals = side_of(state, state.builds[index].owner) != 0
        values |= (is_rivals == rivals) << state.builds[index].value
    return values


@kernel
def write_races(counts: CardCounts, taken: Cards, features: Any) -> None:
    """Write how the two races stand once our side has also `taken` these cards."""
    _write_race(counts.cards, count(taken), 10, features.cards)
    _write_race(counts.spades, count(taken & SPADES), 4, features.spades)


@kernel
def _write_race(race: _Race, gained: int, close: int, features: Any) -> None:
    """Fill in a RACE record. A side is close when it needs fewer than `close` more cards."""
    lead, in_play = race.lead + gained, race.in_play - gained
    doubt = 1.2 * in_play if abs(lead) <= in_play else 0
    features.standing = lead / math.sqrt(lead * lead + doubt) if lead else 0
    features.we_are_close = max(0, 1 - max(0, (in_play - lead) // 2 + 1) / close)
    features.they_are_close = max(0, 1 - max(0, (in_play + lead) // 2 + 1) / close)


@kernel
def _write_stakes(state: State, counts: CardCounts, stakes: Any) -> None:
    """Fill in a STAKES record."""
    prices = counts.prices
    table = Table(state.loose, state.built, 0, 0)
    write_races(counts, 0, stakes)
    stakes.card_price, stakes.spade_price = 3 * prices.card, 3 * prices.spade
    stakes.hand_worth = worth(state, prices, state.hands[0])
    stakes.table_worth = worth(state, prices, table_cards(state))
    stakes.rivals_worth = counts.rivals_hold * mean_worth(state, prices, counts.unseen)
    stakes.best_gain, _ = _best_capture(state, prices, table, state.hands[0])


@kernel
def _write_ranks(state: State, counts: CardCounts, ranks: RecordArray) -> None:
    """Fill in a RANK record for each rank. They start as zeros."""
    prices, hand = counts.prices, state.hands[0]
    table = Table(state.loose, state.built, 0, 0)
    played = rivals_played = 0
    for seat in range(state.players):
        played |= state.played[seat]
        rivals_played |= state.played[seat] if side_of(state, seat) else 0
    last = rivals_played & state.played_last
    before = _table_before(state, last)
    earlier = Table(before.loose & ~played, 0, 0, 0)
    values, we_built = capturing_values(state, table), _built_values(state, rivals=False)
    declined = capturing_values(state, before) if last else 0
    declined_earlier = capturing_values(state, earlier) if rivals_played & ~last else 0
    for number in range(RANKS):
        rank, value = ranks[number], capture_value(state, 4 * number)
        cards = cards_with_pips(number + 1)
        rank.held = count(hand & cards)
        rank.held_worth = worth(state, prices, hand & cards)
        rank.loose = count(table.loose & cards)
        rank.loose_worth = worth(state, prices, table.loose & cards)
        rank.unseen, rank.risk = count(counts.unseen & cards) / 2, counts.risks[number]
        rank.unseen_worth = mean_worth(state, prices, counts.unseen & cards)
        rank.rivals_played = count(rivals_played & cards)
        rank.just_trailed = last & table.loose & cards != 0
        rank.rivals_built, rank.we_built = has(counts.announced, value), has(we_built, value)
        if has(values, value):
            rank.captures = 1
            rank.gain = capture_gain(state, prices, table, richest_capture(state, table, value))
        if has(declined, value):
            rank.declined = 1
            rank.declined_gain = capture_gain(
                state, prices, before, richest_capture(state, before, value)
            )
        rank.declined_earlier = has(declined_earlier, value)


@kernel
def _table_before(state: State, cards: Cards) -> Table:
    """Return what is still there of the table before these cards were trailed or built on it."""
    undone = 0
    for index in range(state.build_count):
        undone |= state.builds[index].cards if state.builds[index].cards & cards else 0
    return Table((state.loose | undone) & ~cards, state.built & ~undone, 0, 0)


# The features of an action


@kernel
def _write_lookahead(
    state: State,
    turn: Turn,
    action: int,
    counts: CardCounts,
    ranks: RecordArray,
    replies: RecordArray,
    ahead: Any,
) -> int:
    """Fill in a REPLY for each rank, and a LOOKAHEAD. Return the rank of the played card."""
    prices = counts.prices
    opening = action if action < FIRST_PICK else turn.opening
    card, kind, value = card_of(opening), kind_of(opening), announced_value(opening)
    hand = state.hands[0] & ~(1 << card)
    used = richest_after(state, turn, action) | 1 << card
    loose = state.loose | used if kind == TRAIL else state.loose & ~used
    table = Table(loose, state.built & ~used, used if kind == BUILD else 0, value)
    taken = used if kind == CAPTURE else 0
    write_races(counts, taken, ahead)
    ahead.taken_worth = worth(state, prices, taken)
    ahead.hand_worth = worth(state, prices, hand)
    ahead.table_worth = worth(state, prices, loose | table.built | table.new_build)
    next_gain, gone = _best_capture(state, prices, table, hand)
    ahead.next_gain = next_gain
    if gone:
        ahead.second_gain, _ = _best_capture(state, prices, without(table, gone), hand & ~gone)
    raisable = value if total_pips(used) == value else 0
    sums = subset_sums(loose) & ~1
    held, values = held_values(state, hand) | pips_among(hand), capturing_values(state, table)
    after = _AfterAction(hand, held, table, values, sums, raisable, next_gain)
    threats = 0
    for rank in range(RANKS):
        threats |= _write_reply(state, counts, after, rank, replies[rank], ahead) << rank
    _write_expected_reply(state, counts, threats, ranks, replies, ahead)
    ahead.balance = ahead.taken_worth + next_gain - ahead.swing
    return card >> 2


@kernel
def _write_reply(
    state: State, counts: CardCounts, after: _AfterAction, rank: int, reply: Any, ahead: Any
) -> bool:
    """Fill in the REPLY of one rank. Return whether a rival may capture with that rank."""
    cards, value = cards_with_pips(rank + 1), capture_value(state, 4 * rank)
    prices, table, risk = counts.prices, after.table, counts.risks[rank]
    reply.held, reply.loose = count(after.hand & cards), count(table.loose & cards)
    if not (after.hand & cards or risk):
        return False
    captured = richest_capture(state, table, value) if has(after.values, value) else 0
    if captured:
        reply.captures, reply.gain = 1, capture_gain(state, prices, table, captured)
        reply.takes_our_build = captured & table.new_build != 0
    build_values = _ALL_VALUES if state.rules.royal else NUMERALS
    buildable = after.sums << rank + 1 & build_values
    raised = 1 << after.raisable + rank + 1 & build_values if after.raisable else 0
    if after.hand & cards:
        held = held_values(state, after.hand & ~(1 << highest(after.hand & cards)))
        could_build = (buildable | after.values & 1 << value) & held != 0
        reply.we_could_build = could_build + (raised & held != 0)
        ahead.next_captures += captured != 0
        ahead.next_builds += could_build
    if not risk:
        return False
    theirs = counts.unseen & cards
    # Most trails join no group that the mover could capture, and so change none of its captures.
    joins = (after.sums | 1) << rank + 1 | 1 << value
    if joins & after.held or state.rules.sweeps:
        loose = table.loose | 1 << highest(theirs)
        trailed = Table(loose, table.built, table.new_build, table.new_value)
        reply.gift = _best_capture(state, prices, trailed, after.hand)[0] - after.next_gain
        ahead.mean_gift += reply.gift * count(theirs) / count(counts.unseen)
    reply.could_build, reply.could_raise = _risk_of(counts, buildable), _risk_of(counts, raised)
    ahead.build_risk += risk * reply.could_build / 4
    ahead.raise_risk += risk * reply.could_raise
    if captured:
        gain = reply.gain + mean_worth(state, prices, theirs)
        if after.held & after.values:  # a smaller table has no capture that this one lacks
            reply.answer, _ = _best_capture(state, prices, without(table, captured), after.hand)
        reply.swing = gain + after.next_gain - reply.answer
        reply.likely_swing, reply.likely_gain = risk * reply.swing, risk * gain
    return captured != 0


@kernel
def _risk_of(counts: CardCounts, values: Values) -> float:
    """Return the sum of the risks of the ranks that capture these values."""
    total = 0.0
    while values:
        total += counts.risks[(lowest(values) - 1) % RANKS]
        values = without_lowest(values)
    return total


@kernel
def _write_expected_reply(
    state: State,
    counts: CardCounts,
    threats: int,
    ranks: RecordArray,
    replies: RecordArray,
    ahead: Any,
) -> None:
    """Write the expected outcome of the rivals' reply into the LOOKAHEAD.

    The ranks in `threats` go from the worst down, and each is played if none before it is held.
    """
    unseen_left = count(counts.unseen)
    holds_none = 1.0  # the probability that the rivals hold none of the ranks so far
    place = 0
    while threats:
        rank = _worst(threats, replies)
        threats &= ~(1 << rank)
        reply, lacks_it = replies[rank], 1.0
        for _ in range(count(counts.unseen & cards_with_pips(rank + 1))):
            lacks_it *= max(0, unseen_left - counts.rivals_hold) / unseen_left
            unseen_left -= 1
        lacks_it *= _DOUBT if ranks[rank].rivals_built else 1
        probability = holds_none * (1 - lacks_it)
        holds_none *= lacks_it
        ahead.swing += probability * reply.swing
        ahead.declined_swing += probability * reply.swing * ranks[rank].declined
        ahead.reply_gain += probability * (reply.gain + ranks[rank].unseen_worth)
        ahead.answer += probability * reply.answer
        ahead.answer_probability += probability * (reply.answer > 0)
        ahead.build_lost += probability * reply.takes_our_build
        if place < len(ahead.worst_probabilities):
            ahead.worst_probabilities[place], ahead.worst_swings[place] = probability, reply.swing
        place += 1
    ahead.reply_probability = 1 - holds_none


@kernel
def _worst(threats: int, replies: RecordArray) -> int:
    """Return the rank among `threats` whose reply has the greatest swing."""
    worst = lowest(threats)
    while threats:
        worst = lowest(threats) if replies[lowest(threats)].swing > replies[worst].swing else worst
        threats = without_lowest(threats)
    return worst


# What cards are worth, and what a card would capture


@kernel
def _race_for(state: State, kind: Cards) -> _Race:
    """Return the race for the most cards of a `kind`, which is DECK or SPADES."""
    own, best_other = count(side_pile(state, 0) & kind), 0
    in_play = most_at_stake(state, 0, kind) - own
    for side in range(1, side_count(state)):
        taken = count(side_pile(state, side) & kind)
        best_other, in_play = max(best_other, taken), in_play - taken
    return _Race(own - best_other, in_play)


@kernel
def _slope(race: _Race) -> float:
    """Return roughly how much one more card raises the probability of a majority.

    This is the slope of an S-curve over the lead: steep in a close race that is nearly run, and
    flat once the race is decided.
    """
    if abs(race.lead) > race.in_play or race.in_play == 0:
        return 0.0
    variance = 1.2 * race.in_play + 2
    spread = race.lead * race.lead + variance
    return 0.01 + 0.75 * variance / (spread * math.sqrt(spread))


@kernel
def worth(state: State, prices: Prices, cards: Cards) -> float:
    """Return the cards' certain points, plus their price towards the majorities."""
    majorities = prices.card * count(cards) + prices.spade * count(cards & SPADES)
    return certain_points(state, cards) + majorities


@kernel
def mean_worth(state: State, prices: Prices, cards: Cards) -> float:
    return worth(state, prices, cards) / max(1, count(cards))


@kernel
def without(table: Table, cards: Cards) -> Table:
    value = 0 if table.new_build & cards else table.new_value
    return Table(table.loose & ~cards, table.built & ~cards, table.new_build & ~cards, value)


@kernel
def capturing_values(state: State, table: Table) -> Values:
    """Return the values that would capture anything from the table."""
    values = group_values(table.loose)
    if not state.rules.royal:
        values = values & NUMERALS | pips_among(table.loose)
    for index in range(state.build_count):
        values |= (state.builds[index].cards & table.built != 0) << state.builds[index].value
    return (values | 1 << table.new_value) & ~1


@kernel
def richest_capture(state: State, table: Table, value: int) -> Cards:
    """Return the table cards of the richest capture with `value`, which must capture some."""
    if value > TEN and not state.rules.royal:
        faces = table.loose & cards_with_pips(value)
        return faces if state.rules.multi_face_capture else 1 << highest(faces)
    captured = groupable_cards(table.loose, value)
    if 2 < count(captured) <= _GROUPED_EXACTLY and total_pips(captured) != value:
        captured = richest_grouping(0, captured, value, DECK_SIZE)
    for index in range(state.build_count):
        if state.builds[index].value == value:
            captured |= state.builds[index].cards & table.built
    return captured | (table.new_build if value == table.new_value else 0)


@kernel
def capture_gain(state: State, prices: Prices, table: Table, captured: Cards) -> float:
    """Return the worth of the captured table cards, with a point for any sweep."""
    sweeps = state.rules.sweeps and captured == table.loose | table.built | table.new_build
    return worth(state, prices, captured) + (1 if sweeps else 0)


@kernel
def _best_capture(state: State, prices: Prices, table: Table, hand: Cards) -> tuple[float, Cards]:
    """Return the gain and the cards of the best capture with a card of `hand`, or zeros."""
    best_gain, best_cards, values = 0.0, 0, capturing_values(state, table)
    while hand:
        card = highest(hand)
        hand &= ~cards_with_pips(pips(card))
        if has(values, capture_value(state, card)):
            captured = richest_capture(state, table, capture_value(state, card))
            gain = capture_gain(state, prices, table, captured) + worth(state, prices, 1 << card)
            if gain > best_gain:
                best_gain, best_cards = gain, captured | 1 << card
    return best_gain, best_cards
