"""Writing a run's metrics, to a CSV file and to TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from casino_agents.ppo.run import METRICS_FILE
from casino_agents.storage import write_atomically


class MetricsLog:
    """Goes on after `updates` updates, and drops what a killed run wrote after those."""

    def __init__(self, folder: Path, updates: int, steps: int) -> None:
        self._path = folder / METRICS_FILE
        lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
        kept = b"".join(lines[: updates + 1]) if updates else b""
        write_atomically(self._path, kept)
        self._has_header = bool(kept)
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=steps + bool(steps))

    def add_update(self, steps: int, metrics: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as stream:
            if not self._has_header:
                print("steps", *metrics, sep=",", file=stream)
            print(steps, *(f"{value:.6g}" for value in metrics.values()), sep=",", file=stream)
        self._has_header = True
        self.add_scalars("train", steps, metrics)

    def add_scalars(self, group: str, steps: int, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._board.add_scalar(f"{group}/{name}", value, steps)

    def flush(self) -> None:
        self._board.flush()

    def close(self) -> None:
        self._board.close()
