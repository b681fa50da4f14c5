"""The `Executor` interface, and the executors that work on this machine."""

import _thread
import multiprocessing
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing.synchronize import Semaphore
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from casino_agents.common.process import show_warnings_in_one_line, sigterm_as_interrupt
from casino_agents.common.user_code import one_line
from casino_env import CasinoError

# The two kinds of work, and what every place that runs them offers.
#
# A unit is a call of a module-level function with picklable arguments, which returns plain data. A
# job is long, and fills a folder. Torch has one thread in every place, unless a job asks for more,
# so that the number of workers changes no sum.


ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
DIED = "its process died"

Failure = str | None


class Resources(NamedTuple):
    cpus: int = 1
    gpus: int = 0


class Job(Protocol):
    """Work that can go on from what its folder holds."""

    @property
    def folder(self) -> Path: ...

    @property
    def last_written(self) -> str:
        """The name of the file that it writes last whenever it saves."""

    @property
    def cores(self) -> int:
        """How many it keeps busy."""

    def run(self, folder: Path) -> None:
        """Work in `folder`, which is its own or a copy of it."""

    def for_cluster(self) -> tuple[Self, Resources]:
        """The job as another machine must get it. Raises if its folder is another's."""

    def claimed(self) -> AbstractContextManager[object]:
        """Hold its own folder against other processes."""


Result = TypeVar("Result")
SomeJob = TypeVar("SomeJob", bound=Job)


class Executor(ABC):
    is_here = False
    """It works in this process."""

    @abstractmethod
    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        """The result of each unit, in order."""

    @abstractmethod
    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        """Each job as it ends. One that fails spoils no other."""


def attempt(job: Job, folder: Path) -> Failure:
    try:
        job.run(folder)
    except (Exception, SystemExit) as error:
        return cause_of(error)
    return None


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, CasinoError) else one_line(error)


# Work in other processes of this machine.


_MOST_ON_WINDOWS = 61  # Python refuses a larger pool there
_REPEAT_SECONDS = 0.2


class Pool(ProcessPoolExecutor):
    """Its workers pass over Ctrl-C, unless their work listens for it, as training does."""

    def __init__(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._interrupts = context.Semaphore(0)
        workers = min(workers, _MOST_ON_WINDOWS) if sys.platform == "win32" else workers
        super().__init__(workers, context, _prepare_worker, (self._interrupts,))

    def interrupt(self) -> None:
        """As if one worker got Ctrl-C. On Windows a real signal would end it at once."""
        self._interrupts.release()

    def kill(self) -> None:
        for process in list((self._processes or {}).values()):
            process.kill()


@contextmanager
def open_processes(workers: int) -> Iterator[Executor]:
    with sigterm_as_interrupt(), Pool(workers) as pool:
        try:
            yield _Processes(pool, workers)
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


class _Processes(Executor):
    def __init__(self, pool: Pool, workers: int) -> None:
        self._pool, self._workers = pool, workers

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        return self._pool.map(work, *inputs)

    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        """Closing the generator, or an interruption, has the jobs under way save."""
        # A process that dies takes its whole pool along, so each has a pool to itself.
        waiting, free = list(jobs), list[Pool]()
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
        """One that needs more cores than there are runs by itself."""
        taken = sum(other.cores for other, _ in running)
        return not taken or taken + job.cores <= self._workers


def _stop(pools: Mapping[Future[Failure], Pool]) -> None:
    """Ask until they have saved, as a job that is still setting up doesn't listen yet."""
    try:
        while busy := wait(pools, _REPEAT_SECONDS).not_done:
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
    threading.Thread(target=_pass_on, args=(interrupts,), daemon=True).start()


def _pass_on(interrupts: Semaphore) -> None:
    while interrupts.acquire():
        _thread.interrupt_main()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
