"""What a hand holds, and what that lets its player announce."""

from casino_env.jit import kernel
from casino_env.rules.cards import (
    HIGH_ACE,
    NUMERALS,
    TEN,
    Card,
    Cards,
    Values,
    has,
    pips,
    pips_among,
    subset_sums,
    without_lowest,
)
from casino_env.rules.options import KEEP, RESOLVE
from casino_env.rules.state import State


@kernel
def is_face(state: State, card: Card) -> bool:
    """Whether `card` takes part in no sum. In Royal Casino every card does."""
    return pips(card) > TEN and not state.rules.royal


@kernel
def capture_value(state: State, card: Card) -> int:
    return HIGH_ACE if state.rules.royal and pips(card) == 1 else pips(card)


@kernel
def held_values(state: State, hand: Cards) -> Values:
    values = pips_among(hand)
    if state.rules.royal:
        return values & ~(1 << 1) | has(values, 1) << HIGH_ACE
    return values & NUMERALS


@kernel
def can_stage(state: State, hand: Cards, value: int) -> bool:
    """Whether some of `hand` would raise a build of `value` to the value of another card in it."""
    if not state.rules.staged_builds:
        return False
    # A sum that has a card in it passes that card's value, unless the card is a royal ace.
    held = held_values(state, hand)
    if (subset_sums(hand) & ~1) << value & held & ~(1 << HIGH_ACE):
        return True
    gap = HIGH_ACE - value
    return has(held, HIGH_ACE) and gap > 0 and has(subset_sums(without_lowest(hand)), gap)


@kernel
def owed_builds(state: State, held: Values) -> Cards:
    """The cards of the builds that the owner's duty makes the mover use, if left with `held`."""
    owed = 0
    for index in range(state.build_count):
        build = state.builds[index]
        unbacked = state.rules.duty == KEEP and not has(held, build.value)
        if build.owner == state.turn and (state.rules.duty == RESOLVE or unbacked):
            owed |= build.cards
    return owed


@kernel
def may_trail(state: State) -> bool:
    return owed_builds(state, 0) == 0
