"""Starting a run's workers, and what all but the first do: they follow its orders."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from casino_agents.common.names import split_options
from casino_agents.common.plugins import adopt_classes, classes_by_value
from casino_agents.common.signals import stop_requests
from casino_agents.common.threads import torch_threads
from casino_agents.distributed.group import STARTING_SECONDS, WorkerGroup
from casino_agents.distributed.launch import torchrun_launch
from casino_agents.distributed.local import local_workers
from casino_agents.distributed.torchrun import torchrun_workers
from casino_agents.training import travel
from casino_agents.training.checkpoint import Checkpoints
from casino_agents.training.orders import Order, next_order
from casino_agents.training.settings import TrainSettings
from casino_agents.training.trainer import LocalTrainer
from casino_env.lowlevel import CasinoWarning


def started(settings: TrainSettings, start: bool) -> AbstractContextManager[WorkerGroup]:
    """The run's workers, of which this process is the first. `start` is as for the trainer."""
    if settings.workers == 1:
        return nullcontext(WorkerGroup())
    classes = classes_by_value(split_options(name)[0] for name in travel.names_in(settings))
    if launch := torchrun_launch():
        sent = travel.with_relative_names(settings)
        work = partial(_follow, sent, start, classes)
        return torchrun_workers(launch, settings.worker_timeout, work, travel.bundle_for([sent]))
    work = partial(_follow, settings, start, classes)
    return local_workers(settings.workers, settings.worker_timeout, work)


def set_up(
    settings: TrainSettings, start: bool, group: WorkerGroup
) -> tuple[LocalTrainer, Checkpoints]:
    """What every worker does first. It refuses an algorithm whose state can't be saved."""
    with group.excused(STARTING_SECONDS):
        trainer = LocalTrainer(settings, start, group)
        checkpoints = Checkpoints(trainer)
    group.share("the end of setting up")  # or the run's clock would count the wait for the last
    return trainer, checkpoints


def _follow(settings: TrainSettings, start: bool, classes: bytes, group: WorkerGroup) -> None:
    adopt_classes(classes)
    with (
        stop_requests() as stop,
        torch_threads(settings.threads),
        warnings.catch_warnings(action="ignore", category=CasinoWarning),  # the first gives them
    ):
        trainer, checkpoints = set_up(settings, start, group)
        while True:
            match next_order(group, stop.is_set()):
                case Order.UPDATE, progress:
                    trainer.run_update(progress)
                    checkpoints.check()
                case Order.SAVE, _:
                    checkpoints.send_part()
                case Order.LOAD, _:
                    checkpoints.receive_part()
                case _:
                    return
