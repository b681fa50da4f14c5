"""Splitting cards into disjoint groups that each add up to one value, as captures and builds need.

Suits don't matter to a sum, so the searches run on *tallies*: integers with one hexadecimal digit
a rank, which counts the cards of that rank. A *shape* is the tally of one group.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from casino_env._jit import kernel, scratch
from casino_env.rules.cards import (
    ACES,
    BIG_CASINO,
    DECK_SIZE,
    HIGH_ACE,
    RANKS,
    TEN,
    Cards,
    cards_with_pips,
    count,
    has,
    highest,
    lowest,
    pips,
    richer,
    subset_sums,
    total_pips,
    without_lowest,
)
from casino_env.rules.rng import scramble

Tally: TypeAlias = int

IMPOSSIBLE = -1
EXACT_UP_TO = 17
"""`richest_grouping` is exact for this many cards: 16 loose ones and the hand card."""

MAX_DEPTH = DECK_SIZE + 1
"""A search that places a card or more at each level needs no deeper stack."""

_GUARD_BITS = 0x8888888888888  # the top bit of each digit, which no count of four cards sets
_DEAD_END_BITS = 13
_DEAD_ENDS = 1 << _DEAD_END_BITS  # the size of the hash table of failed searches


def _shapes(total: int, top: int = RANKS) -> Iterator[Tally]:
    """Yield every way to make `total` from cards of at most `top` pips, the highest cards first."""
    if total == 0:
        yield 0
    elif top > 0:
        for copies in range(min(4, total // top), -1, -1):
            for rest in _shapes(total - copies * top, top - 1):
                yield rest + (copies << 4 * (top - 1))


# The shapes of value v are _SHAPES[_FIRST_SHAPE[v] : _FIRST_SHAPE[v + 1]]. _SHAPE_ROWS[v] has the
# same ones, padded with zeros.
_LONE_ACE = 1
_SHAPES_BY_VALUE = [[], *(list(_shapes(value)) for value in range(1, HIGH_ACE + 1))]
_SHAPES_BY_VALUE[HIGH_ACE].append(_LONE_ACE)
_SHAPES = np.array([shape for shapes in _SHAPES_BY_VALUE for shape in shapes], np.int64)
_FIRST_SHAPE = np.cumsum([0, *map(len, _SHAPES_BY_VALUE)], dtype=np.int64)
_MAX_SHAPES = max(map(len, _SHAPES_BY_VALUE))
_SHAPE_ROWS = np.array([row + [0] * (_MAX_SHAPES - len(row)) for row in _SHAPES_BY_VALUE], np.int64)
_NUMERAL_SHAPES = 40  # no value up to ten has more shapes


@kernel
def tally(cards: Cards) -> Tally:
    """Return the number of cards of each rank, one hexadecimal digit a rank."""
    # A population count that stops at four bits: add neighbouring bits, then neighbouring pairs.
    pairs = cards - (cards >> 1 & 0x5555555555555)
    return (pairs & 0x3333333333333) + (pairs >> 2 & 0x3333333333333)


@kernel
def _contains(whole: Tally, part: Tally) -> bool:
    # A digit borrows from its guard bit exactly when `part` has more of that rank.
    return ~((whole | _GUARD_BITS) - part) & _GUARD_BITS == 0


@kernel
def _excess(one: Tally, other: Tally) -> Tally:
    """Return how many more cards of each rank `one` has than `other`, or zero if it has fewer."""
    difference = (one | _GUARD_BITS) - other
    # A guard bit that survived, less one, masks the three bits of its own digit.
    survivors = difference & _GUARD_BITS
    return difference & (survivors - (survivors >> 3))


@kernel
def group_values(cards: Cards) -> int:
    """Return the values of the groups among `cards`, and zero. A lone ace makes 14 too."""
    return subset_sums(cards) | (1 << HIGH_ACE if cards & ACES else 0)


@kernel
def groupable_cards(cards: Cards, value: int) -> Cards:
    """Return the cards of a set that lie in some group of `value` within that set."""
    # Rows end in empty shapes, so that all numerals can share one length, which needs no branch.
    # A face card alone is the first shape of its value, so only Royal Casino needs the later ones.
    ranks = _shapes_within(tally(cards), value, 0, _NUMERAL_SHAPES)
    if (value > TEN) & (cards & ~cards_with_pips(value) != 0):
        ranks |= _shapes_within(tally(cards), value, _NUMERAL_SHAPES, _MAX_SHAPES)
    # Gather each digit into its lowest bit; times 15 spreads that bit over the four suits.
    return cards & ((ranks | ranks >> 1 | ranks >> 2) & 0x1111111111111) * 15


@kernel
def _shapes_within(whole: Tally, value: int, first: int, end: int) -> int:
    """Return the bitwise or of those of `_SHAPE_ROWS[value, first:end]` that `whole` contains."""
    ranks = 0
    for index in range(first, end):
        shape = _SHAPE_ROWS[value, index]
        ranks |= shape if _contains(whole, shape) else 0
    return ranks


@kernel
def can_group(needed: Cards, spare: Cards, value: int) -> bool:
    """Return whether all of `needed`, with any of `spare`, fall into groups of `value`."""
    if value == HIGH_ACE:
        # An ace that no sum needs is a group by itself.
        spare |= needed & ACES
        needed &= ~ACES
    short = value - total_pips(needed)
    if needed == 0 or (short >= 0 and has(subset_sums(spare), short)):
        return True
    if count(needed) == 1 or not _can_round_up(-short, spare, value):
        return False
    return _left_after_grouping(needed, spare, value) != IMPOSSIBLE


@kernel
def next_in_groups(needed: Cards, spare: Cards, value: int) -> Cards:
    """Return each card of `spare` that can be grouped with `needed` and some higher spare cards.

    `value` is below HIGH_ACE. One pass from the highest card down settles most cards without a call
    of `can_group`.
    """
    # Bit n says that a card of n pips, with some of the cards passed so far, makes the right total:
    # in `one_group` to fill a single group, which is enough, and in `any_groups` for a multiple of
    # `value`, which is necessary. Four cards need at most four groups.
    total = total_pips(needed)
    one_group = 1 << (value - total or value) if total <= value else 0
    multiples = 1 << value | 1 << 2 * value | 1 << 3 * value | 1 << 4 * value
    any_groups = multiples >> total if count(needed) < 4 else -1
    found = passed = 0
    while spare:
        card = highest(spare)
        spare ^= 1 << card
        fits = has(one_group, pips(card))
        if needed and not fits and has(any_groups, pips(card)):
            fits = can_group(needed | 1 << card, passed, value)
        found |= fits << card
        passed |= 1 << card
        one_group |= one_group >> pips(card)
        any_groups |= any_groups >> pips(card)
    return found


@kernel
def _can_round_up(total: int, spare: Cards, value: int) -> bool:
    """Return whether some of `spare` bring `total` to a multiple of `value`."""
    remainders = 1 << total % value
    while spare:
        # As in `subset_sums`, but sums that pass `value` wrap around.
        remainders |= remainders << pips(lowest(spare))
        remainders = (remainders | remainders >> value) & (1 << value) - 1
        spare = without_lowest(spare)
    return has(remainders, 0)


@kernel
def _left_after_grouping(needed: Cards, spare: Cards, value: int) -> Tally:
    """Return the cards left over by one way of grouping all of `needed`, or IMPOSSIBLE.

    This is a depth-first search that places the highest needed card first, and remembers dead ends.
    """
    left, next_shape, dead_ends = scratch(MAX_DEPTH), scratch(MAX_DEPTH), scratch(_DEAD_ENDS)
    slots = 1 << min(count(needed), _DEAD_END_BITS)
    for slot in range(slots):
        dead_ends[slot] = IMPOSSIBLE
    may_stay = tally(spare)
    depth = 0
    left[0], next_shape[0] = tally(needed | spare), _FIRST_SHAPE[value]
    while depth >= 0:
        unplaced = _excess(left[depth], may_stay)
        if unplaced == 0:
            return int(left[depth])
        top_rank = cards_with_pips(pips(highest(unplaced)))
        for index in range(next_shape[depth], _FIRST_SHAPE[value + 1]):
            if _SHAPES[index] & top_rank and _contains(left[depth], _SHAPES[index]):
                rest = left[depth] - _SHAPES[index]
                if dead_ends[scramble(rest) & slots - 1] != rest:
                    next_shape[depth] = index + 1
                    depth += 1
                    left[depth], next_shape[depth] = rest, _FIRST_SHAPE[value]
                    break
        else:
            dead_ends[scramble(left[depth]) & slots - 1] = left[depth]
            depth -= 1
    return IMPOSSIBLE


@kernel
def _richest_suits(cards: Cards, wanted: Tally) -> Cards:
    """Return the richest subset of `cards` that has the tally `wanted`."""
    chosen = 0
    while wanted:
        number = pips(lowest(wanted))
        choice = cards & cards_with_pips(number) & ~chosen
        # The ten of diamonds comes first, and then spades, which are the highest suit.
        chosen |= choice & BIG_CASINO or 1 << highest(choice)
        wanted -= 1 << 4 * (number - 1)
    return chosen


@kernel
def richest_grouping(needed: Cards, spare: Cards, value: int, most_groups: int) -> Cards:
    """Return the richest subset of `spare` that falls into groups of `value` with all of `needed`.

    Sets are compared by `cards.richer`, and make at most `most_groups` groups. Some way of grouping
    `needed` must exist. Above EXACT_UP_TO cards the result is only maximal: no group can be added.
    """
    if most_groups > 1 and count(needed | spare) > EXACT_UP_TO:
        return _maximal_grouping(needed, spare, value)
    whole, owed = tally(needed | spare), tally(needed)
    shapes = scratch(_MAX_SHAPES)
    fitting = 0
    for index in range(_FIRST_SHAPE[value], _FIRST_SHAPE[value + 1]):
        shapes[fitting] = _SHAPES[index]
        fitting += _contains(whole, _SHAPES[index])
    # Visit each collection of shapes once, by never going back to an earlier shape.
    used, next_shape = scratch(MAX_DEPTH), scratch(MAX_DEPTH)
    used[0] = next_shape[0] = 0
    best = depth = 0
    while depth >= 0:
        index = next_shape[depth]
        if index == fitting or depth == most_groups:
            depth -= 1
            continue
        next_shape[depth] += 1
        if _contains(whole - used[depth], shapes[index]):
            depth += 1
            used[depth], next_shape[depth] = used[depth - 1] + shapes[index], index
            if _contains(used[depth], owed):
                best = richer(best, _richest_suits(spare, used[depth] - owed))
    return best


@kernel
def _maximal_grouping(needed: Cards, spare: Cards, value: int) -> Cards:
    """Return a subset of `spare` to which no group can be added. Low cards are tried first."""
    left = _left_after_grouping(needed, spare, value)
    for index in range(_FIRST_SHAPE[value + 1] - 1, _FIRST_SHAPE[value] - 1, -1):
        while _contains(left, _SHAPES[index]):
            left -= _SHAPES[index]
    return _richest_suits(spare, tally(spare) - left)
