"""Running one measurement in a fresh process, held to so many cores."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module


def _call(cores, name, arguments):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    module, function = name.split(".")
    return getattr(import_module(f"benchmarks.speed.{module}"), function)(*arguments)


def measure(name, *arguments, cores=1):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_call, cores, name, arguments).result()
