"""The two kinds of work, and what every place that runs them offers.

A unit is a call of a module-level function with picklable arguments, which returns plain data. A
job is long, and fills a folder. Torch has one thread in every place, unless a job asks for more,
so that the number of workers changes no sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from casino_agents.common.plugins import one_line
from casino_env import CasinoError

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
