"""Starting a run's workers: as processes of this machine, or under torchrun.

On one machine, the calling process is the first worker, and all listen on loopback alone. Under
torchrun the machines may share no disk. The first worker runs the user's program, and the others
serve each run that it begins, until it ends.
"""

import atexit
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist

from casino_agents.common.process import Launch, sigterm_as_interrupt, torchrun_launch
from casino_agents.common.user_code import one_line
from casino_agents.parallel.bundle import FileBundle, require_same_source, source_digest
from casino_agents.parallel.local import Failure, Pool, cause_of
from casino_agents.training.workers.group import (
    LOOPBACK,
    STARTING_SECONDS,
    Placement,
    WorkerGroup,
    WorkerLostError,
    join_group,
)
from casino_env import CasinoError

Work = Callable[[WorkerGroup], None]
"""What each worker but the first does. It is pickled."""

_DEATH_NOTICE_SECONDS = 0.5  # a pool hears of a death a moment after gloo does
_WATCHDOG_SECONDS = 1.0
_NO_MORE_RUNS = "no more"
_CHECKING, _SENDING = "the check of releases", "the transfer of the run's files"

_run_numbers = count()  # under torchrun, each run has its own keys in the store


# On this machine.


@contextmanager
def local_workers(workers: int, timeout: float, work: Work) -> Iterator[WorkerGroup]:
    """Be the first of so many workers, while each other does `work`. None outlasts the block."""
    with sigterm_as_interrupt(), ExitStack() as stack:
        # A file, since torch's TCP store listens on every interface.
        folder = stack.enter_context(TemporaryDirectory(prefix="casino-workers-"))
        store_file = str(Path(folder, "store"))
        first, *others = [Placement(rank, workers, rank, LOOPBACK) for rank in range(workers)]
        # Each has a pool to itself, which tells of its death and ends it with its parent.
        pools = [stack.enter_context(Pool(1)) for _ in others]

        def kill() -> None:
            for pool in pools:
                pool.kill()

        stack.callback(kill)
        futures = [
            pool.submit(_run_worker, work, store_file, placement, timeout)
            for pool, placement in zip(pools, others, strict=True)
        ]

        def check() -> None:
            _raise_if_dead(futures, has_joined)
            for rank, future in enumerate(futures, 1):
                if future.done() and (failure := future.exception() or future.result()):
                    raise WorkerLostError(f"worker {rank} has ended: {failure}")

        has_joined = False
        try:
            with join_group(dist.FileStore(store_file, -1), first, timeout, check) as group:
                has_joined = True
                try:
                    with _watchdog(check):
                        yield group
                except KeyboardInterrupt:
                    kill()  # or leaving the group would wait for them
                    raise
        except WorkerLostError:
            wait(futures, _DEATH_NOTICE_SECONDS, FIRST_EXCEPTION)
            _raise_if_dead(futures, has_joined)
            raise
        wait(futures, timeout)


def _run_worker(work: Work, store_file: str, placement: Placement, timeout: float) -> Failure:
    try:
        with join_group(dist.FileStore(store_file, -1), placement, timeout) as group:
            work(group)
    except Exception as error:
        return cause_of(error)
    return None


def _raise_if_dead(futures: list[Future[Failure]], has_joined: bool) -> None:
    for rank, future in enumerate(futures, 1):
        if future.done() and isinstance(future.exception(), BrokenExecutor):
            cause = f"worker {rank} died: it was killed, ran out of memory or crashed"
            if not has_joined:
                cause += (
                    ", or the script that asks for workers is no file, or lacks the guard "
                    "`if __name__ == '__main__':`"
                )
            raise WorkerLostError(cause) from None


@contextmanager
def _watchdog(check: Callable[[], None]) -> Iterator[None]:
    """Raise in the block what `check` comes to raise, even while the block sleeps or loops.

    The first worker may be the one that hangs, and then it calls no collective that could time out.
    """
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    has_left = threading.Event()
    main_thread = threading.get_ident()

    def watch() -> None:
        try:
            while not has_left.wait(_WATCHDOG_SECONDS):
                check()
        except Exception:
            if not has_left.wait(_WATCHDOG_SECONDS):  # the block may notice by itself
                signal.pthread_kill(main_thread, signal.SIGURG)

    # Few programs use this signal, and one that comes late is ignored.
    before = signal.signal(signal.SIGURG, lambda *_: None if has_left.is_set() else check())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        has_left.set()
        signal.signal(signal.SIGURG, before)


# Under torchrun.


def join_torchrun(workers: int) -> Launch | None:
    """Return torchrun's launch, if any, on the first worker. The others serve runs, and exit."""
    launch = torchrun_launch()
    if launch is None:
        return None
    if workers != launch.workers:
        raise CasinoError(f"the run has {workers} workers, and torchrun started {launch.workers}")
    if launch.worker:
        serve(launch)
        raise SystemExit
    lead(launch)
    return launch


def lead(launch: Launch) -> None:
    """Become the first worker, so that the others end when this process does."""
    _torchrun_store(launch)


def serve(launch: Launch) -> None:
    """Be a worker other than the first, in each run that the first begins, until it ends."""
    # One folder for all runs, since loaded modules remember their paths.
    with TemporaryDirectory(prefix="casino-") as folder, _explaining_store_errors():
        for number in _run_numbers:
            store = dist.PrefixStore(str(number), _torchrun_store(launch))
            while not store.check(["timeout"]):
                time.sleep(0.1)
            timeout = store.get("timeout").decode()
            if timeout == _NO_MORE_RUNS:
                return
            with join_group(store, _placement(launch), float(timeout)) as group:
                work, bundle = _receive_run(group)
                with bundle.unpacked(Path(folder, "bundle")):
                    work(group)


@contextmanager
def torchrun_workers(
    launch: Launch, timeout: float, work: Work, bundle: FileBundle
) -> Iterator[WorkerGroup]:
    """Be the first of torchrun's workers, while each other does `work` among the bundle's files."""
    with _explaining_store_errors():
        store = dist.PrefixStore(str(next(_run_numbers)), _torchrun_store(launch))
        store.set("timeout", str(timeout))
        with join_group(store, _placement(launch), timeout) as group:
            group.all_gather_object(_CHECKING, (source_digest(), _torch_release()))
            pickled = pickle.dumps((work, bundle))
            for rank in range(1, group.world_size):
                group.send(_SENDING, pickled, source=0, destination=rank)
            yield group


def _receive_run(group: WorkerGroup) -> tuple[Work, FileBundle]:
    """Return what `torchrun_workers` sends, if this machine has the same source and torch."""
    digest, release = group.all_gather_object(_CHECKING, None)[0]
    require_same_source(digest)
    if release != _torch_release():
        raise CasinoError(f"{socket.gethostname()} has torch {_torch_release()}, not {release}")
    ranks = range(1, group.world_size)
    pickled = b"".join(group.send(_SENDING, b"", source=0, destination=rank) for rank in ranks)
    work, bundle = pickle.loads(pickled)
    return work, bundle


def _torch_release() -> str:
    return torch.__version__.partition("+")[0]


@cache
def _torchrun_store(launch: Launch) -> dist.Store:
    """Return this launch's part of torchrun's store, which outlasts a restart of the workers."""
    with _explaining_store_errors():
        shared, _, _ = next(dist.rendezvous("env://", timeout=timedelta(seconds=STARTING_SECONDS)))
    store = dist.PrefixStore(f"casino/{launch.restarts}", shared)
    if launch.worker == 0:
        atexit.register(_announce_no_more_runs, store)
    return store


def _announce_no_more_runs(store: dist.Store) -> None:
    with suppress(dist.DistError):
        dist.PrefixStore(str(next(_run_numbers)), store).set("timeout", _NO_MORE_RUNS)


def _placement(launch: Launch) -> Placement:
    return Placement(launch.worker, launch.workers, launch.worker_on_machine, _own_address())


def _own_address() -> str | None:
    """Return the address by which the first machine is reached. Gloo would go by the host name."""
    if "GLOO_SOCKET_IFNAME" in os.environ:
        return None
    first = os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]
    family, kind, _, _, address = socket.getaddrinfo(*first, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # which sends nothing
        return str(probe.getsockname()[0])


@contextmanager
def _explaining_store_errors() -> Iterator[None]:
    try:
        yield
    except dist.DistError as error:
        cause = one_line(error).partition(" Exception raised from")[0]
        raise WorkerLostError(f"the first machine's torchrun can't be reached ({cause})") from error
