"""What belongs to the whole process: signals, torch's threads, warnings and progress bars."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# What Ctrl-C and SIGTERM do during long work.


_CHECK_SECONDS = 1.0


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


@contextmanager
def interruptible(check: Callable[[], None]) -> Iterator[None]:
    """Raise in the block what `check` comes to raise, even while the block sleeps or loops."""
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    has_left, main = threading.Event(), threading.get_ident()

    def watch() -> None:
        try:
            while not has_left.wait(_CHECK_SECONDS):
                check()
        except Exception:
            if not has_left.wait(_CHECK_SECONDS):  # the block may notice by itself
                signal.pthread_kill(main, signal.SIGURG)

    # Few programs use this signal, and one that comes late is ignored.
    before = signal.signal(signal.SIGURG, lambda *_: None if has_left.is_set() else check())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        has_left.set()
        signal.signal(signal.SIGURG, before)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn a first Ctrl-C or SIGTERM into a request, so that the update under way can finish."""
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


# How many threads torch computes with.


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """For the length of the block. It does nothing if torch has not been imported."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


# A bar on standard error that counts pieces of work.


def progress_bar(wanted: bool) -> Progress:
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(
        *columns,
        console=console if shown else Console(quiet=True),
        transient=True,
        disable=not shown,
    )


# The package's warnings, shown without a source line.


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


# Whether torchrun started this process, and as which worker. It takes no torch to tell.


class Launch(NamedTuple):
    worker: int
    workers: int
    worker_on_machine: int
    workers_on_machine: int
    restarts: int


_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT")


def torchrun_launch() -> Launch | None:
    """None also if it started just one process, which may then start workers of its own."""
    if not all(os.environ.get(name, "").isdecimal() for name in _VARIABLES):
        return None
    launch = Launch(*(int(os.environ[name]) for name in _VARIABLES))
    return launch if launch.workers > 1 else None
