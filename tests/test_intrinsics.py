"""The vector instructions do what plain loops would, and touch nothing beside."""

import numpy as np
import pytest

from casino_env._jit import entry
from casino_env._jit.intrinsics import add_multi_hot, equal_bits, write_multi_hot
from casino_env.rules.cards import DECK, DECK_SIZE


@entry
def write_and_add(fresh, kept, cards, level):
    write_multi_hot(fresh, cards, level)
    add_multi_hot(kept, cards, level)


@entry
def bits_from(row, start, item):
    return equal_bits(row, start, item)


@pytest.mark.parametrize("cards", [0, 1, 1 << 51, 0x18001_8001_8000, DECK])
def test_a_multi_hot_encoding_sets_the_cards_and_no_neighbour(cards):
    fresh, kept = np.full((2, DECK_SIZE + 2), 7, np.float32)
    write_and_add(fresh[1:-1], kept[1:-1], cards, 0.25)
    members = [cards >> card & 1 for card in range(DECK_SIZE)]
    assert fresh.tolist() == [7, *np.where(members, 0.25, 0), 7]
    assert kept.tolist() == [7, *np.where(members, 0.25, 7), 7]


@pytest.mark.parametrize("start", [0, 1, 36])
@pytest.mark.parametrize(("kind", "length"), [(np.int8, 64), (np.int64, 8)])
def test_equal_bits_are_in_the_order_of_the_row(kind, length, start):
    items = np.array([0, 1, 2, np.iinfo(kind).min], kind)
    row = np.random.default_rng(start).choice(items, 100)
    for item in items.tolist():
        expected = sum(1 << bit for bit in range(length) if row[start + bit] == item)
        assert bits_from(row, start, item) % 2**64 == expected
