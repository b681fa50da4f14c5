"""Runs on a stand-in GPU: how often they wait for it, and that their threads change no result."""

import itertools
import pkgutil
import threading
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from casino_agents.algorithms import PPO
from casino_agents.common.threads import sharing_work
from casino_agents.learning import vtrace_by_seat, vtrace_on_device
from casino_agents.networks import inputs as inputs_module
from casino_agents.training import trainer as trainer_module
from casino_agents.training.guards import as_one_vector
from tests.support.checks import refused
from tests.support.stand_in_gpu import stand_in_gpu
from tests.support.training import (
    LSTM_NETWORK,
    SAMPLES,
    WAITING_RUNS,
    check_waits,
    config_with,
    random_actions,
    same_weights,
    stopped_run,
    tiny_run,
    tiny_trainer,
)


def weights_of(trainer):
    """All but the logits' shared bias, whose gradient is rounding alone, which Adam magnifies."""
    named = trainer.network.named_parameters()
    return as_one_vector([one for name, one in named if name != "logit.bias"]).cpu().numpy()


@pytest.mark.parametrize("settings", WAITING_RUNS, ids=lambda one: one["algorithm"])
def test_a_step_waits_once_and_a_minibatch_never_and_it_learns_as_on_the_cpu(settings):
    with stand_in_gpu() as gpu:
        trainer = tiny_trainer(device="cuda", **settings)
        check_waits(lambda: gpu.waits, trainer)
        weights = weights_of(trainer)
    on_cpu = tiny_trainer(**settings)
    for _ in range(2):
        on_cpu.run_update(0)
    np.testing.assert_allclose(weights, weights_of(on_cpu), atol=1e-4)


def test_cloning_waits_only_at_the_end_of_an_update_and_learns_as_on_the_cpu():
    settings = {"algorithm": "bc", "data": SAMPLES / "dataset-v1.parquet", "held_out": 0.25}
    settings |= {"batch_size": 16, "learning_rate": 1e-3}
    with stand_in_gpu() as gpu:
        trainer = tiny_trainer(device="cuda", **settings)
        before = gpu.waits
        trainer.run_update(0)
        assert gpu.waits - before <= 2, "for the check of the losses, and for the metrics"
        weights = weights_of(trainer)
    (on_cpu := tiny_trainer(**settings)).run_update(0)
    np.testing.assert_allclose(weights, weights_of(on_cpu), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "read", "message"),
    [
        ("loss", lambda weight: weight.sum().item(), "a minibatch waits"),
        ("observe", lambda weight: weight[weight > 0], "exactly once"),
        ("observe", lambda weight: torch.ones(2).to(weight.device), "exactly once"),
        ("modules", lambda weight: weight.cpu(), "too often"),
    ],
)
def test_a_further_wait_is_noticed(method, read, message):
    usual = getattr(PPO, method)

    def reading(self, *arguments):
        read(self.network.value.weight)
        return usual(self, *arguments)

    with stand_in_gpu() as gpu, patch.object(PPO, method, reading):
        trainer = tiny_trainer(device="cuda")
        with pytest.raises(AssertionError, match=message):
            check_waits(lambda: gpu.waits, trainer)


def every_input(inputs):
    names = "positions", "actions", "observations", "masks", "games", "ids"
    return [getattr(inputs, n) for n in names] + [*inputs.rank_features, *inputs.endgame_features]


@pytest.mark.parametrize("kind", ["scoring", "endgame", "plain"])
@torch.no_grad()
def test_inputs_that_threads_make_in_halves_are_the_usual_ones(kind, monkeypatch):
    monkeypatch.setattr(inputs_module, "_LEAST_HALVED", 1024)
    on_cpu = tiny_trainer(network=kind, games=1031)
    usual = on_cpu.env.inputs()
    expected = on_cpu.network.predict(usual)
    with stand_in_gpu() as gpu, sharing_work(3):
        network = on_cpu.network.to("cuda")
        inputs, before = on_cpu.env.inputs(), gpu.waits
        with patch.object(network, "_compute", wraps=network._compute) as compute:
            found = network.predict(inputs)
        assert gpu.waits == before + 1
        assert [len(call.args[0]) for call in compute.call_args_list] == [515, 516]
        tensors = every_input(inputs)
        assert all(tensor.is_cuda for tensor in tensors)
        tensors = [tensor.cpu() for tensor in tensors]
    assert all(tensor.any() for tensor in usual.endgame_features)
    assert all(map(torch.equal, tensors, every_input(usual)))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "shared"),
    [
        ({"network": "ranks", "games": 128}, "networks.inputs.rank_features_of_views"),
        ({"network": "endgame", "games": 128}, "networks.inputs.endgame_features_of_views"),
        ({"network": "gru", "games": 512}, "networks.inputs.PackedViews.observed"),
        ({"games": 512, "opponent": "pool"}, "players.seating.PlayerSeats.moves"),
        ({"algorithm": "rpi", "games": 256}, "learning.planning.Predictor.roll_out"),
        (
            {"algorithm": "belief", "agent": "greedy", "games": 16},
            "networks.belief.belief_features",
        ),
    ],
    ids=["features", "solver", "observations", "pool", "rollouts", "belief"],
)
def test_threads_do_the_work_and_change_no_result(settings, shared):
    weights, threads, work = [], [], pkgutil.resolve_name(f"casino_agents.{shared}")

    def noted(*arguments):
        threads[-1].add(threading.current_thread())
        return work(*arguments)

    for count in (1, 3):
        threads.append(set())
        with stand_in_gpu(), patch(f"casino_agents.{shared}", noted):
            trainer = tiny_trainer(device="cuda", threads=count, **settings)
            trainer.run_update(0)
            weights.append(weights_of(trainer))
    assert threads[0] == {threading.current_thread()} != threads[1]
    np.testing.assert_array_equal(*weights)


@pytest.mark.parametrize(
    ("kind", "work"), [("scoring", "features_of_views"), ("plain", "PackedViews.observed")]
)
@torch.no_grad()
def test_two_threads_and_the_network_all_work_at_the_same_time(kind, work):
    trainer, path = tiny_trainer(network=kind, games=1024), f"{inputs_module.__name__}.{work}"
    network, make = trainer.network, pkgutil.resolve_name(path)
    compute, meeting = network._compute, threading.Barrier(3, timeout=60)
    slices, calls = itertools.count(), itertools.count()
    later_slices = np.split(trainer.env.inputs()._views.rows[512:], 2)

    def making(views):
        if any(np.array_equal(views.rows, rows) for rows in later_slices):
            next(slices)
            meeting.wait()
        return make(views)

    def computing(inputs, state):
        if next(calls) == 0:
            meeting.wait()
        return compute(inputs, state)

    with (
        stand_in_gpu(),
        sharing_work(2),
        patch.object(inputs_module, "_LEAST_HALVED", 1024),
        patch.object(network.to("cuda"), "_compute", computing),
        patch(path, making),
    ):
        network(trainer.env.inputs())
    assert next(slices) == next(calls) == 2


def test_a_run_with_a_pool_resumes_exactly(tmp_path):
    settings = {"device": "cuda", "opponent": "pool", "pool_every": 1, "threads": None}
    with stand_in_gpu():
        whole = tiny_run(tmp_path / "whole", 3, **settings)
        stopped_run(tmp_path / "parts", 1, 3, **settings)
        assert same_weights(whole, tiny_run(tmp_path / "parts", 3, resume=True, **settings))


@pytest.mark.parametrize(
    ("settings", "device"),
    [({}, "cpu"), ({"width": 1500, "depth": 2}, "cuda"), ({"network": LSTM_NETWORK}, "cuda")],
)
def test_only_a_small_built_in_network_plays_small_batches_on_the_cpu(settings, device):
    with stand_in_gpu() as gpu, patch("torch.nn.init.orthogonal_"):
        network = tiny_trainer(device="cuda", **settings).network
        before = gpu.waits
        assert network.for_small_batches().device.type == device
        assert (gpu.waits - before, network.device.type) == (device == "cpu", "cuda")


@pytest.mark.parametrize(
    ("settings", "cores", "shared", "of_torch"),
    [
        ({}, 8, 0, 1),
        ({"threads": 3}, 8, 0, 3),
        ({"device": "cuda"}, 8, 8, 1),
        ({"device": "cuda"}, 64, 16, 1),
        ({"device": "cuda", "workers": 2}, 8, 4, 1),
        ({"device": "cuda", "workers": 4}, 2, 1, 1),
        ({"device": "cuda", "threads": 3}, 8, 3, 1),
    ],
)
def test_a_gpu_gets_the_cores_unless_threads_are_given(settings, cores, shared, of_torch):
    config = config_with(**settings)
    with patch.object(trainer_module, "usable_cores", lambda: cores):
        found = trainer_module._threads_beside(torch.device(config.hardware.device), config)
    assert (found, config.settings.torch_threads) == (shared, of_torch)


@pytest.mark.parametrize("players", [2, 3])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("options", [(), (0.9, 0.8, 1.5, 1.2), (1, 1, np.inf, np.inf)])
def test_vtrace_on_a_device_is_the_compiled_one(players, restarts, options):
    env, rng = tiny_trainer(players=players).env, np.random.default_rng(0)
    games = env if restarts else env.copy()
    rollout = [games.step(random_actions(games, rng)) for _ in range(33)]
    rollout[20] = replace(rollout[20], truncated=(rng.random(16) < 0.3) & restarts)
    assert any(step.picking.any() for step in rollout)
    assert any(step.terminated.any() for step in rollout)
    rewards = np.stack([step.rewards for step in rollout])
    values, ratios = rng.uniform(0.6, 1.4, (2, 33, 16)).astype(np.float32)
    tensors = list(map(torch.from_numpy, (rewards, values, ratios)))
    with stand_in_gpu() as gpu:
        tensors = [tensor.to("cuda") for tensor in tensors]
        before, found = gpu.waits, vtrace_on_device(rollout, *tensors, *options)
        assert gpu.waits == before
        found = [tensor.cpu().numpy() for tensor in found]
    for one, other in zip(found, vtrace_by_seat(rollout, values, ratios, *options), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4)
    with refused("must be tensors of the shapes"):
        vtrace_on_device(rollout, rewards, *tensors[1:])
