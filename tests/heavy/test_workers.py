"""Stopping the workers of a run, and their faults."""

import multiprocessing
import os
import signal
import time

import psutil
import pytest

from casino_agents import Run, exploit
from casino_agents.training import curve
from casino_env import CasinoError
from tests.support.commands import CASINO, output_of, started, wait_until
from tests.support.forking import forked_workers  # noqa: F401 (a fixture)
from tests.support.training import (
    BUILT_IN,
    OWN,
    TINY,
    TINY_FLAGS,
    UPDATE,
    same_weights,
    stopped_run,
    timeless,
    tiny_run,
)
from tests.support.worker_algorithms import Faulty, Late, Slow

pytestmark = pytest.mark.usefixtures("forked_workers")

FAULTY = {"algorithm": Faulty, "workers": 2, "updates": 8, "checkpoint_seconds": 0}
FAULTY |= {"critic_sees_hands": True}


@pytest.fixture(autouse=True)
def no_process_or_socket_left():
    def in_use():
        sockets = (one.laddr for one in psutil.Process().net_connections())
        return {*multiprocessing.active_children(), *sockets}

    before = in_use()
    yield
    assert in_use() <= before


@pytest.fixture(scope="module")
def faultless(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("faultless"), **FAULTY).folder


def fail_in_update_2(folder, monkeypatch, fault, line):
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(CasinoError, match=line):
        tiny_run(folder, **FAULTY, worker_timeout=5)
    assert Run(folder).summary["updates"] == 2


@pytest.mark.parametrize("algorithm", [name for name in (*BUILT_IN, OWN[1]) if name != "deep-cfr"])
def test_a_stopped_run_ends_as_one_never_stopped(tmp_path, algorithm):
    settings = {"algorithm": algorithm, "workers": 2, "opponent": ["self", "pool"], "pool_every": 2}
    whole = tiny_run(tmp_path / "whole", 12, **settings)
    assert stopped_run(tmp_path / "parts", 3, 12, **settings).summary["steps"] == 6 * UPDATE
    parts = tiny_run(tmp_path / "parts", 12, resume=True, **settings)
    assert parts.summary["steps"] == 12 * UPDATE
    assert same_weights(whole.folder, parts.folder)
    assert timeless(whole.metrics) == timeless(parts.metrics)


def test_a_stopped_run_of_deep_cfr_ends_as_one_never_stopped(tmp_path):
    """It has no opponents, and its workers' traversals differ in their steps."""
    settings = {"algorithm": "deep-cfr", "workers": 2, "rules": "bluff"}
    whole = tiny_run(tmp_path / "whole", 12, **settings)
    assert not stopped_run(tmp_path / "parts", 3, 12, **settings).summary["finished"]
    parts = tiny_run(tmp_path / "parts", 12, resume=True, **settings)
    assert parts.summary["steps"] == parts.summary["copy_steps"] >= 12 * UPDATE
    assert same_weights(whole.folder, parts.folder)
    assert timeless(whole.metrics) == timeless(parts.metrics)


@pytest.mark.parametrize("algorithm", ["dmc", OWN[1]])
def test_a_worker_may_have_no_rows_for_a_gradient_step(tmp_path, algorithm):
    run = tiny_run(tmp_path, 2, algorithm=algorithm, workers=2, games=1)
    assert run.summary["finished"]


def test_a_best_response_may_have_workers(tmp_path):
    found = exploit("greedy", out=tmp_path, steps=1, matches=2, workers=2, progress=False, **TINY)
    assert found.run.summary["steps"] == 2 * UPDATE


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("freeze 1", "not answered for 5 s"),
        ("hang 0", "not answered for 5 s.*in hang"),
        ("fail 1", "^worker 1 failed.*KeyError: 'oops' .*in fail"),
        ("fail 0", "^Faulty failed: KeyError"),
        ("step_once_more 1", "out of step.*worker 0 .*trainer.mean.*worker 1 .*self.optimizer"),
        ("drift 1", "networks .* differ"),
        ("mirror 1", "networks .* differ"),
        ("drift_in_the_critic 1", "networks .* differ"),
    ],
)
def test_a_fault_ends_the_run_with_a_clear_line(tmp_path, monkeypatch, fault, line):
    fail_in_update_2(tmp_path, monkeypatch, fault, line)


@pytest.mark.parametrize(
    ("fault", "line"),
    [("die 1", "^worker 1 died.*crashed$"), ("hang 1", "has not answered for 5 s")],
)
def test_a_run_that_lost_a_worker_resumes_exactly(tmp_path, monkeypatch, faultless, fault, line):
    fail_in_update_2(tmp_path, monkeypatch, fault, line)
    monkeypatch.delenv("FAULT")
    assert same_weights(tiny_run(tmp_path, **FAULTY, resume=True).folder, faultless)


def test_any_worker_that_is_asked_to_stop_has_the_run_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "stop 1")
    with pytest.raises(KeyboardInterrupt, match="saved"):
        tiny_run(tmp_path, **FAULTY | {"updates": 100})
    assert Run(tmp_path).summary["updates"] == 4


def test_compiling_and_evaluating_dont_count_towards_the_timeout(tmp_path, monkeypatch, faultless):
    measure, delays = curve.measure_strength, [0, 8]
    monkeypatch.setenv("FAULT", "compile_slowly 1")
    monkeypatch.setattr(
        curve, "measure_strength", lambda *given: time.sleep(delays.pop()) or measure(*given)
    )
    tiny_run(tmp_path, **FAULTY, worker_timeout=5, evaluations=1, curve_matches=2)
    assert not delays
    assert same_weights(tmp_path, faultless)


def test_workers_that_are_equally_slow_after_an_evaluation_keep_nobody_waiting(tmp_path):
    settings = {"algorithm": Slow, "workers": 2, "evaluations": 1, "curve_matches": 2}
    assert tiny_run(tmp_path, 2, **settings, worker_timeout=4).summary["finished"]


def test_the_clock_starts_when_the_last_worker_is_ready(tmp_path):
    length = {"steps": None, "seconds": Late.SECONDS / 2}
    until_the_second_update = {"callback": lambda row: row["steps"] < 4 * UPDATE}
    run = tiny_run(tmp_path, algorithm=Late, workers=2, **length, **until_the_second_update)
    assert run.summary["updates"] > 1


def test_damage_to_another_workers_part_of_a_checkpoint_is_noticed(tmp_path):
    file = stopped_run(tmp_path, 1, 8, workers=2).folder / "checkpoint.safetensors"
    content = bytearray(file.read_bytes())
    content[-5] ^= 1
    file.write_bytes(content)
    with pytest.raises(CasinoError, match=r"worker 1 .*checkpoint is damaged"):
        tiny_run(tmp_path, 8, workers=2, resume=True)


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
    ids=["Ctrl-C", "SIGKILL to the first"],
)
def test_a_command_that_is_ended_leaves_no_process(tmp_path, send, number, status):
    out, log = tmp_path / "run", tmp_path / "log.txt"
    command = [*CASINO, "train", *TINY_FLAGS, "--workers", "2", "--seconds", "600", "--out", out]
    with started(*command, log=log) as process:
        metrics = out / "metrics.csv"
        wait_until(lambda: metrics.exists() and "entropy" in metrics.read_text(), process)
        children = process.children(recursive=True)
        send(process.pid, number)
        output_of(process, status)
    assert children
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(children, 10)[1])
    assert "Traceback" not in log.read_text()
    if number == signal.SIGINT:
        assert Run(out).summary["updates"] == len(metrics.read_text().splitlines()) - 1
