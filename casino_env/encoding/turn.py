"""How actions add up to a move: an opening, and then picks if several moves share that opening.

A *pick* adds one table item to the move. Items are picked in card order, so that each set of them
has one sequence of picks, and a pick that is forced is made at once. STOP ends the move with the
items picked so far, and FINISH with the richest set that is still possible.
"""

from math import ceil
from typing import Any, TypeAlias

import numpy as np

from casino_env._jit import kernel
from casino_env._jit.intrinsics import WORD_BITS, equal_bits
from casino_env.arrays import IntArray, MaskArray
from casino_env.rules.actions import (
    ACTION_COUNT,
    FINISH,
    FIRST_PICK,
    MAX_LEGAL_ACTIONS,
    NO_OPENING,
    STOP,
    TRAIL,
    kind_of,
)
from casino_env.rules.cards import HIGH_ACE, Cards, lowest, total_pips, without_lowest
from casino_env.rules.legality import (
    Terms,
    can_complete,
    candidate_cards,
    list_openings,
    next_items,
    richest_completion,
    terms_of,
    usable_cards,
)
from casino_env.rules.state import State, item_at

Turn: TypeAlias = Any
"""One TURN record: the move under way, and the actions that are legal next."""

UNFINISHED = -1

# The actions on offer are gone through in blocks. A turn seldom offers more than one block, whereas
# a branch on their exact number would be mispredicted at most turns.
_BLOCK = 8

MASK_WORDS = ceil(ACTION_COUNT / WORD_BITS)
_SPARE_BITS = MASK_WORDS * WORD_BITS - ACTION_COUNT

TURN = np.dtype(
    [
        ("opening", np.int64),  # of the move under way, or NO_OPENING
        ("picked", np.int64),  # the table cards that it uses so far
        ("legal_count", np.int64),
        ("legal", np.int64, MAX_LEGAL_ACTIONS),  # the first `legal_count` are on offer
    ]
)


@kernel
def begin_turn(state: State, turn: Turn) -> None:
    """Start the mover's turn, with the legal openings on offer."""
    turn.opening, turn.picked = NO_OPENING, 0
    turn.legal_count = list_openings(state, turn.legal[:])


@kernel
def take_action(state: State, turn: Turn, action: int, picks: bool) -> Cards:
    """Take an offered action, which changes `turn` and not the game.

    Returns:
        The table cards of the move that `turn.opening` now makes, or UNFINISHED if `turn` offers a
        further choice. Without `picks`, an opening always makes its richest move at once.
    """
    if action < FIRST_PICK:
        turn.opening = action
    if not picks or action >= STOP or kind_of(turn.opening) == TRAIL:
        return richest_after(state, turn, action)
    turn.picked = picked_after(state, turn, action)
    return offer_picks(state, turn)


@kernel
def offer_picks(state: State, turn: Turn) -> Cards:
    """Make the forced picks. Return the move's table cards, or offer a choice and UNFINISHED."""
    terms = terms_of(state, turn.opening)
    candidates = candidate_cards(terms)
    if _must_all_go(terms, candidates):
        return candidates
    while True:
        offers = next_items(state, terms, turn.picked, items_after(state, turn.picked, candidates))
        if offers == 0:
            return int(turn.picked)
        can_stop = turn.picked != 0 and can_complete(state, terms, turn.picked, 0)
        if can_stop or without_lowest(offers):
            _offer(turn, offers, can_stop)
            return UNFINISHED
        turn.picked |= item_at(state, lowest(offers))


@kernel
def _must_all_go(terms: Terms, candidates: Cards) -> bool:
    """Return whether the candidates are one card, all owed, or just one group, as in most moves."""
    if without_lowest(candidates) == 0 or candidates == terms.owed:
        return True
    needed = terms.value - total_pips(terms.joining) or terms.value
    only_sums = candidates & ~terms.loose == 0 and terms.value != HIGH_ACE
    return only_sums and total_pips(candidates) == needed


@kernel
def _offer(turn: Turn, picks: Cards, can_stop: bool) -> None:
    """Make the legal actions a pick for each card of `picks`, STOP if `can_stop`, and FINISH."""
    offered = 0
    while picks:
        turn.legal[offered] = FIRST_PICK + lowest(picks)
        offered += 1
        picks = without_lowest(picks)
    turn.legal[offered] = STOP
    turn.legal[offered + can_stop] = FINISH
    turn.legal_count = offered + can_stop + 1


@kernel
def is_offered(turn: Turn, action: int) -> bool:
    """Return whether `action` is legal at this point of the turn."""
    places = 0
    for start in range(0, turn.legal_count, _BLOCK):
        places |= equal_bits(turn.legal, start, action) << start
    return bool(lowest(places) < turn.legal_count)


@kernel
def items_after(state: State, picked: Cards, cards: Cards) -> Cards:
    """Return the items among `cards` that follow all picked ones, each by its lowest card."""
    while picked:
        passed = item_at(state, lowest(picked))
        picked &= ~passed
        while cards and lowest(cards) <= lowest(passed):
            cards &= ~item_at(state, lowest(cards))
    return cards


@kernel
def picked_after(state: State, turn: Turn, action: int) -> Cards:
    """Return the table cards that the move is bound to use once an offered `action` is taken."""
    if action < FIRST_PICK:
        return 0
    picked: Cards = turn.picked
    return picked | item_at(state, action - FIRST_PICK) if action < STOP else picked


@kernel
def richest_after(state: State, turn: Turn, action: int) -> Cards:
    """Return the table cards of the richest move that is possible after an offered `action`."""
    opening = action if action < FIRST_PICK else turn.opening
    picked = picked_after(state, turn, action)
    if action == STOP or kind_of(opening) == TRAIL:
        return picked
    terms = terms_of(state, opening)
    return richest_completion(state, terms, picked, items_after(state, picked, usable_cards(terms)))


@kernel
def next_action(state: State, turn: Turn, opening: int, table: Cards) -> int:
    """Return the next of the fewest actions that make a legal move, which `turn` has not left."""
    if turn.opening == NO_OPENING:
        return opening
    missing = table & ~turn.picked
    if not missing:
        return STOP
    return FINISH if richest_after(state, turn, FINISH) == table else FIRST_PICK + lowest(missing)


# Action masks.


@kernel
def write_mask(turn: Turn, mask: MaskArray) -> None:
    """Write the mask `[ACTION_COUNT]` of the actions on offer."""
    for action in range(ACTION_COUNT):  # a fixed length spares the call that a slice would make
        mask[action] = 0
    last = turn.legal_count - 1
    for start in range(0, turn.legal_count, _BLOCK):
        for index in range(_BLOCK):
            mask[turn.legal[min(start + index, last)]] = 1


@kernel
def mask_word(mask: MaskArray, index: int) -> int:
    """Return the `index`-th group of WORD_BITS entries of a contiguous mask, as a bit set."""
    start = WORD_BITS * index
    if index < MASK_WORDS - 1:
        return ~equal_bits(mask, start, 0)
    # The last word is read from further back, so as not to pass the end of the mask.
    word = ~equal_bits(mask, start - _SPARE_BITS, 0)
    return word >> _SPARE_BITS & ~(-1 << ACTION_COUNT - start)


@kernel
def read_mask(mask: MaskArray, actions: IntArray) -> int:
    """Write the ids that a contiguous mask allows into `actions`, as far as they fit.

    Returns:
        The number of ids written.
    """
    found = 0
    for index in range(MASK_WORDS):
        word = mask_word(mask, index)
        while word and found < len(actions):
            actions[found] = WORD_BITS * index + lowest(word)
            found += 1
            word = without_lowest(word)
    return found
