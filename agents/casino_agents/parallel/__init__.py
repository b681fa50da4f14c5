"""Running work in this process, in a pool of processes, or on a Ray cluster.

`open_executor` chooses the place. `local` has the `Executor` interface and the executors of this
machine, `cluster` the one for Ray, and `bundle` the files that other machines need.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from casino_agents.common import require_extra
from casino_agents.common.process import torch_threads
from casino_agents.parallel.bundle import FileBundle, pack
from casino_agents.parallel.local import Executor, InProcessExecutor, open_processes
from casino_env import CasinoError
from casino_env.errors import int_if_whole, require_integer, shown

MAX_WORKERS = 1024

_RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\w:.]+\]):[0-9]{1,5}")


def check_workers(workers: object, ray: object = None) -> int:
    """Return `workers` as a number, or raise unless it and the address `ray` can be used."""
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
    """Give an executor for the length of the block. Leaving the block drops work not yet begun.

    `bundle` has the files that go with the work to the cluster at `ray`.
    """
    workers = check_workers(workers, ray)
    if ray is not None:
        from casino_agents.parallel.cluster import open_cluster  # which loads Ray

        with open_cluster(ray, bundle or pack([])) as cluster:
            yield cluster
    elif workers > 1:
        with open_processes(workers) as processes:
            yield processes
    else:
        with torch_threads(1):
            yield InProcessExecutor()
