"""Where units of work run: in this process, or in a pool of others.

A unit is a module-level function with picklable arguments, and it returns plain data. Torch has
one thread in either place, so that the number of workers changes no sum.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from casino_env.errors import CasinoError, require_integer

MAX_WORKERS = 1024

Result = TypeVar("Result")


def check_workers(workers: object) -> int:
    return require_integer("workers", workers, 1, MAX_WORKERS)


@contextmanager
def open_executor(workers: int) -> Iterator[Executor]:
    """An executor for the length of a `with` block. Leaving it drops the work not yet begun."""
    if check_workers(workers) == 1:
        with _one_torch_thread():
            yield _InlineExecutor()
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare_worker)
    try:
        yield pool
    except BrokenExecutor as error:
        raise CasinoError(
            "a worker process died: it was killed, an agent crashed it, or the script that asks "
            "for workers lacks the guard `if __name__ == '__main__':`"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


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


def _prepare_worker() -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    os.dup2(2, 1)  # the parent's standard output may be meant for JSON alone
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is for the parent to report
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
