"""Training an experiment's runs side by side, so that one failure spoils no other."""

from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import asdict

from casino_agents.arena.executors import Pool, open_executor, sigterm_as_interrupt
from casino_agents.experiments.plan import Job
from casino_agents.plugins import one_line
from casino_agents.ppo.run import Run, differences
from casino_agents.ppo.training import train
from casino_env.errors import CasinoError

Failure = str | None
DIED = "its process died"

_REPEAT_SECONDS = 0.2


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


def train_all(jobs: Sequence[Job], workers: int) -> Generator[tuple[Job, Failure]]:
    """Each job as it ends. Closing the generator, or an interruption, saves those under way."""
    if workers == 1:
        with open_executor(1):
            yield from ((job, train_job(job)) for job in jobs)
        return
    # A process that dies takes its whole pool along, so each has a pool to itself.
    waiting, free = list(jobs), list[Pool]()
    running: dict[Future[Failure], tuple[Job, Pool]] = {}
    with sigterm_as_interrupt(), ExitStack() as stack:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    job, pool = waiting.pop(0), free.pop() if free else stack.enter_context(Pool(1))
                    running[pool.submit(train_job, job)] = job, pool
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    job, pool = running.pop(future)
                    if isinstance(future.exception(), BrokenExecutor):
                        pool.shutdown()
                        yield job, DIED
                    else:
                        free.append(pool)
                        yield job, future.result()
        finally:
            _stop({future: pool for future, (_, pool) in running.items()})


def _stop(pools: Mapping[Future[Failure], Pool]) -> None:
    """Ask until they have saved, as a run that is still setting up doesn't listen yet."""
    try:
        while busy := wait(pools, _REPEAT_SECONDS).not_done:
            for future in busy:
                pools[future].interrupt()
    except KeyboardInterrupt:
        for pool in pools.values():
            pool.kill()
        raise
