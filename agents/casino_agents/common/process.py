"""What belongs to the whole process: signals, threads, memory, standard error and torchrun."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_KEPT_BYTES = 24 << 20  # glibc ignores a block of over 32 MB
_TORCHRUN_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "TORCHELASTIC_RESTART_COUNT",
)


@contextmanager
def sigterm_as_interrupt() -> Iterator[Callable[[], object]]:
    """Let SIGTERM raise `KeyboardInterrupt` in the block, unless the program handles it itself.

    The block gets a function that installs the handler again, for when a library has replaced it.
    """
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


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn a first Ctrl-C or SIGTERM into an event, so that the update under way can finish."""
    stop = threading.Event()
    can_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if can_handle else ()

    def request(*_: object) -> None:
        stop.set()
        restore()

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    handlers = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        restore()


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """Have torch compute with so many threads in the block, if it has been imported."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def progress_bar(wanted: bool) -> Progress:
    """Return a bar that counts pieces of work on standard error, in a terminal or a notebook."""
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(
        *columns,
        console=console if shown else Console(quiet=True),
        transient=True,
        disable=not shown,
    )


def print_warning(message: object) -> None:
    """Print `message` as a warning of one line on standard error."""
    print(f"casino: warning: {message}", file=sys.stderr)


def show_warnings_in_one_line() -> None:
    """Have this process print each distinct `CasinoWarning` once, as one line on standard error."""
    usual: Any = warnings.showwarning
    said: set[str] = set()

    def show(message: object, category: type[Warning], *where: Any, **more: Any) -> None:
        from casino_env.errors import CasinoWarning

        if not issubclass(category, CasinoWarning):
            usual(message, category, *where, **more)
        elif str(message) not in said:
            said.add(str(message))
            print_warning(message)

    warnings.showwarning = show


class Launch(NamedTuple):
    """How torchrun started this process: its rank and the world size, then both on its machine."""

    worker: int
    workers: int
    worker_on_machine: int
    workers_on_machine: int
    restarts: int


def torchrun_launch() -> Launch | None:
    """Return how torchrun started this process as one of several, or None. It imports no torch.

    A process that torchrun started alone may start workers of its own, as any other does.
    """
    values = [os.environ.get(name, "") for name in _TORCHRUN_VARIABLES]
    if not all(value.isdecimal() for value in values):
        return None
    launch = Launch(*map(int, values))
    return launch if launch.workers > 1 else None


def keep_freed_memory() -> None:
    """Have the C library reuse freed arrays of some megabytes, and not give them back at once.

    A search makes thousands of those a second, and fetching their pages anew takes a sixth of its
    time. As mallopt(3) says, glibc raises its thresholds to the largest block that has been freed.
    """
    np.empty(_KEPT_BYTES, np.uint8)
