"""What other systems and devices need, tried by standing in for them where they are not at hand."""

import os
import signal
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numba.core.dispatcher import Dispatcher

from casino_agents import evaluate
from casino_agents.common.process import stop_requests
from casino_agents.networks.building import seeded
from casino_agents.parallel.local import Pool
from tests.support.training import tiny_run


def with_32_bits(make):
    """NumPy 1.26 on Windows makes int32 of Python's integers, unless it is told a type."""

    def made(*arguments, **keywords):
        array = make(*arguments, **keywords)
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("casino_")
        is_told = "dtype" in keywords or any(isinstance(one, type | np.dtype) for one in arguments)
        is_typed = isinstance(arguments[-1], np.ndarray | np.generic)
        narrows = is_ours and array.dtype == np.int64 and not (is_told or is_typed)
        return array.astype(np.int32) if narrows else array

    return made


def test_no_kernel_gets_an_integer_whose_width_depends_on_the_system(tmp_path, monkeypatch):
    for name in ("full", "arange", "array", "indices"):
        monkeypatch.setattr(np, name, with_32_bits(getattr(np, name)))
    evaluate(
        "champion:worlds=2", "pretrained", "search:worlds=2", "random", matches=2, episode="round"
    )
    tiny_run(
        tmp_path, opponent=["pool", "heuristic"], critic_sees_hands=True, win_bonus=1, updates=4
    )
    modules = [module for name, module in sys.modules.items() if name.startswith("casino_")]
    entries = {
        one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)
    }
    assert len(entries) > 40
    assert [one for one in entries if "(int32," in str(one.signatures)] == []


def listen_for_ctrl_c(ready):
    with stop_requests() as stop:
        ready.touch()
        while not stop.is_set():
            time.sleep(0.01)
    return "saved"


@pytest.mark.slow
def test_a_worker_is_interrupted_without_a_signal(tmp_path, monkeypatch):
    with Pool(1) as pool, monkeypatch.context() as windows:
        work = pool.submit(listen_for_ctrl_c, tmp_path / "ready")
        while not ((tmp_path / "ready").exists() or work.done()):
            time.sleep(0.01)
        windows.delattr(os, "kill")
        windows.delattr(signal, "SIGKILL")
        pool.interrupt()
        assert work.result(timeout=600) == "saved"


def test_a_pool_is_no_larger_than_windows_allows(monkeypatch):
    monkeypatch.setattr("casino_agents.parallel.local.sys", SimpleNamespace(platform="win32"))
    with Pool(62) as pool:
        assert pool._max_workers == 61


def test_gradients_are_clipped_on_a_device_without_foreach_kernels(tmp_path, monkeypatch):
    for name in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    assert tiny_run(tmp_path).summary["finished"]


def test_a_devices_generator_is_seeded_and_then_put_back(monkeypatch):
    states, generator = ["before"], torch.Generator
    backend = SimpleNamespace(
        get_rng_state=lambda device: states[-1],
        set_rng_state=lambda state, device: states.append(state),
    )
    with monkeypatch.context() as patch:
        patch.setattr(torch, "Generator", lambda device: generator())
        patch.setattr(torch, "mps", backend)
        with seeded(5, torch.device("mps")):
            assert states[-1].equal(generator().manual_seed(5).get_state())
    assert states[-1] == "before"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_dropout_on_a_gpu_repeats():
    def dropped():
        with seeded(5, torch.device("cuda")):
            return torch.nn.functional.dropout(torch.ones(999, device="cuda"))

    first = dropped()
    torch.rand(1, device="cuda")
    assert first.equal(dropped())
