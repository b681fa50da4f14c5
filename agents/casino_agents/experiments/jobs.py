"""Training an experiment's runs side by side, so that one failure spoils no other."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import asdict

from casino_agents.arena.executors import open_executor
from casino_agents.experiments.plan import Job
from casino_agents.plugins import one_line
from casino_agents.ppo.run import Run, differences
from casino_agents.ppo.training import train
from casino_env.errors import CasinoError

Failure = str | None


def is_finished(job: Job) -> bool:
    with suppress(CasinoError):
        run = Run(job.folder)
        return run.summary["finished"] and not differences(run.settings, job.settings)
    return False


def train_job(job: Job) -> Failure:
    try:
        train(out=job.folder, resume=True, progress=False, **asdict(job.settings))
    except CasinoError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return one_line(error)
    return None


def train_all(jobs: Sequence[Job], workers: int) -> Iterator[tuple[Job, Failure]]:
    """Each job as it ends."""
    waiting = list(jobs)
    while waiting:
        suspects: list[Job] = []
        yield from _until_a_crash(waiting, workers, workers, suspects)
        # A process that dies takes the whole pool along, so each job then in it goes on alone.
        for job in suspects:
            culprit: list[Job] = []
            yield from _until_a_crash([job], workers, 1, culprit)
            if culprit:
                yield job, "its process died"


def _until_a_crash(
    waiting: list[Job], workers: int, at_once: int, broken: list[Job]
) -> Iterator[tuple[Job, Failure]]:
    """No job is queued ahead, since a queued one would begin even after Ctrl-C."""
    running: dict[Future[Failure], Job] = {}
    with open_executor(workers) as executor:
        while running or (waiting and not broken):
            while waiting and not broken and len(running) < at_once:
                job = waiting.pop(0)
                try:
                    running[executor.submit(train_job, job)] = job
                except BrokenExecutor:
                    broken.append(job)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    broken.append(job)
                else:
                    yield job, future.result()
