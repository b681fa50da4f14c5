"""What the workers of a run do together. All must make the same calls, in the same order."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from numba.core import event
from torch import Tensor

from casino_agents.common.plugins import one_line
from casino_agents.distributed.frames import finish
from casino_agents.distributed.meetings import Meetings, WorkerLostError
from casino_agents.parallel.base import cause_of

LOOPBACK = "127.0.0.1"
STARTING_SECONDS = 120
"""The time beyond the timeout that a worker has to load its libraries, and again to set up."""

_MOST_BYTES_IN_A_MEETING = 1 << 20  # of all the workers; past this a second exchange costs little
_LOOK_SECONDS = 0.02


class Place(NamedTuple):
    worker: int
    workers: int
    worker_on_machine: int
    address: str | None
    """The one that it listens on, or None to leave that to gloo."""


class WorkerGroup:
    """This class itself is a worker that is alone."""

    worker, workers, worker_on_machine = 0, 1, 0

    def share(self, purpose: str, note: Any = None) -> list[Any]:
        """Each worker's `note`, which is small."""
        return [note]

    def add_up(self, purpose: str, numbers: Tensor, note: Any = None) -> tuple[Tensor, list[Any]]:
        """The sum of the workers' `numbers`, which may be overwritten, and their notes."""
        return numbers, [note]

    def carry(self, purpose: str, sender: int, receiver: int, content: bytes = b"") -> bytes:
        """The sender's `content` for the receiver, and nothing for the others."""
        return content

    def excused(self, seconds: float = math.inf) -> AbstractContextManager[None]:
        """For work of which so many seconds don't count towards the others' timeout."""
        return nullcontext()


@contextmanager
def joined(
    store: dist.Store, place: Place, timeout: float, check: Callable[[], None] = lambda: None
) -> Iterator[WorkerGroup]:
    """Be one of a group for the length of the block. The others learn of an error in it.

    Args:
        store: Where the workers find one another.
        place: Which of them this is.
        timeout: The seconds for which it waits for another.
        check: Raises if waiting for the others to start is in vain.
    """
    _await_everyone(store, place.workers, timeout + STARTING_SECONDS, check)
    with _starting_patient_threads():
        meetings = Meetings(_connect(store, place, timeout), timeout)
    cause = None
    try:
        with (
            event.install_listener("numba:compiler_lock", _Compiling(meetings)),
            closing(_Connected(meetings, store, place, timeout)) as group,
        ):
            yield group
    except Exception as error:
        if isinstance(meetings.failure, WorkerLostError):
            raise meetings.failure from None  # and not as the fault of the code that came upon it
        cause = cause_of(error)
        raise
    finally:
        meetings.close(cause)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Excuses a worker while Numba compiles."""

    def __init__(self, meetings: Meetings) -> None:
        self._meetings = meetings
        self._under_way: list[ExitStack] = []

    def on_start(self, _event: object) -> None:
        self._under_way.append(stack := ExitStack())
        stack.enter_context(self._meetings.excused())

    def on_end(self, _event: object) -> None:
        if self._under_way:  # another thread may have begun before this listened
            self._under_way.pop().close()


class _Connected(WorkerGroup):
    def __init__(self, meetings: Meetings, store: dist.Store, place: Place, timeout: float) -> None:
        self.worker, self.workers, self.worker_on_machine, self._address = place
        self._meetings, self._store, self._timeout = meetings, store, timeout
        self._nccl: Any = None

    def share(self, purpose: str, note: Any = None) -> list[Any]:
        return self._meetings.meet(purpose, note)

    def add_up(self, purpose: str, numbers: Tensor, note: Any = None) -> tuple[Tensor, list[Any]]:
        if numbers.is_cuda and dist.is_nccl_available():  # Windows has CUDA without NCCL
            notes = self.share(purpose, note)
            self._between_gpus().allreduce([numbers]).wait()  # the stream waits, and not the host
            return numbers, notes
        here = numbers.cpu()
        if self.workers * here.nbytes > _MOST_BYTES_IN_A_MEETING:
            notes = self._meetings.meet(
                purpose, note, then=lambda gloo: finish(gloo.allreduce([here]))
            )
        else:
            notes = self._meetings.meet(purpose, note, here.view(-1).numpy())
        return here.to(numbers.device), notes

    def carry(self, purpose: str, sender: int, receiver: int, content: bytes = b"") -> bytes:
        size = self.share(purpose, len(content))[sender]
        received = bytearray(size if self.worker == receiver else 0)

        def transfer(gloo: Any) -> None:
            if self.worker == sender:
                gloo.send([_as_tensor(bytearray(content))], receiver, 0).wait()
            elif self.worker == receiver:
                gloo.recv([_as_tensor(received)], sender, 0).wait()

        self._meetings.meet(purpose, then=transfer)
        return bytes(received)

    def excused(self, seconds: float = math.inf) -> AbstractContextManager[None]:
        return self._meetings.excused(seconds)

    def close(self) -> None:
        if hasattr(self._nccl, "abort"):  # older releases of torch do it when it is dropped
            self._nccl.abort()

    def _between_gpus(self) -> Any:
        if self._nccl is None:
            if self._address == LOOPBACK:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
            store, timeout = dist.PrefixStore("nccl", self._store), timedelta(seconds=self._timeout)
            self._nccl = dist.ProcessGroupNCCL(store, self.worker, self.workers, timeout)  # type: ignore[arg-type]
        return self._nccl


def _as_tensor(content: bytearray) -> Tensor:
    return torch.frombuffer(content, dtype=torch.uint8)


def _await_everyone(
    store: dist.Store, workers: int, seconds: float, check: Callable[[], None]
) -> None:
    deadline, arrived = time.monotonic() + seconds, store.add("arrived", 1)
    while arrived < workers:
        check()
        if time.monotonic() > deadline:
            raise WorkerLostError(f"only {arrived} of {workers} workers came in {seconds:g} s")
        time.sleep(_LOOK_SECONDS)
        arrived = store.add("arrived", 0)


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Threads started in the block don't take a core from another when they wake, on Linux.

    Gloo's listener otherwise ousts its sender, and spins for milliseconds on a lock that it holds.
    """
    with ExitStack() as stack:
        with suppress(AttributeError, OSError):  # not Linux, or not allowed
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def _connect(store: dist.Store, place: Place, timeout: float) -> Any:
    gloo: Any = dist.ProcessGroupGloo
    options: Any = timedelta(seconds=timeout)
    try:
        if place.address is not None:
            options, limit = gloo._Options(), options
            options._devices, options._timeout = [gloo.create_device(place.address)], limit
        return gloo(store, place.worker, place.workers, options)
    except RuntimeError as error:
        raise WorkerLostError(
            f"the workers can't connect ({one_line(error)}); on several machines, set "
            "GLOO_SOCKET_IFNAME to the network interface by which each reaches the others"
        ) from error
