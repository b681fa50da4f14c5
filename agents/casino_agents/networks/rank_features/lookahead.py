"""What may follow an action: a rival's reply with each rank, and then the mover's next turn."""

from typing import Any, NamedTuple

import numpy as np

from casino_agents.networks.rank_features.catches import (
    Table,
    best_capture,
    catch_of,
    gain_of,
    priced,
    values_on,
    without,
)
from casino_agents.networks.rank_features.position import (
    RACE,
    Outlook,
    mean_worth,
    record_of,
    write_races,
)
from casino_env.lowlevel import (
    BUILD,
    CAPTURE,
    FIRST_PICK,
    HIGH_ACE,
    NUMERALS,
    RANKS,
    TRAIL,
    Cards,
    State,
    Turn,
    Values,
    announced_value,
    capture_value,
    card_of,
    cards_with_pips,
    count,
    has,
    held_values,
    highest,
    kernel,
    kind_of,
    lowest,
    richest_after,
    subset_sums,
    total_pips,
    without_lowest,
)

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
