"""Whole commands, timed from outside as a user would. Each runs in an empty folder."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.speed.sources import HERE, variables_for

CASINO = (sys.executable, "-m", "casino_agents")
FIRST_STEP = (
    sys.executable,
    "-c",
    "import casino_env; env = casino_env.env(); env.reset(seed=0);"
    "env.step(env.last()[0]['action_mask'].argmax())",
)
_ONLY_LEARNING = "--evaluations", "0", "--final-matches", "0"


class Training(NamedTuple):
    rate: float
    megabytes: float
    """The peak of the largest process."""


def seconds(command: tuple[str, ...], source: Path = HERE, compiled: bool = True) -> float:
    """Unless `compiled`, it finds no machine code from earlier runs."""
    with TemporaryDirectory() as folder:
        variables = variables_for(source) | ({} if compiled else {"NUMBA_CACHE_DIR": folder})
        start = time.perf_counter()
        _run(command, folder, variables)
        return time.perf_counter() - start


def training(flags: str, out: Path | None = None) -> Training:
    with TemporaryDirectory() as folder:
        out = out or Path(folder, "run")
        command = (*CASINO, "train", "--out", str(out), *_ONLY_LEARNING, *flags.split())
        megabytes = _run(command, folder, variables_for(HERE))
        summary = json.loads((out / "run.json").read_text())
    return Training(summary["steps"] / summary["seconds"], megabytes)


def training_rate(flags: str) -> float:
    return training(f"--seconds 15 {flags}").rate


def rate_of_two_runs() -> float:
    """Return the steps a second of two runs side by side, which is the most that workers can do."""
    with ThreadPoolExecutor(2) as threads:
        return sum(threads.map(training_rate, ("--seed 0", "--seed 1")))


def search_times(source: Path) -> dict[str, float]:
    """Return the seconds that `searching.py` measures with the code of `source`."""
    command = sys.executable, "-P", Path(__file__).with_name("searching.py")
    with TemporaryDirectory() as folder:
        variables = os.environ | variables_for(source)
        return json.loads(subprocess.check_output(command, cwd=folder, env=variables))


def _run(command: tuple[str, ...], folder: str, variables: dict[str, str]) -> float:
    """Returns the peak megabytes."""
    silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    child = subprocess.Popen(command, cwd=folder, env=os.environ | variables, **silent)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_maxrss / 1024
