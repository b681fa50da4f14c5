"""Running the command as a process of its own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.loopback_ray import kill_family

CASINO = (sys.executable, "-m", "casino_agents")
PATIENCE = 600
KERNEL_CACHE = os.environ.get("NUMBA_CACHE_DIR") or str(
    Path(__file__).parents[2] / "casino_env" / "_jit" / "__pycache__"
)
"""As NUMBA_CACHE_DIR, this lets a copy of the source use the code that the other tests compiled."""


@contextmanager
def started(*command, log):
    """Its standard error goes to the file `log`. It doesn't outlive the block."""
    with log.open("w") as errors:
        process = psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, start_new_session=True
        )
    with process:
        try:
            yield process
        finally:
            kill_family(process)
            print(log.read_text())


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.1)


def output_of(process, status=0):
    printed, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == status
    return printed
