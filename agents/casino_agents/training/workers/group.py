"""What the workers of a run do together."""

import math
import os
import pickle
import threading
import time
import traceback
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
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from numba.core import event
from torch import Tensor
from torch.distributed import Work

from casino_agents.common.user_code import one_line
from casino_agents.parallel.local import cause_of
from casino_env import CasinoError
from casino_env.arrays import Array

# The call with which every exchange begins: each worker sends all the others a frame.
#
# Gloo hangs, or aborts the process, if workers differ in what they call or in how much they send.
# So all frames have one size. A frame begins with the bytes that it needs, and then has a message.
# It ends with any numbers, which so travel without an exchange of their own.


_LENGTH_BYTES, _SIZE_STEP = 8, 256
_EAGER_SECONDS = 0.02
_GLANCE = timedelta(seconds=0.2)


class Frames:
    def __init__(self, gloo: Any) -> None:
        self.gloo = gloo
        self._make_room(0)

    def exchange(self, message: bytes, numbers: Array) -> list[memoryview]:
        """Everyone's message, with bytes after it. If any lacks room, all try again with more."""
        needed = _LENGTH_BYTES + len(message) + numbers.nbytes
        head = needed.to_bytes(_LENGTH_BYTES, "little") + message
        for frame in self._sent:
            frame.data[: len(head)] = head[: self._size]
        if needed <= self._size:
            self._numbers_in(self._sent, numbers)[:] = numbers
        # An all-gather would go round a ring, with a wait at each worker.
        finish(self.gloo.alltoall_base(*self._tensors, [], []))
        frames = [frame.data for frame in self._received]
        most = max(int.from_bytes(frame[:_LENGTH_BYTES], "little") for frame in frames)
        if most > self._size:
            self._make_room(most)
            return self.exchange(message, numbers)
        return [frame[_LENGTH_BYTES:] for frame in frames]

    def add_up(self, numbers: Array) -> None:
        """Overwrite the numbers of the last exchange with the sum of everyone's."""
        np.add.reduce(self._numbers_in(self._received, numbers), out=numbers)

    def _numbers_in(self, frames: Array, like: Array) -> Array:
        return frames[:, self._size - like.nbytes :].view(like.dtype)

    def _make_room(self, needed: int) -> None:
        self._size = (needed // _SIZE_STEP + 2) * _SIZE_STEP
        self._received, self._sent = np.zeros((2, self.gloo.size(), self._size), np.uint8)
        self._tensors = torch.from_numpy(self._received), torch.from_numpy(self._sent)


def finish(work: Work) -> None:
    """Wait awake at first, since a sleeping core is slow to wake. Ctrl-C is heard throughout."""
    eager_until = time.monotonic() + _EAGER_SECONDS
    while hasattr(os, "sched_yield") and time.monotonic() < eager_until and not work.is_completed():
        os.sched_yield()
    while not work.is_completed():
        with suppress(RuntimeError):
            work.wait(_GLANCE)
    work.wait()


# How workers wait for one another, so that any fault ends in an error and never in a hang.
#
# Before they do anything together, they tell each other what they have come for.


_BUSY, _FAILED = "busy", "failed"
_LONGEST_CAUSE = 2000
_NO_NUMBERS = np.zeros(0)


class WorkerLostError(CasinoError):
    """Another worker failed, died or hangs."""


class _Message(NamedTuple):
    purpose: str
    note: Any


class Meetings:
    def __init__(self, gloo: Any, timeout: float) -> None:
        self.failure: CasinoError | None = None
        """Why there can be no more meetings."""
        self._frames, self._timeout = Frames(gloo), timeout
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._excused_until: list[float] = []
        self._was_excused = False  # since the others last heard from this worker
        self._messenger = threading.Thread(target=self._report_while_excused, daemon=True)
        self._messenger.start()

    def meet(
        self,
        purpose: str,
        note: Any = None,
        numbers: Array = _NO_NUMBERS,
        then: Callable[[Any], object] | None = None,
    ) -> list[Any]:
        """Every worker's note, once all have come for this purpose.

        The vector `numbers` becomes the sum of everyone's, and `then` is what they all do next.
        """
        with self._lock:
            messages = self._round(_Message(purpose, note), numbers)
            while any(message.purpose == _BUSY for message in messages):
                messages = self._round(_Message(purpose, note), numbers)
            self._require_one_purpose(messages)
            self._frames.add_up(numbers)
            if then:
                with self._noticing_a_loss():
                    then(self._frames.gloo)
        return [message.note for message in messages]

    @contextmanager
    def excused(self, seconds: float = math.inf) -> Iterator[None]:
        """The others wait for this worker so much longer, as long as its process runs."""
        self._excused_until.append(until := time.monotonic() + seconds)
        try:
            yield
        finally:
            self._was_excused = True
            self._excused_until.remove(until)

    def close(self, cause: str | None = None) -> None:
        """Leave. With a `cause` the others are told of it, unless all know of a failure."""
        self._closed.set()
        self._messenger.join()
        if cause is not None:
            with suppress(CasinoError):
                self._round(_Message(_FAILED, cause[:_LONGEST_CAUSE]))
        del self._frames.gloo  # which closes its connections

    def _report_while_excused(self) -> None:
        with suppress(CasinoError):  # the next meeting raises it again
            while not self._closed.wait(min(self._timeout / 10, 1)):
                if self._lock.acquire(blocking=False):
                    try:
                        is_excused = time.monotonic() < max(self._excused_until, default=0)
                        if is_excused or self._was_excused:
                            self._round(_Message(_BUSY, None))
                    finally:
                        self._lock.release()

    def _round(self, own: _Message, numbers: Array = _NO_NUMBERS) -> list[_Message]:
        if self.failure:
            raise self.failure
        self._was_excused = False
        with self._noticing_a_loss():
            messages = list(map(pickle.loads, self._frames.exchange(pickle.dumps(own), numbers)))
        for worker, (purpose, cause) in enumerate(messages):
            if purpose == _FAILED:
                self.failure = WorkerLostError(f"worker {worker} failed: {cause}")
                raise self.failure
        return messages

    def _require_one_purpose(self, messages: list[_Message]) -> None:
        for worker, (purpose, _) in enumerate(messages):
            if purpose != messages[0].purpose:
                self.failure = CasinoError(
                    f"the workers are out of step: worker 0 came to {messages[0].purpose}, and "
                    f"worker {worker} to {purpose}. All must take the same optimizer steps, and "
                    "call trainer.mean alike, as len of a buffer does too"
                )
                raise self.failure

    @contextmanager
    def _noticing_a_loss(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        except RuntimeError as error:
            traceback.clear_frames(error.__traceback__)  # they would keep gloo's sockets open
            # The first to give up cuts the others off, a moment before their own time is up.
            has_waited = time.monotonic() - start > 0.9 * self._timeout
            self.failure = WorkerLostError(
                f"a worker has not answered for {self._timeout:g} s, which is worker_timeout: it "
                "hangs, or its machine is cut off"
                if has_waited
                else "the connection to a worker broke: it was stopped or killed, or lost another"
            )
            raise self.failure from error


# What the workers of a run do together. All must make the same calls, in the same order.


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


# What the first worker tells the others to do. It alone has the clock and the run's folder.


_PURPOSE = "the next order"


class Order(Enum):
    LOAD = auto()
    UPDATE = auto()
    SAVE = auto()
    END = auto()


def give_order(group: WorkerGroup, order: Order, progress: float = 0.0) -> bool:
    """Returns whether any of the others has been asked to stop."""
    return any(group.share(_PURPOSE, (order, progress))[1:])


def next_order(group: WorkerGroup, asks_to_stop: bool) -> tuple[Order, float]:
    order, progress = group.share(_PURPOSE, asks_to_stop)[0]
    return order, progress
