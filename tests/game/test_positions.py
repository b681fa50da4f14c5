"""Setting up positions, and their one-line form."""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from casino_env import Build, CasinoError, Game, Rules, encode
from casino_env.rules.options import as_rules
from tests.support.brute_force import DECK, pips
from tests.support.checks import check_cards, refused
from tests.support.games import (
    OTHER_DEALS,
    TABLES,
    actions_of,
    env_at,
    played_out,
    stock_of,
    turns_of,
)

SAMPLE = Path(__file__).parents[1] / "samples" / "position-v1.txt"
HANDS = ["7H 9C", "2D 5S"]
NINE = Build(9, "6C 3D", owner=0)


def test_the_stored_sample():
    game = Game.from_position(SAMPLE.read_text())
    assert game.position() + "\n" == SAMPLE.read_text()
    assert game.rules == Rules.preset("standard", sweeps=True)
    assert (game.hands, game.loose) == ((("7H", "9C"), ("2D", "5S")), ("3C", "TD"))
    assert (game.builds, game.turn, game.dealer, game.last_capturer) == ((NINE,), 0, 1, 1)
    assert (game.sweeps, game.scores, game.rounds_played) == ((0, 1), (12, 10), 2)
    assert (game.stock_size, game.seed) == (32, 5)


def test_unplaced_cards_fill_the_stock_and_then_the_dealers_pile():
    game = Game.setup(HANDS, "3C 4D", stock="KS AC")
    assert (game.turn, game.dealer, game.stock_size, game.last_capturer) == (0, 1, 40, 1)
    assert [len(pile) for pile in game.piles] == [0, 6]
    assert stock_of(game)[:2] == ["KS", "AC"]
    assert stock_of(game) != stock_of(Game.setup(HANDS, "3C 4D", stock="KS AC", seed=1))
    check_cards(game)


def test_a_smaller_stock_leaves_more_to_the_last_capturer():
    game = Game.setup(HANDS, "3C 4D", stock_size=0, last_capturer=0)
    assert (game.stock_size, [len(pile) for pile in game.piles]) == (0, [46, 0])


@pytest.mark.parametrize(
    ("hands", "given", "turn", "dealer"),
    [
        (HANDS, {"turn": 1}, 1, 0),
        (HANDS, {"dealer": 0}, 1, 0),
        (["7H", "2D 5S"], {}, 1, 1),
        (["7H 9C", "2D", "5S 6S"], {}, 2, 0),
        (["7H 9C", "2D", "5S 6S"], {"rules": "little"}, 0, 0),
    ],
)
def test_turn_and_dealer_follow_from_the_hands(hands, given, turn, dealer):
    game = Game.setup(hands, **given)
    assert (game.turn, game.dealer) == (turn, dealer)


def test_an_environment_goes_on_from_a_position():
    game = Game.setup(HANDS, "3C 4D", [NINE], scores=[20, 3])
    table = env_at(game)
    assert table.unwrapped.game.position() == game.position()
    list(actions_of(table))
    ended = table.unwrapped.game
    assert ended.over
    assert Game.from_record(ended.record()).position() == ended.position()


@pytest.mark.parametrize(("rules", "players"), TABLES + OTHER_DEALS, ids=str)
def test_every_position_of_a_game_reads_back(rules, players):
    rules = replace(as_rules(rules), max_rounds=2, sweeps=True, partnerships=players == 4)
    game = played_out(Game(rules, players, 3, "round" if players == 3 else "match"))
    for earlier in game.replay():
        again = Game.from_position(earlier.position())
        assert again.position() == earlier.position()
        assert (again.over, again.winners) == (earlier.over, earlier.winners)
        assert np.array_equal(*(encode(one.view(0))["observation"] for one in (again, earlier)))
    assert again.rounds[-1].points == game.rounds[-1].points


def test_a_position_plays_on_like_the_game_it_came_from():
    game = Game("standard", 3, seed=4)
    while game.rounds_played < 1 or game.stock_size > 12:
        game.play(game.legal_moves()[-1])
    again = Game.from_position(game.position())
    assert played_out(again).position() == played_out(game).position()


def random_setup(rng):
    preset, players = rng.choice(TABLES)
    rules, deck = Rules.preset(preset, max_rounds=1), rng.sample(DECK, 52)
    size = rng.randint(1, 4)
    hands = [[deck.pop() for _ in range(size - (rng.random() < 0.2))] for _ in range(players)]
    low = [card for card in deck if card[0] in "A2345"]
    builds = []
    for _ in range(rng.randint(1, 3)):
        cards = [low.pop(), low.pop()] if len(low) > 1 else ["AC", "AD"]
        builds.append(
            Build(sum(pips(card, rules) for card in cards), cards, rng.randrange(players))
        )
    return Game.setup(hands, low[: rng.randrange(4)], builds, rules=rules, seed=rng.randrange(99))


def test_whatever_is_accepted_can_be_played_and_sampled_to_the_end():
    rng, accepted = random.Random(0), Counter()
    for seed in range(400):
        try:
            game = random_setup(rng)
        except CasinoError:
            continue
        accepted[game.rules.duty] += 1
        for number, _ in enumerate(turns_of(game, seed)):
            if number < 3:
                check_cards(Game.from_position(game.view(1).sample_game(seed).position()))
        assert len(game.history) <= 48
        check_cards(Game.from_position(game.position()))
    assert min(accepted[duty] for duty in ("resolve", "keep", "none")) >= 5


ENDED = {"hands": ["", ""], "rounds_played": 1, "last_capturer": 0}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"hands": "7H 9C"}, "hands must be a list"),
        ({"hands": ["7H"]}, "players must be a whole number from 2 to 4"),
        ({"hands": ["7H 9C 8C 6C 5C", "2D"]}, "the hands can't have 5, 1 cards"),
        ({"hands": ["7H", "2D 5S"], "turn": 0}, "can't have 1, 2 cards with seat 0 to move"),
        ({"turn": 0, "dealer": 0}, "with seat 0 to move and seat 0 dealing"),
        ({"turn": 2}, "turn must be a whole number from 0 to 1"),
        ({"loose": "7H"}, "7H can't be in two places"),
        ({"stock": "2D"}, "2D can't be in two places"),
        ({"piles": ["AC 9C", ""]}, "9C can't be in two places"),
        ({"stock_size": 7}, "no stock fits"),
        ({"stock_size": 49}, "stock_size must be"),
        ({"rules": "draw", "stock": "AC"}, "no stock fits"),
        ({"builds": NINE}, "builds must be a list"),
        ({"builds": [Build(9, "6C 2C", 0)]}, "don't fall into groups of 9"),
        ({"builds": [Build(9, "6C 3D", 2)]}, "the owner of the build 9 [3D 6C] must be"),
        ({"builds": [Build(9, "6C 3D", 1)]}, "holds no card that takes it"),
        ({"builds": [Build(3, "3C 3D", 1)]}, "holds no card that takes it"),
        ({"builds": [Build(3, "AC 2C", 1)], "rules": "standard"}, "holds no card that takes it"),
        ({"builds": [NINE, Build(7, "4C 3C", 0)]}, "can't own two builds"),
        ({"piles": ["AC AD"]}, "give piles for each of the 2 seats"),
        ({"piles": ["AC", "AD AH"], "last_capturer": 1}, "the pile of seat 0 has one card"),
        (
            {"piles": ["AC AD AH AS KC KD KH KS", ""], "last_capturer": 1},
            "seat 1 can't have captured last",
        ),
        ({"sweeps": [0, 1]}, "under rules without sweeps"),
        ({"sweeps": [1, 0], "rules": Rules(sweeps=True)}, "with a pile of 0"),
        ({"played": ["7H", ""]}, "7H can't be played"),
        ({"played": ["AC AD AH", ""], "loose": "AC AD AH"}, "over 2 cards in this deal"),
        ({"scores": [21, 3]}, "seat 0 has won already"),
        ({"scores": [-1, 3]}, "a score must be"),
        ({"scores": [10**30, 10**30]}, "a score must be"),
        ({"scores": [1, 0], "episode": "round"}, "no scores until it ends"),
        ({"rounds_played": 100}, "from 0 to 99"),
        (
            {"hands": DECK[:4], "rules": Rules(partnerships=True), "scores": [1, 2, 3, 2]},
            "partners share a score",
        ),
        (ENDED, "the scores don't end the match"),
        (ENDED | {"scores": [0, 30]}, "a pile that scores 11 can't end on 0"),
        (ENDED | {"scores": [30, 0], "loose": "5C"}, "has taken the table"),
    ],
)
def test_an_impossible_position_is_refused(given, words):
    with refused(words):
        Game.setup(**{"hands": HANDS} | given)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcasino-position 1; hands 7H 9C / 2D 5S; loose TD; builds 9 [3D 6C] of seat 0\r\n",
        "CASINO-POSITION 1; HANDS 7H 9C / 2D 5S; LOOSE TD; BUILDS 9 [3D 6C] OF SEAT 0;",
        "\n# a note\n casino-position  1;loose: 10♦ ;builds=9[6c,3d] of seat 0;hands 9♣\t7♥/2d 5s",
    ],
)
def test_a_position_reads_the_same_however_it_was_typed(text):
    assert Game.from_position(text).position() == Game.setup(HANDS, "TD", [NINE]).position()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "expected the text of a position"),
        (" \n", "the position is empty"),
        ("hands 7H / 2D", "begins with 'casino-position 1'"),
        ("casino-position 2; hands 7H / 2D", "has version 2; upgrade"),
        ("casino-position 1; loose 7H", "needs hands"),
        ("casino-position 1; hand 7H / 2D", "did you mean 'hands'"),
        ("casino-position 1; hands 7H / 2D; turn 0; turn 1", "gives turn twice"),
        ("casino-position 1; hands 7H / 2D; turn first", "turn: expected a whole number"),
        ("casino-position 1; hands 7H / 2D; builds nine", "write a build like"),
        ("casino-position 1; hands 7H / 2D; rules classic name=x", "unknown rule option 'name'"),
        ("casino-position 1; hands 7H / 2D; rules classic draw=true draw=false", "given twice"),
        ("casino-position 1; hands 7H / 2D\nloose 3C", "line 2 follows it"),
        ("casino-position 1; seed " + "9" * 5000, "limit of 2,000 characters"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_position_is_refused(text, words):
    with refused(words):
        Game.from_position(text)
