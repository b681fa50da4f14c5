"""Lists of what the mover may do: the openings, and every whole move."""

from casino_env.jit import kernel, scratch
from casino_env.rules.actions import (
    FIRST_CAPTURE,
    FIRST_TRAIL,
    MAX_LEGAL_ACTIONS,
    TRAIL,
    build_action,
    kind_of,
)
from casino_env.rules.cards import (
    HIGH_ACE,
    Cards,
    Values,
    has,
    highest,
    lowest,
    pips,
    without_lowest,
)
from casino_env.rules.groups import MAX_DEPTH, group_values, groupable_cards
from casino_env.rules.holding import capture_value, held_values, may_trail
from casino_env.rules.legality import Terms, can_complete, terms_of, usable_cards
from casino_env.rules.state import Array, State, item_at

TOO_MANY = -1


@kernel
def list_openings(state: State, openings: Array) -> int:
    """Write the legal openings, card by card from the lowest, and return how many there are."""
    # Only a value that the table can make is worth putting to the rules.
    on_table = group_values(state.loose)
    for index in range(state.build_count):
        on_table |= 1 << state.builds[index].value
    can_trail = may_trail(state)
    hand = cards = state.hands[state.turn]
    found = 0
    while cards:
        card = lowest(cards)
        cards = without_lowest(cards)
        openings[found] = FIRST_TRAIL + card
        found += can_trail
        value = capture_value(state, card)
        if has(on_table, value):
            openings[found] = FIRST_CAPTURE + card
            found += _is_open(state, FIRST_CAPTURE + card)
        values = (on_table & ~1) << pips(card) | on_table & 1 << value
        values &= _values_in_reach(state, hand & ~(1 << card))
        while values:
            openings[found] = build_action(card, lowest(values))
            found += _is_open(state, build_action(card, lowest(values)))
            values = without_lowest(values)
    return found


@kernel
def _values_in_reach(state: State, hand: Cards) -> Values:
    """Every value that `hand` might let its player announce, and perhaps a few more."""
    values = held_values(state, hand)
    if state.rules.staged_builds and without_lowest(hand):
        while hand:
            values |= values >> pips(lowest(hand))
            hand = without_lowest(hand)
    return values & (2 << HIGH_ACE) - 1


@kernel
def _is_open(state: State, opening: int) -> bool:
    terms = terms_of(state, opening)
    return can_complete(state, terms, 0, usable_cards(terms))


@kernel
def candidate_cards(terms: Terms) -> Cards:
    """The usable cards, less the loose ones that lie in no group."""
    grouped = groupable_cards(terms.loose | terms.joining, terms.value)
    return terms.loose & grouped | terms.builds | terms.raisable


@kernel
def list_moves(state: State, openings: Array, tables: Array) -> int:
    """Write every legal move, and return how many there are, or TOO_MANY if they don't fit."""
    legal = scratch(MAX_LEGAL_ACTIONS)
    found = 0
    for opening in legal[: list_openings(state, legal)]:
        added = _list_tables(state, opening, tables[found:])
        if added == TOO_MANY:
            return TOO_MANY
        for _ in range(added):
            openings[found] = opening
            found += 1
    return found


@kernel
def _list_tables(state: State, opening: int, tables: Array) -> int:
    """Decide item by item, following only branches that hold a legal move.

    Leaving high cards out first keeps the sets small, and so reaches TOO_MANY quickly.
    """
    if kind_of(opening) == TRAIL:
        tables[:1] = 0
        return 1 if len(tables) else TOO_MANY
    terms = terms_of(state, opening)
    chosen_at, undecided_at = scratch(MAX_DEPTH), scratch(MAX_DEPTH)
    found, branches, chosen_at[0], undecided_at[0] = 0, 1, 0, candidate_cards(terms)
    while branches:
        branches -= 1
        chosen, undecided = chosen_at[branches], undecided_at[branches]
        if undecided == 0:
            if found == len(tables):
                return TOO_MANY
            tables[found] = chosen
            found += 1
            continue
        item = item_at(state, highest(undecided))
        for branch in (chosen | item, chosen):
            if can_complete(state, terms, branch, undecided & ~item):
                chosen_at[branches], undecided_at[branches] = branch, undecided & ~item
                branches += 1
    return found
