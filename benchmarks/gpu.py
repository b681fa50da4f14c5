"""Steps a second of training on one core, alone and with a GPU. Linux only."""

import argparse
import os
from tempfile import TemporaryDirectory

import torch

from casino_agents import train

RUNS = [
    {},
    {"games": 16384},
    {"network": "ranks"},
    {"network": "gru"},
    {"width": 1024, "games": 8192, "rollout": 8},
    *({"algorithm": name} for name in ("mmd", "rnad", "dmc", "nfsp", "rpi", "deep-cfr")),
]
ONLY_LEARNING = {"evaluations": 0, "final_matches": 0, "progress": False}


def rate(seconds, **settings):
    """Return the steps a second of a run, after one of a single update that loads all its code."""
    for length in ({"steps": 1}, {"seconds": seconds}):
        with TemporaryDirectory() as folder:
            summary = train(out=folder, **ONLY_LEARNING, **length, **settings).summary
    return summary["steps"] / summary["seconds"]


def main():
    """Print a row of the manual's table for each of RUNS."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=5, help="of each run")
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print(f"torch {torch.__version__}")
    for settings in RUNS:
        cpu, gpu = (
            rate(options.seconds, device=one, **settings) for one in ("cpu", options.device)
        )
        flags = " ".join(f"--{name} {value}" for name, value in settings.items())
        print(
            f"| {f'`{flags}`' if flags else 'none'} | {cpu:,.0f} | {gpu:,.0f} | {gpu / cpu:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
