import copy
import json
import re
import threading

import pytest

from casino_agents import Mixture, TextAgent, evaluate, make_agent
from casino_env import Build, CasinoError, Game, IllegalMoveError, Move, Rules
from tests.support.brute_force import DECK
from tests.support.games import turns_of

GAME = Game.setup(["7H 9C TD AS", "2D 5S 8C KH"], "3C 4D TC")
VIEW = GAME.view(0)


def scripted(*replies, **options):
    prompts, waiting = [], list(replies)

    def ask(prompt):
        prompts.append(prompt)
        return waiting.pop(0)

    return TextAgent(ask, **options), prompts


def numbered_in(prompt):
    return re.findall(r"^(\d+)\. (.*)$", prompt, re.MULTILINE)


def test_the_prompt_has_the_rules_the_view_and_every_move():
    rules = Rules.preset("standard", partnerships=True, sweeps=True)
    hands = ["7H 9C", "2D 5S", "8C KH", "JD QS"]
    game = Game.setup(hands, "3C 4D", [Build(8, "6C 2H", 2)], rules=rules, scores=[5, 7, 5, 7])
    game.play("7H takes 3C 4D")
    prompt = TextAgent(str).prompt(view := game.view(1))
    for part in (
        rules.describe(),
        "seat 0 (opponent): 7H takes 3C 4D",
        "Seat 0 (opponent): cards in hand: 1; pile: 3C 4D 7H; sweeps: 0; match score: 5; captured",
        "Seat 3 (your partner)",
        "A single build of 8, owned by seat 2 (opponent): 2H 6C.",
        "Your hand: 2D 5S.",
    ):
        assert part in prompt
    assert [move for _, move in numbered_in(prompt)] == list(map(str, view.legal_moves()))


@pytest.mark.parametrize("rules", ["classic", "draw"])
def test_the_prompt_does_not_depend_on_hidden_cards(rules):
    agent, game = TextAgent(str), Game(rules, seed=0, players=3, episode="round")
    for _ in turns_of(game):
        view = game.view(game.turn)
        assert agent.prompt(view) == agent.prompt(view.sample_game(1).view(game.turn))


def test_on_a_crowded_table_it_lists_a_few_moves_and_takes_any():
    hands = ["TC 9C 8C 7C", "KC KD KH KS"]
    game = Game.setup(hands, [card for card in DECK[:40] if card not in hands[0]], stock_size=0)
    agent, prompts = scripted("TC takes AD 9H", "1")
    assert agent.choose(game.view(0)) == Move.parse("TC takes AD 9H")
    assert "too many moves to list" in prompts[0]
    listed = numbered_in(prompts[0])
    assert 8 <= len(listed) <= 64
    for _, move in listed:
        game.copy().play(move)
    assert str(agent.choose(game.view(0))) == listed[0][1]


def test_it_is_told_of_the_undealt_cards():
    game = Game(Rules(deals=2), seed=0)
    agent, prompts = scripted("1")
    agent.choose(game.view(game.turn))
    assert "Cards in the stock: 8.\nOther unseen cards, which stay undealt: 32." in prompts[0]


def test_it_asks_again_with_the_reason_and_counts_the_failures():
    agent, prompts = scripted("Hmm.", "7H takes 3C", "Answer: 1")
    assert agent.choose(VIEW) == VIEW.legal_moves()[0]
    assert prompts[2].startswith(prompts[1])
    assert "refused: it marks no move" in prompts[1].removeprefix(prompts[0])
    with pytest.raises(IllegalMoveError) as refusal:
        GAME.copy().play("7H takes 3C")
    assert str(refusal.value) in prompts[2]
    assert (agent.replies, agent.replies.failures) == ((3, 1, 1, 0), 2)


def test_a_number_in_prose_or_in_an_error_is_not_played():
    agent, _ = scripted("I won't play 1. Move 2 is better.", "Error 1: rate limit", "Answer: 3")
    assert agent.choose(VIEW) == VIEW.legal_moves()[2]
    assert agent.replies == (3, 2, 0, 0)


def test_a_prompt_that_is_echoed_is_no_answer_until_one_is_added_as_it_asks():
    echo = TextAgent(str, fallback="random")
    echo.choose(VIEW)
    assert echo.replies == (3, 3, 0, 1)
    assert 'End your reply with "Answer:" and the number of your move.' in echo.prompt(VIEW)
    assert TextAgent(lambda prompt: f"{prompt}\nAnswer: 2").choose(VIEW) == VIEW.legal_moves()[1]


def test_after_its_tries_it_fails_or_falls_back():
    with pytest.raises(CasinoError, match=r"2 tries.*'99'"):
        scripted("?", "99", tries=2)[0].choose(VIEW)
    agent, _ = scripted("?", tries=1, fallback="heuristic")
    assert agent.choose(VIEW) == make_agent("heuristic").choose(VIEW)
    assert agent.replies.given_up == 1


def test_wrong_arguments_are_refused():
    for attempt, cause in (
        (lambda: TextAgent("gpt"), "ask must be a function"),
        (lambda: TextAgent(str, tries=0), "tries must be"),
        (lambda: TextAgent(str, version=2), "version must be text"),
        (lambda: TextAgent(str, version=" "), "version must be text"),
        (lambda: TextAgent(len).choose(VIEW), "must return text"),
        (lambda: TextAgent(str).choose(GAME.view(1)), "no move to choose"),
    ):
        with pytest.raises(CasinoError, match=cause):
            attempt()


def test_it_has_only_the_version_that_its_user_gives():
    assert TextAgent(str).version is None
    assert copy.deepcopy(TextAgent(str, version="small, 2")).version == "small, 2"


class Client:
    """As a provider's would, it holds something that can't be copied."""

    def __init__(self):
        self.lock = threading.Lock()

    def ask(self, prompt):
        return "1" if "refused" in prompt else "Let me think."


def test_a_tournament_shares_the_model_and_reports_the_counts(tmp_path):
    agent = TextAgent(Client().ask, version="1")
    assert copy.deepcopy(agent).ask is agent.ask
    settings = {"matches": 4, "rules": "tiny", "episode": "round", "concurrency": 4}
    results = evaluate({"model": agent}, "greedy", **settings)
    assert results.replies == {"model": (32, 16, 0, 0)} == {"model": agent.replies}
    assert results.tables()[-1].rows == [["model", "32", "16", "0", "0"]]
    for _ in range(2):  # the second reads the counts from the folder
        again = evaluate({"model": Mixture([agent])}, "greedy", out=tmp_path, **settings)
        assert json.loads(again.to_json())["replies"]["model"]["unreadable"] == 16
