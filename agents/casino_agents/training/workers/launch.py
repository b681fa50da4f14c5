"""Starting the workers: on this machine, or under torchrun."""

import atexit
import os
import pickle
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import torch
import torch.distributed as dist
from torch.distributed import FileStore

from casino_agents.common.process import (
    Launch,
    interruptible,
    sigterm_as_interrupt,
    torchrun_launch,
)
from casino_agents.common.user_code import one_line
from casino_agents.parallel.bundle import FileBundle, require_same_source, source_digest
from casino_agents.parallel.local import Failure, Pool, cause_of
from casino_agents.training.workers.group import (
    LOOPBACK,
    STARTING_SECONDS,
    Place,
    WorkerGroup,
    WorkerLostError,
    joined,
)
from casino_env import CasinoError

# Workers on this machine. The calling process is the first, and all listen on loopback alone.


_NEWS_SECONDS = 0.5  # a pool hears of a death a moment after gloo does
_OR_THE_SCRIPT = (
    ", or the script that asks for workers is no file, or lacks the guard "
    "`if __name__ == '__main__':`"
)


@contextmanager
def local_workers(
    workers: int, timeout: float, work: Callable[[WorkerGroup], None]
) -> Iterator[WorkerGroup]:
    """For the length of the block, the other workers each do `work`. None outlasts it."""
    with sigterm_as_interrupt(), ExitStack() as stack:
        # A file, since torch's TCP store listens on every interface.
        file = str(Path(stack.enter_context(TemporaryDirectory(prefix="casino-workers-")), "store"))
        others = _Others(stack)
        for worker in range(1, workers):
            others.start(work, file, Place(worker, workers, worker, LOOPBACK), timeout)
        place = Place(0, workers, 0, LOOPBACK)
        try:
            with joined(FileStore(file, -1), place, timeout, others.check) as group:
                others.have_joined = True
                try:
                    # This may be the worker that hangs, and then it comes to no meeting.
                    with interruptible(others.check):
                        yield group
                except KeyboardInterrupt:
                    others.kill()  # or leaving the group would wait for them
                    raise
        except WorkerLostError:
            wait(others.results, _NEWS_SECONDS, FIRST_EXCEPTION)
            others.check_alive()
            raise
        wait(others.results, timeout)


class _Others:
    """Each has a pool to itself, which tells of its death and ends it with its parent."""

    def __init__(self, stack: ExitStack) -> None:
        self.results: list[Future[Failure]] = []
        self.have_joined = False
        self._pools: list[Pool] = []
        self._closing = stack.enter_context(ExitStack())
        stack.callback(self.kill)

    def start(self, *arguments: object) -> None:
        self._pools.append(pool := self._closing.enter_context(Pool(1)))
        self.results.append(pool.submit(_attempt, *arguments))  # type: ignore[arg-type]

    def check(self) -> None:
        self.check_alive()
        for worker, result in enumerate(self.results, 1):
            if result.done() and (failure := result.exception() or result.result()):
                raise WorkerLostError(f"worker {worker} has ended: {failure}")

    def check_alive(self) -> None:
        for worker, result in enumerate(self.results, 1):
            if result.done() and isinstance(result.exception(), BrokenExecutor):
                cause = f"worker {worker} died: it was killed, ran out of memory or crashed"
                raise WorkerLostError(
                    cause if self.have_joined else cause + _OR_THE_SCRIPT
                ) from None

    def kill(self) -> None:
        for pool in self._pools:
            pool.kill()


def _attempt(
    work: Callable[[WorkerGroup], None], file: str, place: Place, timeout: float
) -> Failure:
    try:
        with joined(FileStore(file, -1), place, timeout) as group:
            work(group)
    except Exception as error:
        return cause_of(error)
    return None


# Workers that torchrun has started, perhaps on several machines that share no disk.
#
# The first worker runs the program. The others serve each run that it begins, until it ends.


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


def join_torchrun(workers: int) -> Launch | None:
    """Under torchrun, only the first worker returns."""
    if (launch := torchrun_launch()) is None:
        return None
    if workers != launch.workers:
        raise CasinoError(f"the run has {workers} workers, and torchrun started {launch.workers}")

    if launch.worker:
        serve(launch)
        raise SystemExit
    lead(launch)
    return launch
