"""Work on a Ray cluster, whose machines share no disk with this one."""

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

# Units of work on a Ray cluster, whose machines share no disk with this one.


RETRIES = 3
"""How often work begins again after its process or its machine has died."""

_CONNECT_SECONDS = 10
_QUEUED_AHEAD = 64  # beyond the cluster's CPUs; an autoscaler grows by what waits
_MISSING_CODE = "ImportError|ModuleNotFoundError|Can't get attribute"


@contextmanager
def open_cluster(address: str, bundle: FileBundle) -> Iterator["Cluster"]:
    """The cluster for the length of a `with` block. Leaving it ends all of our work there."""
    with sigterm_as_interrupt() as reinstate, ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _connect(address)
            reinstate()  # Ray has put in a handler of its own
        elif address not in ("auto", joined := ray.get_runtime_context().gcs_address):
            raise CasinoError(f"this process has already joined Ray at {joined}; give 'auto'")
        cluster = Cluster(bundle)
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


class Cluster:
    def __init__(self, bundle: FileBundle) -> None:
        self._with_every_task = ray.put(bundle), source_digest()
        # Workers of our own: others may hold an older version of a user's file.
        self._environment = {"env_vars": ONE_THREAD | {"CASINO_JOB": uuid.uuid4().hex}}
        self._under_way: set[Any] = set()
        self._needs_seen: set[Resources] = set()
        self._call, self._stream = ray.remote(_call), ray.remote(_stream)
        # A worker that lived on would keep its GPU's memory. `options` can't set this.
        self._gpu_stream = ray.remote(max_calls=1)(_stream)

    def map(self, work: Callable[..., Result], *inputs: Iterable[Any]) -> Iterator[Result]:
        """Inputs are drawn only as the cluster has room, since each may hold a network."""
        waiting, room = zip(*inputs, strict=False), _QUEUED_AHEAD
        room += 2 * int(ray.cluster_resources().get("CPU", 0))
        in_order: deque[Future[Result]] = deque()
        running: dict[Any, tuple[object, int, Future[Result]]] = {}

        def begin(arguments: object, deaths: int, outcome: Future[Result]) -> None:
            task = self._begin(self._call, work, arguments, Resources())
            running[task] = arguments, deaths, outcome

        while True:
            for new in islice(waiting, max(room - len(running), 0)):
                in_order.append(Future())
                begin(new, 0, in_order[-1])
            if not in_order:
                return
            (task,), _ = ray.wait(list(running))
            self.forget(task)
            arguments, deaths, outcome = running.pop(task)
            try:
                outcome.set_result(_result(task))
            except CasinoError as error:
                if isinstance(error, WorkerLostError) and deaths < RETRIES:
                    begin(arguments, deaths + 1, outcome)
                else:
                    outcome.set_exception(error)
            while in_order and in_order[0].done():
                yield in_order.popleft().result()

    def stream(self, work: Callable[..., Iterator[Any]], *arguments: Any, needs: Resources) -> Any:
        """Begin a generator's work. It is not tried again."""
        return self._begin(self._gpu_stream if needs.gpus else self._stream, work, arguments, needs)

    def wait(self) -> Any:
        """Return a stream that has more, or has ended."""
        (ready,), _ = ray.wait(list(self._under_way))
        return ready

    def next_of(self, stream: Any) -> Any:
        """Raises `WorkerLostError` if its process or its machine has died."""
        return _result(next(stream))

    def forget(self, task: Any) -> None:
        self._under_way.remove(task)

    def cancel(self) -> None:
        while self._under_way:
            ray.cancel(self._under_way.pop(), force=True)

    def _begin(self, task: Any, work: object, arguments: object, needs: Resources) -> Any:
        if needs not in self._needs_seen:
            self._needs_seen.add(needs)
            _warn_if_no_node_has(*needs)
        begun = task.options(
            num_cpus=needs.cpus,
            num_gpus=needs.gpus,
            # With any other number, Ray retries without limit what its memory monitor has killed.
            max_retries=0,
            runtime_env=self._environment,
        ).remote(*self._with_every_task, work, arguments)
        self._under_way.add(begun)
        return begun


class WorkerLostError(CasinoError):
    """Work was lost with its process or its machine."""


def _result(task: Any) -> Any:
    try:
        return ray.get(task)
    except RayTaskError as error:
        if isinstance(error.cause, CasinoError):
            raise error.cause from None
        cause = str(error).strip().splitlines()[-1]
        advice = f"; {SAME_RELEASE}" if re.search(_MISSING_CODE, cause) else ""
        raise CasinoError(f"a Ray worker failed ({cause}){advice}") from error
    except RayError as error:
        raise WorkerLostError(
            f"a Ray worker died again and again ({type(error).__name__}): it was killed, "
            "ran out of memory, or an agent crashed it"
        ) from error


def _warn_if_no_node_has(cpus: int, gpus: int) -> None:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        print(f"casino: waiting for a node with {cpus} CPU and {gpus} GPU", file=sys.stderr)


@cache
def _home(digest: str) -> Path:
    """One for the life of a worker, since the modules that it has loaded remember their paths."""
    require_same_source(digest)
    return Path(mkdtemp(prefix="casino-"), "bundle")


def _call(bundle: FileBundle, digest: str, work: Callable[..., Result], arguments: Any) -> Result:
    with bundle.unpacked(_home(digest)):
        return work(*arguments)


def _stream(bundle: FileBundle, digest: str, work: Callable[..., Any], arguments: Any) -> Any:
    with bundle.unpacked(_home(digest)):
        yield from work(*arguments)


# Jobs on a cluster. Each sends its folder home whenever it saves.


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
