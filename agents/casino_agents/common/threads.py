"""Sharing a run's work on the CPU among threads, while a GPU has its network.

Compiled entries, NumPy's copies and torch's operations all release the GIL. Outside `sharing_work`,
and within any piece of work, nothing is shared, so no thread ever waits for the pool that it is in.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from typing import TYPE_CHECKING, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_local = threading.local()

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801 (it stands in for that one)
        """A cached property that threads can compute for different objects at the same time.

        Python 3.11 has one lock for all the objects of a class, so threads would take turns.
        """

        def __init__(self, function: Callable[..., object]) -> None:
            super().__init__(function)
            self.lock = nullcontext()


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def sharing_work(threads: int) -> Iterator[None]:
    """Let `start` use so many threads in the block. With 0, work is not even cut into pieces."""
    before, _local.threads = sharing_threads(), threads
    try:
        yield
    finally:
        _local.threads = before


def sharing_threads() -> int:
    """Return the number of threads among which this one shares its work, or 0 if it doesn't."""
    return getattr(_local, "threads", 0)


def even_slices(length: int, count: int) -> list[slice]:
    """Cut `range(length)` into `count` slices of nearly equal size, and into one at least."""
    count = max(count, 1)
    return [slice(*ends) for ends in pairwise(length * one // count for one in range(count + 1))]


def pieces(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices of `size` or somewhat more, if work is being shared.

    A network rounds differently in each batch, so the slices don't depend on the number of threads.
    """
    return even_slices(length, length // size if sharing_threads() else 1)


def start(
    work: Callable[Arguments, Result], *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> Future[Result]:
    """Start `work` on another thread, or with only one thread do it now."""
    if (threads := sharing_threads()) > 1:
        return _pool(os.getpid(), threads).submit(work, *arguments, **keywords)
    done = Future[Result]()
    with sharing_work(0):
        done.set_result(work(*arguments, **keywords))
    return done


@functools.lru_cache(maxsize=4)
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """Keep a pool for each process, since starting threads is slow and a fork inherits none."""
    return ThreadPoolExecutor(threads, "casino-work", initializer=_adopt_torch_threads)


def _adopt_torch_threads() -> None:
    # Until torch is asked for this number in a new thread, its matrix products there use all cores.
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()
