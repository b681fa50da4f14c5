"""Buffers of past decisions: a replay buffer of the latest, and a reservoir of a uniform sample."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from casino_agents.learning.algorithm import Trainer
from casino_env import CasinoError
from casino_env.arrays import IntArray
from casino_env.errors import check_memory, require_integer

Columns = dict[str, Any]
"""Arrays or tensors by name, each of shape [rows, ...]."""


class Buffer(ABC):
    """Up to `capacity` rows of named columns, of which each of a run's workers holds a share."""

    def __init__(self, trainer: Trainer, capacity: int) -> None:
        self.capacity = require_integer("a buffer's capacity", capacity, trainer.workers, 10**10)
        self._trainer = trainer
        self._own_capacity = len(range(trainer.worker, self.capacity, trainer.workers))
        self._offered = 0
        self._columns: Columns = {}
        self._agreed_rows = 0  # the trainer of several workers sets this between updates
        if trainer.workers > 1:
            trainer.register_buffer(self)  # type: ignore[attr-defined]

    def __len__(self) -> int:
        """Return the number of rows, without waiting for any other worker.

        With several workers it is their total when the update began, and so the same for all. It
        is 0 if any of them had no rows, so that no worker samples from an empty buffer. A buffer
        that is made within an update stays at 0 throughout it, while `own_rows` counts.
        """
        return self._agreed_rows if self._trainer.workers > 1 else self.own_rows

    @property
    def own_rows(self) -> int:
        """The number of rows that this worker holds now."""
        return min(self._offered, self._own_capacity)

    def add(self, **columns: Any) -> None:
        """Offer rows to the buffer.

        Args:
            **columns: Arrays or tensors of shape [rows, ...], with the same names, types and
                further dimensions in every call. Tensors stay on their device.

        Raises:
            CasinoError: If the columns differ in their rows, or from those of earlier calls.
        """
        given: Columns = {
            name: column.detach() if isinstance(column, Tensor) else np.asarray(column)
            for name, column in columns.items()
        }
        lengths = {name: tuple(column.shape[:1]) for name, column in given.items()}
        if len(set(lengths.values())) != 1 or () in lengths.values():
            raise CasinoError(f"a buffer takes columns with equally many rows, not {lengths}")
        self._columns = self._columns or self._allocate(given)
        if _layout(given) != _layout(self._columns):
            raise CasinoError(f"the buffer has {_layout(self._columns)}, not {_layout(given)}")
        (count,) = next(iter(lengths.values()))
        slots = self._slots(self._offered + np.arange(count))
        # Of the rows that fall on one slot, the last stays.
        slots, from_end = np.unique(slots[::-1], return_index=True)
        kept = slots < self._own_capacity
        for name, rows in self._select(given, count - 1 - from_end[kept]).items():
            self._columns[name][self._index_for(rows, slots[kept])] = rows
        self._offered += count

    def sample(self, size: int) -> Columns:
        """Sample this worker's rows uniformly and with replacement, using `trainer.rng`.

        Args:
            size: The number of rows.

        Returns:
            Each column by name, as [size, ...].

        Raises:
            CasinoError: If this worker has no rows.
        """
        if not self.own_rows:
            raise CasinoError(
                "the buffer is empty; look at its len or its own_rows before sampling"
            )
        return self._select(self._columns, self._trainer.rng.integers(self.own_rows, size=size))

    def state_dict(self) -> dict[str, Any]:
        """Return this worker's state, for a checkpoint.

        Returns:
            How many rows were ever `offered`, and the `columns` as [own rows, ...].
        """
        filled = {name: column[: self.own_rows] for name, column in self._columns.items()}
        return {"offered": self._offered, "columns": filled}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace this worker's rows by saved ones.

        Args:
            state: What `state_dict` returned.
        """
        self._offered = state["offered"]
        self._columns = self._allocate(state["columns"])
        for name, filled in state["columns"].items():
            self._columns[name][: self.own_rows] = filled

    @abstractmethod
    def _slots(self, numbers: IntArray) -> IntArray:
        """Return each row's slot, from its number among all offered. A slot too high drops it."""

    def _select(self, columns: Columns, rows: IntArray) -> Columns:
        return {name: column[self._index_for(column, rows)] for name, column in columns.items()}

    def _index_for(self, column: Any, rows: IntArray) -> Any:
        """Return `rows` on the column's device. Torch would wait for a GPU to copy an array."""
        on_a_gpu = isinstance(column, Tensor) and not column.is_cpu
        return self._trainer.tensor(rows) if on_a_gpu else rows

    def _allocate(self, like: Columns) -> Columns:
        rows = self._own_capacity
        row_bytes = sum(column.itemsize * math.prod(column.shape[1:]) for column in like.values())
        check_memory(row_bytes * rows, f"a buffer of {rows:,} rows", "make it smaller")
        return {name: _zeros(rows, column) for name, column in like.items()}


class ReplayBuffer(Buffer):
    """A buffer of the latest rows.

    Args:
        trainer: The run's trainer.
        capacity: The most rows that it keeps. Several workers divide them.

    Example:
        >>> from types import SimpleNamespace
        >>> import numpy as np
        >>> from casino_agents.learning import ReplayBuffer
        >>> trainer = SimpleNamespace(rng=np.random.default_rng(0), worker=0, workers=1)  # a stub
        >>> replay = ReplayBuffer(trainer, capacity=3)
        >>> replay.add(actions=np.arange(5), rewards=np.zeros((5, 2)))
        >>> len(replay)
        3
        >>> batch = replay.sample(100)
        >>> np.unique(batch["actions"]).tolist(), batch["rewards"].shape
        ([2, 3, 4], (100, 2))
    """

    def _slots(self, numbers: IntArray) -> IntArray:
        return numbers % self._own_capacity


class ReservoirBuffer(Buffer):
    """A buffer in which every row that was ever offered is equally likely to be.

    Args:
        trainer: The run's trainer.
        capacity: The most rows that it keeps. Several workers divide them.
    """

    def _slots(self, numbers: IntArray) -> IntArray:
        random_slots = self._trainer.rng.integers(numbers + 1)
        return np.where(numbers < self._own_capacity, numbers, random_slots)


def _zeros(rows: int, like: Any) -> Any:
    shape = (rows, *like.shape[1:])
    return like.new_zeros(shape) if isinstance(like, Tensor) else np.zeros(shape, like.dtype)


def _layout(columns: Columns) -> dict[str, str]:
    return {name: f"{column.dtype}{list(column.shape[1:])}" for name, column in columns.items()}
