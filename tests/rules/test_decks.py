"""The options `deck`, `hand_size` and `table_size`."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from casino_env import FULL_STATE, Build, Game, Rules, legal_moves
from tests.support.brute_force import DECK
from tests.support.checks import refused
from tests.support.games import actions_of, env_at, played_out, stock_of

EIGHT = "AH AS 2H 2S 3H 3S 4H 4S"


def test_the_small_presets():
    assert Rules.preset("micro") == Rules(deck=EIGHT[:17], hand_size=1, table_size=0)
    assert Rules.preset("tiny") == Rules(deck=EIGHT, hand_size=2, table_size=0)
    assert Rules.preset("mini") == Rules(deck=f"{EIGHT} 5H 5S", hand_size=2, table_size=2)


@pytest.mark.parametrize(
    "deck", ["AH AS 2H TS", "ts 2h as ah", "AHAS2H10S", "A♥, A♠, 2♥, 10♠", ["TS", "AS", "2H", "AH"]]
)
def test_a_deck_is_cards_in_any_order_and_spelling(deck):
    rules = Rules.preset("tiny", deck=deck)
    assert (rules.deck, str(rules)) == ("AH AS 2H TS", "tiny deck=AHAS2HTS")
    assert "\nrules tiny deck=AHAS2HTS\n" in Game(rules, seed=0).record()


def test_the_whole_deck_in_another_order_is_the_usual_game():
    assert Rules(deck=" ".join(reversed(DECK))) == Rules()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"deck": "AH AS 2H XX"}, "in the deck, unknown card 'XX'"),
        ({"deck": "AH AS 2H AH"}, "in the deck, AH is"),
        ({"deck": 8}, "in the deck, "),
        ({"deck": ""}, "a deck of 0 cards"),
        ({"hand_size": 0}, "from 1 to 4"),
        ({"hand_size": 5}, "from 1 to 4"),
        ({"table_size": -1}, "from 0 to 50"),
        ({"table_size": 1}, "a deck of 5, 9, 13,"),
        ({"table_size": 1}, "table_size of 0 or 4"),
        ({"deck": " ".join(DECK)}, "in at most 48 moves"),
    ],
)
def test_wrong_options(options, words):
    with refused(words):
        Rules.preset("tiny", **options)


def test_a_table_that_the_deck_does_not_fit_is_told_the_sizes_that_would():
    for words in "evenly to 3 players", "a deck of 6, 12,", "table_size of 2":
        with refused(words):
            Game("tiny", 3, seed=0)
    assert Game(Rules.preset("tiny", table_size=2), 3, seed=0).hand_sizes == (2, 2, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Game.setup(["AH KD", "2H 2S"], rules="tiny"),
        lambda: Game.setup(["AH AS", "2H 2S"], rules="tiny", stock="KD"),
        lambda: legal_moves("AH", "KD", rules="tiny"),
        lambda: Game.from_record(
            "casino-record 1\nrules tiny\nround 1\ndealer 0\nhands AH KD / 2H 2S"
        ),
    ],
)
def test_a_card_outside_the_deck_has_no_place(make):
    with refused("KD is not in the deck of these rules"):
        make()


def test_a_deck_with_spaces_in_rule_text_is_explained():
    with refused("write the deck with no spaces"):
        Game.from_record("casino-record 1\nrules tiny deck=AH AS 2H 2S")


def test_a_position_takes_its_other_cards_from_the_deck():
    game = Game.setup(["4H", "AS"], builds=[Build(4, "AH 3S", 0)], rules="tiny")
    assert (game.stock_size, game.view(0).unseen) == (4, ("AS", "2H", "2S", "3H", "4S"))


def test_cards_outside_the_deck_are_in_no_field():
    table, outside = env_at(Game("mini", seed=1)), [card not in f"{EIGHT} 5H 5S" for card in DECK]
    for _ in actions_of(table):
        state = table.state().view(FULL_STATE)[0]
        planes = [state[name] for name in FULL_STATE.names if state[name].shape[-1:] == (52,)]
        assert not np.vstack(planes)[:, outside].any()


def test_points_are_for_the_cards_that_are_there():
    """Most cards, most spades, two aces and the two of spades. Ties may leave some unpaid."""
    totals = {sum(played_out(Game("tiny", 2, seed, "round"), seed).scores) for seed in range(100)}
    assert max(totals) == 3 + 1 + 2 + 1


def test_every_order_of_a_small_deck_is_as_likely():
    rules = Rules.preset("micro", deck="AH AS 2H 2S")
    games = (Game(rules, seed=seed) for seed in range(1200))
    orders = Counter((*game.hands, *stock_of(game)) for game in games)
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 0.001
