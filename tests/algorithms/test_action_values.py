"""DMC and NFSP learn from the right rows, towards the right targets."""

import numpy as np
import pytest
import torch

from casino_agents.learning import ActionValues
from tests.support.training import tiny_trainer


@torch.no_grad()
def make_constant(network, value):
    for layer in (network.logit, network.value):
        layer.weight.zero_()
        layer.bias.zero_()
    network.value.bias.fill_(value)


def greedy_actions(network, env, views):
    inputs = env.inputs(views)
    return ActionValues(network(inputs), inputs).greedy()


def test_dmc_regresses_on_the_returns_of_whole_episodes():
    trainer = tiny_trainer(algorithm="dmc", rollout=64, batch_size=10_000, reward="win")
    make_constant(trainer.network, 0)
    metrics = trainer.run_update(0)
    assert 0.8 < metrics["q_loss"] <= 1  # every return is 1 or -1, but for a few ties
    waiting = trainer.algorithm.episodes.state_dict()["waiting"].sum()
    assert 0 < waiting < 64 * 16


@pytest.mark.parametrize(("epsilon", "least", "most"), [(0, 1, 1), (1, 0.2, 0.7)])
def test_dmc_explores_as_often_as_it_is_told(epsilon, least, most):
    trainer = tiny_trainer(algorithm="dmc", epsilon=epsilon, games=256)
    step = trainer.algorithm.act()
    agreed = step.actions == greedy_actions(trainer.network, trainer.env, step.views)
    assert least <= agreed.mean() <= most


def test_nfsp_remembers_every_transition_and_imitates_only_best_responses():
    trainer = tiny_trainer(algorithm="nfsp", eta=0.25, epsilon=0, games=256, learning_rate=1e-30)
    nfsp, modes = trainer.algorithm, trainer.algorithm.best_responding.copy()
    trainer.run_update(0)
    assert len(nfsp.m_rl) > 256 * 5
    assert len(nfsp.m_sl) / trainer.steps == pytest.approx(0.25, abs=0.06)
    imitated = nfsp.m_sl.sample(500)
    best = greedy_actions(nfsp.q_network, trainer.env, imitated["views"])
    assert np.array_equal(imitated["actions"], best)
    # Only the few seats whose episodes ended have sampled their modes again.
    assert 0 < (modes != nfsp.best_responding).mean() < 0.15


def test_nfsps_targets_come_from_the_target_network():
    trainer = tiny_trainer(algorithm="nfsp", batch_size=1)
    nfsp, views = trainer.algorithm, trainer.env.views()[:1]
    make_constant(nfsp.q_network, 1)
    make_constant(nfsp.target_network, 10)
    actions = greedy_actions(nfsp.q_network, trainer.env, views)
    nfsp.m_rl.add(views=views, actions=actions, rewards=[2.0], discounts=[0.5], next_views=views)
    assert nfsp.q_loss().item() == (2 + 0.5 * 10 - 1) ** 2


def test_the_target_network_follows_at_its_own_pace():
    trainer = tiny_trainer(algorithm="nfsp", target_every=2)
    nfsp, same = trainer.algorithm, []
    for _ in range(4):
        trainer.run_update(0)
        same.append(nfsp.target_network.value.weight.equal(nfsp.q_network.value.weight))
    assert same == [False, True, False, True]
    assert trainer.result().value.weight.equal(nfsp.network.value.weight)
