"""Running a compiled loop on several threads, which it can because it holds no GIL."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")


def in_parts(
    loop: Callable[..., Result], length: int, threads: int, arguments: tuple[Any, ...]
) -> list[Result]:
    """The results of `loop(first, end, *arguments)` over equal parts of `range(length)`."""
    if threads == 1:
        return [loop(0, length, *arguments)]
    parts = pairwise(length * part // threads for part in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda part: loop(*part, *arguments), parts))
