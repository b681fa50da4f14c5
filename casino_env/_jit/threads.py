"""Running a compiled loop on several threads, and keeping two threads out of one game."""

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
from casino_env.arrays import Array

# One thread at a time in a game or a batch: compiled code trusts a state not to change.


Method = TypeVar("Method", bound=Callable[..., Any])


class _Lock(type(threading.RLock())):  # type: ignore[misc]
    def __reduce__(self) -> tuple[Any, ...]:
        """A deep copy or a pickle of its owner gets a lock of its own."""
        return _Lock, ()


class Guarded:
    """Gives an object a re-entrant lock, which is made at its first use."""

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


# What compiled code needs to hand work to other threads: tasks, atomic updates and yielding.


Task: TypeAlias = tuple[int, int]
"""The addresses of a loop and of its arguments, which lie on the stack of the task's maker."""

FAILED = 2**63 - 1

_INT64 = ir.IntType(64)


def _task_type(context: Any) -> Any:
    """From the address of the arguments, `first` and `end`, to the loop's result."""
    return context.call_conv.get_function_type(types.int64, [types.int64] * 3)


def _task_of(typing: Any, loop: Any, arguments: Any) -> Any:
    """A task that calls the kernel `loop(first, end, *arguments)`, until its maker returns."""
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
    """The result of a task from `first` up to `end`, or FAILED if it raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        task = builder.inttoptr(values[0], _task_type(context).as_pointer())
        status, result = context.call_conv.call_function(
            builder, task, types.int64, signature.args[1:], values[1:]
        )
        return builder.select(status.is_error, _INT64(FAILED), result)

    return types.int64(*[types.int64] * 4), generate


def _atomic(operation: str) -> Callable[[Any, str, int], int]:
    """`(record, field, number)` updates an int64 field at one stroke, and returns what it held."""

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


task_of: Callable[[Callable[..., int], tuple[Any, ...]], Task] = intrinsic(_task_of)
run_task: Callable[[int, int, int, int], int] = intrinsic(_run_task)
atomic_add, atomic_max, atomic_swap = map(_atomic, ("add", "max", "xchg"))

llvm.add_symbol("casino_give_way", ctypes.cast(_system_yield(), ctypes.c_void_p).value)
give_way: Callable[[], int] = types.ExternalFunction("casino_give_way", types.int32())
"""Let any thread that is waiting for this core have it."""


# Running a compiled loop on several threads.
#
# Waking a thread, or passing it the GIL, takes as long as stepping hundreds of games. So work
# passes
# between threads within compiled code, and a worker looks out for more for a moment before it
# sleeps.
# Each thread starts on its own part of the loop, which thus stays in its cache, and then takes what
# is left of the others. So nobody waits for a worker that is asleep or has no core.


_PIECES = 16  # of each part
_LOOKS_BEFORE_SLEEP = 500  # some tenths of a millisecond
_LOOKS_BEFORE_GIVING_WAY = 5000  # longer than a piece of a small batch takes

_PART = np.dtype(
    [
        ("loop", np.int64),
        ("arguments", np.int64),
        ("first", np.int64),
        ("length", np.int64),
        ("unclaimed", np.int64),  # pieces; any number below one means none
        ("unfinished", np.int64),
        ("result", np.int64),
        ("padding", np.int64, 17),  # so that no two parts share a cache line
    ],
    align=True,
)


def crew_of(threads: int) -> Array:
    """What `in_parts` needs to run on so many threads, of which the caller's is the first."""
    return _crew(os.getpid(), threading.get_ident(), threads).awake()


@kernel
def in_parts(crew: Array, length: int, task: Task) -> int:
    """Run a task over `range(length)` piece by piece, and return the largest result, or 0."""
    for index in range(len(crew)):
        part = crew[index]
        part.loop, part.arguments = task
        part.first = length * index // len(crew)
        part.length = length * (index + 1) // len(crew) - part.first
        part.unfinished, part.result = _PIECES, 0
        atomic_swap(part, "unclaimed", _PIECES)
    _take_pieces(crew, 0)
    result = looks = 0
    for index in range(len(crew)):
        while atomic_add(crew[index], "unfinished", 0):
            looks += 1
            if looks > _LOOKS_BEFORE_GIVING_WAY:
                give_way()
        result = max(result, crew[index].result)
    if result == FAILED:
        raise RuntimeError("a compiled loop failed, as on an index out of bounds")
    return result


@kernel
def _take_pieces(crew: Array, own: int) -> None:
    for index in range(own, own + len(crew)):
        part = crew[index % len(crew)]
        while True:
            # Only a claimed piece keeps the task alive, so nothing of it is read before the claim.
            piece = _PIECES - atomic_add(part, "unclaimed", -1)
            if piece >= _PIECES:
                break
            first = part.first + part.length * piece // _PIECES
            end = part.first + part.length * (piece + 1) // _PIECES
            atomic_max(part, "result", run_task(part.loop, part.arguments, first, end))
            atomic_add(part, "unfinished", -1)


@entry
def _serve(crew: Array, own: int, patience: int) -> None:
    """Work until `patience` looks in a row have found nothing to do."""
    looks = 0
    while looks < patience:
        if atomic_add(crew[own], "unclaimed", 0) > 0:
            _take_pieces(crew, own)
            looks = 0
        else:
            give_way()
            looks += 1


class _Crew:
    def __init__(self, threads: int) -> None:
        self._parts = np.zeros(threads, _PART)
        self._pool = ThreadPoolExecutor(threads, "casino")
        self._shifts: dict[int, Future[None]] = {}
        if threads > 1:
            _serve(self._parts, 0, 0)  # a fork must never find a worker holding the compiler's lock

    def awake(self) -> Array:
        for own in range(1, len(self._parts)):
            if own not in self._shifts or self._shifts[own].done():
                self._shifts[own] = self._pool.submit(_serve, self._parts, own, _LOOKS_BEFORE_SLEEP)
        return self._parts


@lru_cache(maxsize=64)
def _crew(_process: int, _caller: int, threads: int) -> _Crew:
    """Kept, since starting threads is slow. Each caller and each forked child needs its own."""
    return _Crew(threads)
