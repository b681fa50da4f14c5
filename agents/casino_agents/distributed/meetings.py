"""How workers wait for one another, so that any fault ends in an error and never in a hang.

Gloo hangs, or aborts the process, if workers differ in what they call. So they all begin every
exchange with the same call, an all-gather of frames of an agreed size, and say in it what for.
"""

import math
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple

import torch
from torch.distributed import Work

from casino_env import CasinoError

_BUSY, _FAILED = "busy", "failed"
_LENGTH_BYTES, _SPARE_BYTES = 8, 256
_LONGEST_CAUSE = 2000
_GLANCE = timedelta(seconds=0.2)


class WorkerLostError(CasinoError):
    """Another worker failed, died or hangs."""


class _Message(NamedTuple):
    purpose: str
    note: Any


class Meetings:
    def __init__(self, gloo: Any, timeout: float) -> None:
        self.failure: CasinoError | None = None
        """Why there can be no more meetings."""
        self._gloo, self._timeout = gloo, timeout
        self._make_room(0)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._excused_until: list[float] = []
        self._was_excused = False
        self._messenger = threading.Thread(target=self._report_while_excused, daemon=True)
        self._messenger.start()

    def meet(
        self, purpose: str, note: Any = None, then: Callable[[Any], object] | None = None
    ) -> list[Any]:
        """Every worker's note, once all have come for this purpose. `then` is what they all do."""
        with self._lock:
            messages = self._round(_Message(purpose, note))
            while any(message.purpose == _BUSY for message in messages):
                messages = self._round(_Message(purpose, note))
            self._require_one_purpose(messages)
            if then:
                with self._noticing_a_loss():
                    then(self._gloo)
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
        del self._gloo  # which closes its connections

    def _report_while_excused(self) -> None:
        with suppress(CasinoError):  # the next meeting raises it again
            while not self._closed.wait(min(self._timeout / 10, 1)):
                was_excused, self._was_excused = self._was_excused, False
                is_excused = time.monotonic() < max(self._excused_until, default=0)
                if (was_excused or is_excused) and self._lock.acquire(blocking=False):
                    try:
                        self._round(_Message(_BUSY, None))
                    finally:
                        self._lock.release()

    def _round(self, own: _Message) -> list[_Message]:
        if self.failure:
            raise self.failure
        with self._noticing_a_loss():
            messages = list(map(pickle.loads, self._all_gather(pickle.dumps(own))))
        for worker, (purpose, cause) in enumerate(messages):
            if purpose == _FAILED:
                self.failure = WorkerLostError(f"worker {worker} failed: {cause}")
                raise self.failure
        return messages

    def _all_gather(self, content: bytes) -> list[memoryview]:
        """A frame has the length, and what fits. If any was cut short, all try again with room."""
        whole = len(content).to_bytes(_LENGTH_BYTES, "little") + content
        self._own.numpy().data[: len(whole)] = whole[: len(self._own)]
        finish(self._gloo._allgather_base(self._all.view(-1), self._own))
        frames = [frame.data for frame in self._all.numpy()]
        longest = max(int.from_bytes(frame[:_LENGTH_BYTES], "little") for frame in frames)
        if _LENGTH_BYTES + longest > len(self._own):
            self._make_room(longest)
            return self._all_gather(content)
        return [frame[_LENGTH_BYTES:] for frame in frames]

    def _make_room(self, size: int) -> None:
        self._own = torch.zeros(size + _SPARE_BYTES, dtype=torch.uint8, device="cpu")
        self._all = self._own.new_zeros(self._gloo.size(), len(self._own))

    def _require_one_purpose(self, messages: list[_Message]) -> None:
        for worker, (purpose, _) in enumerate(messages):
            if purpose != messages[0].purpose:
                self.failure = CasinoError(
                    f"the workers are out of step: worker 0 came to {messages[0].purpose}, and "
                    f"worker {worker} to {purpose}. All must take the same gradient steps, so "
                    "decide on those by trainer.mean"
                )
                raise self.failure

    @contextmanager
    def _noticing_a_loss(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        except RuntimeError as error:
            # The first to give up cuts the others off, a moment before their own time is up.
            has_waited = time.monotonic() - start > 0.9 * self._timeout
            self.failure = WorkerLostError(
                f"a worker has not answered for {self._timeout:g} s, which is worker_timeout: it "
                "hangs, or its machine is cut off"
                if has_waited
                else "the connection to a worker broke: it was stopped or killed, or lost another"
            )
            raise self.failure from error


def finish(work: Work) -> None:
    """Wait in short spells, between which Python can act on Ctrl-C."""
    while not work.is_completed():
        with suppress(RuntimeError):
            work.wait(_GLANCE)
    work.wait()
