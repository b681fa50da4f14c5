import copy
import json
import re
import threading

import pytest

from casino_agents import Mixture, TextAgent, evaluate, make_agent
from casino_agents.players.text.replies import move_in
from casino_env import Build, CasinoError, Game, IllegalMoveError, Move, Rules
from tests.support.brute_force import DECK
from tests.support.games import turns_of

GAME = Game.setup(["7H 9C TD AS", "2D 5S 8C KH"], "3C 4D TC")
VIEW = GAME.view(0)
MOVES = [Move.parse(text) for text in ("7H trails", "7H takes 3C 4D", "TD takes TC", "AS trails")]


def scripted(*replies, **options):
    prompts, waiting = [], list(replies)

    def ask(prompt):
        prompts.append(prompt)
        return waiting.pop(0)

    return TextAgent(ask, **options), prompts


def numbered_in(prompt):
    return re.findall(r"^(\d+)\. (.*)$", prompt, re.MULTILINE)


@pytest.mark.parametrize(
    "reply",
    [
        "2",
        " 2.\r\n",
        "(2)",
        "**Answer:** 2",
        "The answer is move #2.",
        '{"reason": "it takes 3 cards", "move": 2}',
        r"$\boxed{2}$",
        "<answer>2</answer>",
        "I could play 1 or 3. Answer: 1. No, wait. Final answer: 2",
        "<think>Answer: 1, or 7H trails?</think>\n2",
        "2\nIt takes 3 cards, where 7H trails takes 0.",
        "I hold 4 cards, and I choose 2, since 7H trails would be bad.",
        "2. 7H takes 3C 4D",
        "Answer: 3 (7H takes 3C 4D)",
        "With my 7H and the 10♦ safe, number 2 looks right",
        "Clearly 7h TAKES 4♦ and 3♣ as that wins 3 cards.",
        "`7H takes 3C, 4D`",
        "Answer: 7H takes (3C + 4D)",
        "Final answer: 2. This is the best answer 4 cards can give",
        "As far as I can tell, 2 is best",
        "x" * 10**6 + " 2",
    ],
    ids=lambda reply: reply[:30],
)
def test_a_number_or_a_move_is_found_among_other_text(reply):
    assert move_in(reply, MOVES) == MOVES[1]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("", "names no move"),
        ("I like my 7H, by 0.5 points", "names no move"),
        ("-2", "names no move"),
        ("Answer: 1 or 2", "more than one"),
        ("Answer: 2H builds 4 with 2C", "names no move"),
        ("I play the 4 of hearts", "names no move"),
        ("Move 3 is bad. Answer: none of them", "names no move"),
        ("<think>maybe move 3 is good", "in the middle of its reasoning"),
        ("1. 7H trails\n2. 7H takes 3C 4D", "more than one"),
        ("Answer: 0", "no move 0; choose from 1 to 4"),
        ("5", "no move 5"),
        ("7H takes 3C 3C", "given twice"),
    ],
)
def test_any_other_reply_is_refused_with_the_reason(reply, cause):
    with pytest.raises(CasinoError, match=cause):
        move_in(reply, MOVES)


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


def test_it_asks_again_with_the_reason_and_counts_the_failures():
    agent, prompts = scripted("Hmm.", "7H takes 3C", "Answer: 1")
    assert agent.choose(VIEW) == VIEW.legal_moves()[0]
    assert prompts[2].startswith(prompts[1])
    assert "refused: it names no move" in prompts[1].removeprefix(prompts[0])
    with pytest.raises(IllegalMoveError) as refusal:
        GAME.copy().play("7H takes 3C")
    assert str(refusal.value) in prompts[2]
    assert (agent.replies, agent.replies.failures) == ((3, 1, 1, 0), 2)


def test_after_its_tries_it_fails_or_falls_back():
    with pytest.raises(CasinoError, match=r"no legal move in 2 tries; the last reply, '99'"):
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
    agent = TextAgent(Client().ask)
    assert copy.deepcopy(agent).ask is agent.ask
    settings = {"matches": 4, "rules": "tiny", "episode": "round", "concurrency": 4}
    results = evaluate({"model": agent}, "greedy", **settings)
    assert results.replies == {"model": (32, 16, 0, 0)} == {"model": agent.replies}
    assert results.tables()[-1].rows == [["model", "32", "16", "0", "0"]]
    for _ in range(2):  # the second reads the counts from the folder
        again = evaluate({"model": Mixture([agent])}, "greedy", out=tmp_path, **settings)
        assert json.loads(again.to_json())["replies"]["model"]["unreadable"] == 16
