"""What the workers of a run exchange, and what a second one is worth."""

import time
from functools import partial
from pathlib import Path
from statistics import median

import torch

from casino_agents import evaluate
from casino_agents.training.config import TrainSettings
from casino_agents.training.trainer import LocalTrainer
from casino_agents.training.workers.averaging import parameters_of
from casino_agents.training.workers.launch import local_workers

_EXCHANGES, _TIMEOUT, _MATCHES = 2000, 60, 4000


def gradient_size() -> int:
    """The numbers that a default run averages at each gradient step."""
    return sum(map(torch.numel, parameters_of(LocalTrainer(TrainSettings()).algorithm.optimizer)))


def exchange(size: int) -> float:
    """The median seconds in which two idle workers add up so many float32."""
    with local_workers(2, _TIMEOUT, partial(_time_exchanges, size)) as group:
        return _time_exchanges(size, group)


def _time_exchanges(size, group) -> float:
    torch.set_num_threads(1)
    numbers, times = torch.zeros(size), []
    for _ in range(_EXCHANGES):
        start = time.perf_counter()
        group.add_up("a benchmark", numbers)
        times.append(time.perf_counter() - start)
    return median(times)


def lead(first: Path, second: Path) -> tuple[str, str]:
    """The win rate and the margin of the first run against the second, with 95% intervals."""
    pair = evaluate(str(first), str(second), matches=_MATCHES, progress=False).pairs[0]
    (low, high), spread = pair.win_rate_ci, pair.margin_ci[1] - pair.margin
    return (
        f"{pair.win_rate:.1%} ({100 * low:.1f}-{100 * high:.1f})",
        f"{pair.margin:+.2f} ±{spread:.2f}",
    )
