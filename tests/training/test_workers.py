"""One run on several workers of this machine."""

import multiprocessing
import time

import pytest
import torch

from casino_agents import Run
from casino_agents.algorithms import PPO
from casino_agents.training import curve
from casino_env import CasinoError
from tests.support.training import (
    BUILT_IN,
    OWN,
    UPDATE,
    same_weights,
    stopped_run,
    timeless,
    tiny_run,
)
from tests.support.worker_algorithms import Faulty, Known, Listening

pytestmark = pytest.mark.mostly_torch

FAULTY = {"algorithm": Faulty, "workers": 2, "updates": 8, "checkpoint_seconds": 0}


@pytest.fixture(autouse=True)
def no_process_left():
    before = multiprocessing.active_children()
    yield
    assert set(multiprocessing.active_children()) <= set(before)


@pytest.fixture(scope="module")
def faultless(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("faultless"), **FAULTY).folder


@pytest.mark.filterwarnings("ignore:Known has not changed")
@pytest.mark.parametrize("padding", [0, 200_000], ids=["in a meeting", "by all-reduce"])
def test_workers_average_gradients_and_statistics_and_share_buffers(tmp_path, padding):
    run = tiny_run(tmp_path, algorithm=Known, padding=padding, workers=3, steps=1)
    (found,) = run.metrics
    expected = {
        "steps": 16 * (1 + 2 + 3),
        "by_trainer": -1,
        "by_itself": -2,
        "through_mean": -4 / 6,
        "in_the_last": -1 / 3,
        "unused_has_a_gradient": 0,
        "mean": 4 / 6,
        "worker": 1,
        "rows_while_one_has_none": 0,
        "rows": 10,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    for name in ("deal", "draw"):
        assert len({found[f"{name}_{worker}"] for worker in range(3)}) == 3


@pytest.mark.parametrize("algorithm", [*BUILT_IN, OWN[1]])
def test_a_stopped_run_ends_as_one_never_stopped(tmp_path, algorithm):
    settings = {"algorithm": algorithm, "workers": 2, "opponent": ["self", "pool"], "pool_every": 2}
    whole = tiny_run(tmp_path / "whole", 12, **settings)
    assert stopped_run(tmp_path / "parts", 3, 12, **settings).summary["steps"] == 6 * UPDATE
    parts = tiny_run(tmp_path / "parts", 12, resume=True, **settings)
    assert parts.summary["steps"] == 12 * UPDATE
    assert same_weights(whole.folder, parts.folder)
    assert timeless(whole.metrics) == timeless(parts.metrics)


def test_the_number_of_workers_cant_change_on_resuming(faultless):
    with pytest.raises(CasinoError, match="a run with workers 2, not 3"):
        tiny_run(faultless, **FAULTY | {"workers": 3}, resume=True)


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("die 1", "^worker 1 died"),
        ("freeze 1", "^a worker has not answered for 4 s"),
        ("hang 1", "^a worker has not answered for 4 s"),
        ("hang 0", "worker 1 has ended: a worker has not answered for 4 s.*in hang"),
        ("fail 1", "^worker 1 failed: Faulty failed: KeyError: 'oops' .*in fail"),
        ("fail 0", "^Faulty failed: KeyError"),
        ("step_once_more 1", "out of step: worker 0 came to trainer.mean .* a step of self.optim"),
        ("drift 1", "networks have come to differ"),
    ],
)
def test_a_fault_ends_the_run_with_a_clear_line_and_it_resumes_exactly(
    tmp_path, monkeypatch, faultless, fault, line
):
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(CasinoError, match=line):
        tiny_run(tmp_path, **FAULTY, worker_timeout=4)
    assert Run(tmp_path).summary["updates"] == 2
    monkeypatch.delenv("FAULT")
    assert same_weights(tiny_run(tmp_path, **FAULTY, resume=True).folder, faultless)


def test_any_worker_that_is_asked_to_stop_has_the_run_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "stop 1")
    with pytest.raises(KeyboardInterrupt, match="saved"):
        tiny_run(tmp_path, **FAULTY | {"updates": 100})
    assert Run(tmp_path).summary["updates"] == 4


def test_compiling_and_evaluating_dont_count_towards_the_timeout(tmp_path, monkeypatch, faultless):
    measure, delays = curve.measure, [0, 7]
    monkeypatch.setenv("FAULT", "compile_slowly 1")
    monkeypatch.setattr(
        curve, "measure", lambda *given: time.sleep(delays.pop()) or measure(*given)
    )
    tiny_run(tmp_path, **FAULTY, worker_timeout=4, evaluations=1, curve_matches=2)
    assert not delays
    assert same_weights(tmp_path, faultless)


def test_workers_listen_on_loopback_alone(tmp_path):
    tiny_run(tmp_path / "run", algorithm=Listening, notes=str(tmp_path), workers=2)
    assert [(tmp_path / worker).read_text() for worker in "01"] == ["127.0.0.1"] * 2


def test_a_class_that_no_import_finds_reaches_the_other_workers(tmp_path):
    class Local(PPO):
        def update(self):
            super().update()
            self.trainer.record(**{f"in_{self.trainer.worker}": torch.ones(())})

    assert tiny_run(tmp_path, algorithm=Local, workers=2).metrics[0]["in_1"] == 1


def test_damage_to_another_workers_part_of_a_checkpoint_is_noticed(tmp_path):
    file = stopped_run(tmp_path, 1, 8, workers=2).folder / "checkpoint.safetensors"
    content = bytearray(file.read_bytes())
    content[-5] ^= 1
    file.write_bytes(content)
    with pytest.raises(CasinoError, match="worker 1 failed: its part of the checkpoint is damaged"):
        tiny_run(tmp_path, 8, workers=2, resume=True)
