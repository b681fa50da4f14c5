"""Workers that torchrun has started, perhaps on several machines that share no disk.

The first worker runs the program. The others serve each run that it begins, until it ends.
"""

import atexit
import os
import pickle
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import torch
import torch.distributed as dist

from casino_agents.common.plugins import one_line
from casino_agents.distributed.group import STARTING_SECONDS, Place, WorkerGroup, joined
from casino_agents.distributed.launch import Launch
from casino_agents.distributed.meetings import WorkerLostError
from casino_agents.parallel.bundle import FileBundle, require_same_source, source_digest
from casino_env import CasinoError

_LOOK_SECONDS = 0.1
_NO_MORE = "no more"

_runs = count()


def lead(launch: Launch) -> None:
    """Be the first worker, whose end ends the others."""
    _store(launch)


@contextmanager
def torchrun_workers(
    launch: Launch, timeout: float, work: Callable[[WorkerGroup], None], bundle: FileBundle
) -> Iterator[WorkerGroup]:
    """For the length of the block, the other workers each do `work`, among the bundle's files."""
    with _noticing_a_lost_store():
        store = dist.PrefixStore(str(next(_runs)), _store(launch))
        store.set("timeout", str(timeout))
        with joined(store, _place(launch), timeout) as group:
            group.share("the check of releases", (source_digest(), _torch_release()))
            parcel = pickle.dumps((work, bundle))
            for worker in range(1, group.workers):
                group.carry("the run's files", 0, worker, parcel)
            yield group


def serve(launch: Launch) -> None:
    """Be one of the other workers."""
    home = Path(mkdtemp(prefix="casino-"))  # one for all runs: loaded modules remember their paths
    try:
        with _noticing_a_lost_store():
            for run in _runs:
                store = dist.PrefixStore(str(run), _store(launch))
                while not store.check(["timeout"]):
                    time.sleep(_LOOK_SECONDS)
                if (timeout := store.get("timeout").decode()) == _NO_MORE:
                    return
                with joined(store, _place(launch), float(timeout)) as group:
                    _serve_one_run(group, home / "bundle")
    finally:
        home.rmdir()


def _serve_one_run(group: WorkerGroup, home: Path) -> None:
    digest, release = group.share("the check of releases")[0]
    require_same_source(digest)
    if release != _torch_release():
        raise CasinoError(f"{socket.gethostname()} has torch {_torch_release()}, not {release}")
    parcels = [group.carry("the run's files", 0, worker) for worker in range(1, group.workers)]
    work, bundle = pickle.loads(parcels[group.worker - 1])
    with bundle.unpacked(home):
        work(group)


def _torch_release() -> str:
    return torch.__version__.partition("+")[0]


@cache
def _store(launch: Launch) -> dist.Store:
    """Torchrun's own, which may outlast the workers that it starts again."""
    with _noticing_a_lost_store():
        shared, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=STARTING_SECONDS)))
    store = dist.PrefixStore(f"casino/{launch.restarts}", shared)
    if launch.worker == 0:
        atexit.register(_dismiss, store)
    return store


def _dismiss(store: dist.Store) -> None:
    with suppress(dist.DistError):
        dist.PrefixStore(str(next(_runs)), store).set("timeout", _NO_MORE)


def _place(launch: Launch) -> Place:
    return Place(launch.worker, launch.workers, launch.worker_on_machine, _own_address())


def _own_address() -> str | None:
    """The one by which the first machine is reached. Gloo would go by this machine's name."""
    if "GLOO_SOCKET_IFNAME" in os.environ:
        return None
    first = os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]
    family, kind, _, _, address = socket.getaddrinfo(*first, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # which sends nothing
        return str(probe.getsockname()[0])


@contextmanager
def _noticing_a_lost_store() -> Iterator[None]:
    try:
        yield
    except dist.DistError as error:
        cause = one_line(error).partition(" Exception raised from")[0]
        raise WorkerLostError(f"the first machine's torchrun can't be reached ({cause})") from error
