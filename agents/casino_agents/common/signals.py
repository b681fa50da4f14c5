"""What Ctrl-C and SIGTERM do during long work."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
