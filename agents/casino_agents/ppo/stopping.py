"""Stopping a run between updates."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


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
