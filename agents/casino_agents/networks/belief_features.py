"""What a belief network may read: counting's probabilities, and clues to the other seat's hand.

The clues come from replaying the other seat's moves in this deal, each on the table that it faced.
For each move there are features of the move itself (MOVE), and for each rank of what a card of that
rank could have done in its place or after it (ALTERNATIVE). The cards that the seat has played
since are *known* to have been in its hand. A position has features for each rank too (HOLDING).

Everything is computed from packed views with their histories, so no hidden card can enter. There
are two players, and any change needs a new FEATURES_VERSION.
"""

from typing import Any, Generic, NamedTuple

import numpy as np

from casino_agents.networks.rank_features import (
    RACE,
    CardCounts,
    Numbers,
    Table,
    capture_gain,
    capturing_values,
    count_cards,
    mean_worth,
    record,
    richest_capture,
    without,
    worth,
    write_races,
)
from casino_env._jit import entry, kernel, scratch
from casino_env.arrays import AnyArray, ByteArray, Float32Array, Float64Array, IntArray, RecordArray
from casino_env.encoding.observation import PACKED_HISTORY
from casino_env.encoding.packed import VIEW, PackedViews, unpack_view
from casino_env.encoding.turn import TURN
from casino_env.rules.actions import BUILD, CAPTURE, TRAIL, announced_value, card_of, kind_of
from casino_env.rules.cards import (
    DECK_SIZE,
    HIGH_ACE,
    RANKS,
    SPADES,
    TEN,
    Cards,
    cards_of_rank,
    cards_up_to,
    cards_with_pips,
    count,
    has,
    lowest,
    pips,
    total_pips,
    without_lowest,
)
from casino_env.rules.hidden import could_hold
from casino_env.rules.legality import capture_value, held_values, may_trail
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.play import (
    ROUND_HISTORY,
    RoundHistory,
    apply_move,
    certain_points,
    record_move,
)
from casino_env.rules.state import (
    NOBODY,
    State,
    States,
    copy_records,
    is_multiple,
    stock_size,
    table_cards,
    unseen_cards,
)

MOVES = MAX_HAND_SIZE - 1
"""The most moves that a seat has made in a deal while it still holds a card."""

HOLDING = record(
    "counting they_played unseen held loose pips worth we_played they_built",
    unseen_suits=(np.float32, 4),
)
"""One rank in the present position. `counting` is the expected number that the other seat holds."""

MOVE = record(
    "made trails captures builds had_to card_worth card_pips card_is_spade card_points",
    "gain cards_used uses_own_build uses_our_build value value_is_known is_multiple",
    "threat_before threat_after next_gain declined_gain loose_cards",
    "hand_size stock deals is_last_capturer card_price spade_price own_score our_score",
    cards=RACE,
    spades=RACE,
)
"""One of the other seat's moves. A *threat* is what it could expect us to capture in reply."""

ALTERNATIVE = record(
    "is_played is_known risk loose is_announced is_lower",
    # If it had been played in place of the move. `next` is the best gain of a known card after it.
    "captures gain extra_gain overlaps takes_own_build takes_our_build",
    "threat_if_captured next_if_captured",
    "threat_if_trailed next_if_trailed gain_if_trailed outs_if_trailed",
    "builds_to_known builds_to_unknown known_builds_to_it",
    # If a known card had been played otherwise. A `regret` is how much better that looks with it.
    "gain_if_known_trailed gain_if_known_captured regret_of_trail regret_of_capture",
    # On the table that the move left. `outs` is what it would gain if we trailed a random card.
    "captures_after gain_after gain_added gain_at_risk takes_played_card outs",
    "builds_to_known_after builds_to_unknown_after known_builds_to_it_after",
)
"""What a card of one rank could have done, had the other seat held it at one of its moves."""

HOLDING_SIZE = HOLDING.itemsize // 4
MOVE_SIZE = MOVE.itemsize // 4
ALTERNATIVE_SIZE = ALTERNATIVE.itemsize // 4

_VIEW_BYTES = VIEW.itemsize
_VALUES = HIGH_ACE + 1
_DEPTHS = MAX_HAND_SIZE + 1
_NO_GROUP = -1e9  # in place of the worth of a group that the table lacks
_DISCOUNT = 0.6  # of a gain at the next turn, which we may forestall
_BEFORE, _AFTER, _IMAGINED = range(3)


class BeliefFeatures(NamedTuple, Generic[Numbers]):
    """The belief features of a batch of positions. The latest move comes first, and zeros last."""

    holdings: Numbers
    """[games, 13, HOLDING_SIZE]"""
    moves: Numbers
    """[games, 3, MOVE_SIZE]"""
    alternatives: Numbers
    """[games, 3, 13, ALTERNATIVE_SIZE]"""
    counting: Numbers
    """[games, 52]: the probability that the other seat holds each card, if every hand that the
    rules allow is equally likely."""


class _Outlook(NamedTuple):
    """Rough worths on one table, each by value as [15]."""

    groups: Float64Array
    """Of the richest loose cards that add up to the value, or `_NO_GROUP`."""
    gains: Float64Array
    """Of what a card of the value would capture."""


def belief_features(views: PackedViews, sees_score: bool) -> BeliefFeatures[AnyArray]:
    """Compute the belief features of packed views with histories, with or without the score."""
    games = len(views.rows)
    features = BeliefFeatures(
        np.zeros((games, RANKS, HOLDING_SIZE), np.float32),
        np.zeros((games, MOVES, MOVE_SIZE), np.float32),
        np.zeros((games, MOVES, RANKS, ALTERNATIVE_SIZE), np.float32),
        np.zeros((games, DECK_SIZE), np.float32),
    )
    states = copy_records(views.blank.repeat(2))
    buffers = np.empty(1, TURN), np.zeros(1, ROUND_HISTORY), np.empty((7, _VALUES))
    _write_features(views.rows, states, *buffers, tuple(features))
    if not sees_score:
        moves = features.moves.view(MOVE)
        moves["own_score"] = moves["our_score"] = 0
    return features


@entry
def _write_features(
    rows: ByteArray,
    states: States,
    turns: RecordArray,
    histories: RecordArray,
    numbers: Float64Array,
    out: Any,
) -> None:
    holdings, moves, alternatives, counting = out
    now, then, history = states[0], states[1], histories[0]
    for game in range(len(rows)):
        unpack_view(rows[game], now, turns[0])
        packed = rows[game, _VIEW_BYTES:].view(PACKED_HISTORY)[0]
        states[1] = now
        _rewind(then, packed)
        history.move_count = 0
        known, held = now.played[1], count(now.hands[1])
        for index in range(packed.move_count):
            opening, table = packed.openings[index], packed.tables[index]
            then.turn = 1 - packed.places[index]
            record_move(then, history, opening, table)
            history.moves[index].seat = packed.places[index]
            if held and has(known, card_of(opening)):
                then.hands[0], then.dealt = known, now.dealt
                # Only the size of our hand is read: one fewer than theirs, if they deal.
                then.hands[1] = (1 << held + count(known) - (then.dealer == 0)) - 1
                place = count(known) - 1
                if place < MOVES:
                    move = moves[game, place].view(MOVE)[0]
                    ranks = alternatives[game, place].view(ALTERNATIVE)[:, 0]
                    _write_move(then, opening, table, numbers, move, ranks)
                    move.hand_size = (held + count(known)) / MAX_HAND_SIZE
                known &= ~(1 << card_of(opening))
            then.dealt = DECK_SIZE  # so that nothing is dealt
            apply_move(then, opening, table)
        _write_counting(now, history, counting[game])
        _write_holdings(now, counting[game], numbers[-1], holdings[game].view(HOLDING)[:, 0])


@kernel
def _rewind(state: State, packed: Any) -> None:
    """Take a state back to the start of its history, and give the other seat the number 0.

    Builds that a position was set up with become loose cards, since no history describes them.
    """
    on_table, taken = table_cards(state), 0
    for index in range(packed.move_count - 1, -1, -1):
        card, used = 1 << card_of(packed.openings[index]), packed.tables[index]
        taken |= card | used
        on_table = (on_table | used) & ~card
    state.loose, state.built, state.build_count = on_table, 0, 0
    state.piles[0], state.piles[1] = state.piles[1] & ~taken, state.piles[0] & ~taken
    state.scores[0], state.scores[1] = state.scores[1], state.scores[0]
    state.dealer, state.last_capturer = 1 - state.dealer, NOBODY


# Counting


@kernel
def _write_counting(state: State, history: RoundHistory, counting: Float32Array) -> None:
    """Write each card's probability, [52], if seat 1 is as likely to hold any hand that it may.

    The rules ask only for ranks, so one hand stands for all those with its ranks.
    """
    unseen, size = unseen_cards(state, 0), count(state.hands[1])
    hands_with = scratch(RANKS)  # the cards of each rank, added up over all the hands
    for rank in range(RANKS):
        hands_with[rank] = size * count(unseen & cards_with_pips(rank + 1))
    if _has_built(state, history):
        hands = _count_hands(state, history, unseen, size, hands_with)
    else:
        hands = count(unseen)
    cards = unseen
    while cards:
        card, cards = lowest(cards), without_lowest(cards)
        counting[card] = hands_with[card >> 2] / (hands * count(unseen & cards_of_rank(card)))


@kernel
def _has_built(state: State, history: RoundHistory) -> bool:
    """Return whether a build may say something about the hand of seat 1."""
    for index in range(max(0, history.move_count - 2 * MAX_HAND_SIZE), history.move_count):
        move = history.moves[index]
        if has(state.played[1], card_of(move.opening)) and (move.held or move.staged):
            return True
    for index in range(state.build_count):  # noqa: SIM110 (Numba can't compile `any`)
        if state.builds[index].owner == 1:
            return True
    return False


@kernel
def _count_hands(
    state: State, history: RoundHistory, unseen: Cards, size: int, hands_with: IntArray
) -> int:
    """Return how many hands seat 1 may hold, and add up their cards by rank in `hands_with`."""
    hands_with[:] = 0
    # A depth-first search adds cards in card order, always the first that is left of its rank.
    hands, choices = scratch(_DEPTHS), scratch(_DEPTHS)
    ways = scratch(_DEPTHS)
    hands[0], choices[0], ways[0] = 0, unseen, 1
    total = depth = 0
    while depth >= 0:
        if depth < size and choices[depth]:
            card = lowest(choices[depth])
            rank = cards_of_rank(card)
            hands[depth + 1] = hands[depth] | 1 << card
            choices[depth + 1] = without_lowest(choices[depth])
            ways[depth + 1] = ways[depth] * count(choices[depth] & rank)
            ways[depth + 1] //= count(hands[depth + 1] & rank)
            choices[depth] &= ~rank
            depth += 1
            continue
        if depth == size and could_hold(state, history, 1, hands[depth]):
            total += ways[depth]
            cards = hands[depth]
            while cards:
                hands_with[lowest(cards) >> 2] += ways[depth]
                cards = without_lowest(cards)
        depth -= 1
    return total


# The clues


@kernel
def _write_holdings(
    state: State, counting: Float32Array, risks: Float64Array, ranks: RecordArray
) -> None:
    """Fill in a HOLDING record for each rank."""
    counts = count_cards(state, risks)
    for number in range(RANKS):
        rank, cards = ranks[number], cards_with_pips(number + 1)
        for suit in range(4):
            rank.counting += counting[4 * number + suit]
            rank.unseen_suits[suit] = has(counts.unseen, 4 * number + suit)
        rank.unseen, rank.held = count(counts.unseen & cards) / 2, count(state.hands[0] & cards)
        rank.loose, rank.pips = count(state.loose & cards), (number + 1) / TEN
        rank.worth = mean_worth(state, counts.prices, counts.unseen & cards)
        rank.we_played = count(state.played[0] & cards)
        rank.they_played = count(state.played[1] & cards)
        rank.they_built = has(counts.announced, capture_value(state, 4 * number))


@kernel
def _write_move(
    state: State, opening: int, used: Cards, numbers: Float64Array, move: Any, ranks: RecordArray
) -> None:
    """Fill in a MOVE that seat 0 is about to make, and an ALTERNATIVE for each rank.

    The seat's hand in `state` has the known cards, the played one included.
    """
    counts = count_cards(state, numbers[-1])
    prices = counts.prices
    card, kind, value = card_of(opening), kind_of(opening), announced_value(opening)
    played, kept = 1 << card, state.hands[0] & ~(1 << card)
    before = Table(state.loose, state.built, 0, 0)
    loose = state.loose | played if kind == TRAIL else state.loose & ~used
    after = Table(loose, state.built & ~used, used | played if kind == BUILD else 0, value)
    outlook = _outlook_on(state, counts, before, numbers, _BEFORE)
    outlook_after = _outlook_on(state, counts, after, numbers, _AFTER)
    own_builds = _own_builds(state)

    move.made, move.had_to = 1, not may_trail(state)
    move.trails, move.captures, move.builds = kind == TRAIL, kind == CAPTURE, kind == BUILD
    move.card_worth, move.card_pips = worth(state, prices, played), pips(card) / TEN
    move.card_is_spade, move.card_points = has(SPADES, card), certain_points(state, played)
    move.gain, move.cards_used = worth(state, prices, used), count(used) / 2
    move.uses_own_build = used & own_builds != 0
    move.uses_our_build = used & state.built & ~own_builds != 0
    move.value, move.value_is_known = value / TEN, has(held_values(state, kept), value)
    move.is_multiple = kind == BUILD and total_pips(used | played) != value
    move.threat_before = _threat(state, counts, outlook.gains)
    move.threat_after = _threat(state, counts, outlook_after.gains)
    move.next_gain = _best_gain(state, kept, outlook_after.gains)
    move.declined_gain = _best_gain(state, kept, outlook.gains)
    move.loose_cards, move.stock = count(state.loose) / 4, stock_size(state) / 20
    move.deals, move.is_last_capturer = state.dealer == 0, state.last_capturer == 0
    move.card_price, move.spade_price = 3 * prices.card, 3 * prices.spade
    move.own_score = state.scores[0] / state.rules.target
    move.our_score = state.scores[1] / state.rules.target
    write_races(counts, 0, move)

    _write_instead(state, counts, outlook, opening, used, numbers, move, ranks)
    _write_afterwards(state, counts, after, outlook_after, card, numbers, ranks)
    _write_regrets(state, counts, numbers, move, ranks)


@kernel
def _write_instead(
    state: State,
    counts: CardCounts,
    outlook: _Outlook,
    opening: int,
    used: Cards,
    numbers: Float64Array,
    move: Any,
    ranks: RecordArray,
) -> None:
    """Write what each rank that seat 0 may have held could have done in place of its move."""
    table, known, card = Table(state.loose, state.built, 0, 0), state.hands[0], card_of(opening)
    values, own_builds = capturing_values(state, table), _own_builds(state)
    for number in range(RANKS):
        rank, value = ranks[number], capture_value(state, 4 * number)
        cards = (counts.unseen | known) & cards_with_pips(number + 1)
        if not cards:
            continue
        others = known & ~cards | without_lowest(known & cards)
        rank.is_played, rank.is_known = has(cards, card), count(known & cards & ~(1 << card))
        rank.risk, rank.loose = counts.risks[number], count(state.loose & cards_of_rank(4 * number))
        rank.is_announced, rank.is_lower = value == announced_value(opening), number < card >> 2
        if has(values, value):
            captured = richest_capture(state, table, value)
            rank.captures, rank.gain = 1, capture_gain(state, counts.prices, table, captured)
            rank.extra_gain, rank.overlaps = rank.gain - move.gain, captured & used != 0
            rank.takes_own_build = captured & own_builds != 0
            rank.takes_our_build = captured & state.built & ~own_builds != 0
            left = _outlook_on(state, counts, without(table, captured), numbers, _IMAGINED)
            rank.threat_if_captured = _threat(state, counts, left.gains) - move.threat_after
            rank.next_if_captured = _best_gain(state, others, left.gains)
        left = _outlook_on(state, counts, _with_trailed(state, lowest(cards)), numbers, _IMAGINED)
        rank.threat_if_trailed = _threat(state, counts, left.gains) - move.threat_after
        rank.next_if_trailed = _best_gain(state, others, left.gains)
        rank.gain_if_trailed = left.gains[value]
        rank.outs_if_trailed = _outs(state, counts, left, capture_value(state, card))
        builds = _builds_with(state, counts, outlook, known, number)
        rank.builds_to_known, rank.builds_to_unknown, rank.known_builds_to_it = builds


@kernel
def _write_afterwards(
    state: State,
    counts: CardCounts,
    table: Table,
    outlook: _Outlook,
    card: int,
    numbers: Float64Array,
    ranks: RecordArray,
) -> None:
    """Write what each rank could do on the `table` that seat 0 leaves by playing `card`."""
    values, known = capturing_values(state, table), state.hands[0]
    for number in range(RANKS):
        rank, value = ranks[number], capture_value(state, 4 * number)
        if not (counts.unseen | known) & cards_with_pips(number + 1):
            continue
        if has(values, value):
            captured = richest_capture(state, table, value)
            rank.captures_after, rank.takes_played_card = 1, has(captured, card)
            rank.gain_after = capture_gain(state, counts.prices, table, captured)
            # If we hold this rank, our capture comes first, and may spoil that of any other rank.
            left = _outlook_on(state, counts, without(table, captured), numbers, _IMAGINED)
            for other in range(RANKS):
                spoilt = capture_value(state, 4 * other)
                lost = outlook.gains[spoilt] - left.gains[spoilt]
                ranks[other].gain_at_risk += counts.risks[number] * lost
        rank.gain_added = rank.gain_after - rank.gain
        rank.outs = _outs(state, counts, outlook, value)
        builds = _builds_with(state, counts, outlook, known & ~(1 << card), number)
        rank.builds_to_known_after, rank.builds_to_unknown_after = builds[:2]
        rank.known_builds_to_it_after = builds[2]


@kernel
def _write_regrets(
    state: State, counts: CardCounts, numbers: Float64Array, move: Any, ranks: RecordArray
) -> None:
    """Write how each rank would have fared, had a known card been trailed or made a capture."""
    before, cards = Table(state.loose, state.built, 0, 0), state.hands[0]
    balance = move.captures * (move.gain + move.card_worth) - move.threat_after
    while cards:
        card, cards = lowest(cards), without_lowest(cards)
        for captures in range(2 if ranks[card >> 2].captures else 1):
            table, taken = _with_trailed(state, card), 0
            if captures:
                taken = richest_capture(state, before, capture_value(state, card)) | 1 << card
                table = without(before, taken)
            gains = _outlook_on(state, counts, table, numbers, _IMAGINED).gains
            at_once = worth(state, counts.prices, taken) - _threat(state, counts, gains) - balance
            next_gain = _best_gain(state, state.hands[0] & ~(1 << card), gains)
            for number in range(RANKS):
                rank, gain = ranks[number], gains[capture_value(state, 4 * number)]
                later = max(gain, next_gain) - max(rank.gain_after, move.next_gain)
                regret = at_once + _DISCOUNT * later
                if captures:
                    rank.gain_if_known_captured = max(rank.gain_if_known_captured, gain)
                    rank.regret_of_capture = max(rank.regret_of_capture, regret)
                else:
                    rank.gain_if_known_trailed = max(rank.gain_if_known_trailed, gain)
                    rank.regret_of_trail = max(rank.regret_of_trail, regret)


@kernel
def _own_builds(state: State) -> Cards:
    """Return the cards in the builds of seat 0."""
    cards = 0
    for index in range(state.build_count):
        cards |= state.builds[index].cards if state.builds[index].owner == 0 else 0
    return cards


@kernel
def _with_trailed(state: State, card: int) -> Table:
    return Table(state.loose | 1 << card, state.built, 0, 0)


# Rough worths, which are quick enough for every table that might have been


@kernel
def _outs(state: State, counts: CardCounts, outlook: _Outlook, value: int) -> float:
    """Return ten times what a card of `value` can expect to gain from one random unseen card."""
    total = 0.0
    for size in range(1 if value <= TEN or state.rules.royal else value, min(value, RANKS) + 1):
        cards, group = counts.unseen & cards_with_pips(size), outlook.groups[value - size]
        if group >= 0:
            total += worth(state, counts.prices, cards) + count(cards) * group
    return 10 * total / count(counts.unseen)


@kernel
def _outlook_on(
    state: State, counts: CardCounts, table: Table, numbers: Float64Array, slot: int
) -> _Outlook:
    """Work out the rough worths on a table, in two rows of `numbers` that `slot` chooses.

    A capture is taken to be the cards of its own rank, one further group and any builds.
    """
    groups, gains = numbers[2 * slot], numbers[2 * slot + 1]
    top = HIGH_ACE if state.rules.royal else TEN
    for value in range(_VALUES):
        groups[value], gains[value] = _NO_GROUP if value else 0, 0
    cards = table.loose
    while cards:  # from the lowest up, so that a group is of lower cards when its value is reached
        card, cards = lowest(cards), without_lowest(cards)
        card_worth, size = worth(state, counts.prices, 1 << card), pips(card)
        gains[size] = (gains[size] or max(0, groups[size])) + card_worth
        for value in range(top, size - 1, -1):
            groups[value] = max(groups[value], groups[value - size] + card_worth)
    for value in range(_VALUES):
        gains[value] = max(gains[value], groups[value])
    for index in range(state.build_count):
        build = state.builds[index]
        gains[build.value] += worth(state, counts.prices, build.cards & table.built)
    gains[table.new_value] += worth(state, counts.prices, table.new_build)
    return _Outlook(groups, gains)


@kernel
def _threat(state: State, counts: CardCounts, gains: Float64Array) -> float:
    """Return roughly the gain that seat 1 can expect from its best capture."""
    summed, squares, safe = 0.0, 0.0, 1.0
    for rank in range(RANKS):
        gain = gains[capture_value(state, 4 * rank)]
        if gain > 0:
            gain += counts.prices.card
            summed += counts.risks[rank] * gain
            squares += counts.risks[rank] * gain * gain
            safe *= 1 - counts.risks[rank]
    # The mean is weighted towards the greater gains, which are the ones that are chosen.
    return (1 - safe) * squares / summed if summed else 0.0


@kernel
def _best_gain(state: State, hand: Cards, gains: Float64Array) -> float:
    """Return the greatest of the `gains` that a card of `hand` would make."""
    best = 0.0
    while hand:
        best, hand = max(best, gains[capture_value(state, lowest(hand))]), without_lowest(hand)
    return best


@kernel
def _builds_with(
    state: State, counts: CardCounts, outlook: _Outlook, known: Cards, rank: int
) -> tuple[float, float, float]:
    """Return the worth of the builds that a card of this rank would allow, with 1 added to each.

    Returns:
        The best in which it is played, for a known card to capture; those for an unknown card,
        each weighted by its risk; and the best in which a known card is played, for it to capture.
    """
    top = HIGH_ACE if state.rules.royal else TEN
    to_known = to_unknown = to_it = 0.0
    for value in range(rank + 1, top + 1):
        built = _build_worth(state, counts, outlook, rank + 1, value)
        to_known = max(to_known, built * has(held_values(state, known), value))
        to_unknown += built * counts.risks[(value - 1) % RANKS]
    value = capture_value(state, 4 * rank)
    cards = known & cards_up_to(value) if value <= top else 0
    while cards:
        to_it = max(to_it, _build_worth(state, counts, outlook, pips(lowest(cards)), value))
        cards = without_lowest(cards)
    return to_known, to_unknown, to_it


@kernel
def _build_worth(
    state: State, counts: CardCounts, outlook: _Outlook, size: int, value: int
) -> float:
    """Return 1 plus the worth of a build of `value` with a card of `size` pips, or 0 for none."""
    joined = outlook.groups[value - size] if size < value or outlook.gains[value] else _NO_GROUP
    for index in range(state.build_count):
        build = state.builds[index]
        if build.value + size == value and not is_multiple(build):
            joined = max(joined, worth(state, counts.prices, build.cards))
    return 1 + joined + outlook.gains[value] if joined >= 0 else 0.0
