"""How much memory a run needs, and what is said when it runs out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from casino_agents.rollouts.settings import POOL
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import check_memory

_ADVICE = "lower games, rollout, width, depth, pool_size or workers"

# In bytes, from the peaks of runs on a CPU. They err low, since too high a figure refuses a run.
_LIBRARIES, _A_GAME = 4e8, 12_000
_STEP_BYTES, _A_DENSE_STEP = {"scoring": 1700, "ranks": 6000}, 4000
_COPIES_OF_A_WEIGHT = 4  # itself, its gradient and Adam's two moments


def check_training_memory(settings: TrainSettings, workers_here: int) -> None:
    weights = settings.width**2 * (settings.depth - 1) if ":" not in settings.network else 0
    if settings.network in _STEP_BYTES:
        weights += settings.scorer_width**2 * (settings.scorer_depth - 1)
    copies = _COPIES_OF_A_WEIGHT + settings.pool_size * (POOL in settings.opponent)
    rollout = settings.rollout * _STEP_BYTES.get(settings.network, _A_DENSE_STEP)
    needed = _LIBRARIES + settings.games * _A_GAME
    if settings.device == "cpu":
        needed += settings.games * rollout + 4 * weights * copies
    check_memory(workers_here * needed, "this run", _ADVICE)


@contextmanager
def out_of_memory_in_one_line() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # torch has no one class for it
        if isinstance(error, MemoryError) or re.search(
            "allocate|out of memory|bad_alloc", str(error)
        ):
            raise CasinoError(f"the run is out of memory; {_ADVICE}") from error
        raise
