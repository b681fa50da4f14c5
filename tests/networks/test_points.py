"""A weights file says whether and how its network's value converts to points."""

import numpy as np
import pytest
import torch

from casino_agents import load_network
from casino_agents.algorithms import PPO
from casino_agents.learning import EpisodeBuffer
from casino_env import BatchEnv
from tests.support.checks import refused
from tests.support.training import SAMPLES, random_actions, tiny_run, tiny_trainer


@pytest.mark.parametrize(
    "settings",
    [{}, {"reward": "margin"}, {"players": 3, "sweeps": True, "card_bonus": 0.5}],
    ids=str,
)
def test_a_value_that_equals_the_return_converts_to_the_true_margin(tmp_path, settings):
    rule = load_network(tiny_run(tmp_path, 0, **settings)).points
    env = tiny_trainer(**settings).env
    generator, episodes = np.random.default_rng(0), EpisodeBuffer()
    checked = 0
    for _ in range(60):
        step = env.step(random_actions(env, generator))
        done = episodes.add([step], game=np.arange(16)[None], seat=step.seats[None])
        ended = env.batch.finished()
        scores = ended.scores[np.searchsorted(ended.games, done["game"])]
        own = scores[np.arange(len(scores)), done["seat"]]
        margins = own - (scores.sum(axis=1) - own) / (scores.shape[1] - 1)
        observations = env.inputs(done["views"]).observations.numpy()
        found = rule.margins(None, done["returns"], observations)
        np.testing.assert_allclose(found, margins, atol=1e-4)
        checked += len(found)
    assert checked > 300


@pytest.mark.parametrize(("algorithm", "margin"), [("ppo", 2), ("dmc", 5)])
def test_action_values_count_the_best_action(tmp_path, algorithm, margin):
    network = load_network(tiny_run(tmp_path, 0, algorithm=algorithm))
    with torch.no_grad():
        for layer, constant in ((network.value, 2), (network.logit, 3)):
            layer.weight.zero_()
            layer.bias.fill_(constant)
    assert network.margins(*BatchEnv(2, seed=0).reset()[:2]).tolist() == [margin] * 2


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "nfsp"},
        {"algorithm": type("Other", (PPO,), {"value_estimate": None, "__module__": __name__})},
        {"gamma": 0.9},
        {"reward": "win"},
        {"win_bonus": 1},
        {"episode": "match"},
    ],
    ids=str,
)
def test_other_values_do_not_convert(tmp_path, settings):
    with refused("converts to points"):
        load_network(tiny_run(tmp_path, 0, **settings)).margins(*BatchEnv(1, seed=0).reset()[:2])


def test_of_version_1_files_only_the_shipped_ones_convert_to_points():
    assert load_network(SAMPLES / "run-v1").points is None
    assert load_network("pretrained-v1").points.card_bonus == 0.18
