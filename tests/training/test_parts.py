"""Weight averaging, the pool, match episodes and the plain network each do their job."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from casino_agents import evaluate, load_network, train
from casino_agents.networks.weights import arrays_of
from casino_env import OBSERVATION, Game, Rules, encode
from tests.support.training import QUICK_NETWORK, random_actions, tiny_run, tiny_trainer

QUIET = {"evaluations": 0, "final_matches": 0, "progress": False, "precision": "float32"}


def test_the_saved_weights_are_the_moving_average_and_training_goes_on_from_the_others(tmp_path):
    trainer = tiny_trainer()
    expected = arrays_of(trainer.result())
    for update, kept in enumerate([1 / 10, 2 / 11, 0.2, 0.2]):
        trainer.run_update(update / 4)
        current = arrays_of(trainer.result())
        expected = {key: kept * expected[key] + (1 - kept) * current[key] for key in current}
    saved = load_file(tiny_run(tmp_path, 4, averaging=0.2).folder / "weights.safetensors")
    for key, array in expected.items():
        np.testing.assert_allclose(saved[key], array, atol=1e-6)
    assert not np.allclose(saved["value.weight"], current["value.weight"], atol=1e-5)


def test_the_curve_is_of_the_average_too(tmp_path):
    run = tiny_run(tmp_path, 20, averaging=0.9, evaluations=1, curve_matches=20)
    played = evaluate(run, "greedy", matches=20, seed=1).pairs[0]
    assert run.summary["curve"][-2]["margin"] == played.margin


def test_the_pool_holds_the_latest_snapshots():
    trainer, past = tiny_trainer(opponent="pool", pool_size=2, pool_every=2), []
    for _ in range(7):
        trainer.run_update(0)
        past.append(trainer.network.value.bias.item())
    held = {snapshot.value.bias.item() for snapshot in trainer.opponents.pool}
    assert held == {past[3], past[5]}


@pytest.mark.parametrize("algorithm", ["ppo", "dmc"])
@pytest.mark.parametrize("sign", [1, -1])
@torch.no_grad()
def test_it_is_the_snapshot_that_plays_and_its_record_is_kept(sign, algorithm):
    """A snapshot that always captures beats random play, and one that never does loses."""
    trainer = tiny_trainer(algorithm=algorithm, opponent="pool", pool_size=1, games=64)
    (snapshot,) = trainer.opponents.pool
    for layer in (snapshot.context, snapshot.action):
        layer.weight.zero_()
    snapshot.action.weight[0, 1] = 1  # the feature that marks a capture
    snapshot.logit.weight[0, 0] = 50 * sign
    env, generator = trainer.env, np.random.default_rng(0)
    for _ in range(150):
        env.step(random_actions(env, generator))
    assert sign * (trainer.opponents.win_rates[0] - 0.5) > 0.1
    assert trainer.opponents.agents[0].temperature == (algorithm == "ppo")


@pytest.mark.parametrize(("episode", "longest"), [("round", 0), ("match", 1)])
def test_only_a_match_goes_on_into_further_rounds_and_shows_its_score(episode, longest):
    env, generator = tiny_trainer(episode=episode).env, np.random.default_rng(0)
    endings = sum(env.step(random_actions(env, generator)).terminated.sum() for _ in range(45))
    inputs = env.inputs()
    assert env.batch.core.states["rounds_played"].max() == longest
    assert (endings > 8) == (episode == "round")
    assert inputs.observations.numpy().view(OBSERVATION)["scores"].any() == (episode == "match")
    assert inputs.positions[:, -5:].any() == (episode == "match")


@pytest.mark.slow
def test_a_network_trained_on_matches_learns_what_the_score_is_worth(tmp_path):
    small = {"games": 256, "rollout": 16, "width": 32, "scorer_width": 8, "steps": 120_000}
    settings = {"episode": "match", "reward": "win", "target": 11, "value_weight": 1}
    run = train(out=tmp_path, network=QUICK_NETWORK, gae_lambda=0.95, **small | settings | QUIET)
    network = load_network(run)
    hands, rules = ["AS 5H 9D KC", "2C 3C 4C 6C"], Rules.preset("classic", target=11)
    views = [
        encode(Game.setup(hands, "4D 5D TD 9S", rules=rules, scores=s, rounds_played=1).view(0))
        for s in ((9, 2), (2, 9))
    ]
    _, values = network.outputs(*(np.stack([view[key] for view in views]) for key in views[0]))
    assert values[0] - values[1] > 0.5


def test_the_plain_network_gives_each_legal_action_its_own_output():
    trainer = tiny_trainer(network="plain")
    inputs, module = trainer.env.inputs(), trainer.network.module
    logits, values = module(torch.from_numpy(trainer.env.batch.observe()), None)
    output = trainer.network(inputs)
    assert output.logits.equal(logits[torch.from_numpy(trainer.env.batch.action_mask()) != 0])
    assert output.values.equal(values[:, 0])


@pytest.mark.slow
def test_the_plain_network_learns(tmp_path):
    small = {"games": 256, "rollout": 16, "network": "plain", "width": 64, "depth": 1}
    before, after = (train(out=tmp_path / str(n), steps=n, **small | QUIET) for n in (0, 100_000))
    assert evaluate(after, before, matches=200, episode="round").pairs[0].margin_ci.low > 3
