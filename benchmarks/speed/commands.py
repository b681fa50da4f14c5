"""Whole commands, timed from outside as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASINO = (sys.executable, "-m", "casino_agents")
_FIRST_STEP = (
    "import casino_env; env = casino_env.env(); env.reset();"
    "env.step(env.last()[0]['action_mask'].argmax())"
)


def _seconds(*command: str, repeats: int = 3, **variables: str) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
        times.append(time.perf_counter() - start)
    return min(times)


def first_step(compiled: bool) -> float:
    if compiled:
        return _seconds(sys.executable, "-c", _FIRST_STEP)
    with tempfile.TemporaryDirectory() as empty:
        return _seconds(sys.executable, "-c", _FIRST_STEP, repeats=1, NUMBA_CACHE_DIR=empty)


def casino(*words: str) -> float:
    return _seconds(*CASINO, *words, repeats=2)


def training(seconds: float) -> dict[str, float]:
    """A default run of this length. The win rate is that of its closing 2,000 matches."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*CASINO, "train", "--out", folder, "--seconds", str(seconds)]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, command)
        summary = json.loads(Path(folder, "run.json").read_text())
        against_greedy = json.loads(Path(folder, "results.json").read_text())["pairs"][0]
    return {
        "rate": summary["steps"] / summary["seconds"],
        "win_rate": against_greedy["win_rate"],
        "megabytes": usage.ru_maxrss / 1024,
    }
