import pytest

from casino_agents import make_agent
from casino_env import Build, Game
from tests.support.agents import mean_margin
from tests.support.brute_force import DECK


def choice(hands, loose, builds=(), **facts):
    game = Game.setup(hands, loose, builds, turn=0, episode="round", **facts)
    return str(make_agent("heuristic").choose(game.view(0)))


def test_beats_greedy():
    assert mean_margin(make_agent("heuristic"), make_agent("greedy"), 300) > 3.3


@pytest.mark.parametrize(
    ("unseen", "move"),
    [("QC QD QH", "4D builds 9 on 5C 9S"), ("9D 9H QH", "9C takes 9S")],
)
def test_builds_only_when_counting_cards_says_that_it_is_safe(unseen, move):
    stock = f"{unseen} KC KD KH KS JH"
    captured = [card for card in DECK if card not in f"9C 4D JC JD 5C 9S {stock}"]
    piles = [captured[::2], captured[1::2]]
    assert choice(["9C 4D", "JC JD"], "5C 9S", stock=stock, piles=piles, last_capturer=1) == move


def test_does_not_trail_a_card_that_would_expose_points():
    # The six would let a seven take the ace.
    assert choice(["6C KD", "JC JD"], "AS") == "KD trails"


def test_takes_an_opponents_build_rather_than_trail_an_ace():
    build = Build(8, "5C 3D", owner=1)
    assert choice(["8C AD", "8D JD"], "KH KS", [build]) == "8C takes 3D 5C"


def test_saves_a_sure_capture_for_the_last_turn():
    assert choice(["KC 4D", "JC"], "KD 9S 7S", stock_size=0, last_capturer=1) == "4D trails"
