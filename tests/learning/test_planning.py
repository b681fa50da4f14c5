"""The rollouts and the optimizer that `rpi` is made of."""

import numpy as np
import pytest
import torch

from casino_agents import load_network, make_agent
from casino_agents.learning import ActionValues, Muon, Rollouts
from casino_env import CasinoError, IllegalMoveError
from tests.support.training import tiny_trainer


def returns_by_stepping(env, network):
    """Return what the mover is paid after each legal action, under greedy play to the end."""
    inputs = env.inputs()
    copies = env.copy(inputs.games)
    paid = copies.step(inputs.ids).rewards
    while not copies.over.all():
        now = copies.inputs()
        paid += copies.step(ActionValues(network(now), now).greedy()).rewards
    return paid[np.arange(len(copies)), env.seats[inputs.games]]


@pytest.mark.parametrize("reward", ["dense", "margin"])
@torch.no_grad()
def test_in_the_last_deal_a_return_is_what_the_environment_goes_on_to_pay(reward):
    env = tiny_trainer(players=3, games=64, picks=False, reward=reward).env
    network, inputs = load_network("pretrained-v2"), env.inputs()
    is_last = (env.batch.core.states["dealt"] == 52)[inputs.games]
    returns = Rollouts(network, env).returns(inputs.games, inputs.ids)
    assert is_last.sum() > 20
    assert returns[is_last] == pytest.approx(returns_by_stepping(env, network)[is_last], abs=1e-4)


def test_a_last_deal_for_two_is_solved():
    trainer = tiny_trainer(games=64, picks=False, reward="margin")
    env, inputs, checked = trainer.env, trainer.env.inputs(), 0
    returns = Rollouts(trainer.network, env).returns(inputs.games, inputs.ids)
    for row in np.flatnonzero(env.batch.core.states["dealt"] == 52):
        game = env.batch.game(row)
        exact = make_agent("search", seed=0).values(game.view(game.turn))
        assert set(returns[inputs.legal.games == row]) <= set(exact.values())
        checked += len(set(exact.values())) > 1
    assert checked


def test_a_value_is_read_as_its_algorithm_means_it():
    trainer = tiny_trainer(algorithm="dmc", games=8)
    env, inputs = trainer.env, trainer.env.inputs()
    as_state, as_meant, as_saved = (
        rollouts.returns(inputs.games, inputs.ids)
        for rollouts in (
            Rollouts(trainer.network, env),
            Rollouts(trainer.network, env, trainer.algorithm.value_estimate),
            Rollouts(trainer.result(), env),
        )
    )
    assert as_meant == pytest.approx(as_saved)
    assert as_meant != pytest.approx(as_state)


def test_rollouts_follow_a_network_whose_weights_have_changed():
    trainer = tiny_trainer()
    network, env, inputs = trainer.network, trainer.env, trainer.env.inputs()
    rollouts = Rollouts(network, env)
    rollouts.returns(inputs.games, inputs.ids)
    network.logit.weight.data.neg_()
    fresh = Rollouts(network, env).returns(inputs.games, inputs.ids)
    assert rollouts.returns(inputs.games, inputs.ids) == pytest.approx(fresh)


def test_an_illegal_action_is_refused():
    trainer = tiny_trainer()
    with pytest.raises(IllegalMoveError, match="action 573 is not legal in game 2"):
        Rollouts(trainer.network, trainer.env).returns([2], [573])


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_steps_a_matrix_as_torchs_own_does(shape):
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.ones(shape, requires_grad=True) for _ in range(2))
    optimizers = Muon([ours], 0.1, weight_decay=0.2), torch.optim.Muon([theirs], 0.1, 0.2)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape, generator=generator)
        for optimizer in optimizers:
            optimizer.step()
    assert torch.allclose(ours, theirs, atol=0.01)
    assert ours.std() > 0.02


def test_muon_fits_a_bias_too():
    bias = torch.zeros(3, requires_grad=True)
    optimizer, target = Muon([bias], 0.2), torch.tensor([1.0, -0.5, 0.0])
    for _ in range(300):
        optimizer.zero_grad()
        (bias - target).square().sum().backward()
        optimizer.step()
    assert torch.allclose(bias, target, atol=0.02)


def test_focus_keeps_every_position_of_the_last_deal_but_one_and_a_share_of_the_rest():
    trainer = tiny_trainer(algorithm="rpi", games=2000, focus=0.75)
    stocks = np.array([trainer.env.batch.game(row).stock_size for row in range(2000)])
    assert np.array_equal(trainer.env.stock_sizes, stocks)
    kept = trainer.algorithm.positions_to_try()
    assert kept[stocks == 8].all()
    assert kept[stocks != 8].mean() == pytest.approx(0.25, abs=0.04)


def test_an_update_that_passes_over_every_position_learns_nothing():
    trainer = tiny_trainer(algorithm="rpi", games=1, rollout=8, focus=0.999999)
    assert trainer.env.stock_sizes > 16
    assert "value_loss" not in trainer.run_update(0)
    assert trainer.steps > 0 == len(trainer.algorithm.replay)


def test_focus_is_refused_in_a_game_of_one_deal():
    with pytest.raises(CasinoError, match="only one deal"):
        tiny_trainer(algorithm="rpi", rules="bluff", focus=0.5)
