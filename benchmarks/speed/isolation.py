"""Running measurements in fresh processes, held to so many cores."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

TURNS = 3


def _call(cores, name, arguments):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    module, function = name.split(".")
    return getattr(import_module(f"benchmarks.speed.{module}"), function)(*arguments)


def measure(name, *arguments, cores=1):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_call, cores, name, arguments).result()


def in_turns(calls, pick, turns=TURNS):
    """The `pick` among several results of each (cores, name, *arguments).

    The calls take turns, so that a busy spell of the machine can't fall on only one of them.
    """
    results = {key: [] for key in calls}
    for _ in range(turns):
        for key, (cores, *call) in calls.items():
            results[key].append(measure(*call, cores=cores))
    return {key: pick(some) for key, some in results.items()}
