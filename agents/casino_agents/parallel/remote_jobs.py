"""Jobs on a cluster. Each sends its folder home whenever it saves."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from casino_agents.common.output_folders import FILE_LISTS
from casino_agents.parallel.base import DIED, Executor, Failure, Job, Result, SomeJob, attempt
from casino_agents.parallel.cluster import RETRIES, Cluster, WorkerLostError
from casino_env import CasinoError
from casino_env.lowlevel import write_atomically

_LOOK_SECONDS = 1.0


class _Report(NamedTuple):
    files: dict[Path, bytes]
    ended: bool = False
    failure: Failure = None


class ClusterExecutor(Executor):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        return self._cluster.map(work, *inputs)

    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        """A job whose machine dies goes on elsewhere, from what it last saved."""
        waiting = [(job, 0) for job in jobs]
        running: dict[Any, tuple[SomeJob, int]] = {}
        while waiting or running:
            for job, deaths in waiting:
                try:
                    running[self._begin(job)] = job, deaths
                except CasinoError as error:
                    yield job, str(error)
            waiting.clear()
            if not running:
                return
            job, deaths = running[stream := self._cluster.wait()]
            try:
                report: _Report = self._cluster.next_of(stream)
            except WorkerLostError:
                report = _Report({}, ended=True, failure=DIED)
            if report.files:
                with job.claimed():
                    _write(job.folder, report.files)
            if not report.ended:
                running[stream] = job, 0
                continue
            self._cluster.forget(stream)
            del running[stream]
            if report.failure == DIED and deaths < RETRIES:
                waiting.append((job, deaths + 1))
            else:
                yield job, report.failure

    def _begin(self, job: Job) -> Any:
        sent, needs = job.for_cluster()
        files = _read(job.folder, job.last_written, {})
        return self._cluster.stream(_run_and_report, sent, files, needs=needs)


def _run_and_report(job: Job, files: Mapping[Path, bytes]) -> Iterator[_Report]:
    with TemporaryDirectory(prefix="casino-job-") as scratch, ThreadPoolExecutor(1) as thread:
        _write(folder := Path(scratch), files)
        sent, known = _content(folder / job.last_written), _stamps(folder)
        work = thread.submit(attempt, job, folder)
        while not wait([work], _LOOK_SECONDS).done:
            if sent != (sent := _content(folder / job.last_written)):
                yield _Report(_read(folder, job.last_written, known))
        failure = (cause := work.result()) and cause.replace(scratch, str(job.folder))
        last = _Report(_read(folder, job.last_written, known), True, failure)
    yield last


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _stamps(folder: Path) -> dict[Path, object]:
    """By file: something that changes whenever it does."""
    files = *folder.glob(FILE_LISTS), *folder.rglob("[!.]*")
    stats = {file: file.stat() for file in files if file.is_file()}
    return {file: (one.st_ino, one.st_size, one.st_mtime_ns) for file, one in stats.items()}


def _read(folder: Path, last_written: str, known: dict[Path, object]) -> dict[Path, bytes]:
    """The files that have changed since their `known` stamps, which are brought up to date.

    `last_written` is read first, so that it claims no more than the rest of a changing folder has.
    """
    last, stamps = _content(folder / last_written), _stamps(folder)
    files = [
        file for file in stamps if stamps[file] != known.get(file) and file.name != last_written
    ]
    known.update(stamps)
    contents = {file.relative_to(folder): file.read_bytes() for file in files}
    return contents if last is None else contents | {Path(last_written): last}


def _write(folder: Path, files: Mapping[Path, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(folder / name, content)
