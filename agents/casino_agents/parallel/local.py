"""The `Executor` interface, and the executors that work on this machine.

There are two kinds of work. A unit is a call of a module-level function with picklable arguments,
which returns plain data. A job is long, and fills a folder. Torch has one thread in every executor,
unless a job asks for more, so that the number of workers changes no sum.
"""

import _thread
import multiprocessing
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing.synchronize import Semaphore
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from casino_agents.common.process import show_warnings_in_one_line, sigterm_as_interrupt
from casino_agents.common.user_code import one_line
from casino_env import CasinoError

ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
DIED = "its process died"

_MOST_ON_WINDOWS = 61  # Python refuses a larger pool there
_INTERRUPT_SECONDS = 0.2

Failure = str | None
"""Why a job failed, in one line, or None if it didn't."""


class Resources(NamedTuple):
    """What a piece of work reserves on a cluster."""

    cpus: int = 1
    gpus: int = 0


class Job(Protocol):
    """Work that can go on from what its folder holds."""

    @property
    def folder(self) -> Path:
        """The folder that the job fills."""

    @property
    def last_written(self) -> str:
        """The name of the file that the job writes last whenever it saves."""

    @property
    def cores(self) -> int:
        """The number of cores that the job keeps busy."""

    def run(self, folder: Path) -> None:
        """Work in `folder`, which is the job's own or a copy of it."""

    def for_cluster(self) -> tuple[Self, Resources]:
        """Return the job as a cluster must get it, and its needs. Raise if its folder is taken."""

    def claimed(self) -> AbstractContextManager[object]:
        """Lock the job's own folder against other processes."""


Result = TypeVar("Result")
SomeJob = TypeVar("SomeJob", bound=Job)


class Executor(ABC):
    """A place that runs units of work and jobs."""

    is_here = False
    """Whether the work is done in this process, so that nothing need be pickled."""

    @abstractmethod
    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        """Call `work` as the built-in `map` would, and yield the results in order."""

    def stream(self, work: Callable[[Any], Result], inputs: Iterable[Any]) -> Iterator[Result]:
        """Do as `map` does, for inputs or results that are too many to hold at once.

        On this machine, only a few inputs are taken ahead of the result that is yielded.
        """
        return self.map(work, inputs)

    @abstractmethod
    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        """Run the jobs, and yield each as it ends. One that fails spoils no other."""


def attempt(job: Job, folder: Path) -> Failure:
    """Run `job` in `folder`, and return the cause of any error in place of raising it."""
    try:
        job.run(folder)
    except (Exception, SystemExit) as error:
        return cause_of(error)
    return None


def cause_of(error: BaseException) -> str:
    """Return an error as one line, with its type unless it is a `CasinoError`."""
    return str(error) if isinstance(error, CasinoError) else one_line(error)


class InProcessExecutor(Executor):
    """An executor that does each piece of work in this process, when its result is asked for."""

    is_here = True

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        return map(work, *inputs)

    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        return ((job, attempt(job, job.folder)) for job in jobs)


class Pool(ProcessPoolExecutor):
    """Processes that end with their parent, and ignore Ctrl-C unless their work listens for it."""

    def __init__(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._interrupts = context.Semaphore(0)
        workers = min(workers, _MOST_ON_WINDOWS) if sys.platform == "win32" else workers
        super().__init__(workers, context, _prepare_worker, (self._interrupts,))

    def interrupt(self) -> None:
        """Act as if one worker got Ctrl-C. On Windows a real signal would end it at once."""
        self._interrupts.release()

    def kill(self) -> None:
        """End every worker at once."""
        for process in list((self._processes or {}).values()):
            process.kill()


@contextmanager
def open_processes(workers: int) -> Iterator[Executor]:
    """Give an executor with so many processes, for the length of the block."""
    with sigterm_as_interrupt(), Pool(workers) as pool:
        try:
            yield _PoolExecutor(pool, workers)
        except BrokenExecutor as error:
            raise CasinoError(
                "a worker process died: it was killed, an agent crashed it, or the script that "
                "asks for workers lacks the guard `if __name__ == '__main__':`"
            ) from error
        except KeyboardInterrupt:
            pool.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


class _PoolExecutor(Executor):
    def __init__(self, pool: Pool, workers: int) -> None:
        self._pool, self._workers = pool, workers

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        return self._pool.map(work, *inputs)

    def stream(self, work: Callable[[Any], Result], inputs: Iterable[Any]) -> Iterator[Result]:
        begun = deque[Future[Result]]()
        for one in inputs:
            begun.append(self._pool.submit(work, one))
            if len(begun) > 2 * self._workers:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()

    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        """Run jobs side by side. If interrupted or closed, let those under way save first."""
        # A process that dies takes its whole pool along, so each has a pool to itself.
        waiting = list(jobs)
        free: list[Pool] = []
        running: dict[Future[Failure], tuple[SomeJob, Pool]] = {}
        with ExitStack() as stack:
            try:
                while waiting or running:
                    while waiting and self._has_room(waiting[0], running.values()):
                        job = waiting.pop(0)
                        pool = free.pop() if free else stack.enter_context(Pool(1))
                        running[pool.submit(attempt, job, job.folder)] = job, pool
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

    def _has_room(self, job: Job, running: Iterable[tuple[Job, Pool]]) -> bool:
        """Return whether `job` can start. One that needs more cores than exist runs alone."""
        taken = sum(other.cores for other, _ in running)
        return not taken or taken + job.cores <= self._workers


def _stop(pools: Mapping[Future[Failure], Pool]) -> None:
    """Interrupt jobs until they have ended. One that is still setting up doesn't listen yet."""
    try:
        while busy := wait(pools, _INTERRUPT_SECONDS).not_done:
            for future in busy:
                pools[future].interrupt()
    except KeyboardInterrupt:
        for pool in pools.values():
            pool.kill()
        raise


def _prepare_worker(interrupts: Semaphore) -> None:
    os.environ.update(ONE_THREAD)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    os.dup2(2, 1)  # the parent's standard output may be meant for JSON alone
    show_warnings_in_one_line()  # no line of the user's is on a worker's stack
    signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would pass to an agent's children
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=_relay_interrupts, args=(interrupts,), daemon=True).start()


def _relay_interrupts(interrupts: Semaphore) -> None:
    while interrupts.acquire():
        _thread.interrupt_main()


def _exit_with_parent() -> None:
    """End this worker when its parent is killed. It would otherwise wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
