"""The points that a side has for certain, and those that are still to be won."""

from casino_env.lowlevel import (
    DECK,
    MOST_CARDS_POINTS,
    SPADES,
    Cards,
    State,
    States,
    certain_points,
    count,
    entry,
    kernel,
    side_pile,
    side_sweeps,
)


@entry
def points_in_a_round(states: States) -> int:
    """Under the rules of the first state, without ties or sweeps."""
    return _points(states[0], states[0].rules.deck, 0)


@kernel
def points_range(state: State, side: int) -> tuple[int, int]:
    """The fewest and the most points that one of two sides can end with, if it sweeps no more."""
    own, other = side_pile(state, side), side_pile(state, 1 - side)
    fewest = _points(state, own, state.rules.deck & ~own)
    most = _points(state, state.rules.deck & ~other, other)
    return fewest + side_sweeps(state, side), most + side_sweeps(state, side)


@kernel
def _points(state: State, own: Cards, other: Cards) -> int:
    spades_points: int = 0 if state.rules.spade_scoring else state.rules.spades_points
    return (
        certain_points(state, own)
        + MOST_CARDS_POINTS * _has_more(own, other, DECK)
        + spades_points * _has_more(own, other, SPADES)
    )


@kernel
def _has_more(own: Cards, other: Cards, kind: Cards) -> bool:
    return count(own & kind) > count(other & kind)
