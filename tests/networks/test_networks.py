"""The built-in networks, their features, and sampling from their logits."""

import numpy as np
import pytest

import casino_env
from casino_agents import make_agent
from casino_agents.networks.features import ACTION, POSITION
from casino_agents.networks.legal import NO_CHOICE, sample
from casino_env import BatchEnv, CasinoError, Game, describe, encode
from tests.support.training import tiny_run, tiny_trainer


def network_of(kind, episode="match"):
    scorer = {} if kind == "plain" else {"scorer_depth": 2}
    return tiny_trainer(network=kind, episode=episode, seed=3, **scorer).network.eval()


def batch_of_one(observation):
    return observation["observation"][None], observation["action_mask"][None]


@pytest.mark.parametrize("kind", ["scoring", "plain"])
@pytest.mark.parametrize(("rules", "players"), [("classic", 2), ("little", 3), ("royal", 4)])
def test_the_same_logits_come_from_a_view_an_environment_and_a_batch(kind, rules, players):
    network, generator = network_of(kind), np.random.default_rng(0)
    env, batch = casino_env.env(rules, players), BatchEnv(3, seed=0, rules=rules, players=players)
    env.reset(seed=5)
    step, picks = batch.reset(seeds=[4, 5, 6]), 0
    for _ in range(80):
        seen = env.last()[0]
        logits, value = network.outputs(*batch_of_one(seen))
        in_batch, values = network.outputs(step.observation, step.action_mask)
        assert np.array_equal(np.isfinite(logits[0]), seen["action_mask"])
        np.testing.assert_allclose(in_batch[1], logits[0], atol=1e-6)
        np.testing.assert_allclose(values[1], value[0], atol=1e-5)
        if seen["action_mask"][-1]:
            picks += 1
        else:
            assert np.array_equal(network.outputs(*batch_of_one(encode(env.view())))[0], logits)
        actions = [int(generator.choice(np.flatnonzero(mask))) for mask in step.action_mask]
        env.step(actions[1])
        step = batch.step(actions)
    assert picks or rules == "little"


@pytest.mark.parametrize("kind", ["scoring", "plain"])
def test_a_network_that_learned_rounds_plays_a_match_as_it_would_a_round(kind):
    network = network_of(kind, episode="round")
    hands, loose = ["AS 5H 9D KC", "2C 3C 4C 6C"], "4D 5D TD 9S"
    games = Game.setup(hands, loose, episode="round"), Game.setup(hands, loose, scores=(17, 4))
    first, second = (network.outputs(*batch_of_one(encode(game.view(0)))) for game in games)
    assert np.array_equal(first[0], second[0])
    assert first[1] == second[1]


def test_outputs_in_bfloat16_are_close_and_see_a_readers_changes_to_the_inputs():
    exact, rounding = network_of("scoring"), network_of("scoring")
    rounding.mixed_precision = True
    step = BatchEnv(5, seed=0).reset()
    inputs = exact.inputs(step.observation, step.action_mask)
    before = rounding.predict(inputs)[1]
    np.testing.assert_allclose(before, exact.predict(inputs)[1], atol=0.03)
    inputs.positions.mul_(3)
    np.testing.assert_allclose(rounding.predict(inputs)[1], 3 * before, atol=0.05)


def test_every_layer_is_called_so_that_its_hooks_run():
    network, called = network_of("scoring"), set()
    for layer in network.children():
        layer.register_forward_hook(lambda layer, *_: called.add(layer))
    step = BatchEnv(5, seed=0).reset()
    network.outputs(step.observation, step.action_mask)
    assert called == set(network.children())


def test_features_of_a_worked_position():
    game = Game.setup(["9S 5H KC", "2C 3C 4C"], "4D 5D TD AS")
    inputs = network_of("scoring").inputs(*batch_of_one(encode(game.view(0))))
    actions = inputs.actions.numpy().view(ACTION)[:, 0]
    by_name = dict(zip(map(describe, inputs.ids.tolist()), actions, strict=True))
    capture = by_name["capture with 9S"]
    assert capture["taken"].tolist() == (3 / 4, 0, 1 / 2)
    assert capture["left"].tolist() == (2 / 4, 3, 1 / 2)
    assert np.flatnonzero(capture["threats"]).tolist() == [0, 9]  # an ace, or a ten
    assert capture["prospects"] == 0
    build = by_name["build 9 with 5H"]
    assert build["built"].tolist() == (2 / 4, 0, 0)
    assert 0 < build["build_risk"] < 1
    position = inputs.positions.numpy().view(POSITION)[0, 0]
    assert np.flatnonzero(position["hand"]["ranks"]).tolist() == [4, 8, 12]
    assert position["loose"]["big_casino"] == 1


def test_a_temperature_samples_by_the_softmax():
    samples = 20_000
    logits = np.tile(np.log(np.array([1, 4, 16], np.float32)), samples)
    games = np.arange(samples).repeat(3)
    chosen, log_probs = sample(logits, games, 2, np.arange(samples))
    shares = np.array([1, 2, 4]) / 7
    np.testing.assert_allclose(np.bincount(chosen % 3) / samples, shares, atol=0.012)
    np.testing.assert_allclose(np.exp(log_probs), shares[chosen % 3], rtol=1e-5)
    assert (sample(logits, games, 0, np.arange(samples))[0] % 3 == 2).all()


def test_rounding_never_decides_between_equal_actions():
    logits = np.array([1, 5, 5 + 1e-5, 1, 5 + 1e-5, 5], np.float32)
    assert sample(logits, np.arange(2).repeat(3), 0, np.arange(2))[0].tolist() == [1, 4]


def test_a_game_with_no_legal_action_gets_no_choice():
    chosen, _ = sample(np.array([1e30, -1e30], np.float32), np.array([1, 1]), 1, np.arange(3))
    assert chosen.tolist() == [NO_CHOICE, 0, NO_CHOICE]


@pytest.mark.parametrize("kind", ["scoring", "plain"])
def test_a_network_is_a_policy(kind, tmp_path):
    tiny_run(tmp_path, 0, network=kind)
    policy = make_agent(f"{tmp_path}:temperature=1")
    step = BatchEnv(32, seed=0).reset()
    policy.reset(0)
    first = policy(step.observation, step.action_mask)
    assert not np.array_equal(first, policy(step.observation, step.action_mask))
    policy.reset(0)
    assert np.array_equal(first, policy(step.observation, step.action_mask.astype(bool)))
    assert step.action_mask[np.arange(32), first].all()
    assert not policy(step.observation, 0 * step.action_mask).any()
    with pytest.raises(CasinoError, match=r"observations of shape \(games, 790\)"):
        policy(step.observation[0], step.action_mask[0])


def test_a_mask_that_allows_everything_does_no_harm():
    batch, generator = BatchEnv(64, seed=0, rules="royal"), np.random.default_rng(0)
    step, network = batch.reset(), network_of("scoring")
    for _ in range(30):
        wrong = generator.random(step.action_mask.shape) < 0.1
        logits, values = network.outputs(step.observation, wrong)
        assert np.isfinite(values).all()
        assert not np.isnan(logits).any()
        step = batch.step((step.action_mask * generator.random(wrong.shape)).argmax(axis=1))
