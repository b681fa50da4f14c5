"""Running work in this process, in a pool of others, or on a Ray cluster."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from casino_agents.common import require_extra
from casino_agents.common.process import torch_threads
from casino_agents.parallel.bundle import FileBundle, pack
from casino_agents.parallel.local import Executor, Failure, Result, SomeJob, attempt, open_processes
from casino_env import CasinoError
from casino_env.errors import int_if_whole, require_integer, shown

# Choosing where work runs: in this process, in a pool of others, or on a cluster.


MAX_WORKERS = 1024

_RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\w:.]+\]):[0-9]{1,5}")


def check_workers(workers: object, ray: object = None) -> int:
    count = require_integer("workers", int_if_whole(workers), 1, MAX_WORKERS)
    if ray is not None:
        if not isinstance(ray, str) or not _RAY_ADDRESS.fullmatch(ray):
            raise CasinoError(f"ray must be 'auto' or the head's HOST:PORT, not {shown(ray)}")
        if count > 1:
            raise CasinoError("give either workers or ray, not both: all of a cluster's CPUs work")
        require_extra("ray", "ray")
    return count


@contextmanager
def open_executor(
    workers: int = 1, ray: str | None = None, bundle: FileBundle | None = None
) -> Iterator[Executor]:
    """An executor for the length of a `with` block. Leaving it drops the work not yet begun.

    `bundle` has the files that go with the work to the cluster at `ray`.
    """
    workers = check_workers(workers, ray)
    if ray is not None:
        from casino_agents.parallel.cluster import (
            ClusterExecutor,
            open_cluster,  # these two load Ray
        )

        with open_cluster(ray, bundle or pack([])) as cluster:
            yield ClusterExecutor(cluster)
    elif workers > 1:
        with open_processes(workers) as processes:
            yield processes
    else:
        with torch_threads(1):
            yield _Here()


class _Here(Executor):
    """Works as each result is asked for."""

    is_here = True

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        return map(work, *inputs)

    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        return ((job, attempt(job, job.folder)) for job in jobs)
