"""The short cuts in grouping cards agree with asking `can_group` about each card."""

import numpy as np
import pytest

from casino_env._jit import entry
from casino_env.rules.cards import HIGH_ACE, RANKS, set_of
from casino_env.rules.groups import can_group, groupable_cards, next_in_groups


@entry
def groupable(cards, value):
    return groupable_cards(cards, value)


@entry
def next_cards(needed, spare, value):
    return next_in_groups(needed, spare, value)


@entry
def grouped(needed, spare, value):
    return can_group(needed, spare, value)


def tables(value):
    """Yield some needed cards and some spare ones, none with more pips than `value`."""
    generator = np.random.default_rng(value)
    for _ in range(500):
        cards = generator.permutation(4 * min(value, RANKS)).tolist()
        needed, spare = generator.integers(7), generator.integers(11)
        yield set_of(cards[:needed]), cards[needed : needed + spare]


@pytest.mark.parametrize("value", range(1, HIGH_ACE + 1))
def test_the_groupable_cards_are_those_that_lie_in_a_group(value):
    for _, spare in tables(value):
        whole = set_of(spare)
        expected = [card for card in spare if grouped(1 << card, whole ^ 1 << card, value)]
        assert groupable(whole, value) == set_of(expected)


@pytest.mark.parametrize("value", range(1, HIGH_ACE))
def test_the_next_cards_are_those_that_higher_ones_complete(value):
    for needed, spare in tables(value):
        higher = {card: set_of(other for other in spare if other > card) for card in spare}
        expected = [card for card in spare if grouped(needed | 1 << card, higher[card], value)]
        assert next_cards(needed, set_of(spare), value) == set_of(expected)
