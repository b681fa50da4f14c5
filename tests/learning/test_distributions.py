"""Policies and action values over the flat list of legal actions."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from casino_agents.learning import ActionValues, LegalCategorical, NetworkOutput
from tests.support.checks import refused
from tests.support.training import random_actions, tiny_trainer


@pytest.fixture(scope="module")
def env():
    return tiny_trainer().env


def numbers_for(inputs, seed=0):
    return torch.randn(len(inputs.ids), generator=torch.Generator().manual_seed(seed))


def dense(numbers, inputs):
    return torch.full((len(inputs), 574), -torch.inf).index_put((inputs.games, inputs.ids), numbers)


def test_a_policy_agrees_with_torchs_categorical_under_a_mask(env):
    inputs, actions = env.inputs(), random_actions(env, np.random.default_rng(0))
    one, other = (LegalCategorical(numbers_for(inputs, seed), inputs) for seed in range(2))
    first, second = (Categorical(logits=dense(each.logits, inputs)) for each in (one, other))
    torch.testing.assert_close(one.log_prob(actions), first.log_prob(torch.tensor(actions)))
    torch.testing.assert_close(one.entropy(), first.entropy())
    torch.testing.assert_close(one.kl(other), kl_divergence(first, second))


def test_actions_are_sampled_by_their_probabilities(env):
    game = env.inputs().games.bincount().argmax().item()
    copies = env.copy([game] * 20_000)
    inputs = copies.inputs()
    logits = torch.arange(len(inputs.ids) // 20_000) / 2
    policy = LegalCategorical(logits.repeat(20_000), inputs)
    actions, log_probs = policy.sample(copies)
    shares = np.unique(actions, return_counts=True)[1] / 20_000
    np.testing.assert_allclose(shares, logits.softmax(0), atol=0.012)
    torch.testing.assert_close(log_probs, policy.log_prob(actions))


@pytest.mark.parametrize("size", [1.0, 1e4, 1e30])
def test_everything_stays_finite_with_huge_logits(env, size):
    inputs = env.inputs()
    logits = (size * numbers_for(inputs).sign()).requires_grad_()
    policy = LegalCategorical(logits, inputs)
    total = policy.entropy().sum() + policy.log_prob(policy.sample(env)[0]).sum()
    total.backward()
    assert total.isfinite()
    assert logits.grad.isfinite().all()


def test_action_values_are_the_value_plus_the_logit(env):
    inputs = env.inputs()
    output = NetworkOutput(numbers_for(inputs), torch.arange(16.0))
    q, table = ActionValues(output, inputs), dense(output.logits, inputs) + output.values[:, None]
    assert q.greedy().tolist() == table.argmax(1).tolist()
    assert q.max().tolist() == q.of(q.greedy()).tolist() == table.amax(1).tolist()


def test_exploration_is_uniform_over_the_legal_actions(env):
    game = env.inputs().games.bincount().argmax().item()
    inputs = env.copy([game] * 20_000).inputs()
    legal = len(inputs.ids) // 20_000
    output = NetworkOutput(torch.arange(legal).repeat(20_000), torch.zeros(20_000))
    actions = ActionValues(output, inputs).epsilon_greedy(0.4, np.random.default_rng(0))
    expected = np.full(legal, 0.4 / legal) + 0.6 * (np.arange(legal) == legal - 1)
    shares = np.unique(actions, return_counts=True)[1] / 20_000
    np.testing.assert_allclose(shares, expected, atol=0.012)


def test_what_belongs_to_other_positions_is_refused(env):
    inputs = env.inputs()
    policy = LegalCategorical(numbers_for(inputs), inputs)
    with refused("573 is not legal in game 0"):
        policy.log_prob(np.full(16, 573))
    with refused("not (16, 574)"):
        LegalCategorical(torch.zeros(16, 574), inputs)
    with refused("of 16 games, not"):
        policy.sample(env.copy([0]))
