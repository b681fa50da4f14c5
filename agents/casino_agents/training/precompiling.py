"""A first run compiles on two cores: the rules here, and what it needs next in another process.

That process only fills the cache on disk. If it is late or fails, the run compiles for itself.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
from numba.core import event

from casino_agents.networks.features import features_of_views
from casino_agents.networks.legal import sample
from casino_agents.players.base import Games
from casino_agents.players.baselines import GreedyAgent, RandomAgent
from casino_env.encoding.packed import pack_views
from casino_env.encoding.turn import TURN
from casino_env.rules.state import STATE


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The other process starts if anything is compiled in the block, and ends with the block."""
    with ExitStack() as stack, event.install_listener("numba:compile", _Starter(stack)):
        yield


class _Starter(event.Listener):  # type: ignore[misc]
    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._has_started = stack, False

    def on_start(self, _event: object) -> None:
        if not self._has_started:
            self._has_started = True
            with suppress(OSError):
                process = self._stack.enter_context(_start_this_module())
                self._stack.callback(process.kill)

    def on_end(self, _event: object) -> None:
        pass


def _start_this_module() -> subprocess.Popen[bytes]:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    silent = subprocess.DEVNULL
    command = sys.executable, "-P", "-m", __name__
    return subprocess.Popen(command, env=variables, stdin=silent, stdout=silent, stderr=silent)


def use_on_no_games() -> None:
    """In the order in which a run needs them."""
    states, turns, nothing = np.zeros(0, STATE), np.zeros(0, TURN), np.zeros(0, np.int64)
    features_of_views(pack_views(states, turns, nothing))
    sample(np.zeros(0, np.float32), nothing, 1, nothing)
    for agent in GreedyAgent(), RandomAgent():
        agent.moves(Games(states, nothing, turns), nothing, nothing)


if __name__ == "__main__":
    use_on_no_games()
