"""The points of a round, and who wins a match."""

from casino_env.jit import kernel
from casino_env.rules.cards import (
    ACES,
    BIG_CASINO,
    DECK,
    JACK_OF_SPADES,
    LITTLE_CASINO,
    SPADES,
    Cards,
    card_points,
    count,
)
from casino_env.rules.state import NOBODY, State, side_count, side_of

SOURCES = ("cards", "spades", "big_casino", "little_casino", "aces", "sweeps")
MOST_CARDS_POINTS = 3


@kernel
def side_pile(state: State, seat: int) -> Cards:
    pile: Cards = state.piles[seat]
    return pile | state.piles[seat ^ 2] if state.rules.partnerships else pile


@kernel
def side_sweeps(state: State, seat: int) -> int:
    sweeps: int = state.sweeps[seat]
    return sweeps + state.sweeps[seat ^ 2] if state.rules.partnerships else sweeps


@kernel
def _has_most(state: State, seat: int, kind: Cards) -> bool:
    own = count(side_pile(state, seat) & kind)
    for side in range(side_count(state)):
        if side != side_of(state, seat) and count(side_pile(state, side) & kind) >= own:
            return False
    return True


@kernel
def _single_spade_points(state: State, cards: Cards) -> int:
    """Under spade scoring the two of spades has its second point as Little Casino."""
    return count(cards & SPADES) + count(cards & JACK_OF_SPADES) if state.rules.spade_scoring else 0


@kernel
def certain_points(state: State, cards: Cards) -> int:
    """What `cards` score whatever else is captured."""
    return card_points(cards) + _single_spade_points(state, cards)


@kernel
def points_by_source(state: State, seat: int) -> tuple[int, int, int, int, int, int]:
    """The points of `seat`'s side as the piles stand, in the order of SOURCES."""
    pile = side_pile(state, seat)
    most_spades = not state.rules.spade_scoring and _has_most(state, seat, SPADES)
    return (
        MOST_CARDS_POINTS * _has_most(state, seat, DECK),
        state.rules.spades_points * most_spades + _single_spade_points(state, pile),
        card_points(pile & BIG_CASINO),
        card_points(pile & LITTLE_CASINO),
        card_points(pile & ACES),
        side_sweeps(state, seat),
    )


@kernel
def round_points(state: State, seat: int) -> int:
    total = 0
    for points in points_by_source(state, seat):
        total += points
    return total


@kernel
def top_score(state: State) -> int:
    top = 0
    for side in range(side_count(state)):
        top = max(top, state.scores[side])
    return top


@kernel
def sides_on_top(state: State) -> int:
    top, level = top_score(state), 0
    for side in range(side_count(state)):
        level += state.scores[side] == top
    return level


@kernel
def winning_side(state: State) -> int:
    """The side that the scores make the winner of the episode, or NOBODY."""
    top = top_score(state)
    if sides_on_top(state) == 1 and (state.single_round or top >= state.rules.target):
        for side in range(side_count(state)):
            if state.scores[side] == top:
                return side
    return NOBODY


@kernel
def is_winner(state: State, seat: int) -> bool:
    return bool(state.over) and winning_side(state) == side_of(state, seat)


@kernel
def is_truncated(state: State) -> bool:
    """Whether `max_rounds` stopped the match."""
    return bool(state.over) and not state.single_round and winning_side(state) == NOBODY
