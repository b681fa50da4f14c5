"""Memories of past decisions: the latest ones, or a fair sample of them all."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from casino_agents.learning.algorithm import Trainer
from casino_env import CasinoError
from casino_env.arrays import Array
from casino_env.errors import check_memory, require_integer

Columns = dict[str, Any]
"""By name, an array or a tensor."""


class _Buffer(ABC):
    """Up to `capacity` rows of named columns. Each of a run's workers holds its share of them."""

    def __init__(self, trainer: Trainer, capacity: int) -> None:
        self.capacity = require_integer("a buffer's capacity", capacity, trainer.workers, 10**10)
        self._room = len(range(trainer.worker, self.capacity, trainer.workers))
        self._trainer, self._offered = trainer, 0
        self._columns: Columns = {}

    def __len__(self) -> int:
        """The rows of all the workers, or 0 while any has none, so that all decide alike."""
        mean = self._trainer.mean(self._filled or math.nan)
        return 0 if math.isnan(mean) else round(mean * self._trainer.workers)

    @property
    def _filled(self) -> int:
        return min(self._offered, self._room)

    def add(self, **columns: Any) -> None:
        """Offer rows, with the same columns in every call. Tensors stay on their device."""
        given: Columns = {
            name: column.detach() if isinstance(column, Tensor) else np.asarray(column)
            for name, column in columns.items()
        }
        lengths = {name: tuple(column.shape[:1]) for name, column in given.items()}
        if len(set(lengths.values())) != 1 or () in lengths.values():
            raise CasinoError(f"a buffer takes columns with equally many rows, not {lengths}")
        self._columns = self._columns or self._room_for(given)
        if _layout(given) != _layout(self._columns):
            raise CasinoError(f"the buffer has {_layout(self._columns)}, not {_layout(given)}")
        (count,) = next(iter(lengths.values()))
        places = self._places(self._offered + np.arange(count))
        # Of the rows that fall on one place, the last stays.
        places, from_end = np.unique(places[::-1], return_index=True)
        kept = places < self._room
        for name, rows in self._rows_of(given, count - 1 - from_end[kept]).items():
            self._columns[name][self._index_for(rows, places[kept])] = rows
        self._offered += count

    def sample(self, size: int) -> Columns:
        """So many of this worker's rows, drawn uniformly and with replacement."""
        if not self._filled:
            raise CasinoError("the buffer is empty; look at its len before sampling")
        return self._rows_of(self._columns, self._trainer.rng.integers(self._filled, size=size))

    @abstractmethod
    def _places(self, numbers: Array) -> Array:
        """Where rows go, by their numbers among all ever offered. Past the end is nowhere."""

    def _rows_of(self, columns: Columns, rows: Array) -> Columns:
        return {name: column[self._index_for(column, rows)] for name, column in columns.items()}

    def _index_for(self, column: Any, rows: Array) -> Any:
        """Torch would take an array too, but wait for the GPU while it copies that there."""
        on_a_gpu = isinstance(column, Tensor) and not column.is_cpu
        return self._trainer.tensor(rows) if on_a_gpu else rows

    def _room_for(self, columns: Columns) -> Columns:
        a_row = sum(column.itemsize * math.prod(column.shape[1:]) for column in columns.values())
        check_memory(a_row * self._room, f"a buffer of {self._room:,} rows", "make it smaller")
        return {name: _zeros(self._room, column) for name, column in columns.items()}

    def state_dict(self) -> dict[str, Any]:
        filled = {name: column[: self._filled] for name, column in self._columns.items()}
        return {"offered": self._offered, "columns": filled}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._offered, self._columns = state["offered"], self._room_for(state["columns"])
        for name, filled in state["columns"].items():
            self._columns[name][: self._filled] = filled


class ReplayBuffer(_Buffer):
    """The latest `capacity` rows."""

    def _places(self, numbers: Array) -> Array:
        return numbers % self._room


class ReservoirBuffer(_Buffer):
    """Up to `capacity` rows, among which each that was ever offered is equally likely to be."""

    def _places(self, numbers: Array) -> Array:
        return np.where(numbers < self._room, numbers, self._trainer.rng.integers(numbers + 1))


def _zeros(rows: int, like: Any) -> Any:
    shape = (rows, *like.shape[1:])
    return like.new_zeros(shape) if isinstance(like, Tensor) else np.zeros(shape, like.dtype)


def _layout(columns: Columns) -> dict[str, str]:
    return {name: f"{column.dtype}{list(column.shape[1:])}" for name, column in columns.items()}
