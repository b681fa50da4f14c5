"""`casino replay`."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from casino_agents import load_network, make_agent
from casino_agents.cli import main
from casino_agents.web.replay import opinion_of, replay_page
from casino_env import Game, Rules, encode
from tests.support.checks import refused
from tests.support.games import played_out

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("sample", ["record-v1.txt", "record-v1-position.txt"])
def test_a_replay_has_every_position_and_needs_no_other_file(sample):
    shutil.copy(SAMPLES / sample, "<i>.txt")
    assert main(["replay", "<i>.txt"]) == 0
    page = Path("<i>.html").read_text("utf-8")
    assert page.count("<template data") == len(Game.load("<i>.txt").history) + 1
    assert set(re.findall(r'href="#([a-z].*?)"', page)) <= set(re.findall(r'id="(.*?)"', page))
    assert re.findall(r'(?:href|src)="[^#].*?"', page) == ['href="data:,"']
    assert "<i>" not in page


def test_a_replay_replaces_only_a_replay(capsys):
    Game(seed=0).save("game.txt")
    assert main(["replay", "game.txt"]) == main(["replay", "game.txt"]) == 0
    assert main(["replay", "game.txt", "--out", "game.txt"]) == 2
    assert "exists and is no replay" in capsys.readouterr().err
    assert Game.load("game.txt").hands == Game(seed=0).hands


def test_a_replay_that_would_be_huge_is_refused(capsys):
    played_out(Game(Rules(target=10_000, max_rounds=105), seed=0)).save("game.txt")
    assert main(["replay", "game.txt"]) == 2
    assert "up to 5,000 moves, and this record has 5,040" in capsys.readouterr().err


def test_an_agents_choice_is_set_beside_each_move():
    game = Game(seed=0)
    game.play("KD takes KH")
    game.play("TD trails")
    page = replay_page(game, "two moves", "greedy")
    assert re.findall(r'class="choice">(\w+)', page) == ["Agrees", "Would", "Would"]


def test_a_networks_preferences_are_the_softmax_of_its_legal_logits():
    class Network:
        choose = make_agent("greedy", seed=0).choose

        def outputs(self, observations, masks):
            logits = np.where(masks, 1000.0, -np.inf)
            logits[0, 2] += np.log(6)
            return logits, np.array([0.5])

    choice, preferences, value, in_points = opinion_of(Network(), "network", Game(seed=0))
    assert (str(choice), value, in_points) == ("KD takes KH", 0.5, False)
    assert list(preferences)[:2] == ["trail AH", "trail 7C"]
    assert list(preferences.values()) == pytest.approx([0.6, 0.1, 0.1, 0.1, 0.1])
    Network.outputs = lambda *_: "neither logits nor values"
    with refused("outputs(observations, masks) of 'network' failed"):
        opinion_of(Network(), "network", Game(seed=0))


def test_a_networks_value_is_in_points_for_the_seat_that_it_names():
    game = Game(seed=0)
    game.play("KD takes KH")
    seen = encode(game.view(0))
    margin = load_network("pretrained").margins(*(array[None] for array in seen.values())).item()
    page = replay_page(game, "one move", "pretrained")
    assert f"a margin of {margin:+.2f} points for seat 0" in page
    unconverted = replay_page(game, "one move", str(SAMPLES / "run-v1"))
    assert "in the units of its reward" in unconverted


@pytest.mark.parametrize(
    ("agent", "rules", "players", "learned"),
    [
        ("pretrained", Rules(target=5), 2, []),
        ("pretrained", "classic", 3, []),
        ("pretrained", "little", 2, []),
        ("pretrained", "standard", 2, ["Classic Casino, for 2 players"]),
        ("pretrained-v1", "classic", 3, ["Classic Casino, for 4 players"]),
        ("greedy+pretrained-v1", Rules(partnerships=True), 4, ["Classic Casino, for 4 players"]),
        (str(SAMPLES / "run-v1"), "royal", 2, ["Classic Casino, for 2 players"]),
        ("greedy", "tiny", 2, []),
    ],
)
def test_the_page_says_if_a_network_learned_another_game(agent, rules, players, learned):
    page = replay_page(Game(rules, players, seed=0), "no move", agent)
    assert re.findall(r"learned another game: (.*?)\.", page) == learned


def test_a_reviewed_replay_says_if_there_were_no_mistakes():
    game = Game.setup(["KH", "2S"], "3C", stock_size=0, turn=0)
    game.play("KH trails")
    game.save("game.txt")
    assert main(["replay", "game.txt"]) == 0
    assert "The judge found" not in Path("game.html").read_text("utf-8")
    assert main(["replay", "game.txt", "--judge", "search"]) == 0
    assert "The judge found no mistakes in 1 move." in Path("game.html").read_text("utf-8")
