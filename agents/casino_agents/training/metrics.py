"""A run's metrics: their means over an update, written to a CSV file and to TensorBoard."""

import math
import re
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from casino_agents.common.storage import writing
from casino_agents.training.run import METRICS_FILE
from casino_env import CasinoError
from casino_env.errors import shown
from casino_env.files import write_atomically

_METRIC_NAME = re.compile(r"[A-Za-z][\w/.-]*")  # which needs no quoting in a CSV file
_RESERVED_NAMES = ("steps", "seconds", "steps_per_second")


class MetricMeans:
    """What an algorithm records in one update. Tensors are read only at its end, all at once."""

    def __init__(self) -> None:
        self._recorded: dict[str, list[Tensor]] = {}

    def add(self, metrics: Mapping[str, Any]) -> None:
        """Note one more value of each of these metrics."""
        for name, value in metrics.items():
            if name not in self._recorded:
                _check_name(name)
            number = _as_scalar(name, value)
            self._recorded.setdefault(name, []).append(number)

    def take(self) -> dict[str, float]:
        """Return each metric's mean since the last call, and begin anew."""
        recorded, self._recorded = self._recorded, {}
        return {name: _total(numbers) / len(numbers) for name, numbers in recorded.items()}


def _check_name(name: str) -> None:
    if name in _RESERVED_NAMES or not _METRIC_NAME.fullmatch(name):
        raise CasinoError(
            f"a metric can't be called {name!r}: use letters, digits and _/.-, and none "
            f"of {', '.join(_RESERVED_NAMES)}"
        )


def _as_scalar(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float):
        raise CasinoError(f"the metric {name} must be one number, not {shown(value)}")
    number = torch.as_tensor(value).detach()
    if number.numel() != 1:
        raise CasinoError(
            f"the metric {name} must be one number, not of shape {tuple(number.shape)}"
        )
    return number.squeeze()


def _total(numbers: list[Tensor]) -> float:
    """Add scalar tensors up. Those of a device are read together, since each read waits for it."""
    by_device = groupby(numbers, lambda number: number.device)
    return float(sum(sum(torch.stack(list(some)).tolist()) for _, some in by_device))


class MetricsLog:
    """A run's metrics.csv and its TensorBoard events.

    The log goes on after the checkpoint's `updates` and `steps`, and drops whatever a killed run
    wrote later than those.
    """

    def __init__(self, folder: Path, updates: int, steps: int) -> None:
        self._path = folder / METRICS_FILE
        self._events = folder / "tensorboard"
        earlier = self._lines() if updates else []
        header, *rows = earlier or ["steps"]
        self._rewrite(header.split(","), rows[:updates])
        with writing(self._events):
            self._board = SummaryWriter(str(self._events), purge_step=steps + 1 if steps else 0)

    def add_update(self, steps: int, metrics: Mapping[str, float]) -> None:
        """Write an update's row. A metric that is new gets a column, with NaN in earlier rows."""
        if new := [name for name in metrics if name not in self._columns]:
            rows = [row + ",nan" * len(new) for row in self._lines()[1:]]
            self._rewrite([*self._columns, *new], rows)
        cells = (f"{metrics.get(name, math.nan):.6g}" for name in self._columns[1:])
        with writing(self._path), self._path.open("a", encoding="utf-8") as stream:
            print(steps, *cells, sep=",", file=stream)
        self.add_scalars("train", steps, metrics)

    def _lines(self) -> list[str]:
        exists = self._path.exists()
        return self._path.read_text("utf-8-sig", "replace").splitlines() if exists else []

    def _rewrite(self, columns: list[str], rows: list[str]) -> None:
        self._columns = columns
        write_atomically(self._path, "".join(f"{line}\n" for line in (",".join(columns), *rows)))

    def add_scalars(self, group: str, steps: int, scalars: Mapping[str, float]) -> None:
        """Write numbers to TensorBoard alone, each as `group/name`."""
        with writing(self._events):
            for name, value in scalars.items():
                self._board.add_scalar(f"{group}/{name}", value, steps)

    def flush(self) -> None:
        """Write out the events that TensorBoard still holds."""
        with writing(self._events):
            self._board.flush()

    def close(self) -> None:
        """Write out those events, and close their file."""
        with writing(self._events):
            self._board.close()
