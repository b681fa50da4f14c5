"""The compact prompt is short, numbers moves as the full one does, and neither shows a secret."""

import re

import pytest

from casino_agents import TextAgent, evaluate, parse_reply
from casino_env import Build, CasinoError, Game, Move, Rules
from tests.support.views import movers_views

FULL, COMPACT = TextAgent(str), TextAgent(str, compact=True)
CROWDED = "AC AD AH 2C 2D 2H 3C 3D 3H 4C 4D 4H 5C 5D 6C 7C"


def listed(prompt):
    return dict(re.findall(r"^(\d+)\. (.*)", prompt, re.MULTILINE))


def test_the_compact_prompt_has_the_position_in_brief():
    game = Game.setup(
        ["7H 9C", "2D 5S"],
        "3C 4D",
        [Build(5, "4C AD", owner=1)],
        piles=["2S 2C 8S", "KD KH"],
        scores=[3, 8],
        last_capturer=1,
        stock_size=32,
    )
    assert COMPACT.prompt(game.view(0)).splitlines() == [
        "You are playing the card game Casino.",
        "Cards taken: you 3, opponent 9",
        "Spades taken: you 2, opponent 1",
        "Last capture: opponent",
        "Cards to deal: 32",
        "Table: 3C 4D",
        "Build of 5 by opponent: AD 4C",
        "Your hand: 7H 9C",
        *(f"{number}. {move}" for number, move in enumerate(game.legal_moves(), 1)),
        'Reply with "Answer:" and a number.',
    ]


def test_the_compact_prompt_of_a_match_is_that_of_a_single_round():
    match, single = (Game(seed=3, episode=episode) for episode in ("match", "round"))
    assert COMPACT.prompt(match.view(match.turn)) == COMPACT.prompt(single.view(single.turn))


def test_each_side_is_counted_from_the_movers_in_the_order_of_play():
    hands, piles = ["7H", "2D", "9C", "KS"], ["AS", "2S 2C", "3S 3C 3D", "4S 4C 4D 4H"]
    for rules, counts in [
        (Rules(), "you 2, opponents 3 4 39"),
        (Rules(counterclockwise=True), "you 2, opponents 39 4 3"),
        (Rules(partnerships=True), "you 6, opponent 42"),
    ]:
        game = Game.setup(hands, piles=piles, rules=rules, turn=1, stock_size=0)
        assert f"Cards taken: {counts}\n" in COMPACT.prompt(game.view(1))


def test_a_number_means_the_same_move_in_both_prompts_and_to_the_parser():
    cut_short = 0
    for view in [*movers_views(3), Game.setup(["TS 9S", "KH KS"], CROWDED).view(0)]:
        prompt, every = COMPACT.prompt(view), listed(FULL.prompt(view))
        assert listed(prompt).items() <= every.items()
        number, move = listed(prompt).popitem()
        assert parse_reply(number, view) == Move.parse(move)
        is_whole = len(listed(prompt)) == len(view.legal_moves())
        assert prompt.endswith("or another legal move.") != is_whole
        assert is_whole or len(prompt) > 250
        cut_short += not is_whole
    assert cut_short


def test_a_move_that_is_too_long_for_the_compact_prompt_keeps_its_number():
    build = Build(10, "AC 9C AD 9D AH 9H 2C 8C 2D 8D 2H 8H 3C 7C 3D 7D 3H 7H 4C 6C 4D 6D", owner=0)
    game = Game.setup(
        ["TS", "KS"], "4H 5C 5D 5H 6H JC JD JH QC QD QH KC KD KH", [build], stock_size=0
    )
    assert listed(COMPACT.prompt(game.view(0))) == {"1": "TS takes ..."}


@pytest.mark.parametrize("agent", [FULL, COMPACT], ids=["full", "compact"])
def test_resampling_the_hidden_cards_changes_no_prompt(agent):
    for number, view in enumerate(movers_views(1)):
        assert agent.prompt(view.sample_game(number).view(view.seat)) == agent.prompt(view)


def test_a_folder_tells_the_two_prompts_apart(tmp_path):
    def play(compact):
        agent = TextAgent(lambda prompt: "1", version="1", compact=compact)
        evaluate({"model": agent}, "random", matches=2, rules="micro", out=tmp_path)

    play(compact=False)
    with pytest.raises(CasinoError, match="has changed"):
        play(compact=True)
