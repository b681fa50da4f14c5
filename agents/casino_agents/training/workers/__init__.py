"""A run with several workers. A run with one never imports this package."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from casino_agents.common.process import stop_requests, torch_threads, torchrun_launch
from casino_agents.common.user_code import adopt_classes, classes_by_value, split_options
from casino_agents.training.bundle import bundle_for, names_in, with_relative_names
from casino_agents.training.config import TrainSettings
from casino_agents.training.workers.group import STARTING_SECONDS, Order, WorkerGroup, next_order
from casino_agents.training.workers.launch import local_workers, torchrun_workers
from casino_agents.training.workers.trainer import FirstWorkerLoop, WorkerCheckpoints, WorkerTrainer
from casino_env.errors import CasinoWarning

# Starting a run's workers, and what all but the first do: they follow its orders.


@contextmanager
def loop_with_workers(settings: TrainSettings, start: bool) -> Iterator[FirstWorkerLoop]:
    with _started(settings, start) as group:
        yield FirstWorkerLoop(*set_up(settings, start, group))


def _started(settings: TrainSettings, start: bool) -> AbstractContextManager[WorkerGroup]:
    """The run's workers, of which this process is the first. `start` is as for the trainer."""
    classes = classes_by_value(split_options(name)[0] for name in names_in(settings))
    if launch := torchrun_launch():
        sent = with_relative_names(settings)
        work = partial(_follow, sent, start, classes)
        return torchrun_workers(launch, settings.worker_timeout, work, bundle_for([sent]))
    work = partial(_follow, settings, start, classes)
    return local_workers(settings.workers, settings.worker_timeout, work)


def set_up(
    settings: TrainSettings, start: bool, group: WorkerGroup
) -> tuple[WorkerTrainer, WorkerCheckpoints]:
    """What every worker does first. It refuses an algorithm whose state can't be saved."""
    with group.excused(STARTING_SECONDS):
        trainer = WorkerTrainer(settings, start, group)
        checkpoints = WorkerCheckpoints(trainer)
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
