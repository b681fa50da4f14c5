"""One run on several workers of this machine. tests/heavy has their faults."""

import multiprocessing
import shutil
import subprocess
import sys
import time

import psutil
import pytest
import torch
import torch.distributed as dist

from casino_agents import Run, train
from casino_env import CasinoError
from tests.support.forking import forked_workers  # noqa: F401 (a fixture)
from tests.support.training import (
    DEFAULT_NETWORK,
    SAMPLES,
    TINY,
    recorded,
    same_weights,
    stopped_run,
    timeless,
    tiny_run,
)
from tests.support.worker_algorithms import Aside, Counting, Known, Listening, Unusual

pytestmark = pytest.mark.slow
forked = pytest.mark.usefixtures("forked_workers")


@pytest.mark.filterwarnings("ignore:Known has not changed")
@forked
def test_workers_average_gradients_and_statistics(tmp_path):
    run = tiny_run(tmp_path, algorithm=Known, workers=3, steps=1)
    (found,) = run.metrics
    expected = {
        "steps": 16 * (1 + 2 + 3),
        "by_trainer": -1,
        "by_itself": -2,
        "large": -3,
        "through_mean": -4 / 6,
        "in_the_last": -1 / 3,
        "unused_has_a_gradient": 0,
        "mean": 4 / 6,
        "worker": 1,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    for name in ("deal", "sample"):
        assert len({found[f"{name}_{worker}"] for worker in range(3)}) == 3


@pytest.mark.filterwarnings("ignore:Counting has not changed")
@forked
def test_a_buffers_length_is_the_total_at_the_start_of_the_update_even_after_resuming(tmp_path):
    settings = {"algorithm": Counting, "workers": 2, "steps": 5 * 2 * TINY["games"]}
    stopped_run(tmp_path, 3, 5, **settings)
    metrics = tiny_run(tmp_path, resume=True, **settings).metrics
    assert [(row["own_0"], row["own_1"]) for row in metrics] == [
        *((0, 1), (1, 3), (3, 4), (5, 4), (5, 4))
    ]
    for name in ("len_0", "len_1", "asked_alone"):
        assert [row[name] for row in metrics] == [0, 0, 4, 7, 9]  # 0 while a worker has no rows


@pytest.mark.filterwarnings("ignore:Unusual has not changed")
@forked
def test_any_optimizers_step_is_averaged_whatever_the_layout_of_its_gradients(tmp_path):
    (found,) = tiny_run(tmp_path, algorithm=Unusual, workers=2, steps=1).metrics
    expected = {"early": -0.5, "turned": -1.5, "sparse": -4, "by_place": 2, "by_name": 2}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@forked
def test_added_steps_are_totalled_and_a_callback_fails_as_itself_and_leaves_no_worker(tmp_path):
    settings = {"algorithm": Aside, "workers": 2, "steps": 20, "keep_every": 10}
    error, pids = OSError("mine"), set()

    def callback(metrics):
        pids.update(child.pid for child in multiprocessing.active_children())
        if metrics["steps"] == 10:
            raise error

    with pytest.raises(OSError, match="mine") as raised:
        tiny_run(tmp_path / "parts", callback=callback, **settings)
    assert raised.value is error
    assert pids
    assert not any(map(psutil.pid_exists, pids))
    assert Run(tmp_path / "parts").summary["updates"] == 3
    resumed = tiny_run(tmp_path / "parts", resume=True, **settings)
    whole = tiny_run(tmp_path / "whole", **settings)
    assert same_weights(whole, resumed)
    assert timeless(whole.metrics) == timeless(resumed.metrics)
    counts = [(row["steps"], row["copy_steps"]) for row in resumed.metrics]
    assert counts == [(steps, 3 * steps) for steps in (0, 5, 10, 10, 15, 20)]
    assert [snapshot.steps for snapshot in resumed.snapshots] == [10, 20]
    assert len({row[f"shuffle_{worker}"] for row in whole.metrics for worker in (0, 1)}) == 12


@forked
def test_workers_wait_for_a_slow_callback_and_finish_when_it_says(tmp_path):
    def callback(_):
        time.sleep(5)
        return False

    run = tiny_run(tmp_path, 10, workers=2, worker_timeout=4, callback=callback)
    assert (run.summary["updates"], run.summary["finished"]) == (1, True)


def test_a_stored_run_of_two_workers_resumes_with_two_alone(tmp_path):
    folder = shutil.copytree(SAMPLES / "run-v2-workers", tmp_path / "run")
    rows = Run(folder).metrics
    with pytest.raises(CasinoError, match="a run with workers 2, not 3"):
        train(out=folder, resume=True, workers=3)
    finished = train(out=folder, resume=True, progress=False)
    assert finished.summary["finished"]
    assert recorded(finished.metrics[: len(rows)]) == rows != finished.metrics


def test_workers_listen_on_loopback_alone_and_get_a_class_that_no_import_finds(tmp_path):
    class Local(Listening):
        pass

    tiny_run(tmp_path / "run", algorithm=Local, notes=str(tmp_path), workers=2)
    assert [(tmp_path / worker).read_text() for worker in "01"] == ["127.0.0.1"] * 2


@forked
def test_a_users_default_process_group_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        assert tiny_run(tmp_path, workers=2).summary["finished"]
        dist.all_reduce(one := torch.ones(1))
        assert (dist.get_world_size(), one.item()) == (1, 1)
    finally:
        dist.destroy_process_group()


def test_a_run_with_one_worker_loads_no_code_for_several(tmp_path):
    script = (
        "import sys; from casino_agents import train\n"
        f"train(algorithm='nfsp', steps=1, progress=False, **{TINY})\n"
        "assert not [name for name in sys.modules if 'casino' in name and 'workers' in name]"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@forked
def test_workers_with_a_recurrent_network_and_a_pool_resume_exactly(tmp_path):
    settings = {"face_down": True, "workers": 2, "opponent": ["self", "pool"], "pool_every": 1}
    stopped_run(tmp_path / "parts", 2, 8, **settings)
    resumed = tiny_run(tmp_path / "parts", 8, resume=True, **settings)
    assert same_weights(resumed, tiny_run(tmp_path / "whole", 8, **settings))


def test_spawned_workers_with_the_default_network_resume_exactly(tmp_path):
    settings = {"network": DEFAULT_NETWORK, "workers": 2}
    stopped_run(tmp_path / "parts", 2, 8, **settings)
    resumed = tiny_run(tmp_path / "parts", 8, resume=True, **settings)
    assert same_weights(resumed, tiny_run(tmp_path / "whole", 8, **settings))
