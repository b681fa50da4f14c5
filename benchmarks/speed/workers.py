"""What the workers of a run exchange, and what a second one is worth."""

import time
from functools import partial
from pathlib import Path
from statistics import median

import torch

from casino_agents import evaluate
from casino_agents.training.flat_config import config_of
from casino_agents.training.train import resolve_run
from casino_agents.training.trainer import LocalTrainer, parameters_of
from casino_agents.training.workers.launch import local_workers

_EXCHANGES, _TIMEOUT, _MATCHES = 2000, 60, 4000


def gradient_size() -> int:
    """Return how many numbers a default run averages at each gradient step."""
    settings, _ = resolve_run([])
    trainer = LocalTrainer(config_of(settings))
    return sum(map(torch.numel, parameters_of(trainer.algorithm.optimizer)))


def exchange(size: int) -> float:
    """Return the median seconds in which two idle workers all-reduce so many float32."""
    with local_workers(2, _TIMEOUT, partial(_time_exchanges, size)) as group:
        return _time_exchanges(size, group)


def _time_exchanges(size, group) -> float:
    torch.set_num_threads(1)
    numbers, times = torch.zeros(size), []
    for _ in range(_EXCHANGES):
        start = time.perf_counter()
        group.all_reduce("a benchmark", numbers)
        times.append(time.perf_counter() - start)
    return median(times)


def lead(first: Path, second: Path) -> tuple[str, str]:
    """Return the first run's win rate and margin against the second, with 95% intervals."""
    pair = evaluate(str(first), str(second), matches=_MATCHES, progress=False).pairs[0]
    low, high = pair.win_rate_ci
    half_width = pair.margin_ci[1] - pair.margin
    return (
        f"{pair.win_rate:.1%} ({100 * low:.1f}-{100 * high:.1f})",
        f"{pair.margin:+.2f} ±{half_width:.2f}",
    )
