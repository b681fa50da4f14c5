"""Training on a GPU, where there is one."""

import warnings

import pytest
import torch

from casino_agents import evaluate
from casino_agents.learning import ReplayBuffer
from tests.support.training import (
    BUILT_IN,
    LSTM_NETWORK,
    OWN,
    WAITING_RUNS,
    check_waits,
    same_weights,
    stopped_run,
    tiny_run,
    tiny_trainer,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "settings",
    [
        *({"algorithm": algorithm} for algorithm in (*BUILT_IN, *OWN)),
        {"critic_sees_hands": True, "averaging": 0.5, "opponent": "pool", "precision": "bfloat16"},
        {"network": "tests.support.own_networks:Small", "evaluations": 1, "curve_matches": 2},
        {"network": "ranks"},
        *({"algorithm": algorithm, "face_down": True} for algorithm in ("ppo", "mmd", "rnad")),
        {"network": LSTM_NETWORK, "opponent": "pool"},
    ],
    ids=lambda settings: str(settings)[-30:],
)
def test_a_run_resumes_exactly_and_plays_on_the_cpu(settings, tmp_path):
    settings = settings | {"device": "cuda", "games": 256, "steps": 256 * 8 * 10}
    whole = tiny_run(tmp_path / "whole", **settings)
    stopped_run(tmp_path / "parts", 5, 10, **settings)
    assert same_weights(whole, tiny_run(tmp_path / "parts", resume=True, **settings))
    assert evaluate(whole.agent_name, "random", matches=20).pairs[0].forfeits == 0


def test_a_belief_resumes_exactly(tmp_path):
    settings = {"algorithm": "belief", "agent": "greedy", "device": "cuda", "steps": 2000}
    settings |= {"evaluations": 1, "curve_matches": 2}
    whole = tiny_run(tmp_path / "whole", **settings)
    stopped_run(tmp_path / "parts", 2, 4, **settings)
    assert same_weights(whole, tiny_run(tmp_path / "parts", resume=True, **settings))


@pytest.mark.parametrize("algorithm", ["ppo", "nfsp"])
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_may_change_its_device_on_resuming(algorithm, first, then, tmp_path):
    stopped_run(tmp_path, 2, 4, algorithm=algorithm, device=first)
    assert tiny_run(tmp_path, 4, resume=True, device=then).summary["finished"]


@pytest.mark.parametrize("settings", WAITING_RUNS, ids=lambda one: one["algorithm"])
def test_a_step_waits_for_the_gpu_once_and_a_minibatch_never(settings):
    trainer = tiny_trainer(device="cuda", **settings)
    with warnings.catch_warnings(record=True, action="always") as waits:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            check_waits(lambda: sum("synchroniz" in str(one.message) for one in waits), trainer)
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "ranks", "games": 8192},
        {"network": "ranks", "games": 1024, "opponent": ["pool", "pretrained"]},
        {"network": "gru", "games": 1024},
        {"algorithm": "rpi", "games": 512},
    ],
    ids=["halves", "opponents", "gru", "rpi"],
)
def test_the_threads_change_no_result(settings, tmp_path):
    settings = settings | {"device": "cuda", "steps": settings["games"] * 8 * 2}
    assert same_weights(*(tiny_run(tmp_path / str(n), threads=n, **settings) for n in (1, 4)))


def test_a_buffer_keeps_tensors_on_the_gpu():
    buffer = ReplayBuffer(tiny_trainer(device="cuda"), 4)
    buffer.add(number=torch.arange(10, device="cuda"))
    sampled = buffer.sample(200)["number"]
    assert (sampled.device.type, sampled.unique().tolist()) == ("cuda", [6, 7, 8, 9])


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_workers_on_two_gpus_resume_exactly(tmp_path):
    settings = {"device": "cuda", "workers": 2}
    whole = tiny_run(tmp_path / "whole", 12, **settings)
    stopped_run(tmp_path / "parts", 3, 12, **settings)
    assert same_weights(whole, tiny_run(tmp_path / "parts", 12, resume=True, **settings))
