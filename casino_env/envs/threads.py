"""Running a compiled loop on several threads, which it can because it holds no GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")

_LIGHT_PART = 4096  # for a light loop, waking a thread costs more than fewer games would save


def in_parts(
    loop: Callable[..., Result], length: int, threads: int, arguments: tuple[Any, ...]
) -> list[Result]:
    """The results of `loop(first, end, *arguments)` over equal parts of `range(length)`."""
    if threads == 1:
        return [loop(0, length, *arguments)]
    own, *others = pairwise(length * part // threads for part in range(threads + 1))
    pool = _pool(os.getpid(), len(others))
    futures = [pool.submit(loop, *part, *arguments) for part in others]
    try:
        return [loop(*own, *arguments), *(future.result() for future in futures)]
    except BaseException:
        wait(futures)  # after Ctrl-C no thread may go on writing
        raise


def threads_for_light_work(length: int, threads: int) -> int:
    return max(1, min(threads, length // _LIGHT_PART))


@cache
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """Kept for good, since starting threads is slow. A forked child must start its own."""
    return ThreadPoolExecutor(threads, "casino")
