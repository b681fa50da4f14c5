"""Threads: a pool that shares out a compiled loop, and a lock that keeps one thread in a game.

Waking a thread, or passing it the GIL, takes as long as stepping hundreds of games. So the pool
hands out work within compiled code, and a worker spins for a moment before it sleeps. Each thread
starts on its own part of the loop, which thus stays in its cache, and then steals the chunks that
are left of the others. So nobody waits for a worker that is asleep or has no core.

A `ThreadPoolExecutor` over entries that release the GIL would be far shorter. But on two threads it
takes at best 1.5 times as long to step 1,024 games, and 1.1 times for 10,000. Only for 100,000
is it as fast.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from casino_env._jit import entry, kernel
from casino_env.arrays import RecordArray

Method = TypeVar("Method", bound=Callable[..., Any])
Task: TypeAlias = tuple[int, int]
"""The addresses of a loop and of its arguments, which lie on the stack of the task's maker."""

_FAILED = 2**63 - 1
_INT64 = ir.IntType(64)
_CHUNKS = 16  # of each part
_SPINS_BEFORE_SLEEP = 500  # some tenths of a millisecond
_SPINS_BEFORE_YIELDING = 5000  # longer than a chunk of a small batch takes

_PART = np.dtype(
    [
        ("loop", np.int64),
        ("arguments", np.int64),
        ("first", np.int64),
        ("length", np.int64),
        ("unclaimed", np.int64),  # chunks; any number below one means none
        ("unfinished", np.int64),
        ("result", np.int64),
        ("padding", np.int64, 17),  # so that no two parts share a cache line
    ],
    align=True,
)


def thread_pool(threads: int) -> RecordArray:
    """Return a pool for `parallel_for`, in which the calling thread is the first of `threads`."""
    return _cached_pool(os.getpid(), threading.get_ident(), threads).wake()


@kernel
def parallel_for(pool: RecordArray, length: int, task: Task) -> int:
    """Run a task over `range(length)` in chunks, and return the largest result, or 0."""
    for index in range(len(pool)):
        part = pool[index]
        part.loop, part.arguments = task
        part.first = length * index // len(pool)
        part.length = length * (index + 1) // len(pool) - part.first
        part.unfinished = _CHUNKS
        part.result = 0
        atomic_swap(part, "unclaimed", _CHUNKS)
    _run_chunks(pool, 0)
    result = spins = 0
    for index in range(len(pool)):
        while atomic_add(pool[index], "unfinished", 0):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                yield_core()
        result = max(result, pool[index].result)
    if result == _FAILED:
        raise RuntimeError("a compiled loop failed, as on an index out of bounds")
    return result


@kernel
def _run_chunks(pool: RecordArray, own: int) -> None:
    """Claim and run the chunks of part `own`, and then those that are left of the others."""
    for index in range(own, own + len(pool)):
        part = pool[index % len(pool)]
        while True:
            # Only a claimed chunk keeps the task alive, so nothing of it is read before the claim.
            chunk = _CHUNKS - atomic_add(part, "unclaimed", -1)
            if chunk >= _CHUNKS:
                break
            first = part.first + part.length * chunk // _CHUNKS
            end = part.first + part.length * (chunk + 1) // _CHUNKS
            atomic_max(part, "result", run_task(part.loop, part.arguments, first, end))
            atomic_add(part, "unfinished", -1)


@entry
def _work(pool: RecordArray, own: int, max_spins: int) -> None:
    """Run a worker, until it has found nothing to do `max_spins` times in a row."""
    spins = 0
    while spins < max_spins:
        if atomic_add(pool[own], "unclaimed", 0) > 0:
            _run_chunks(pool, own)
            spins = 0
        else:
            yield_core()
            spins += 1


class _ThreadPool:
    """The worker threads, and a `_PART` record for each thread's share of the current loop."""

    def __init__(self, threads: int) -> None:
        self._parts = np.zeros(threads, _PART)
        self._executor = ThreadPoolExecutor(threads, "casino")
        self._workers: dict[int, Future[None]] = {}
        if threads > 1:
            _work(self._parts, 0, 0)  # a fork must never find a worker holding the compiler's lock

    def wake(self) -> RecordArray:
        """Start the workers that have gone to sleep, and return the records that they watch."""
        for own in range(1, len(self._parts)):
            if own not in self._workers or self._workers[own].done():
                self._workers[own] = self._executor.submit(
                    _work, self._parts, own, _SPINS_BEFORE_SLEEP
                )
        return self._parts


@lru_cache(maxsize=64)
def _cached_pool(_process: int, _caller: int, threads: int) -> _ThreadPool:
    """Keep a pool for each calling thread in each process, since starting threads is slow."""
    return _ThreadPool(threads)


# The intrinsics of the pool: tasks, atomic updates and yielding the core.


def _task_type(context: Any) -> Any:
    """Return a task's LLVM type: from its arguments' address, `first` and `end` to a result."""
    return context.call_conv.get_function_type(types.int64, [types.int64] * 3)


def _make_task(typing: Any, loop: Any, arguments: Any) -> Any:
    """Make a task of the kernel `loop(first, end, *arguments)`, valid until its maker returns."""
    call = typing.resolve_function_type(loop, (types.int64, types.int64, *arguments), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = cgutils.alloca_once_value(builder, values[1])
        name = builder.module.get_unique_name(f"{builder.function.name}.task")
        task = ir.Function(builder.module, _task_type(context), name)
        body = ir.IRBuilder(task.append_basic_block())
        address, first, end = context.call_conv.get_arguments(task)
        body.assume(body.icmp_signed(">=", first, _INT64(0)))  # spares each index its wraparound
        loaded = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, stored.type)))
        result = context.get_function(loop, call)(body, [first, end, *loaded])
        context.call_conv.return_value(body, result)
        addresses = [builder.ptrtoint(pointer, _INT64) for pointer in (task, stored)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.containers.UniTuple(types.int64, 2)(loop, arguments), generate


def _run_task(_typing: Any, _loop: Any, _arguments: Any, _first: Any, _end: Any) -> Any:
    """Run a task from `first` up to `end`, and return its result, or `_FAILED` if it raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        task = builder.inttoptr(values[0], _task_type(context).as_pointer())
        status, result = context.call_conv.call_function(
            builder, task, types.int64, signature.args[1:], values[1:]
        )
        return builder.select(status.is_error, _INT64(_FAILED), result)

    return types.int64(*[types.int64] * 4), generate


def _atomic(operation: str) -> Callable[[Any, str, int], int]:
    """Make `update(record, field, number)`, which is atomic and returns the field's old value."""

    def typed(_typing: Any, record: Any, field: Any, _number: Any) -> Any:
        if not isinstance(field, types.misc.StringLiteral):
            return None

        def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            offset = record.offset(field.literal_value)
            place = cgutils.get_record_member(builder, values[0], offset, _INT64)
            return builder.atomic_rmw(operation, place, values[2], "seq_cst")

        return types.int64(record, field, types.int64), generate

    return cast(Callable[[Any, str, int], int], intrinsic(prefer_literal=True)(typed))


def _system_yield() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


make_task: Callable[[Callable[..., int], tuple[Any, ...]], Task] = intrinsic(_make_task)
run_task: Callable[[int, int, int, int], int] = intrinsic(_run_task)
atomic_add, atomic_max, atomic_swap = map(_atomic, ("add", "max", "xchg"))

llvm.add_symbol("casino_yield_core", ctypes.cast(_system_yield(), ctypes.c_void_p).value)
yield_core: Callable[[], int] = types.ExternalFunction("casino_yield_core", types.int32())
"""Let any thread that is waiting for this core have it."""


# The lock. Compiled code trusts a game not to change while it runs.


class _Lock(type(threading.RLock())):  # type: ignore[misc]
    def __reduce__(self) -> tuple[Any, ...]:
        """Give a deep copy or a pickle of the lock's owner a lock of its own."""
        return _Lock, ()


class Guarded:
    """A mixin that gives an object a re-entrant lock, which is made at its first use."""

    @cached_property
    def _lock(self) -> _Lock:
        lock: _Lock = vars(self).setdefault("_lock", _Lock())  # two threads may come at once
        return lock


def exclusive(method: Method) -> Method:
    """Run a method of a `Guarded` object under its lock."""

    @wraps(method)
    def locked(self: Guarded, /, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)
