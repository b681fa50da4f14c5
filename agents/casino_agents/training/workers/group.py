"""The process group of a run's workers, in which any fault ends in an error and never in a hang.

The collectives and their timeout are those of `torch.distributed`, on gloo. Gloo hangs, or aborts
the process, if workers differ in what they call or in how much they send, and its timeout can't
tell a worker that compiles from one that hangs. So every operation begins with an all-gather of a
small header of fixed size, which names the operation. A worker that is busy, or has failed, says
so in a header too. A small tensor is sent along with the header and summed by each worker, since a
second collective for each gradient step makes PPO on two workers over 10% slower.
"""

import math
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from casino_agents.common.user_code import one_line
from casino_agents.parallel.local import cause_of
from casino_env import CasinoError
from casino_env._jit import seconds_since_compiling
from casino_env.arrays import AnyArray

LOOPBACK = "127.0.0.1"
STARTING_SECONDS = 120
"""The time beyond the timeout that a worker has to load its libraries, and again to set up."""

_HEADER_BYTES = 32  # an operation's id and up to three numbers, as float64
_MOST_BYTES_WITH_HEADERS = 1 << 20  # of all workers; past this a second collective costs little
_HEARTBEAT_ID, _FAILURE_ID = -1, -2  # any other id is the CRC-32 of the operation's name
_SPIN_SECONDS = 0.02
_LONGEST_CAUSE = 2000


class WorkerLostError(CasinoError):
    """The error for another worker that failed, died or hangs."""


class Placement(NamedTuple):
    """A worker's place in its group."""

    rank: int
    world_size: int
    local_rank: int
    """Its number among the workers of its machine."""
    address: str | None
    """The address that it listens on, or None to leave that to gloo."""


@contextmanager
def join_group(
    store: dist.Store,
    placement: Placement,
    timeout: float,
    check: Callable[[], None] = lambda: None,
) -> Iterator["WorkerGroup"]:
    """Belong to a group for the length of the block. The others learn of any error in the block.

    Args:
        store: Where the workers find one another.
        placement: Which worker this is.
        timeout: The seconds for which it waits for another worker.
        check: A function that raises if it is in vain to wait for the others to start.
    """
    _wait_for_arrivals(store, placement.world_size, timeout + STARTING_SECONDS, check)
    group = WorkerGroup(store, placement, timeout)
    try:
        yield group
    except Exception as error:
        if isinstance(group.failure, WorkerLostError):
            raise group.failure from None  # and not as the fault of the code that came upon it
        group.report_failure(cause_of(error))
        raise
    finally:
        group.close()


class WorkerGroup:
    """The collectives of a run. All workers must make the same calls in the same order.

    Each call names its `operation` in words, for the error that tells of workers that differ.
    """

    def __init__(self, store: dist.Store, placement: Placement, timeout: float) -> None:
        self.rank, self.world_size, self.local_rank, self._address = placement
        self.failure: CasinoError | None = None
        """Why the group can do nothing more."""
        self._store = store
        self._timeout = timeout
        self._gloo = _new_gloo_group(store, placement, timeout)
        self._nccl: Any = None
        self._make_room(0)
        self._lock = threading.Lock()  # lets no heartbeat into the middle of an operation
        self._busy_until: list[float] = []
        self._closed = threading.Event()
        self._heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)
        self._heartbeat_thread.start()

    def all_gather(self, operation: str, *numbers: float) -> list[list[float]]:
        """Return up to three numbers from each worker, as [workers, numbers]."""
        with self._in_step(operation, *numbers) as gathered:
            return gathered

    def all_gather_object(self, operation: str, value: object) -> list[Any]:
        """Return each worker's `value`, which is pickled."""
        with self._in_step(operation):
            return self._gather_objects(value)

    def all_reduce(self, operation: str, tensor: Tensor, number: float = 0) -> list[float]:
        """Overwrite `tensor` with its sum over the workers, and return each worker's `number`."""
        if tensor.is_cuda and dist.is_nccl_available():  # Windows has CUDA without NCCL
            gathered = self.all_gather(operation, number)
            self._nccl_group().allreduce([tensor]).wait()  # the stream waits, and not the host
        else:
            on_cpu = tensor.cpu()
            if self.world_size * tensor.nbytes <= _MOST_BYTES_WITH_HEADERS:
                gathered = self._sum_with_headers(operation, on_cpu.view(-1).numpy(), number)
            else:
                with self._in_step(operation, number) as gathered:
                    _wait(dist.all_reduce(on_cpu, group=self._gloo, async_op=True))
            tensor.copy_(on_cpu)
        return [row[0] for row in gathered]

    def send(self, operation: str, content: bytes, *, source: int, destination: int) -> bytes:
        """Return the source's `content` on the destination, and no bytes on any other worker."""
        with self._in_step(operation, len(content)) as sizes:
            if self.rank == source:
                sent = torch.frombuffer(bytearray(content), dtype=torch.uint8)
                self._gloo.send([sent], destination, 0).wait()
            elif self.rank == destination:
                received = torch.empty(int(sizes[source][0]), dtype=torch.uint8)
                self._gloo.recv([received], source, 0).wait()
                return received.numpy().tobytes()
        return b""

    @contextmanager
    def heartbeat(self, seconds: float = math.inf) -> Iterator[None]:
        """Keep the others from timing out during the block, for at most `seconds`.

        A worker sends heartbeats without this while Numba compiles.
        """
        until = time.monotonic() + seconds
        self._busy_until.append(until)
        try:
            yield
        finally:
            self._busy_until.remove(until)

    def report_failure(self, cause: str) -> None:
        """Tell the others why this worker has failed, unless all know of a failure already."""
        with suppress(CasinoError), self._lock, self._explaining_gloo_errors():
            self._exchange_headers(_FAILURE_ID, cause[:_LONGEST_CAUSE])

    def close(self) -> None:
        """Stop the heartbeats, and close all connections."""
        self._closed.set()
        self._heartbeat_thread.join()
        if hasattr(self._nccl, "abort"):  # older releases of torch abort it when it is dropped
            self._nccl.abort()
        del self._gloo

    @contextmanager
    def _in_step(self, operation: str, *numbers: float) -> Iterator[list[list[float]]]:
        """Enter the block once all workers have come to `operation`, with the numbers of each."""
        own_id = crc32(operation.encode())
        with self._lock:
            while True:
                with self._explaining_gloo_errors():
                    if headers := self._exchange_headers(own_id, operation, *numbers):
                        yield [header[1 : 1 + len(numbers)] for header in headers]
                        return

    def _exchange_headers(
        self, own_id: int, description: str, *numbers: float
    ) -> list[list[float]] | None:
        """Return every worker's header, or None if any of them is only a heartbeat.

        If a worker has failed or is out of step, all raise, with the descriptions that they give.
        """
        if self.failure:
            raise self.failure
        self._sent.view(np.float64)[:, : 1 + len(numbers)] = own_id, *numbers
        # Gloo's all-gather would go round a ring, with a wait at each worker.
        _wait(dist.all_to_all_single(*self._messages, group=self._gloo, async_op=True))
        headers: list[list[float]] = self._received[:, :_HEADER_BYTES].view(np.float64).tolist()
        ids = [header[0] for header in headers]
        if _FAILURE_ID in ids:
            rank = ids.index(_FAILURE_ID)
            cause = self._gather_objects(description)[rank]
            self.failure = WorkerLostError(f"worker {rank} failed: {cause}")
        elif _HEARTBEAT_ID in ids:
            return None
        elif len(set(ids)) == 1:
            return headers
        else:
            rank = next(rank for rank, other_id in enumerate(ids) if other_id != ids[0])
            operations = self._gather_objects(description)
            self.failure = CasinoError(
                f"the workers are out of step: worker 0 came to {operations[0]}, and worker {rank} "
                f"to {operations[rank]}. All must take the same optimizer steps, and call "
                "trainer.mean alike"
            )
        raise self.failure

    def _sum_with_headers(self, operation: str, own: AnyArray, number: float) -> list[list[float]]:
        """Overwrite a short vector with its sum over the workers, in the exchange of headers."""
        room = slice(_HEADER_BYTES, _HEADER_BYTES + own.nbytes)
        if room.stop > self._sent.shape[1]:
            with self._in_step(operation):  # so that all workers' messages grow together
                self._make_room(own.nbytes)
        self._sent[:, room].view(own.dtype)[:] = own
        with self._in_step(operation, number) as gathered:
            np.add.reduce(self._received[:, room].view(own.dtype), out=own)
            return gathered

    def _make_room(self, vector_bytes: int) -> None:
        """Allocate the messages, as [workers, bytes], with so much room after each header."""
        size = _HEADER_BYTES * (1 + math.ceil(vector_bytes / _HEADER_BYTES))
        self._received, self._sent = np.zeros((2, self.world_size, size), np.uint8)
        self._messages = torch.from_numpy(self._received), torch.from_numpy(self._sent)

    def _gather_objects(self, value: object) -> list[Any]:
        values = [None] * self.world_size
        dist.all_gather_object(values, value, group=self._gloo)
        return values

    def _send_heartbeats(self) -> None:
        with suppress(CasinoError):  # the next operation raises it again
            while not self._closed.wait(min(self._timeout / 10, 1)):
                with self._lock, self._explaining_gloo_errors():
                    is_compiling = seconds_since_compiling() == 0
                    if is_compiling or time.monotonic() < max(self._busy_until, default=0):
                        self._exchange_headers(_HEARTBEAT_ID, "a heartbeat")

    @contextmanager
    def _explaining_gloo_errors(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        except CasinoError:
            raise
        # Torch's logging of an error turns it into a ValueError if the user has a default group.
        except (RuntimeError, ValueError) as error:
            traceback.clear_frames(error.__traceback__)  # they would keep gloo's sockets open
            # The first to give up cuts the others off, a moment before their own time is up.
            has_timed_out = time.monotonic() - start > 0.9 * self._timeout
            self.failure = WorkerLostError(
                f"a worker has not answered for {self._timeout:g} s, which is worker_timeout: it "
                "hangs, or its machine is cut off"
                if has_timed_out
                else "the connection to a worker broke: it was stopped or killed, or lost another"
            )
            raise self.failure from error

    def _nccl_group(self) -> Any:
        if self._nccl is None:
            if self._address == LOOPBACK:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
            store = dist.PrefixStore("nccl", self._store)
            timeout = timedelta(seconds=self._timeout)
            self._nccl = dist.ProcessGroupNCCL(store, self.rank, self.world_size, timeout)  # type: ignore[arg-type]
        return self._nccl


def _wait(work: Any) -> None:
    """Wait for a collective: awake at first, since a sleeping core is slow to wake."""
    spin_until = time.monotonic() + _SPIN_SECONDS
    while hasattr(os, "sched_yield") and time.monotonic() < spin_until and not work.is_completed():
        os.sched_yield()
    while not work.is_completed():
        with suppress(RuntimeError):
            work.wait(timedelta(seconds=0.2))  # briefly, so that Ctrl-C is heard
    work.wait()


def _wait_for_arrivals(
    store: dist.Store, world_size: int, seconds: float, check: Callable[[], None]
) -> None:
    """Wait until all workers have started. Gloo would wait too, but deaf to `check` and Ctrl-C."""
    deadline = time.monotonic() + seconds
    arrived = store.add("arrived", 1)
    while arrived < world_size:
        check()
        if time.monotonic() > deadline:
            raise WorkerLostError(f"only {arrived} of {world_size} workers came in {seconds:g} s")
        time.sleep(0.02)
        arrived = store.add("arrived", 0)


def _new_gloo_group(store: dist.Store, placement: Placement, timeout: float) -> Any:
    """Return a process group of our own. `init_process_group` would take the user's default one."""
    rank, world_size, _, address = placement
    gloo: Any = dist.ProcessGroupGloo
    try:
        with _threads_that_never_preempt():
            options = gloo._Options()
            options._timeout = timedelta(seconds=timeout)
            if address is None:
                backend = gloo(store, rank, world_size, options._timeout)
            else:
                options._devices = [gloo.create_device(address)]
                backend = gloo(store, rank, world_size, options)
    except RuntimeError as error:
        raise WorkerLostError(
            f"the workers can't connect ({one_line(error)}); on several machines, set "
            "GLOO_SOCKET_IFNAME to the network interface by which each reaches the others"
        ) from error
    group = dist.ProcessGroup(store, rank, world_size)
    group._set_default_backend(group.BackendType.GLOO)
    group._register_backend(torch.device("cpu"), group.BackendType.GLOO, backend)
    return group


@contextmanager
def _threads_that_never_preempt() -> Iterator[None]:
    """Keep threads that start in the block from taking another's core when they wake, on Linux.

    Gloo's listener otherwise ousts its sender, and spins for milliseconds on a lock that it holds.
    """
    with ExitStack() as stack:
        with suppress(AttributeError, OSError):  # not Linux, or not allowed
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
