"""The collectives of a run's workers, which here are threads."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from casino_agents.training.workers.group import LOOPBACK, Placement, join_group
from casino_env import CasinoError


def outcomes(work, workers=3, timeout=60):
    """Return what `work(group)` gives on each worker, or else the text of its error."""
    store = dist.HashStore()

    def run(rank):
        try:
            with join_group(store, Placement(rank, workers, rank, LOOPBACK), timeout) as group:
                return work(group)
        except CasinoError as error:
            return str(error)

    with ThreadPoolExecutor(workers) as threads:
        return list(threads.map(run, range(workers)))


class OnCuda(torch.Tensor):
    is_cuda = True


@pytest.mark.parametrize("size", [1, 2, 100_000])
@pytest.mark.parametrize("kind", [torch.Tensor, OnCuda])
def test_all_get_the_sum_and_without_nccl_a_gpus_goes_through_the_cpu(size, kind, monkeypatch):
    monkeypatch.setattr(dist, "is_nccl_available", lambda: False)

    def work(group):
        tensor = torch.full((size,), group.rank + 1.0).as_subclass(kind)
        return group.all_reduce("a sum", tensor, group.rank), set(tensor.tolist())

    assert outcomes(work) == [([0, 1, 2], {6})] * 3


def test_bytes_reach_their_destination_alone():
    def work(group):
        return group.send("a transfer", b"from %d" % group.rank, source=2, destination=1)

    assert outcomes(work) == [b"", b"from 2", b""]


def test_workers_that_send_different_amounts_all_say_where_each_was():
    def work(group):
        size = 1000 if group.rank == 2 else 10
        group.all_reduce(f"a sum of {size}", torch.zeros(size))

    (line,) = set(outcomes(work))
    assert "worker 0 came to a sum of 10, and worker 2 to a sum of 1000" in line


def test_all_learn_why_one_has_failed():
    def work(group):
        if group.rank == 1:
            raise CasinoError("oops")
        group.all_gather("a barrier")

    assert outcomes(work) == ["worker 1 failed: oops", "oops", "worker 1 failed: oops"]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "expected"), [(60, "all came"), (0, "not answered for 2 s")])
def test_heartbeats_put_the_timeout_off_for_as_long_as_they_last(seconds, expected):
    def work(group):
        with group.heartbeat(seconds):
            time.sleep(4 * group.rank)
        group.all_gather("a barrier")
        return "all came"

    assert expected in outcomes(work, workers=2, timeout=2)[0]
