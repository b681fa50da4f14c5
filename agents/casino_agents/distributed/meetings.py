"""How workers wait for one another, so that any fault ends in an error and never in a hang.

Before they do anything together, they tell each other what they have come for.
"""

import math
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from casino_agents.distributed.frames import Frames
from casino_env import CasinoError
from casino_env.lowlevel import Array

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
