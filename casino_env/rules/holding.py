"""What a hand holds, and what that lets its player announce."""

from casino_env.jit import kernel
from casino_env.rules.cards import (
    HIGH_ACE,
    TEN,
    Card,
    Cards,
    Values,
    has,
    lowest,
    pips,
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
    values = 0
    while hand:
        if not is_face(state, lowest(hand)):
            values |= 1 << capture_value(state, lowest(hand))
        hand = without_lowest(hand)
    return values


@kernel
def can_stage(state: State, hand: Cards, value: int) -> bool:
    """Whether some of `hand` would raise a build of `value` to the value of another card in it."""
    targets = hand if state.rules.staged_builds else 0
    while targets:
        target = lowest(targets)
        gap = capture_value(state, target) - value
        if gap > 0 and not is_face(state, target) and has(subset_sums(hand & ~(1 << target)), gap):
            return True
        targets = without_lowest(targets)
    return False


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
