"""Telling of a large need for memory before the work starts."""

import os
from contextlib import suppress
from pathlib import Path

from casino_env.errors import CasinoError, warn

_LARGE = 4e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(needed: float, what: str, advice: str) -> None:
    """Warn of `needed` bytes if they are many. Refuse them if the system would kill the process."""
    if needed < _LARGE:
        return
    need, available = f"{what} needs about {needed / 1e9:,.0f} GB of memory", _machines_memory()
    if needed > available:
        raise CasinoError(f"{need}, and this machine has {available / 1e9:,.0f} GB; {advice}")
    warn(need)


def _machines_memory() -> float:
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)
