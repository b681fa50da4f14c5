"""Which moves are legal.

`terms_of` turns the rule book into the terms on which one opening may use the table, and
`can_complete` answers every question about legality from those terms, without listing moves.
"""

from typing import NamedTuple

from casino_env.jit import kernel
from casino_env.rules.actions import CAPTURE, TRAIL, announced_value, card_of, kind_of
from casino_env.rules.cards import (
    ACES,
    DECK_SIZE,
    HIGH_ACE,
    Card,
    Cards,
    cards_up_to,
    cards_with_pips,
    has,
    lowest,
    pips,
    richer,
    subset_sums,
    total_pips,
)
from casino_env.rules.groups import can_group, group_values, richest_grouping
from casino_env.rules.holding import (
    can_stage,
    capture_value,
    held_values,
    is_face,
    may_trail,
    owed_builds,
)
from casino_env.rules.state import State, is_multiple, item_at

ANY_GROUPS, ONE_GROUP, ONE_ITEM = range(3)


class Terms(NamedTuple):
    """How one capture or build may use the table."""

    value: int  # what each group adds up to
    joining: Cards  # the hand card of a build: unless it raises, it must lie in a group
    loose: Cards  # loose cards that may be used
    builds: Cards  # builds that may be used as they are
    raisable: Cards  # builds that the hand card would raise to `value`; at most one may be used
    owed: Cards  # builds that must be used
    limit: int  # ANY_GROUPS, ONE_GROUP or ONE_ITEM


@kernel
def terms_of(state: State, opening: int) -> Terms:
    """The terms of a capture or build whose card is in the mover's hand."""
    card = card_of(opening)
    rest = state.hands[state.turn] & ~(1 << card)
    if kind_of(opening) == CAPTURE:
        return _capture_terms(state, card, rest)
    return _build_terms(state, card, rest, announced_value(opening))


@kernel
def _capture_terms(state: State, card: Card, rest: Cards) -> Terms:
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
        loose, builds, raisable, limit = (0 if owed else loose), 0, raisable & owed, ONE_GROUP
    if state.rules.two_item_builds:
        loose &= cards_with_pips(gap)
        builds = builds if capture_value(state, card) == value else 0
        limit = ONE_ITEM
    return Terms(value, 1 << card, loose, builds, raisable, owed, limit)


@kernel
def usable_cards(terms: Terms) -> Cards:
    return terms.loose | terms.builds | terms.raisable


@kernel
def _is_one_item(state: State, cards: Cards) -> bool:
    return item_at(state, lowest(cards)) == cards


@kernel
def can_complete(state: State, terms: Terms, chosen: Cards, undecided: Cards) -> bool:
    """Whether a legal move uses all of `chosen` and otherwise only cards from `undecided`.

    Both must consist of whole table items.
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
def _can_join(terms: Terms, needed: Cards, spare: Cards) -> bool:
    if terms.limit == ONE_GROUP:
        short = terms.value - total_pips(needed | terms.joining)
        return short >= 0 and has(subset_sums(spare), short)
    return can_group(needed | terms.joining, spare, terms.value)


@kernel
def _can_begin(terms: Terms, undecided: Cards) -> bool:
    """Whether a legal move uses some of `undecided`: it must use at least one table card."""
    values = group_values(undecided & terms.loose)
    short = terms.value - total_pips(terms.joining)
    if undecided & terms.raisable or (short > 0 and has(values, short)):
        return True
    high_ace = terms.value == HIGH_ACE and terms.joining & ACES != 0
    needs_no_loose_card = terms.joining == 0 or short == 0 or high_ace
    return needs_no_loose_card and (undecided & terms.builds != 0 or has(values, terms.value))


@kernel
def is_legal(state: State, opening: int, table: Cards) -> bool:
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
def richest_completion(state: State, terms: Terms, chosen: Cards, undecided: Cards) -> Cards:
    """The table cards of the richest move among those that `can_complete` has promised."""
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


@kernel
def richest_table(state: State, opening: int) -> Cards:
    """The table cards of the richest move that a legal opening can make."""
    if kind_of(opening) == TRAIL:
        return 0
    terms = terms_of(state, opening)
    return richest_completion(state, terms, 0, usable_cards(terms))
