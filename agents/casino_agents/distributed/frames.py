"""The call with which every exchange begins: each worker sends all the others a frame.

Gloo hangs, or aborts the process, if workers differ in what they call or in how much they send.
So all frames have one size. A frame begins with the bytes that it needs, and then has a message.
It ends with any numbers, which so travel without an exchange of their own.
"""

import os
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch.distributed import Work

from casino_env.lowlevel import Array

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
