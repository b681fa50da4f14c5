"""Compiling a first run's kernels on two cores.

While the run compiles the rules, a second process compiles the kernels that the run needs next. It
only fills the cache on disk. If it is late or fails, the run compiles those for itself.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import numpy as np

from casino_agents.networks.features import features_of_views
from casino_agents.networks.legal import sample
from casino_agents.players.base import Games
from casino_agents.players.baselines import GreedyAgent, RandomAgent
from casino_env._jit import on_compile
from casino_env.encoding.packed import pack_views
from casino_env.encoding.turn import TURN
from casino_env.rules.state import STATE


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Start the second process if anything is compiled in the block, and end it with the block."""
    with ExitStack() as stack:

        @cache
        def start_once() -> None:
            with suppress(OSError):
                process = stack.enter_context(_start_this_module())
                stack.callback(process.kill)

        with on_compile(start_once):
            yield


def _start_this_module() -> subprocess.Popen[bytes]:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    silent = subprocess.DEVNULL
    command = sys.executable, "-P", "-m", __name__
    return subprocess.Popen(command, env=variables, stdin=silent, stdout=silent, stderr=silent)


def compile_kernels() -> None:
    """Compile a run's kernels in the order in which it needs them, by calling each on no games."""
    states, turns, nothing = np.zeros(0, STATE), np.zeros(0, TURN), np.zeros(0, np.int64)
    features_of_views(pack_views(states, turns, nothing))
    sample(np.zeros(0, np.float32), nothing, 1, nothing)
    for agent in GreedyAgent(), RandomAgent():
        agent.moves(Games(states, nothing, turns), nothing, nothing)


if __name__ == "__main__":
    compile_kernels()
