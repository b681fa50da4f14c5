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
    NUMERALS,
    Cards,
    Values,
    cards_of_rank,
    has,
    highest,
    lowest,
    pips,
    pips_among,
    without_lowest,
)
from casino_env.rules.groups import MAX_DEPTH, group_values, groupable_cards
from casino_env.rules.holding import capture_value, held_values, may_trail
from casino_env.rules.legality import Terms, can_complete, terms_of, usable_cards
from casino_env.rules.options import MAX_HAND_SIZE
from casino_env.rules.state import Array, State, item_at

TOO_MANY = -1


@kernel
def list_openings(state: State, openings: Array) -> int:
    """Write the legal openings, card by card from the lowest, and return how many there are."""
    # Only a value that the table can make is worth putting to the rules. In a plain game with no
    # build on the table, they would accept every such opening, so they are not asked.
    on_table, can_trail = _values_on_table(state), may_trail(state)
    is_plain = not (state.built or state.rules.two_item_builds or state.rules.royal)
    hand = cards = state.hands[state.turn]
    found, in_hand = 0, held_values(state, hand)
    while cards:
        card = lowest(cards)
        cards = without_lowest(cards)
        openings[found] = FIRST_TRAIL + card
        found += can_trail
        value, rest = capture_value(state, card), hand & ~(1 << card)
        openings[found] = FIRST_CAPTURE + card
        if is_plain:
            found += has(on_table, value)
        elif has(on_table, value):
            found += _is_open(state, FIRST_CAPTURE + card)
        is_last_of_rank = rest & cards_of_rank(card) == 0
        held = in_hand & ~(is_last_of_rank << value)
        values = on_table << pips(card) & _values_in_reach(state, rest, held)
        values |= on_table & held & 1 << value
        while values:
            openings[found] = build_action(card, lowest(values))
            found += is_plain or _is_open(state, build_action(card, lowest(values)))
            values = without_lowest(values)
    return found


@kernel
def _values_on_table(state: State) -> Values:
    values = group_values(state.loose) & ~1
    if not state.rules.royal:
        values = values & NUMERALS | pips_among(state.loose)
    for index in range(state.build_count):
        values |= 1 << state.builds[index].value
    return values


@kernel
def _values_in_reach(state: State, hand: Cards, held: Values) -> Values:
    """Every value that `hand` lets its player announce, and with a royal ace a few more."""
    if state.rules.staged_builds:
        # A fixed count needs no branch: the lowest of no cards has 17 pips, which adds nothing.
        for _ in range(MAX_HAND_SIZE - 1):
            held |= held >> pips(lowest(hand))
            hand = without_lowest(hand)
    return held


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
