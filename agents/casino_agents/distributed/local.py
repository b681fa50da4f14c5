"""Workers on this machine. The calling process is the first, and all listen on loopback alone."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from torch.distributed import FileStore

from casino_agents.common.signals import interruptible, sigterm_as_interrupt
from casino_agents.distributed.group import LOOPBACK, Place, WorkerGroup, joined
from casino_agents.distributed.meetings import WorkerLostError
from casino_agents.parallel.base import Failure, cause_of
from casino_agents.parallel.processes import Pool

_NEWS_SECONDS = 0.5  # a pool hears of a death a moment after gloo does
_OR_THE_SCRIPT = (
    ", or the script that asks for workers is no file, or lacks the guard "
    "`if __name__ == '__main__':`"
)


@contextmanager
def local_workers(
    workers: int, timeout: float, work: Callable[[WorkerGroup], None]
) -> Iterator[WorkerGroup]:
    """For the length of the block, the other workers each do `work`. None outlasts it."""
    with sigterm_as_interrupt(), ExitStack() as stack:
        # A file, since torch's TCP store listens on every interface.
        file = str(Path(stack.enter_context(TemporaryDirectory(prefix="casino-workers-")), "store"))
        others = _Others(stack)
        for worker in range(1, workers):
            others.start(work, file, Place(worker, workers, worker, LOOPBACK), timeout)
        place = Place(0, workers, 0, LOOPBACK)
        try:
            with joined(FileStore(file, -1), place, timeout, others.check) as group:
                others.have_joined = True
                try:
                    # This may be the worker that hangs, and then it comes to no meeting.
                    with interruptible(others.check):
                        yield group
                except KeyboardInterrupt:
                    others.kill()  # or leaving the group would wait for them
                    raise
        except WorkerLostError:
            wait(others.results, _NEWS_SECONDS, FIRST_EXCEPTION)
            others.check_alive()
            raise
        wait(others.results, timeout)


class _Others:
    """Each has a pool to itself, which tells of its death and ends it with its parent."""

    def __init__(self, stack: ExitStack) -> None:
        self.results: list[Future[Failure]] = []
        self.have_joined = False
        self._pools: list[Pool] = []
        self._closing = stack.enter_context(ExitStack())
        stack.callback(self.kill)

    def start(self, *arguments: object) -> None:
        self._pools.append(pool := self._closing.enter_context(Pool(1)))
        self.results.append(pool.submit(_attempt, *arguments))  # type: ignore[arg-type]

    def check(self) -> None:
        self.check_alive()
        for worker, result in enumerate(self.results, 1):
            if result.done() and (failure := result.exception() or result.result()):
                raise WorkerLostError(f"worker {worker} has ended: {failure}")

    def check_alive(self) -> None:
        for worker, result in enumerate(self.results, 1):
            if result.done() and isinstance(result.exception(), BrokenExecutor):
                cause = f"worker {worker} died: it was killed, ran out of memory or crashed"
                raise WorkerLostError(
                    cause if self.have_joined else cause + _OR_THE_SCRIPT
                ) from None

    def kill(self) -> None:
        for pool in self._pools:
            pool.kill()


def _attempt(
    work: Callable[[WorkerGroup], None], file: str, place: Place, timeout: float
) -> Failure:
    try:
        with joined(FileStore(file, -1), place, timeout) as group:
            work(group)
    except Exception as error:
        return cause_of(error)
    return None
