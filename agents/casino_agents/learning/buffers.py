"""Memories of past decisions: the latest ones, or a fair sample of them all."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from casino_agents.learning.contract import Trainer
from casino_agents.networks.inputs import as_array
from casino_agents.rollouts.credit import Columns
from casino_env import CasinoError
from casino_env.lowlevel import Array, check_memory, require_integer


class _Buffer(ABC):
    """Up to `capacity` rows of named columns."""

    def __init__(self, trainer: Trainer, capacity: int) -> None:
        self.capacity = require_integer("a buffer's capacity", capacity, 1, 10**10)
        self._trainer, self._offered = trainer, 0
        self._columns: Columns = {}

    def __len__(self) -> int:
        return min(self._offered, self.capacity)

    def add(self, **columns: Any) -> None:
        """Offer rows: an array or a tensor for each column, the same ones in every call."""
        given = {name: np.asarray(as_array(column)) for name, column in columns.items()}
        lengths = {name: column.shape[:1] for name, column in given.items()}
        if len(set(lengths.values())) != 1 or () in lengths.values():
            raise CasinoError(f"a buffer takes columns with equally many rows, not {lengths}")
        self._columns = self._columns or self._room_for(given)
        if _layout(given) != _layout(self._columns):
            raise CasinoError(f"the buffer has {_layout(self._columns)}, not {_layout(given)}")
        (count,) = next(iter(lengths.values()))
        places = self._places(self._offered + np.arange(count))
        # Of the rows that fall on one place, the last stays.
        places, from_end = np.unique(places[::-1], return_index=True)
        kept = places < self.capacity
        for name, column in given.items():
            self._columns[name][places[kept]] = column[count - 1 - from_end[kept]]
        self._offered += count

    def sample(self, size: int) -> Columns:
        """So many rows, drawn uniformly and with replacement."""
        if not len(self):
            raise CasinoError("the buffer is empty; look at its len before sampling")
        rows = self._trainer.rng.integers(len(self), size=size)
        return {name: column[rows] for name, column in self._columns.items()}

    @abstractmethod
    def _places(self, numbers: Array) -> Array:
        """Where rows go, by their numbers among all ever offered. Past the end is nowhere."""

    def _room_for(self, columns: Columns) -> Columns:
        a_row = sum(column.itemsize * np.prod(column.shape[1:]) for column in columns.values())
        check_memory(
            a_row * self.capacity, f"a buffer of {self.capacity:,} rows", "make it smaller"
        )
        return {
            name: np.zeros((self.capacity, *column.shape[1:]), column.dtype)
            for name, column in columns.items()
        }

    def state_dict(self) -> dict[str, Any]:
        filled = {name: column[: len(self)] for name, column in self._columns.items()}
        return {"offered": self._offered, "columns": filled}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._offered, self._columns = state["offered"], self._room_for(state["columns"])
        for name, filled in state["columns"].items():
            self._columns[name][: len(self)] = filled


class ReplayBuffer(_Buffer):
    """The latest `capacity` rows."""

    def _places(self, numbers: Array) -> Array:
        return numbers % self.capacity


class ReservoirBuffer(_Buffer):
    """Up to `capacity` rows, among which each that was ever offered is equally likely to be."""

    def _places(self, numbers: Array) -> Array:
        return np.where(numbers < self.capacity, numbers, self._trainer.rng.integers(numbers + 1))


def _layout(columns: Columns) -> dict[str, str]:
    return {name: f"{column.dtype}{list(column.shape[1:])}" for name, column in columns.items()}
