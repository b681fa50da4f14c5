"""What the scoring network knows of an action: what it takes, and the table that it leaves.

An action stands for the richest move that is still possible after it.
"""

from typing import Any

import numpy as np

from casino_env.lowlevel import (
    BUILD,
    CAPTURE,
    FINISH,
    FIRST_PICK,
    RANKS,
    SPADES,
    STOP,
    TEN,
    TRAIL,
    Cards,
    State,
    Turn,
    announced_value,
    capture_value,
    card_of,
    cards_with_pips,
    certain_points,
    count,
    group_values,
    groupable_cards,
    has,
    held_values,
    kernel,
    kind_of,
    lowest,
    picked_after,
    pips,
    richest_after,
    side_of,
    table_cards,
    total_pips,
    unseen_cards,
    without_lowest,
)

_CARD_WORTH, _SPADE_WORTH = 0.2, 0.1
_SUITS = 4

CARD_TOTALS = np.dtype([("cards", np.float32), ("points", np.float32), ("spades", np.float32)])
ACTION = np.dtype(
    [
        ("kind", np.float32, 3),
        ("rank", np.float32, RANKS),
        ("card_points", np.float32),
        ("card_is_spade", np.float32),
        ("twins_held", np.float32),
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
        ("threats", np.float32, RANKS),  # by the rank of the card that would capture
        ("threat_total", np.float32),
        ("threat_chance", np.float32),
        ("threat_worst", np.float32),
        ("prospects", np.float32),
        ("prospect_total", np.float32),
        ("prospect_best", np.float32),
        ("prospect_safe", np.float32),
    ]
)
ACTION_SIZE = ACTION.itemsize // 4


@kernel
def write_risks(state: State, risks: Any) -> None:
    """For each rank, the chance that a rival holds it, were their hands dealt at random."""
    unseen, held = unseen_cards(state, 0), 0
    for seat in range(1, state.players):
        held += count(state.hands[seat]) if side_of(state, seat) else 0
    # The last card of a deal faces fresh hands.
    held, pool = held or min(state.rules.hand_size, count(unseen)), count(unseen)
    absent = 1.0
    for copies in range(_SUITS + 1):
        for rank in range(RANKS):
            has_so_many = count(unseen & cards_with_pips(rank + 1)) == copies
            risks[rank] = 1 - absent if has_so_many else risks[rank]
        absent *= max(pool - held - copies, 0) / (pool - copies)


@kernel
def rough_points(state: State, cards: Cards) -> float:
    """Points, with a share of those for most cards and most spades."""
    majorities = _CARD_WORTH * count(cards) + _SPADE_WORTH * count(cards & SPADES)
    return certain_points(state, cards) + majorities


@kernel
def _write_card_totals(state: State, cards: Cards, totals: Any) -> None:
    totals.cards = min(count(cards), 16) / 4
    totals.points = certain_points(state, cards)
    totals.spades = count(cards & SPADES) / 2


@kernel
def write_action(state: State, turn: Turn, action: int, risks: Any, features: Any) -> None:
    """Fill in an ACTION record that starts as zeros."""
    opening = action if action < FIRST_PICK else turn.opening
    table, card, kind = richest_after(state, turn, action), card_of(opening), kind_of(opening)
    hand, used = state.hands[0] & ~(1 << card), table | 1 << card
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
    _write_outlook(state, hand, loose, used, value, risks, features)


@kernel
def _write_outlook(
    state: State, hand: Cards, loose: Cards, used: Cards, built: int, risks: Any, features: Any
) -> None:
    """What each rank could capture next, after a move that `used` cards and `built` a value."""
    values = group_values(loose) | 1 << built
    for index in range(state.build_count):
        values |= 0 if state.builds[index].cards & used else 1 << state.builds[index].value
    all_safe, able = 1.0, 0
    # A set of ranks first, since a branch for each would be mispredicted half the time.
    for rank in range(RANKS):
        may_be_held = (risks[rank] != 0) | (hand & cards_with_pips(rank + 1) != 0)
        able |= (has(values, capture_value(state, 4 * rank)) & may_be_held) << rank
    while able:
        rank, able = lowest(able), without_lowest(able)
        value, holders = capture_value(state, 4 * rank), hand & cards_with_pips(rank + 1)
        reach = within_reach(state, loose, used, value) | (used if value == built else 0)
        if reach == 0:
            continue
        gain = rough_points(state, reach)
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
    features.threat_chance = 1 - all_safe


@kernel
def within_reach(state: State, loose: Cards, gone: Cards, value: int) -> Cards:
    """The loose cards that some capture of `value` takes, and its builds that are not `gone`."""
    if value > TEN and not state.rules.royal:
        return loose & cards_with_pips(value)
    reach = groupable_cards(loose, value)
    for index in range(state.build_count):
        reach |= state.builds[index].cards & ~gone if state.builds[index].value == value else 0
    return reach
