"""The trainer, the checkpoints and the loop of a run with several workers."""

import math
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from casino_agents.networks.tensor_files import Attachments
from casino_agents.training.checkpoint import CHECKPOINT, Checkpoints, History
from casino_agents.training.config import TrainSettings
from casino_agents.training.guards import as_one_vector
from casino_agents.training.loop import Loop
from casino_agents.training.metrics import MetricsLog
from casino_agents.training.trainer import LocalTrainer, usable_device
from casino_agents.training.workers.averaging import GradientAverager, mean_metrics, mean_over
from casino_agents.training.workers.group import Order, WorkerGroup, give_order
from casino_env import CasinoError
from casino_env.rules.rng import derived_seed

_WORKERS = -(1 << 32)  # from this branch of the seed down, each worker but the first has its own
_SAVING, _LOADING = "the saving of a checkpoint", "the loading of a checkpoint"


class WorkerTrainer(LocalTrainer):
    def __init__(self, settings: TrainSettings, start: bool, group: WorkerGroup) -> None:
        self.group, self.worker, self.workers = group, group.worker, group.workers
        self._averager, self._others_lead = GradientAverager(group), 0
        super().__init__(settings, start)

    @property
    def steps(self) -> int:
        # Within an update, the others are taken to play as much as this worker.
        return self.workers * self.env.steps + self._others_lead

    def mean(self, values: Any) -> Any:
        return mean_over(self.group, values)

    def take_stock(self, occasion: str) -> dict[str, float]:
        """With the other workers: count the steps, compare the weights, and average the metrics."""
        weights = summary_of({*self.network.parameters(), *self._averager.trained})
        shared = self.group.share(occasion, (self.env.steps, weights, self._metrics.take()))
        steps, summaries, metrics = zip(*shared, strict=True)
        self._others_lead = sum(steps) - self.workers * self.env.steps
        check_same_weights(summaries)
        return mean_metrics(metrics)

    def _take_metrics(self) -> dict[str, float]:
        return self.take_stock("the end of the update")

    def _backward(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        super()._backward(optimizer, loss)
        self._averager.average(optimizer)

    @contextmanager
    def _algorithms_turn(self, seed: int) -> Iterator[None]:
        attributes = vars(self.algorithm) if hasattr(self, "algorithm") else {}
        with super()._algorithms_turn(seed), self._averager.watching(attributes):
            yield

    def _own_seed(self, branch: int) -> int:
        root = self._seed(_WORKERS - self.worker) if self.worker else self.settings.seed
        return derived_seed(root, branch)

    def _choose_device(self) -> torch.device:
        """The workers of a machine take a GPU each, counting up from the one that is named."""
        if not (named := re.fullmatch(r"cuda(?::(\d+))?", self.settings.device)):
            return super()._choose_device()
        # Chosen before any is used, or every worker would take memory on the first.
        number = int(named[1] or 0) + self.group.worker_on_machine
        if number >= torch.cuda.device_count():
            raise CasinoError(f"each worker needs a GPU of its own, and there is no cuda:{number}")
        torch.cuda.set_device(number)
        return usable_device(f"cuda:{number}")


class WorkerCheckpoints(Checkpoints):
    """The file is the first worker's state. That of each other worker is attached to it."""

    _trainer: WorkerTrainer

    def save(self, path: Path, history: History, attachments: Attachments | None = None) -> None:
        """The first worker's call. The others' parts pass through it one at a time."""
        give_order(group := self._trainer.group, Order.SAVE)
        sizes = group.share(_SAVING)[1:]
        parts = (group.carry(_SAVING, worker, 0) for worker in range(1, group.workers))
        super().save(path, history, Attachments(sizes, parts))

    def send_part(self) -> None:
        """What each other worker does meanwhile."""
        with (group := self._trainer.group).excused():
            arrays, outline = self._contents()
            part = CHECKPOINT.encode(arrays, {"state": outline})
        group.share(_SAVING, len(part))
        for worker in range(1, group.workers):
            group.carry(_SAVING, worker, 0, part)

    def load(self, path: Path) -> History:
        """The first worker's call, which hands the others their parts."""
        with (group := self._trainer.group).excused():
            history = super().load(path)
            give_order(group, Order.LOAD)
            for worker in range(1, group.workers):
                group.carry(_LOADING, 0, worker, CHECKPOINT.attachment(path, worker - 1))
        self._trainer.take_stock(_LOADING)
        return history

    def receive_part(self) -> None:
        """What each other worker does meanwhile."""
        group, name = self._trainer.group, "its part of the checkpoint"
        part = b"".join(group.carry(_LOADING, 0, worker) for worker in range(1, group.workers))
        with group.excused():
            self._restore(*CHECKPOINT.decode(part, name), name)
        self._trainer.take_stock(_LOADING)


class FirstWorkerLoop(Loop):
    _trainer: WorkerTrainer

    def _train(self, log: MetricsLog, stop: threading.Event) -> None:
        super()._train(log, stop)
        give_order(self._trainer.group, Order.END)

    def _update(self, log: MetricsLog, stop: threading.Event) -> float:
        if give_order(self._trainer.group, Order.UPDATE, self._progress):
            stop.set()
        return super()._update(log, stop)

    def _keep_snapshot(self, steps_before: int) -> None:
        with self._trainer.group.excused():
            super()._keep_snapshot(steps_before)

    def _add_to_curve(self, log: MetricsLog) -> None:
        with self._trainer.group.excused():
            super()._add_to_curve(log)

    def _save(self, log: MetricsLog) -> None:
        with self._trainer.group.excused():
            super()._save(log)


def summary_of(weights: Iterable[Tensor]) -> tuple[float, float]:
    """The length of them all as one vector, and its part along the diagonal, which has a sign."""
    vector = as_one_vector(one.cpu() for one in weights).double()
    return float(vector.norm()), float(vector.sum()) / math.sqrt(len(vector))


def check_same_weights(summaries: Sequence[tuple[float, float]]) -> None:
    """Nearly the same, since unlike processors round differently."""
    if any(math.dist(one, summaries[0]) > 1e-5 * one[0] for one in summaries):
        raise CasinoError(
            "the workers' networks have come to differ. Make their weights from torch's generator, "
            "and change them only by an optimizer's step or by what trainer.mean gives"
        )
