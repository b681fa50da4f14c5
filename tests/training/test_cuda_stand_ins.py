"""What a run asks of torch for CUDA, tried without a GPU."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from casino_agents.training import trainer as hardware
from casino_agents.training.workers.group import LOOPBACK, Place, WorkerGroup, joined


class OnCuda(torch.Tensor):
    is_cuda = True


def test_without_nccl_workers_add_gpu_tensors_up_through_the_cpu(monkeypatch):
    monkeypatch.setattr(dist, "is_nccl_available", lambda: False)
    store = dist.HashStore()

    def work(worker):
        with joined(store, Place(worker, 2, worker, LOOPBACK), timeout=60) as group:
            numbers = torch.full((2,), worker + 1.0).as_subclass(OnCuda)
            return group.add_up("a test", numbers)[0].tolist()

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(work, range(2))) == [[3, 3], [3, 3]]


@pytest.mark.parametrize("user_allows_warnings", [False, True])
def test_cuda_is_strictly_deterministic_unless_the_user_has_chosen(user_allows_warnings):
    torch.use_deterministic_algorithms(user_allows_warnings, warn_only=user_allows_warnings)
    try:
        with hardware.repeatable_sums(torch.device("cuda")):
            assert torch.are_deterministic_algorithms_enabled()
            assert torch.is_deterministic_algorithms_warn_only_enabled() == user_allows_warnings
        assert torch.are_deterministic_algorithms_enabled() == user_allows_warnings
    finally:
        torch.use_deterministic_algorithms(False)


def test_cublas_is_told_to_be_deterministic_before_the_gpu_is_first_used(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(hardware, "usable_device", lambda _: dict(os.environ))
    assert hardware.device_of("cuda", WorkerGroup()) == {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
