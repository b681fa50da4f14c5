"""Run the GPU's tests, and time training with it and without, all within eight minutes."""

import argparse
import multiprocessing
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from casino_agents import train
from casino_agents.common.threads import usable_cores

# With its usual rollout, one update of so many games would take one core too long.
MANY_GAMES = {"games": 16384, "rollout": 8}
RUNS = [
    *({"network": name} | size for name in ("endgame", "scoring") for size in ({}, MANY_GAMES)),
    {"network": "gru"},
    {"network": "scoring", "width": 1024, "games": 8192, "rollout": 8},
    {"opponent": "pool", "pool_every": 1},
    *({"algorithm": name} for name in ("mmd", "rnad", "dmc", "nfsp", "deep-cfr", "rpi")),
]
ONLY_LEARNING = {"evaluations": 0, "final_matches": 0, "progress": False}
TESTS = (
    "tests/training/test_gpu.py",
    "tests/test_other_systems.py::test_dropout_on_a_gpu_repeats",
)
SECONDS_FOR_TESTS, SECONDS_IN_ALL = 240, 465  # which leaves time to start and to stop


def passes_tests():
    """Run the GPU's tests in several processes, and return whether they passed in time."""
    command = sys.executable, "-m", "pytest", "-q", f"-n{min(usable_cores(), 10)}", *TESTS
    try:
        ended = subprocess.run(command, cwd=Path(__file__).parents[1], timeout=SECONDS_FOR_TESTS)
    except subprocess.TimeoutExpired:
        print(f"the tests were stopped after {SECONDS_FOR_TESTS} s")
        return False
    return ended.returncode == 0


def rate(seconds, **settings):
    """Return the steps a second of a run, after one of a single update that loads all its code."""
    for length in ({"steps": 1}, {"seconds": seconds}):
        with TemporaryDirectory() as folder:
            summary = train(out=folder, **ONLY_LEARNING, **length, **settings).summary
    return summary["steps"] / summary["seconds"]


def print_rates(device, seconds):
    """Print the manual's table, with a row for each of RUNS."""
    print("| flags | one core | the GPU and all cores | ratio |\n|---|---|---|---|")
    for settings in RUNS:
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
        cpu, gpu = (rate(seconds, device=one, **settings) for one in ("cpu", device))
        print(f"| `{flags}` | {cpu:,.0f} | {gpu:,.0f} | {gpu / cpu:.1f} |", flush=True)


def times_runs(device, seconds, time_left):
    """Print as many rates as there is time for, and return False if a run failed."""
    spawning = multiprocessing.get_context("spawn")  # CUDA doesn't survive a fork
    process = spawning.Process(target=print_rates, args=(device, seconds))
    process.start()
    process.join(max(time_left, 0))
    if not process.is_alive():
        return process.exitcode == 0
    process.kill()
    process.join()
    print("no time was left for the other rows; give fewer --seconds")
    return True


def main():
    """Run the tests, and then the timings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="for the timings; the tests need cuda")
    parser.add_argument("--seconds", type=float, default=5, help="of each run")
    options, started = parser.parse_args(), time.monotonic()
    on_cuda = options.device.startswith("cuda")
    if on_cuda and not torch.cuda.is_available():
        sys.exit(f"this benchmark needs a GPU, and torch {torch.__version__} finds none")
    name = torch.cuda.get_device_name(options.device) if on_cuda else options.device
    print(f"{name}, {usable_cores()} cores, torch {torch.__version__}", flush=True)
    passed = not on_cuda or passes_tests()
    timed = times_runs(options.device, options.seconds, started + SECONDS_IN_ALL - time.monotonic())
    print(f"{time.monotonic() - started:.0f} s in all")
    if not passed:
        sys.exit("the GPU's tests did not pass")
    if not timed:
        sys.exit("a timed run failed")


if __name__ == "__main__":
    main()
