"""Training an experiment's runs on a cluster. Each sends its folder home at every checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from casino_agents.arena.cluster import RETRIES, Cluster, WorkerLostError
from casino_agents.experiments.jobs import DIED, Failure, train_job
from casino_agents.experiments.plan import Job
from casino_agents.ppo.folders import check_folder, claimed
from casino_agents.ppo.run import SUMMARY_FILE
from casino_agents.storage import write_atomically
from casino_env.errors import CasinoError

_LOOK_SECONDS = 1.0


class _Report(NamedTuple):
    files: dict[Path, bytes]
    ended: bool = False
    failure: Failure = None


def train_on(cluster: Cluster, jobs: Sequence[Job]) -> Iterator[tuple[Job, Failure]]:
    """Each job as it ends. One whose machine dies goes on elsewhere, from its last checkpoint."""
    waiting = [(job, 0) for job in jobs]
    running: dict[Any, tuple[Job, int]] = {}
    while waiting or running:
        for job, deaths in waiting:
            try:
                running[_begin(cluster, job)] = job, deaths
            except CasinoError as error:
                yield job, str(error)
        waiting.clear()
        if not running:
            return
        job, deaths = running[stream := cluster.wait()]
        try:
            report: _Report = cluster.next_of(stream)
        except WorkerLostError:
            report = _Report({}, ended=True, failure=DIED)
        if report.files:
            with claimed(job.folder, job.settings, resume=True):
                _write(job.folder, report.files)
        if not report.ended:
            running[stream] = job, 0
            continue
        cluster.forget(stream)
        del running[stream]
        if report.failure == DIED and deaths < RETRIES:
            waiting.append((job, deaths + 1))
        else:
            yield job, report.failure


def _begin(cluster: Cluster, job: Job) -> Any:
    check_folder(job.folder, job.settings, resume=True)
    cpus, gpus = job.settings.threads, int(job.settings.device.startswith("cuda"))
    if gpus:  # whichever GPU Ray reserves, the task sees it as the only one
        job = job._replace(settings=replace(job.settings, device="cuda"))
    return cluster.stream(_train_and_report, job, _read(job.folder), cpus=cpus, gpus=gpus)


def _train_and_report(job: Job, files: Mapping[Path, bytes]) -> Iterator[_Report]:
    with TemporaryDirectory(prefix="casino-run-") as scratch, ThreadPoolExecutor(1) as thread:
        _write(folder := Path(scratch), files)
        sent = _summary(folder)
        training = thread.submit(train_job, job._replace(folder=folder))
        while not wait([training], _LOOK_SECONDS).done:
            if sent != (sent := _summary(folder)):
                yield _Report(_read(folder))
        failure = training.result()
        last = _Report(_read(folder), True, failure and failure.replace(scratch, str(job.folder)))
    yield last


def _summary(folder: Path) -> bytes | None:
    return (folder / SUMMARY_FILE).read_bytes() if (folder / SUMMARY_FILE).exists() else None


def _read(folder: Path) -> dict[Path, bytes]:
    """The summary first: in a folder that changes, it then claims no more than the rest holds."""
    summary = _summary(folder)
    files = [file for file in folder.rglob("[!.]*") if file.is_file() and file.name != SUMMARY_FILE]
    contents = {file.relative_to(folder): file.read_bytes() for file in files}
    return contents if summary is None else contents | {Path(SUMMARY_FILE): summary}


def _write(folder: Path, files: Mapping[Path, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(folder / name, content)
