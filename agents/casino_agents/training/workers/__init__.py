"""A run with several workers. A run with one worker never imports this package.

The first worker, of rank 0, runs the usual loop, and alone has the clock and the run's folder.
Before it updates, saves or loads, it sends a command, on which the others do their part. `launch`
starts the workers, `group` has their collectives, and `trainer` averages their gradients.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from pathlib import Path

from casino_agents.common.names import split_options
from casino_agents.common.process import stop_requests, torch_threads, torchrun_launch
from casino_agents.common.user_code import adopt_classes, classes_by_value
from casino_agents.config import RunSettings, TrainConfig
from casino_agents.networks.tensor_files import Attachments
from casino_agents.training.checkpoint import CHECKPOINT, Checkpoints, History
from casino_agents.training.dependencies import bundle_for, names_in, with_relative_names
from casino_agents.training.flat_config import config_of
from casino_agents.training.loop import Loop, MetricsLog
from casino_agents.training.workers.group import STARTING_SECONDS, WorkerGroup
from casino_agents.training.workers.launch import local_workers, torchrun_workers
from casino_agents.training.workers.trainer import WorkerTrainer
from casino_env.errors import CasinoWarning

_COMMAND = "the next command"
_SAVING = "the saving of a checkpoint"
_LOADING = "the loading of a checkpoint"


class Command(IntEnum):
    """What the first worker tells the others to do."""

    LOAD = 0
    UPDATE = 1
    SAVE = 2
    END = 3


@contextmanager
def loop_with_workers(config: TrainConfig, start: bool) -> Iterator[Loop]:
    """Start the other workers, and give the first worker's loop. `start` is the trainer's."""
    settings = config.settings  # a config holds the user's classes, and so doesn't pickle
    classes = classes_by_value(split_options(name)[0] for name in names_in(settings))
    if launch := torchrun_launch():
        sent = with_relative_names(settings)
        work = partial(_follow_commands, sent, start, classes)
        workers = torchrun_workers(launch, settings.worker_timeout, work, bundle_for([sent]))
    else:
        work = partial(_follow_commands, settings, start, classes)
        workers = local_workers(settings.workers, settings.worker_timeout, work)
    with workers as group:
        yield FirstWorkerLoop(*_set_up(config, start, group))


def _follow_commands(
    settings: RunSettings, start: bool, classes: bytes, group: WorkerGroup
) -> None:
    """Be a worker other than the first, until the run ends."""
    adopt_classes(classes)
    with (
        stop_requests() as stop,
        torch_threads(settings.torch_threads),
        warnings.catch_warnings(action="ignore", category=CasinoWarning),  # the first gives them
    ):
        with group.heartbeat(STARTING_SECONDS):
            config = config_of(settings)
        trainer, checkpoints = _set_up(config, start, group)
        while True:
            command, progress, _ = group.all_gather(_COMMAND, 0, 0, stop.is_set())[0]
            match command:
                case Command.UPDATE:
                    trainer.run_update(progress)
                    checkpoints.check()
                case Command.SAVE:
                    checkpoints.send_part()
                case Command.LOAD:
                    checkpoints.receive_part()
                case Command.END:
                    return


def _send_command(group: WorkerGroup, command: Command, progress: float = 0.0) -> bool:
    """Send the other workers a command, and return whether any of them was asked to stop."""
    answers = group.all_gather(_COMMAND, command, progress, False)
    return any(asks_to_stop for _, _, asks_to_stop in answers)


def _set_up(
    config: TrainConfig, start: bool, group: WorkerGroup
) -> tuple[WorkerTrainer, "WorkerCheckpoints"]:
    with group.heartbeat(STARTING_SECONDS):
        trainer = WorkerTrainer(config, start, group)
        checkpoints = WorkerCheckpoints(trainer)
    # This also waits for the slowest worker, before the run's clock starts.
    trainer.agree_on_buffers("the end of setting up")
    return trainer, checkpoints


class FirstWorkerLoop(Loop):
    """The loop of a run, with commands to the other workers, and heartbeats while they wait."""

    _trainer: WorkerTrainer

    def _train(self, log: MetricsLog, stop: threading.Event) -> None:
        super()._train(log, stop)
        _send_command(self._trainer.group, Command.END)

    def _update(self, log: MetricsLog, stop: threading.Event) -> dict[str, float]:
        if _send_command(self._trainer.group, Command.UPDATE, self._progress):
            stop.set()
        return super()._update(log, stop)

    def _keep_snapshot(self, steps_before: int) -> None:
        with self._trainer.group.heartbeat():
            super()._keep_snapshot(steps_before)

    def _add_to_curve(self, log: MetricsLog) -> dict[str, float]:
        with self._trainer.group.heartbeat():
            return super()._add_to_curve(log)

    def _callback_asks_to_finish(self, metrics: dict[str, float]) -> bool:
        with self._trainer.group.heartbeat():
            return super()._callback_asks_to_finish(metrics)

    def _save(self, log: MetricsLog) -> None:
        with self._trainer.group.heartbeat():
            super()._save(log)


class WorkerCheckpoints(Checkpoints):
    """Checkpoints of the first worker's state, with each other worker's attached as a part.

    The parts pass through the first worker one at a time, so its memory doesn't grow with their
    number. It calls `save` and `load`, while the others call `send_part` and `receive_part`.
    """

    _trainer: WorkerTrainer

    def save(self, path: Path, history: History, attachments: Attachments | None = None) -> None:
        """Write the first worker's state, and the parts that the others send."""
        group = self._trainer.group
        _send_command(group, Command.SAVE)
        sizes = [int(size) for (size,) in group.all_gather(_SAVING, 0)[1:]]
        ranks = range(1, group.world_size)
        parts = (group.send(_SAVING, b"", source=rank, destination=0) for rank in ranks)
        super().save(path, history, Attachments(sizes, parts))

    def send_part(self) -> None:
        """Send this worker's state to the first worker."""
        group = self._trainer.group
        with group.heartbeat():
            arrays, outline = self._contents()
            part = CHECKPOINT.encode(arrays, {"state": outline})
        group.all_gather(_SAVING, len(part))
        for rank in range(1, group.world_size):
            group.send(_SAVING, part, source=rank, destination=0)

    def load(self, path: Path) -> History:
        """Restore the first worker's state, and send each other worker its part."""
        group = self._trainer.group
        with group.heartbeat():
            history = super().load(path)
            _send_command(group, Command.LOAD)
            for rank in range(1, group.world_size):
                part = CHECKPOINT.attachment(path, rank - 1)
                group.send(_LOADING, part, source=0, destination=rank)
        self._trainer.synchronize(_LOADING)
        return history

    def receive_part(self) -> None:
        """Restore this worker's state from the part that the first worker sends."""
        group, name = self._trainer.group, "its part of the checkpoint"
        ranks = range(1, group.world_size)
        part = b"".join(group.send(_LOADING, b"", source=0, destination=rank) for rank in ranks)
        with group.heartbeat():
            self._restore(*CHECKPOINT.decode(part, name), name)
        self._trainer.synchronize(_LOADING)
