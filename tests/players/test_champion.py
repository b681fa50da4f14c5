import copy

import numpy as np
import pytest

from casino_agents import evaluate, load_network, make_agent
from casino_agents.players.search.champion import posterior_of
from casino_agents.players.search.guide import calibrate
from casino_agents.players.search.playouts import (
    known_games,
    resample,
    sample_determinizations,
)
from casino_agents.players.spec import AgentSpec
from casino_env import CasinoError, Game
from tests.support.agents import play_batch, positions, true_games
from tests.support.training import HISTORY_NETWORK, SAMPLES, tiny_run

BRIEFLY = "worlds=2,passes=2"


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "dmc"},
        {"algorithm": "nfsp"},
        {"network": HISTORY_NETWORK},
        {"network": "plain", "episode": "match", "reward": "win", "picks": False},
    ],
    ids=["action values", "no value", "history", "wins"],
)
def test_searches_with_the_network_of_any_run(settings, tmp_path):
    run = tiny_run(tmp_path, rules="mini", **settings)
    own_class = f",network={HISTORY_NETWORK}" * (settings.get("network") == HISTORY_NETWORK)
    agent = make_agent(f"champion-v2:weights={run.folder},{BRIEFLY}{own_class}", seed=0)
    (game,) = play_batch([agent, agent], [3], rules="mini")
    assert game.over
    view = (game := Game("mini", seed=1)).view(game.turn)
    assert all(abs(value) <= 8 for value in agent.values(view, view.legal_moves()).values())


@pytest.mark.slow
def test_the_search_lifts_a_weak_network():
    run = str(SAMPLES / "run-v1")
    champion = make_agent(f"champion-v2:weights={run},worlds=8,passes=1,inference=false", seed=0)
    results = evaluate({"search": champion, "bare": run}, matches=64, episode="round")
    assert results.pairs[0].margin_ci.low > 0


@pytest.mark.slow
def test_calibration_finds_the_scale_of_the_logits():
    network, example = load_network("pretrained-v1"), Game(seed=0).core.states
    (louder := copy.deepcopy(network)).logit.weight.data *= 10
    usual, scaled = (calibrate(one, example) for one in (network, louder))
    assert 0.005 < usual.points_per_logit < 0.05
    assert scaled == pytest.approx((usual.points_per_logit / 10, *usual[1:]), rel=0.2)


def test_of_a_run_only_its_weights_need_travel():
    run = SAMPLES / "run-v1"
    assert AgentSpec.parse(f"champion:weights={run}").files() == [f"{run}/weights.safetensors"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("weights=greedy", "'greedy' is no run, weights file or pretrained network"),
        ("weights=none_such", "there is no run or weights file 'none_such'"),
        ("weights=7", r"weights must be a path, such as \./7"),
        ("network=my.py:Net", "give weights too"),
        ("passes=0", "passes .* 1 to 8"),
        ("shrinkage=2", "shrinkage"),
        ("clone=2", "clone"),
    ],
)
def test_refuses_bad_options(options, message):
    with pytest.raises(CasinoError, match=message):
        make_agent(f"champion:{options}")


def rollouts_spent(differences):
    """Count the rollouts of each pass, if the second move leads by `differences` ± 1 point."""
    agent, counts = make_agent("champion-v2:shrinkage=false,worlds=50", seed=0), []
    game = next(one for one in positions() if len(agent.values(one.view(one.turn))) == 2)

    def evaluator(afterstates, seats):
        counts.append(len(seats))
        own = np.resize([1.0, -1.0], len(seats) // 2)
        return np.concatenate([0 * own, own + differences])

    agent.evaluator = evaluator
    agent.choose(game.view(game.turn))
    return counts


def test_only_a_close_decision_gets_more_determinizations():
    assert rollouts_spent(-1.0) == rollouts_spent(1.0) == [100]
    assert rollouts_spent(0.0) == [100, 100, 200, 400]


def test_an_estimate_moves_from_the_networks_own_to_that_of_the_rollouts():
    def advantage(count, expected):
        values = np.stack([np.zeros(count), np.resize([0.0, 2.0], count)])[np.newaxis]
        return posterior_of(values, np.array([[0, expected]]), prior_weight=100).means[0, 1]

    assert advantage(2, -0.5) == pytest.approx(-0.5, abs=0.05)
    assert advantage(100, -0.5) == pytest.approx(0.25)
    assert advantage(10_000, -0.5) > 0.98
    assert advantage(2, np.nan) == pytest.approx(1)


def test_determinizations_are_resampled_by_likelihood_and_each_gets_its_own_stock():
    known, histories = known_games(true_games(Game(seed=2)), np.arange(1))
    sampled = sample_determinizations(known, histories, 400, np.array([1]))
    likelihoods = np.zeros((1, 400))
    likelihoods[0, :2] = 3, 1
    (states,) = resample(sampled, likelihoods, np.array([2]))
    is_first = (states["hands"] == sampled["hands"][0, 0]).all(axis=1)
    assert is_first.sum() == 300
    assert 60 < is_first[:100].sum() < 90
    assert len({deck.tobytes() for deck in states["deck"]}) == len(set(states["seed"])) == 400
    assert (np.sort(states["deck"][is_first]) == np.sort(sampled["deck"][0, 0])).all()
