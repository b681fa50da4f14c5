"""Which moves are legal.

A move is an opening (a hand card and what it does) and the set of table cards that it uses. A
crowded table has far too many moves to list. So `terms_of` turns the rule book into the `Terms` on
which one opening may use the table, and `can_complete` answers every question about legality from
those terms. Trails have no terms: `may_trail` decides them.
"""

from typing import NamedTuple

from casino_env._jit import kernel, scratch
from casino_env.arrays import IntArray
from casino_env.rules.actions import (
    CAPTURE,
    FIRST_CAPTURE,
    FIRST_TRAIL,
    MAX_LEGAL_ACTIONS,
    TRAIL,
    announced_value,
    build_action,
    card_of,
    kind_of,
)
from casino_env.rules.cards import (
    ACES,
    DECK_SIZE,
    HIGH_ACE,
    NUMERALS,
    TEN,
    Card,
    Cards,
    Values,
    cards_of_rank,
    cards_up_to,
    cards_with_pips,
    has,
    highest,
    lowest,
    pips,
    pips_among,
    richer,
    subset_sums,
    total_pips,
    without_lowest,
)
from casino_env.rules.groups import (
    MAX_DEPTH,
    can_group,
    group_values,
    groupable_cards,
    next_in_groups,
    richest_grouping,
)
from casino_env.rules.options import KEEP, MAX_HAND_SIZE, RESOLVE
from casino_env.rules.state import State, is_multiple, item_at

ANY_GROUPS, ONE_GROUP, ONE_ITEM = range(3)
"""How much of the table a move may use. An *item* is one loose card or one whole build."""
TOO_MANY = -1


class Terms(NamedTuple):
    """The terms on which one capture or build opening may use the table."""

    value: int  # what each group adds up to
    joining: Cards  # the hand card of a build: unless it raises, it must lie in a group
    loose: Cards  # loose cards that may be used
    builds: Cards  # builds that may be used as they are
    raisable: Cards  # builds that the hand card would raise to `value`; at most one may be used
    owed: Cards  # builds that must be used
    limit: int  # ANY_GROUPS, ONE_GROUP or ONE_ITEM


@kernel
def is_legal(state: State, opening: int, table: Cards) -> bool:
    """Return whether the mover may play `opening` with exactly the cards `table`."""
    if state.over or not has(state.hands[state.turn], card_of(opening)):
        return False
    if kind_of(opening) == TRAIL:
        return table == 0 and may_trail(state)
    for index in range(state.build_count):
        cards = state.builds[index].cards
        if table & cards and cards & ~table:
            return False
    return can_complete(state, terms_of(state, opening), table, 0)


@kernel
def terms_of(state: State, opening: int) -> Terms:
    """Return the terms of a capture or build opening whose card is in the mover's hand."""
    card = card_of(opening)
    rest = state.hands[state.turn] & ~(1 << card)
    if kind_of(opening) == CAPTURE:
        return _capture_terms(state, card, rest)
    return _build_terms(state, card, rest, announced_value(opening))


@kernel
def _capture_terms(state: State, card: Card, rest: Cards) -> Terms:
    """Return the terms of a capture with `card`, which leaves the hand `rest`."""
    value = capture_value(state, card)
    owed = owed_builds(state, held_values(state, rest)) if state.built else 0
    if is_face(state, card):
        limit = ANY_GROUPS if state.rules.multi_face_capture else ONE_ITEM
        return Terms(value, 0, state.loose & cards_with_pips(value), 0, 0, owed, limit)
    builds = 0
    for index in range(state.build_count):
        if state.builds[index].value == value:
            builds |= state.builds[index].cards
    return Terms(value, 0, state.loose & cards_up_to(value), builds, 0, owed, ANY_GROUPS)


@kernel
def _build_terms(state: State, card: Card, rest: Cards, value: int) -> Terms:
    """Return the terms of a build of `value` with `card`, which leaves the hand `rest`."""
    held = held_values(state, rest)
    owed = owed_builds(state, held)
    gap = value - pips(card)
    loose = state.loose & cards_up_to(value)
    builds = raisable = 0
    for index in range(state.build_count):
        build = state.builds[index]
        if build.value == value and (state.rules.extend_multiple or not is_multiple(build)):
            builds |= build.cards
        elif build.value == gap and not is_multiple(build):
            raisable |= build.cards
    limit = ANY_GROUPS
    if not has(held, value):
        if gap == 0 or not can_stage(state, rest, value):
            return Terms(value, 1 << card, 0, 0, 0, owed, limit)
        # Staging goes with the duty to resolve, so the mover's own builds are the owed ones.
        loose = 0 if owed else loose
        builds = 0
        raisable &= owed
        limit = ONE_GROUP
    if state.rules.two_item_builds:
        loose &= cards_with_pips(gap)
        builds = builds if capture_value(state, card) == value else 0
        limit = ONE_ITEM
    return Terms(value, 1 << card, loose, builds, raisable, owed, limit)


@kernel
def usable_cards(terms: Terms) -> Cards:
    """Return every table card that the terms allow a move to use."""
    return terms.loose | terms.builds | terms.raisable


@kernel
def _is_one_item(state: State, cards: Cards) -> bool:
    return item_at(state, lowest(cards)) == cards


@kernel
def can_complete(state: State, terms: Terms, chosen: Cards, undecided: Cards) -> bool:
    """Return whether a legal move uses all of `chosen`, and otherwise only cards of `undecided`.

    Both sets must consist of whole table items.
    """
    if terms.owed & ~(chosen | undecided):
        return False
    chosen |= terms.owed
    undecided &= usable_cards(terms) & ~chosen
    if chosen & ~usable_cards(terms):
        return False
    if terms.limit == ONE_ITEM:
        return _is_one_item(state, chosen) if chosen else undecided != 0
    if chosen == 0:
        return _can_begin(terms, undecided)
    needed, spare = chosen & terms.loose, undecided & terms.loose
    raised = chosen & terms.raisable
    if raised:
        return _is_one_item(state, raised) and can_group(needed, spare, terms.value)
    if undecided & terms.raisable and can_group(needed, spare, terms.value):
        return True
    return _can_join(terms, needed, spare)


@kernel
def next_items(state: State, terms: Terms, chosen: Cards, undecided: Cards) -> Cards:
    """Return the lowest card of each undecided item that a legal move can add next to `chosen`.

    That move uses no earlier item of `undecided`, whose items must all be usable.
    """
    only_sums = terms.limit == ANY_GROUPS and terms.value != HIGH_ACE
    if only_sums and not (terms.builds | terms.raisable | terms.owed):
        return next_in_groups(chosen | terms.joining, undecided, terms.value)
    found = 0
    while undecided:
        card = lowest(undecided)
        item = item_at(state, card)
        undecided &= ~item
        found |= can_complete(state, terms, chosen | item, undecided) << card
    return found


@kernel
def _can_join(terms: Terms, needed: Cards, spare: Cards) -> bool:
    """Return whether the hand card, all of `needed` and some of `spare` form the allowed groups."""
    if terms.limit == ONE_GROUP:
        short = terms.value - total_pips(needed | terms.joining)
        return short >= 0 and has(subset_sums(spare), short)
    return can_group(needed | terms.joining, spare, terms.value)


@kernel
def _can_begin(terms: Terms, undecided: Cards) -> bool:
    """Return whether a legal move uses some of `undecided`. It must use a table card."""
    values = group_values(undecided & terms.loose)
    short = terms.value - total_pips(terms.joining)
    if undecided & terms.raisable or (short > 0 and has(values, short)):
        return True
    high_ace = terms.value == HIGH_ACE and terms.joining & ACES != 0
    needs_no_loose_card = terms.joining == 0 or short == 0 or high_ace
    return needs_no_loose_card and (undecided & terms.builds != 0 or has(values, terms.value))


# What a hand holds, and what the owner of a build owes.


@kernel
def is_face(state: State, card: Card) -> bool:
    """Return whether `card` takes part in no sum. In Royal Casino every card takes part."""
    return pips(card) > TEN and not state.rules.royal


@kernel
def capture_value(state: State, card: Card) -> int:
    """Return the value that `card` captures from the hand: its pips, or 14 for a royal ace."""
    return HIGH_ACE if state.rules.royal and pips(card) == 1 else pips(card)


@kernel
def held_values(state: State, hand: Cards) -> Values:
    """Return the values of the builds that the cards of `hand` could capture."""
    values = pips_among(hand)
    if state.rules.royal:
        return values & ~(1 << 1) | has(values, 1) << HIGH_ACE
    return values & NUMERALS


@kernel
def can_stage(state: State, hand: Cards, value: int) -> bool:
    """Return whether some of `hand` could raise a build of `value` to another held card's value."""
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
    """Return the builds' cards that the duty makes a move use, if it leaves the values `held`."""
    owed = 0
    for index in range(state.build_count):
        build = state.builds[index]
        unbacked = state.rules.duty == KEEP and not has(held, build.value)
        if build.owner == state.turn and (state.rules.duty == RESOLVE or unbacked):
            owed |= build.cards
    return owed


@kernel
def may_trail(state: State) -> bool:
    """Return whether the mover may trail, which any duty to an own build forbids."""
    return owed_builds(state, 0) == 0


# The richest move of an opening: the one whose table cards have the greatest `cards.worth`.


@kernel
def richest_table(state: State, opening: int) -> Cards:
    """Return the table cards of the richest move that a legal opening can make."""
    if kind_of(opening) == TRAIL:
        return 0
    terms = terms_of(state, opening)
    return richest_completion(state, terms, 0, usable_cards(terms))


@kernel
def richest_completion(state: State, terms: Terms, chosen: Cards, undecided: Cards) -> Cards:
    """Return the table cards of the richest move that `can_complete` finds for these arguments."""
    chosen |= terms.owed
    undecided &= usable_cards(terms) & ~chosen
    if terms.limit == ONE_ITEM:
        return chosen or _richest_item(state, undecided)
    chosen |= undecided & terms.builds
    needed, spare = chosen & terms.loose, undecided & terms.loose
    raised = chosen & terms.raisable or _richest_item(state, undecided & terms.raisable)
    best = 0
    if raised and can_group(needed, spare, terms.value):
        best = chosen | raised | richest_grouping(needed, spare, terms.value, DECK_SIZE)
    if not chosen & terms.raisable and (not raised or _can_join(terms, needed, spare)):
        most_groups = 1 if terms.limit == ONE_GROUP else DECK_SIZE
        joined = richest_grouping(needed | terms.joining, spare, terms.value, most_groups)
        best = richer(best, chosen | joined)
    return best


@kernel
def _richest_item(state: State, cards: Cards) -> Cards:
    best = 0
    while cards:
        item = item_at(state, lowest(cards))
        best = richer(best, item)
        cards &= ~item
    return best


# Listing the legal openings, and every legal move.


@kernel
def list_openings(state: State, openings: IntArray) -> int:
    """Write the legal openings, from the lowest card up, and return how many there are.

    `openings` has the shape `[MAX_LEGAL_ACTIONS]`.
    """
    # The candidates are the captures and builds of a value that the table can make. Where
    # `is_plain` holds, every candidate is legal and `_has_legal_move` is skipped. So a rule option
    # that forbids some of them must be named in `is_plain`.
    # Each candidate is written first, and kept by adding to `found`, which spares a branch.
    on_table = _values_on_table(state)
    can_trail = may_trail(state)
    is_plain = not (state.built or state.rules.two_item_builds or state.rules.royal)
    hand = cards = state.hands[state.turn]
    in_hand = held_values(state, hand)
    found = 0
    while cards:
        card = lowest(cards)
        cards = without_lowest(cards)
        openings[found] = FIRST_TRAIL + card
        found += can_trail
        value = capture_value(state, card)
        rest = hand & ~(1 << card)
        openings[found] = FIRST_CAPTURE + card
        if is_plain:
            found += has(on_table, value)
        elif has(on_table, value):
            found += _has_legal_move(state, FIRST_CAPTURE + card)
        is_last_of_rank = rest & cards_of_rank(card) == 0
        held = in_hand & ~(is_last_of_rank << value)
        values = on_table << pips(card) & _announceable_values(state, rest, held)
        values |= on_table & held & 1 << value
        while values:
            openings[found] = build_action(card, lowest(values))
            found += is_plain or _has_legal_move(state, build_action(card, lowest(values)))
            values = without_lowest(values)
    return found


@kernel
def _values_on_table(state: State) -> Values:
    """Return the values of the builds, and of the groups among the loose cards."""
    values = group_values(state.loose) & ~1
    if not state.rules.royal:
        values = values & NUMERALS | pips_among(state.loose)
    for index in range(state.build_count):
        values |= 1 << state.builds[index].value
    return values


@kernel
def _announceable_values(state: State, hand: Cards, held: Values) -> Values:
    """Return every value that `hand` lets its player announce; with a royal ace, a few more."""
    if state.rules.staged_builds:
        # A fixed count needs no branch: the lowest of no cards has 17 pips, which adds nothing.
        for _ in range(MAX_HAND_SIZE - 1):
            held |= held >> pips(lowest(hand))
            hand = without_lowest(hand)
    return held


@kernel
def _has_legal_move(state: State, opening: int) -> bool:
    terms = terms_of(state, opening)
    return can_complete(state, terms, 0, usable_cards(terms))


@kernel
def candidate_cards(terms: Terms) -> Cards:
    """Return the usable cards, less the loose ones that lie in no group."""
    grouped = groupable_cards(terms.loose | terms.joining, terms.value)
    return terms.loose & grouped | terms.builds | terms.raisable


@kernel
def list_moves(state: State, openings: IntArray, tables: IntArray) -> int:
    """Write every legal move, and return how many there are, or TOO_MANY if they don't fit.

    Move `i` is `openings[i]` with the cards `tables[i]`. Both arrays have the shape `[capacity]`.
    """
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
def _list_tables(state: State, opening: int, tables: IntArray) -> int:
    """Write the table cards of each move of `opening`, and return their number or TOO_MANY.

    The search decides item by item, and follows only branches that hold a legal move. Leaving high
    cards out first keeps the sets small, and so reaches TOO_MANY quickly.
    """
    if kind_of(opening) == TRAIL:
        tables[:1] = 0
        return 1 if len(tables) else TOO_MANY
    terms = terms_of(state, opening)
    chosen_at, undecided_at = scratch(MAX_DEPTH), scratch(MAX_DEPTH)
    chosen_at[0], undecided_at[0] = 0, candidate_cards(terms)
    branches = 1
    found = 0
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
