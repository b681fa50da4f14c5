"""The built-in features of positions and of their legal actions, which three networks read.

A position's features are counts by rank and the state of the races for points. An action's are what
it takes or builds, the table that it leaves, and what could be captured from that table. An action
stands for the richest move that is still possible after it.

Features are computed from a state that is rebuilt from what the mover sees. So no hidden card can
leak into them, and the mover always sits in seat 0. Any change to them needs a new
FEATURES_VERSION, since trained weights depend on every number.
"""

from typing import Any, NamedTuple

import numpy as np

from casino_env._jit import entry, kernel
from casino_env.arrays import (
    ByteArray,
    Float32Array,
    Float64Array,
    IntArray,
    MaskArray,
    RecordArray,
)
from casino_env.encoding.decoding import offer_actions, read_observation, states_for_reading
from casino_env.encoding.packed import PackedViews, unpack_view
from casino_env.encoding.turn import TURN, Turn, is_offered, picked_after, read_mask, richest_after
from casino_env.rules.actions import (
    BUILD,
    CAPTURE,
    FINISH,
    FIRST_PICK,
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    STOP,
    TRAIL,
    announced_value,
    card_of,
    kind_of,
)
from casino_env.rules.cards import (
    ACES,
    BIG_CASINO,
    DECK,
    DECK_SIZE,
    HIGH_ACE,
    LITTLE_CASINO,
    RANKS,
    SPADES,
    TEN,
    Cards,
    card_points,
    cards_with_pips,
    count,
    has,
    lowest,
    pips,
    total_pips,
    without_lowest,
)
from casino_env.rules.groups import group_values, groupable_cards
from casino_env.rules.legality import capture_value, held_values
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.play import banked_points, certain_points, side_pile
from casino_env.rules.state import (
    NOBODY,
    State,
    States,
    copy_records,
    is_multiple,
    most_at_stake,
    seat_after,
    side_count,
    side_of,
    stock_size,
    table_cards,
    undealt_count,
    unseen_cards,
)

FEATURES_VERSION = 1

_OURS, _THEIRS = range(2)
_SUITS = 4
# Roughly what one more card and one more spade are worth towards the majorities, in points.
_CARD_WORTH, _SPADE_WORTH = 0.2, 0.1

# A row of features is viewed as one of these records, which name its columns.
RANK_COUNTS = np.dtype(
    [
        ("ranks", np.float32, RANKS),
        ("spades", np.float32),
        ("big_casino", np.float32),
        ("little_casino", np.float32),
    ]
)
SIDE_TOTALS = np.dtype([("ours", np.float32), ("theirs", np.float32), ("lead", np.float32)])
MATCH = np.dtype([("scores", SIDE_TOTALS), ("needed", np.float32, 2)])
POSITION = np.dtype(
    [
        ("hand", RANK_COUNTS),
        ("loose", RANK_COUNTS),
        ("unseen", RANK_COUNTS),
        ("rivals_played", np.float32, RANKS),
        ("rivals_just_trailed", np.float32, RANKS),
        ("build_values", np.float32, (2, HIGH_ACE)),
        ("build_points", np.float32, 2),
        ("build_cards", np.float32, 2),
        ("cards", SIDE_TOTALS),
        ("spades", SIDE_TOTALS),
        ("points", SIDE_TOTALS),
        ("cards_clinched", np.float32),  # 1 if our side has over half, and -1 if another has
        ("spades_clinched", np.float32),
        ("hand_size", np.float32, MAX_HAND_SIZE),
        ("stock", np.float32),
        ("last_deal", np.float32),
        ("deal_before_last", np.float32),
        ("turns_to_dealer", np.float32),
        ("last_capture", np.float32),
        ("picking", np.float32),
        ("match", MATCH),  # last, so that it can be blanked for a network of single rounds
    ]
)
POSITION_SIZE = POSITION.itemsize // 4
MATCH_SIZE = MATCH.itemsize // 4

CARD_TOTALS = np.dtype([("cards", np.float32), ("points", np.float32), ("spades", np.float32)])
ACTION = np.dtype(
    [
        ("kind", np.float32, 3),
        ("rank", np.float32, RANKS),
        ("card_points", np.float32),
        ("card_is_spade", np.float32),
        ("twins_held", np.float32),  # other cards of the played card's rank
        ("twins_unseen", np.float32),
        ("picked", np.float32),
        ("ends_picking", np.float32),
        ("taken", CARD_TOTALS),
        ("built", CARD_TOTALS),
        ("left", CARD_TOTALS),
        ("uses_rivals_build", np.float32),
        ("clears_table", np.float32),
        ("build_is_multiple", np.float32),
        ("build_is_staged", np.float32),
        ("build_risk", np.float32),
        # What a rival could capture next, by the rank of the card that would do it.
        ("threats", np.float32, RANKS),
        ("threat_total", np.float32),
        ("threat_probability", np.float32),
        ("threat_worst", np.float32),
        # What the mover's remaining hand could capture next.
        ("prospects", np.float32),
        ("prospect_total", np.float32),
        ("prospect_best", np.float32),
        ("prospect_safe", np.float32),
    ]
)
ACTION_SIZE = ACTION.itemsize // 4


class Features(NamedTuple):
    """The features of a batch of positions, and of their legal actions, game by game."""

    positions: Float32Array
    """[games, POSITION_SIZE]."""
    actions: Float32Array
    """[legal, ACTION_SIZE]."""
    games: IntArray
    """[legal]: the game that each legal action belongs to."""
    ids: IntArray
    """[legal]: each legal action's id."""


def features_of_views(views: PackedViews) -> Features:
    """Compute the features of the positions that packed views show."""
    features = _blank_features(len(views.rows), views.legal_count())
    buffers = copy_records(views.blank), np.empty(1, TURN), np.empty(RANKS)
    _write_from_views(views.rows, *buffers, tuple(features))
    return features


def features_of_observations(observations: Float32Array, masks: MaskArray) -> Features:
    """Compute the features from observations and masks, which must have been checked."""
    masked = np.empty(len(masks), TURN)
    features = _blank_features(len(masks), _read_masks(masks, masked))
    buffers = states_for_reading(), np.empty(1, TURN), np.empty(RANKS)
    _write_from_observations(observations, masked, *buffers, tuple(features))
    return features


def _blank_features(games: int, legal: int) -> Features:
    positions = np.zeros((games, POSITION_SIZE), np.float32)
    actions = np.zeros((legal, ACTION_SIZE), np.float32)
    return Features(positions, actions, np.zeros(legal, np.int64), np.zeros(legal, np.int64))


@entry
def _read_masks(masks: MaskArray, turns: RecordArray) -> int:
    """List each mask's actions in the TURN record of its game, and return their total number."""
    legal = 0
    for game in range(len(masks)):
        turns[game].legal_count = read_mask(masks[game], turns[game].legal[:MAX_LEGAL_ACTIONS])
        legal += turns[game].legal_count
    return legal


@entry
def _write_from_views(
    views: ByteArray, states: States, turns: RecordArray, risks: Float64Array, out: Any
) -> None:
    state, turn = states[0], turns[0]
    row = 0
    for game in range(len(views)):
        unpack_view(views[game], state, turn)
        turn.legal_count = min(turn.legal_count, len(out[3]) - row)  # whatever a view claims
        _sort(turn.legal[: turn.legal_count])
        row = _write_game(state, turn, turn, risks, out, game, row)


@entry
def _write_from_observations(
    observations: Float32Array,
    masked: RecordArray,
    states: States,
    turns: RecordArray,
    risks: Float64Array,
    out: Any,
) -> None:
    state, turn = states[0], turns[0]
    row = 0
    for game in range(len(observations)):
        read_observation(observations[game], state, turn)
        if masked[game].legal_count:
            offer_actions(state, turn)
        row = _write_game(state, turn, masked[game], risks, out, game, row)


@kernel
def _write_game(
    state: State, turn: Turn, allowed: Turn, risks: Float64Array, out: Any, game: int, row: int
) -> int:
    """Write a position, and from `row` on the actions of `allowed`. Return the next free row."""
    positions, actions, games, ids = out
    write_position(state, turn, positions[game].view(POSITION)[0])
    write_risks(state, risks)
    for action in allowed.legal[: allowed.legal_count]:
        games[row], ids[row] = game, action
        if is_offered(turn, action):  # the rules can't be asked about any other
            _write_action(state, turn, action, risks, actions[row].view(ACTION)[0])
        row += 1
    return row


@kernel
def _sort(actions: IntArray) -> None:
    """Sort action ids in place, into the order of a mask. Numba's own sort would allocate."""
    for end in range(1, len(actions)):
        action, place = actions[end], end
        while place and actions[place - 1] > action:
            actions[place] = actions[place - 1]
            place -= 1
        actions[place] = action


# The features of a position


@kernel
def write_position(state: State, turn: Turn, position: Any) -> None:
    """Fill in a POSITION record that starts as zeros."""
    write_rank_counts(state.hands[0], 1.0, position.hand)
    write_rank_counts(state.loose, 1.0, position.loose)
    write_rank_counts(unseen_cards(state, 0), 1 / 3, position.unseen)
    rivals_played = 0
    for seat in range(1, state.players):
        rivals_played |= state.played[seat] if side_of(state, seat) else 0
    _count_ranks(rivals_played, 1.0, position.rivals_played)
    _count_ranks(rivals_played & state.played_last & state.loose, 1.0, position.rivals_just_trailed)
    for index in range(state.build_count):
        build = state.builds[index]
        whose = _THEIRS if side_of(state, build.owner) else _OURS
        position.build_values[whose, build.value - 1] += 1.5 if is_multiple(build) else 1.0
        position.build_points[whose] += card_points(build.cards)
        position.build_cards[whose] += count(build.cards) / 3
    _write_piles(state, position)
    position.hand_size[min(max(count(state.hands[0]), 1), MAX_HAND_SIZE) - 1] = 1
    position.stock = 2 * stock_size(state) / DECK_SIZE
    position.last_deal = stock_size(state) == 0
    # Not by `hand_size`, which an observation at the start of a deal may not tell.
    position.deal_before_last = 0 < stock_size(state) <= MAX_HAND_SIZE * state.players
    position.turns_to_dealer = seat_after(state, 0, state.dealer) / (state.players - 1)
    if state.last_capturer != NOBODY:
        position.last_capture = -1 if side_of(state, state.last_capturer) else 1
    position.picking = turn.opening != NO_OPENING
    if not state.single_round:
        _write_match(state, position.match)


@kernel
def _count_ranks(cards: Cards, weight: float, ranks: Float32Array) -> None:
    """Add `weight` to `ranks`, [13], for each of the cards."""
    for rank in range(RANKS):
        ranks[rank] += weight * count(cards & ACES << 4 * rank)


@kernel
def write_rank_counts(cards: Cards, weight: float, counts: Any) -> None:
    """Fill in a RANK_COUNTS record, in which each of the cards counts as `weight`."""
    _count_ranks(cards, weight, counts.ranks)
    counts.spades = count(cards & SPADES) * weight / 2
    counts.big_casino = cards & BIG_CASINO != 0
    counts.little_casino = cards & LITTLE_CASINO != 0


@kernel
def _write_side_totals(ours: int, theirs: int, scale: int, totals: Any) -> None:
    """Fill in a SIDE_TOTALS record, in units of `scale`."""
    totals.ours, totals.theirs = ours / scale, theirs / scale
    totals.lead = min(max(2 * (ours - theirs) / scale, -2.0), 2.0)


@kernel
def _write_piles(state: State, position: Any) -> None:
    """Write what our side has captured, against the best of the other sides."""
    their_cards = their_spades = their_points = 0
    for side in range(1, side_count(state)):
        their_cards = max(their_cards, count(side_pile(state, side)))
        their_spades = max(their_spades, count(side_pile(state, side) & SPADES))
        their_points = max(their_points, banked_points(state, side))
    cards, spades = count(side_pile(state, 0)), count(side_pile(state, 0) & SPADES)
    _write_side_totals(cards, their_cards, 16, position.cards)
    _write_side_totals(spades, their_spades, 6, position.spades)
    _write_side_totals(banked_points(state, 0), their_points, 6, position.points)
    half, half_of_spades = most_at_stake(state, 0, DECK) // 2, most_at_stake(state, 0, SPADES) // 2
    position.cards_clinched = (cards > half) - (their_cards > half)
    position.spades_clinched = (spades > half_of_spades) - (their_spades > half_of_spades)


@kernel
def _write_match(state: State, match: Any) -> None:
    target = int(state.rules.target)
    ours, theirs = state.scores[0] + banked_points(state, 0), 0
    for side in range(1, side_count(state)):
        theirs = max(theirs, state.scores[side] + banked_points(state, side))
    _write_side_totals(ours, theirs, target, match.scores)
    # Only the last third of the way is close enough to change how a round is played.
    match.needed[_OURS] = max(0.0, 3 * min(ours / target, 1.0) - 2)
    match.needed[_THEIRS] = max(0.0, 3 * min(theirs / target, 1.0) - 2)


# The features of an action


@kernel
def _write_action(
    state: State, turn: Turn, action: int, risks: Float64Array, features: Any
) -> None:
    """Fill in an ACTION record that starts as zeros."""
    opening = action if action < FIRST_PICK else turn.opening
    card, kind = card_of(opening), kind_of(opening)
    table = richest_after(state, turn, action)
    used = table | 1 << card
    hand = state.hands[0] & ~(1 << card)
    features.kind[kind] = features.rank[pips(card) - 1] = 1
    features.card_points = certain_points(state, 1 << card)
    features.card_is_spade = has(SPADES, card)
    features.twins_held = count(hand & cards_with_pips(pips(card)))
    features.twins_unseen = count(unseen_cards(state, 0) & cards_with_pips(pips(card))) / 2
    features.picked = count(picked_after(state, turn, action)) / 2
    features.ends_picking = (action == FINISH) - (action == STOP)
    for index in range(state.build_count):
        if state.builds[index].cards & table and side_of(state, state.builds[index].owner):
            features.uses_rivals_build = 1
    left = table_cards(state) & ~used if kind == CAPTURE else table_cards(state) | used
    _write_card_totals(state, left, features.left)
    features.clears_table = left == 0
    value = announced_value(opening)
    if kind == CAPTURE:
        _write_card_totals(state, used, features.taken)
    elif kind == BUILD:
        _write_card_totals(state, used, features.built)
        features.build_is_multiple = total_pips(used) != value
        features.build_is_staged = not has(held_values(state, hand), value)
        features.build_risk = risks[(value - 1) % RANKS]
    loose = state.loose | used if kind == TRAIL else state.loose & ~table
    _write_threats(state, hand, loose, used, value, risks, features)


@kernel
def _write_threats(
    state: State,
    hand: Cards,
    loose: Cards,
    used: Cards,
    built: int,
    risks: Float64Array,
    features: Any,
) -> None:
    """Write what each rank could capture after a move that `used` cards and `built` a value."""
    values = group_values(loose) | 1 << built
    for index in range(state.build_count):
        values |= 0 if state.builds[index].cards & used else 1 << state.builds[index].value
    all_safe, capturing_ranks = 1.0, 0
    # A set of ranks first, since a branch for each would be mispredicted half the time.
    for rank in range(RANKS):
        may_be_held = (risks[rank] != 0) | (hand & cards_with_pips(rank + 1) != 0)
        capturing_ranks |= (has(values, capture_value(state, 4 * rank)) & may_be_held) << rank
    while capturing_ranks:
        rank = lowest(capturing_ranks)
        capturing_ranks = without_lowest(capturing_ranks)
        value = capture_value(state, 4 * rank)
        holders = hand & cards_with_pips(rank + 1)
        capturable = capturable_cards(state, loose, used, value) | (used if value == built else 0)
        if capturable == 0:
            continue
        gain = rough_points(state, capturable)
        threat = risks[rank] * (gain + _CARD_WORTH)
        features.threats[rank] = threat
        features.threat_total += threat / 2
        features.threat_worst = max(features.threat_worst, threat)
        all_safe *= 1 - risks[rank]
        if holders:
            gain += rough_points(state, 1 << lowest(holders))
            features.prospects += 1 if without_lowest(holders) == 0 else 1.5
            features.prospect_total += gain / 2
            features.prospect_best = max(features.prospect_best, gain)
            features.prospect_safe = max(features.prospect_safe, gain * (1 - risks[rank]))
    features.threat_probability = 1 - all_safe


@kernel
def write_risks(state: State, risks: Float64Array) -> None:
    """Write each rank's risk into `risks`, [13]: the probability that a rival holds that rank.

    The rivals' hands are taken to be dealt at random from the unseen cards.
    """
    unseen, held = unseen_cards(state, 0), rivals_hand_size(state)
    unseen_count = count(unseen)
    absent = 1.0  # the probability that the rivals hold none of `copies` given cards
    for copies in range(_SUITS + 1):
        for rank in range(RANKS):
            has_so_many = count(unseen & cards_with_pips(rank + 1)) == copies
            risks[rank] = 1 - absent if has_so_many else risks[rank]
        absent *= max(unseen_count - held - copies, 0) / (unseen_count - copies)


@kernel
def rivals_hand_size(state: State) -> int:
    """Return how many cards the rivals hold in all when they next play."""
    held = 0
    for seat in range(1, state.players):
        held += count(state.hands[seat]) if side_of(state, seat) else 0
    # The last card of a deal faces fresh hands, unless it ends the round.
    to_come = count(unseen_cards(state, 0)) - undealt_count(state)
    return held or min(int(state.rules.hand_size), to_come)


@kernel
def rough_points(state: State, cards: Cards) -> float:
    """Return the cards' certain points, plus a share of those for most cards and most spades."""
    majorities = _CARD_WORTH * count(cards) + _SPADE_WORTH * count(cards & SPADES)
    return certain_points(state, cards) + majorities


@kernel
def _write_card_totals(state: State, cards: Cards, totals: Any) -> None:
    totals.cards = min(count(cards), 16) / 4
    totals.points = certain_points(state, cards)
    totals.spades = count(cards & SPADES) / 2


@kernel
def capturable_cards(state: State, loose: Cards, gone: Cards, value: int) -> Cards:
    """Return the loose cards that some capture of `value` takes, and its builds not yet `gone`."""
    if value > TEN and not state.rules.royal:
        return loose & cards_with_pips(value)
    capturable = groupable_cards(loose, value)
    for index in range(state.build_count):
        capturable |= state.builds[index].cards & ~gone if state.builds[index].value == value else 0
    return capturable
