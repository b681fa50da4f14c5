"""Keeping standard output for a command's own result, which may be JSON."""

import atexit
import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """The descriptor moves too, for an agent's child processes and native libraries."""
    _flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush()
        os.dup2(original, 1)
        os.close(original)
        # The last to be registered runs first, before whatever an agent prints on leaving.
        atexit.register(_close_output)


def _close_output() -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        os.dup2(2, 1)


def _flush() -> None:
    """C has a buffer of its own, which would empty into wherever the descriptor points by then."""
    sys.stdout.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
