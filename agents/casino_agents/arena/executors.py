"""Where units of work run: in this process, in a pool of others, or on a cluster.

A unit is a module-level function with picklable arguments, and it returns plain data. Torch has
one thread in every place, so that the number of workers changes no sum.
"""

import _thread
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.synchronize import Semaphore
from typing import TYPE_CHECKING, Any, TypeVar

from casino_agents.arena.luggage import Luggage
from casino_agents.extras import require_extra
from casino_env.errors import CasinoError, int_if_whole, require_integer, shown

if TYPE_CHECKING:
    from casino_agents.arena.cluster import Cluster

MAX_WORKERS = 1024
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

_MOST_ON_WINDOWS = 61  # Python refuses a larger pool there
_RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\w:.]+\]):[0-9]{1,5}")

Result = TypeVar("Result")


def check_workers(workers: object, ray: object = None) -> int:
    count = require_integer("workers", int_if_whole(workers), 1, MAX_WORKERS)
    if ray is not None:
        if not isinstance(ray, str) or not _RAY_ADDRESS.fullmatch(ray):
            raise CasinoError(f"ray must be 'auto' or the head's HOST:PORT, not {shown(ray)}")
        if count > 1:
            raise CasinoError("give either workers or ray, not both: all of a cluster's CPUs work")
        require_extra("ray", "ray")
    return count


def join_cluster(address: str, luggage: Luggage) -> AbstractContextManager["Cluster"]:
    from casino_agents.arena.cluster import open_cluster

    return open_cluster(address, luggage)


@contextmanager
def open_executor(workers: int) -> Iterator[Executor]:
    """An executor for the length of a `with` block. Leaving it drops the work not yet begun."""
    if (workers := check_workers(workers)) == 1:
        with _one_torch_thread():
            yield _InlineExecutor()
        return
    with sigterm_as_interrupt(), Pool(workers) as pool:
        try:
            yield pool
        except BrokenExecutor as error:
            raise CasinoError(
                "a worker process died: it was killed, an agent crashed it, or the script that "
                "asks for workers lacks the guard `if __name__ == '__main__':`"
            ) from error
        except KeyboardInterrupt:
            pool.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def sigterm_as_interrupt() -> Iterator[Callable[[], object]]:
    """Let SIGTERM unwind as Ctrl-C does. The function that is given sets that up again."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    before = signal.getsignal(signal.SIGTERM)
    handler = signal.default_int_handler if before == signal.SIG_DFL else before
    try:
        signal.signal(signal.SIGTERM, handler)
        yield lambda: signal.signal(signal.SIGTERM, handler)
    finally:
        signal.signal(signal.SIGTERM, before)


class Pool(ProcessPoolExecutor):
    """Its workers pass over Ctrl-C, unless their work listens for it, as training does."""

    def __init__(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._interrupts = context.Semaphore(0)
        workers = min(workers, _MOST_ON_WINDOWS) if sys.platform == "win32" else workers
        super().__init__(workers, context, _prepare_worker, (self._interrupts,))

    def interrupt(self) -> None:
        """As if one worker got Ctrl-C. On Windows a real signal would end it at once."""
        self._interrupts.release()

    def kill(self) -> None:
        for process in list((self._processes or {}).values()):
            process.kill()


class _InlineExecutor(Executor):
    """`submit` works at once, and `map` as each result is asked for."""

    def submit(self, work: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(work(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future

    def map(self, fn: Callable[..., Result], *inputs: Iterable[Any], **_: Any) -> Iterator[Result]:
        return map(fn, *inputs)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _prepare_worker(interrupts: Semaphore) -> None:
    os.environ.update(ONE_THREAD)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    os.dup2(2, 1)  # the parent's standard output may be meant for JSON alone
    signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would pass to an agent's children
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=_pass_on, args=(interrupts,), daemon=True).start()


def _pass_on(interrupts: Semaphore) -> None:
    while interrupts.acquire():
        _thread.interrupt_main()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
