"""The executor for a Ray cluster, whose machines share no disk with this one.

Every task gets a bundle of the user's files. A job runs in a scratch copy of its folder, and sends
the files that have changed back whenever it saves, so that it can go on elsewhere if its machine
dies.
"""

import logging
import re
import socket
import sys
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from casino_agents.common.process import sigterm_as_interrupt
from casino_agents.common.storage import FILE_LISTS
from casino_agents.common.user_code import one_line
from casino_agents.parallel.bundle import (
    SAME_RELEASE,
    FileBundle,
    require_same_source,
    source_digest,
)
from casino_agents.parallel.local import (
    DIED,
    ONE_THREAD,
    Executor,
    Failure,
    Job,
    Resources,
    Result,
    SomeJob,
    attempt,
)
from casino_env import CasinoError
from casino_env.files import write_atomically

RETRIES = 3
"""How often work begins again after its process or its machine has died."""

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_QUEUED_AHEAD = 64  # beyond the cluster's CPUs; an autoscaler grows by what waits
_MISSING_CODE = "ImportError|ModuleNotFoundError|Can't get attribute"


@contextmanager
def open_cluster(address: str, bundle: FileBundle) -> Iterator[Executor]:
    """Give an executor on the cluster at `address`. Leaving the block ends all our work there."""
    with sigterm_as_interrupt() as reinstate, ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _connect(address)
            reinstate()  # Ray has put in a handler of its own
        elif address not in ("auto", ray.get_runtime_context().gcs_address):
            joined = ray.get_runtime_context().gcs_address
            raise CasinoError(f"this process has already joined Ray at {joined}; give 'auto'")
        cluster = _RayExecutor(bundle)
        stack.callback(cluster.cancel)
        yield cluster


def _connect(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would try a wrong address for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        raise CasinoError(
            f"can't join a Ray cluster at {address!r} ({one_line(error)}); {_how_to_join(error)}"
        ) from error


def _how_to_join(error: Exception) -> str:
    cause = one_line(error).lower()
    if "version mismatch" in cause:
        return "install the cluster's versions of Python and Ray here"
    if "token" in cause or "authentication" in cause:
        return "copy the head's ~/.ray/auth_token to this machine"
    return "start one with `ray start --head`, and run this on one of its machines"


class _TaskLostError(CasinoError):
    """The error for a task that was lost with its process or its machine."""


class _Report(NamedTuple):
    """What a job sends back: the files that have changed, and in the end how it went."""

    files: dict[Path, bytes]
    ended: bool = False
    failure: Failure = None


class _RayExecutor(Executor):
    """An executor that makes a Ray task of each unit or job, and begins lost ones again."""

    def __init__(self, bundle: FileBundle) -> None:
        self._with_every_task = ray.put(bundle), source_digest()
        # Workers of our own: others may hold an older version of a user's file.
        self._environment = {"env_vars": ONE_THREAD | {"CASINO_JOB": uuid.uuid4().hex}}
        self._under_way: set[Any] = set()
        self._needs_seen: set[Resources] = set()
        self._remote_unit = ray.remote(_run_unit)
        self._remote_job = ray.remote(_run_job)
        # A worker that lived on would keep its GPU's memory. `options` can't set this.
        self._remote_gpu_job = ray.remote(max_calls=1)(_run_job)

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        """Yield results in order. Inputs, which may hold networks, are read as there is room."""
        waiting = zip(*inputs, strict=False)
        room = _QUEUED_AHEAD + 2 * int(ray.cluster_resources().get("CPU", 0))
        in_order: deque[Future[Result]] = deque()
        running: dict[Any, tuple[object, int, Future[Result]]] = {}

        def submit(arguments: object, deaths: int, outcome: Future[Result]) -> None:
            task = self._submit(self._remote_unit, Resources(), work, arguments)
            running[task] = arguments, deaths, outcome

        while True:
            for new in islice(waiting, max(room - len(running), 0)):
                in_order.append(Future())
                submit(new, 0, in_order[-1])
            if not in_order:
                return
            (task,), _ = ray.wait(list(running))
            self._under_way.remove(task)
            arguments, deaths, outcome = running.pop(task)
            try:
                outcome.set_result(_result(task))
            except CasinoError as error:
                if isinstance(error, _TaskLostError) and deaths < RETRIES:
                    submit(arguments, deaths + 1, outcome)
                else:
                    outcome.set_exception(error)
            while in_order and in_order[0].done():
                yield in_order.popleft().result()

    def run(self, jobs: Sequence[SomeJob]) -> Generator[tuple[SomeJob, Failure]]:
        """Yield each job as it ends. One whose machine dies goes on from what it last saved."""
        waiting = [(job, 0) for job in jobs]
        running: dict[Any, tuple[SomeJob, int]] = {}
        while waiting or running:
            for job, deaths in waiting:
                try:
                    running[self._submit_job(job)] = job, deaths
                except CasinoError as error:
                    yield job, str(error)
            waiting.clear()
            if not running:
                return
            (reports,), _ = ray.wait(list(running))
            job, deaths = running[reports]
            try:
                report: _Report = _result(next(reports))
            except _TaskLostError:
                report = _Report({}, ended=True, failure=DIED)
            if report.files:
                with job.claimed():
                    _write(job.folder, report.files)
            if not report.ended:
                running[reports] = job, 0  # only deaths in a row count
                continue
            self._under_way.remove(reports)
            del running[reports]
            if report.failure == DIED and deaths < RETRIES:
                waiting.append((job, deaths + 1))
            else:
                yield job, report.failure

    def cancel(self) -> None:
        """End all tasks that are under way."""
        while self._under_way:
            ray.cancel(self._under_way.pop(), force=True)

    def _submit_job(self, job: Job) -> Any:
        sent, needs = job.for_cluster()
        files = _changed_files(job.folder, job.last_written, {})
        function = self._remote_gpu_job if needs.gpus else self._remote_job
        return self._submit(function, needs, sent, files)

    def _submit(self, function: Any, needs: Resources, *arguments: object) -> Any:
        if needs not in self._needs_seen:
            self._needs_seen.add(needs)
            _warn_if_no_node_has(*needs)
        task = function.options(
            num_cpus=needs.cpus,
            num_gpus=needs.gpus,
            # With any other number, Ray retries without limit what its memory monitor has killed.
            max_retries=0,
            runtime_env=self._environment,
        ).remote(*self._with_every_task, *arguments)
        self._under_way.add(task)
        return task


def _result(task: Any) -> Any:
    """Return the result of a task, or raise its error as a `CasinoError`."""
    try:
        return ray.get(task)
    except RayTaskError as error:
        if isinstance(error.cause, CasinoError):
            raise error.cause from None
        cause = str(error).strip().splitlines()[-1]
        advice = f"; {SAME_RELEASE}" if re.search(_MISSING_CODE, cause) else ""
        raise CasinoError(f"a Ray worker failed ({cause}){advice}") from error
    except RayError as error:
        raise _TaskLostError(
            f"a Ray worker died again and again ({type(error).__name__}): it was killed, "
            "ran out of memory, or an agent crashed it"
        ) from error


def _warn_if_no_node_has(cpus: int, gpus: int) -> None:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        print(f"casino: waiting for a node with {cpus} CPU and {gpus} GPU", file=sys.stderr)


# On the cluster's workers.


@cache
def _bundle_folder(digest: str) -> Path:
    """Return one folder for a worker's whole life, since loaded modules remember their paths."""
    require_same_source(digest)
    return Path(mkdtemp(prefix="casino-"), "bundle")


def _run_unit(bundle: FileBundle, digest: str, work: Callable[..., Any], arguments: Any) -> Any:
    with bundle.unpacked(_bundle_folder(digest)):
        return work(*arguments)


def _run_job(
    bundle: FileBundle, digest: str, job: Job, files: Mapping[Path, bytes]
) -> Iterator[_Report]:
    """Run `job` in a scratch folder that begins with `files`, and report whenever it saves."""
    with (
        bundle.unpacked(_bundle_folder(digest)),
        TemporaryDirectory(prefix="casino-job-") as scratch,
        ThreadPoolExecutor(1) as thread,
    ):
        folder = Path(scratch)
        _write(folder, files)
        reported = _content(folder / job.last_written)
        stamps = _stamps(folder)
        work = thread.submit(attempt, job, folder)
        while not wait([work], _POLL_SECONDS).done:
            saved = _content(folder / job.last_written)
            if saved != reported:
                reported = saved
                yield _Report(_changed_files(folder, job.last_written, stamps))
        cause = work.result()
        failure = cause and cause.replace(scratch, str(job.folder))
        last = _Report(_changed_files(folder, job.last_written, stamps), True, failure)
    yield last  # after tidying up, since Ray may end this worker as soon as it has this


# Copying a job's folder.


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _stamps(folder: Path) -> dict[Path, object]:
    """Return, for each file in `folder`, a value that changes whenever the file does."""
    files = *folder.glob(FILE_LISTS), *folder.rglob("[!.]*")
    stats = {file: file.stat() for file in files if file.is_file()}
    return {file: (one.st_ino, one.st_size, one.st_mtime_ns) for file, one in stats.items()}


def _changed_files(folder: Path, last_written: str, known: dict[Path, object]) -> dict[Path, bytes]:
    """Return the files that have changed since their `known` stamps, and update those stamps.

    `last_written` is read first, so that it claims no more than the rest of a changing folder has.
    """
    last = _content(folder / last_written)
    stamps = _stamps(folder)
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
