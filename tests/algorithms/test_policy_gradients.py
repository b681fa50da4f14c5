"""PPO and MMD, against worked examples."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from casino_agents.algorithms import Minibatch
from casino_agents.learning import LegalCategorical, NetworkOutput
from casino_env import Game, encode
from tests.support.training import tiny_trainer

ENTROPY = (0.562335 + 0.693147) / 2
SURROGATE = (1.2 * 2 - 1) / 2


def worked_loss(progress=0.0, magnet=None, **settings):
    """Two games of two actions. The policy went from uniform to 3:1 in the first."""
    trainer = tiny_trainer(**settings)
    trainer.progress, metrics = progress, {}
    trainer.record = lambda **recorded: metrics.update(recorded)
    if magnet:
        trainer.algorithm.magnet = lambda _: NetworkOutput(torch.tensor(magnet).log(), None)
    seen = encode(Game.setup(["2S 3H", "4C 5C"], "KD").view(0))
    inputs = trainer.network.inputs(*(np.stack([array] * 2) for array in seen.values()))
    logits = torch.tensor([3.0, 1.0, 1.0, 1.0]).log().requires_grad_()
    halves = torch.tensor([0.5, 0.5])
    old = LegalCategorical(torch.zeros(4), inputs), inputs.legal.ids[[0, 2]], halves.log()
    batch = Minibatch(inputs, {}, *old, torch.tensor([2.0, -1.0]), torch.ones(2), halves)
    loss = trainer.algorithm.loss(NetworkOutput(logits, torch.tensor([3.0, 1.0])), batch)
    loss.backward()
    return loss.item(), logits.grad.tolist(), {name: one.item() for name, one in metrics.items()}


def test_the_terms_of_a_worked_minibatch():
    loss, gradient, metrics = worked_loss(entropy=0)
    expected = {"policy_loss": -SURROGATE, "value_loss": 1, "entropy": ENTROPY}
    expected |= {"approx_kl": (0.5 - np.log(1.5)) / 2, "clip_fraction": 0.5}
    assert metrics == pytest.approx(expected, abs=1e-5)
    assert loss == pytest.approx(-SURROGATE + 0.1)
    assert gradient == pytest.approx([0, 0, 0.25, -0.25])


def test_the_entropy_weight_moves_with_the_progress():
    loss, *_ = worked_loss(0.25, entropy=0.4, final_entropy=0)
    assert loss == pytest.approx(-SURROGATE + 0.1 - 0.3 * ENTROPY, abs=1e-5)


def test_mmd_adds_the_reverse_kl_and_keeps_a_uniform_magnet():
    reverse_kl = (0.75 * np.log(1.5) + 0.25 * np.log(0.5)) / 2
    loss, _, metrics = worked_loss(0.9, algorithm="mmd", kl_weight=2, entropy=0.2, magnet_speed=0)
    assert metrics["reverse_kl"] == pytest.approx(reverse_kl, abs=1e-6)
    assert loss == pytest.approx(-SURROGATE + 0.1 - 0.2 * ENTROPY + 2 * reverse_kl, abs=1e-5)


def test_mmds_pull_is_the_divergence_from_its_magnet():
    """The magnet plays 3:1 in both games, so only the second game's uniform policy differs."""
    loss, *_ = worked_loss(algorithm="mmd", kl_weight=0, entropy=0.2, magnet=[3.0, 1.0, 3.0, 1.0])
    divergence = (0.5 * np.log(0.5 / 0.75) + 0.5 * np.log(0.5 / 0.25)) / 2
    assert loss == pytest.approx(-SURROGATE + 0.1 + 0.2 * divergence, abs=1e-5)


def test_mmds_magnet_moves_by_the_share_of_the_run_that_has_passed():
    trainer = tiny_trainer(algorithm="mmd", magnet_speed=4)
    magnet, network = trainer.algorithm.magnet.value.bias, trainer.network.value.bias
    trainer.run_update(0)
    assert magnet.item() == 0 != (learned := network.item())
    trainer.run_update(0.25)
    assert magnet.item() == pytest.approx(learned * (1 - np.exp(-1)))


def returns_with(constant_head, **settings):
    """With lambda 0, a return is a reward plus the next value."""
    ppo = tiny_trainer(gae_lambda=0, reward="margin", **settings).algorithm
    with torch.no_grad():
        head = getattr(ppo, constant_head).value
        head.weight.zero_()
        head.bias.fill_(7)
    first = ppo.play()[0][0]
    return first.returns[first.weights > 0]


def test_the_second_critic_gives_the_advantages_in_place_of_the_networks_value():
    assert returns_with("network").median() == 7
    assert returns_with("critic", critic_sees_hands=True).median() == 7
    assert 7 not in returns_with("network", critic_sees_hands=True)


def test_the_second_critic_sees_the_hidden_hands_and_the_network_does_not():
    trainer = tiny_trainer(critic_sees_hands=True)
    true, other = trainer.env.copy(), trainer.env.copy(resample=True)
    critic = trainer.algorithm.critic
    informed = [critic(critic.full_state(games)) for games in (true, other)]
    blind = [trainer.network(games.inputs()).values for games in (true, other)]
    hands = [games.batch.core.states["hands"] for games in (true, other)]
    assert (informed[0] != informed[1]).tolist() == (hands[0] != hands[1]).any(axis=1).tolist()
    assert blind[0].equal(blind[1])


def test_both_critics_learn_the_returns():
    trainer = tiny_trainer(critic_sees_hands=True, value_weight=1)
    ppo = trainer.algorithm
    batch = replace(ppo.play()[0][0], returns=torch.full((16,), 3.0), advantages=torch.zeros(16))
    for _ in range(150):
        loss = ppo.loss(ppo.network(batch.inputs), batch)
        trainer.gradient_step(ppo.optimizer, loss, learning_rate=0.01)
    for values in (ppo.critic(batch.extras["full_state"]), ppo.network(batch.inputs).values):
        assert values[batch.weights > 0].tolist() == pytest.approx([3] * 16, abs=0.2)
