"""Running a compiled loop on several threads.

Waking a thread, or passing it the GIL, takes as long as stepping hundreds of games. So work passes
between threads within compiled code, and a worker looks out for more for a moment before it sleeps.
Each thread starts on its own part of the loop, which thus stays in its cache, and then takes what
is left of the others. So nobody waits for a worker that is asleep or has no core.
"""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np

from casino_env.envs.thread_intrinsics import (
    FAILED,
    Task,
    atomic_add,
    atomic_max,
    atomic_swap,
    give_way,
    run_task,
)
from casino_env.jit import entry, kernel
from casino_env.rules.state import Array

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
