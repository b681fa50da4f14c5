"""The champion's own beliefs, and its search with a learned one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from casino_agents import evaluate, load_belief, make_agent, posterior, score_beliefs, train
from casino_agents.players.search.belief import BeliefWeighting, hands_by_weighting
from casino_agents.players.spec import AgentSpec
from casino_env import CasinoError, Game

USERS_BELIEF = """
from torch import nn

class Net(nn.Linear):
    def __init__(self):
        super().__init__(790, 52)

    def forward(self, observations, masks, history):
        return super().forward(observations)
"""


def trained(out, **settings):
    quiet = {"evaluations": 0, "progress": False, **settings}
    return train(
        algorithm="belief", agent="greedy", rules="mini", games=16, steps=1, out=out, **quiet
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("belief") / "b")


def after_a_build():
    game = Game.setup(["2C 5C 9C KC", "3D 4D JD QD"], "3H 8S TS KS", turn=0)
    game.play("2C builds 5 on 3H")
    return game.view(1)


def test_the_weighted_hands_have_the_marginals_that_a_belief_gives():
    view = after_a_build()
    exact = posterior(view, "random")

    class Fixed:
        def check_game(self, rules, players):
            pass

        def card_probabilities(self, games, rows):
            return hands.card_probabilities()[np.newaxis]

    # Counting must change nothing, although it makes the fives far likelier than other cards.
    for hands in exact, posterior(view):
        weighted = hands_by_weighting(BeliefWeighting(Fixed()), view)
        assert weighted.marginals == pytest.approx(hands.marginals, abs=1e-3)
    assert dict(weighted) == pytest.approx(dict(hands))


def test_the_champion_believes_what_its_belief_does(run):
    game = Game("mini", seed=1)
    game.play(game.legal_moves()[0])
    view, champion = game.view(game.turn), make_agent(f"champion:belief={run.folder}", seed=0)
    wanted = load_belief(run).marginals(view)
    assert champion.beliefs(view).marginals == pytest.approx(wanted, abs=1e-3)
    assert champion.choose(view) in view.legal_moves()


def test_its_own_inference_favours_the_true_hand_of_its_network():
    network, champion, gains = make_agent("pretrained"), make_agent("champion"), []
    for seed in range(12):
        game = Game(seed=seed, episode="round")
        for _ in range(37):
            game.play(network.choose(game.view(game.turn)))
        view, hand = game.view(game.turn), game.hands[1 - game.turn]
        believed, counted = champion.beliefs(view), posterior(view)
        assert believed.keys() == counted.keys()
        gains.append(np.log2(believed[hand] / counted[hand]))
    assert np.mean(gains) > 0.5
    assert make_agent("champion:inference=false").beliefs(view) == counted


def test_a_belief_brings_its_game_and_its_agent(run):
    champion = f"champion:worlds=2,belief={run.folder}"
    assert evaluate(champion, "greedy", matches=2, episode="round").to_dict()["rules"] == "mini"
    scores = score_beliefs(str(run.folder), champion, rounds=2)
    assert (scores.settings["agent"], scores.settings["rules"]) == ("greedy", "mini")
    learned, searched = scores.total.beliefs.values()
    assert searched.mean == pytest.approx(learned.mean, abs=0.01)
    assert scores.to_dict()["other_games"] == {}  # its guide learned classic, and plays no part


def test_a_loaded_belief_keeps_its_name(run):
    assert list(score_beliefs(load_belief(run), rounds=2).total.beliefs) == [str(run.folder)]


def test_every_snapshot_of_a_belief_is_scored(tmp_path):
    run = trained(tmp_path / "b", keep_every=1)
    (label,) = score_beliefs(f"{run.folder}@all", rounds=2).total.beliefs
    assert label.startswith(f"{run.folder}@")


def test_the_name_covers_the_weights_of_its_belief(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "b")
    spec = AgentSpec.parse(f"champion:belief={copy}")
    (weights,), before = spec.files(), spec.fingerprint()
    shutil.copy(Path(trained(tmp_path / "other", seed=1), "weights.safetensors"), weights)
    assert spec.fingerprint() != before


def test_a_users_class_for_the_belief_is_loaded_and_fingerprinted(tmp_path):
    file = tmp_path / "own_belief.py"
    file.write_text(USERS_BELIEF)
    run = trained(tmp_path / "b", network=f"{file}:Net")
    name = f"champion:belief={run.folder},belief_network={file}:Net"
    with pytest.raises(CasinoError) as refusal:
        make_agent(f"champion:belief={run.folder}")
    assert repr(name) in str(refusal.value)
    spec = AgentSpec.parse(name)
    game = Game("mini", seed=1)
    game.play(game.legal_moves()[0])
    view = game.view(game.turn)
    wanted = load_belief(run).marginals(view)
    assert spec.build().beliefs(view).marginals == pytest.approx(wanted, abs=1e-3)
    assert f"{file}:Net" in spec.files()
    assert any("own_belief.py" in part for part in spec.fingerprint())


@pytest.mark.parametrize(
    ("options", "game", "cause"),
    [
        ("belief={}", {"players": 3, "rules": "classic"}, "two players"),
        ("belief={}", {"rules": "draw"}, "under draw"),
        ("belief={},inference=false", {}, "leave out belief"),
        ("belief_network=my.py:Net", {}, "give belief too"),
        ("belief=7", {}, "must be a path"),
    ],
)
def test_what_a_belief_cannot_serve_is_refused(run, options, game, cause):
    with pytest.raises(CasinoError, match=cause):
        evaluate("champion:" + options.format(run.folder), "greedy", matches=2, **game)
