"""Shuffled minibatches from a run's data set, for imitation and offline learning."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from casino_agents.common.settings import Share, typed
from casino_agents.learning.algorithm import Trainer
from casino_agents.players.learned import LearnedGame
from casino_env import CasinoError
from casino_env.arrays import AnyArray, IntArray
from casino_env.encoding.packed import VIEW
from casino_env.errors import require_flag, require_integer

_MOST_ROWS_AT_ONCE = 1 << 22
# These go with the run's seed into a generator, so that its two uses are independent.
_HOLDING_OUT, _SHUFFLING = range(2)


class OfflineDataset:
    """The decisions of the file in the algorithm's setting `data`, as shuffled minibatches.

    Make it in `__init__`, and keep it as an attribute. A checkpoint then holds only how many rows
    have been sampled, and a resumed run goes on with the same minibatches. The algorithm's class
    must have `learns_from_data = True`. See docs/datasets.md.

    Args:
        trainer: The run's trainer.
        transitions: Also give each decision's reward and its seat's next view, for targets that
            bootstrap. The file must then have whole trajectories, in their order.
        held_out: The share of the shuffles, rounded up, whose rounds only `sample_held_out` gives.

    Raises:
        CasinoError: If the file is missing or damaged, or is of other rules than the run's.

    Example:
        >>> from casino_agents import train, write_dataset
        >>> from casino_agents.learning import Algorithm, OfflineDataset
        >>> class Reader(Algorithm):
        ...     class Settings:
        ...         data: str = ""
        ...
        ...     learns_from_data = True
        ...
        ...     def __init__(self, settings, trainer):
        ...         super().__init__(settings, trainer)
        ...         self.data = OfflineDataset(trainer, transitions=True)
        ...
        ...     def update(self):
        ...         print(*self.data.sample(32))  # where a real one would take a gradient step
        >>> _ = write_dataset("greedy", rules="tiny", rounds=10, out="games.parquet")
        >>> quiet = dict(evaluations=0, final_matches=0, progress=False)
        >>> run = train(algorithm=Reader, data="games.parquet", steps=32, **quiet)
        views actions returns rewards discounts next_views
    """

    def __init__(
        self, trainer: Trainer, *, transitions: bool = False, held_out: float = 0.0
    ) -> None:
        require_flag("transitions", transitions)
        held_out = typed("held_out", held_out, Share)
        if trainer.data_file is None:
            raise CasinoError(
                'an OfflineDataset needs learns_from_data = True and the setting data: str = ""'
            )
        from casino_agents.datasets.reading import read_decisions  # which loads pyarrow

        game, history = trainer.env.settings, trainer.env.views().shape[1] > VIEW.itemsize
        columns = read_decisions(trainer.data_file, LearnedGame(game.rules, game.players), history)
        if transitions:
            _require_trajectories(columns, trainer.data_file)
        if not game.picks:
            columns = _without_picks(columns)
        self._trainer, self._columns, self._has_transitions = trainer, columns, transitions

        shuffles, by_row = np.unique(columns["shuffle"], return_inverse=True)
        ranks = self._generator(_HOLDING_OUT).permutation(len(shuffles))
        is_held_out = ranks[by_row] < math.ceil(round(held_out * len(shuffles), 6))
        self._rows, self._held_out_rows = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        if not len(self._rows):
            raise CasinoError(f"held_out {held_out} leaves no round of the data set to train on")
        self._sampled = 0  # by all workers together
        self._epoch: int | None = None
        self._rows_of_epoch = self._rows

    def __len__(self) -> int:
        """Return the number of rows to train on."""
        return len(self._rows)

    @property
    def held_out_rows(self) -> int:
        """The number of rows that are held out."""
        return len(self._held_out_rows)

    @property
    def epochs(self) -> float:
        """How often each row has been sampled so far, on average, by all workers together."""
        return self._sampled / len(self)

    def sample(self, size: int) -> dict[str, AnyArray]:
        """Take the next minibatch, and count its rows as steps of the run.

        Every row comes once in each epoch, in a new order that the run's seed decides. Several
        workers get different rows, and must all ask for the same sizes.

        Args:
            size: The number of rows.

        Returns:
            NumPy arrays by name: `views` [size, bytes] for `GameBatch.inputs`, the `actions` [size]
            and the round's margins as `returns` [size]. With `transitions`, also `rewards` and
            `discounts` [size], and `next_views`. The discount is 0 at a seat's last decision, and
            otherwise 1. If the file has a judge, also its `action_values` [size, 64], for
            `Inputs.unpadded`.
        """
        size = require_integer("a minibatch's size", size, 1, _MOST_ROWS_AT_ONCE)
        trainer = self._trainer
        epochs, places = np.divmod(
            self._sampled + size * trainer.worker + np.arange(size), len(self)
        )
        rows = [self._shuffled(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
        self._sampled += size * trainer.workers
        trainer.add_steps(size)
        return self._minibatch(np.concatenate(rows))

    def sample_held_out(self, size: int) -> dict[str, AnyArray]:
        """Sample held-out rows with replacement, using `trainer.rng`. They count as no steps.

        Args:
            size: The number of rows.

        Returns:
            The same arrays as `sample` gives.

        Raises:
            CasinoError: If no row is held out.
        """
        size = require_integer("a minibatch's size", size, 1, _MOST_ROWS_AT_ONCE)
        if not self.held_out_rows:
            raise CasinoError("no round is held out; look at held_out_rows before sampling")
        return self._minibatch(self._trainer.rng.choice(self._held_out_rows, size))

    def state_dict(self) -> dict[str, Any]:
        """Return the state for a checkpoint, which has none of the data.

        Returns:
            How many rows have been `sampled`.
        """
        return {"sampled": self._sampled}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state.

        Args:
            state: What `state_dict` returned.
        """
        self._sampled = state["sampled"]

    def _generator(self, *branch: int) -> np.random.Generator:
        """Return random numbers that all workers share, and that need no saving."""
        return np.random.default_rng([self._trainer.settings.seed, *branch])

    def _shuffled(self, epoch: int) -> IntArray:
        if epoch != self._epoch:
            order = self._generator(_SHUFFLING, epoch).permutation(self._rows)
            self._epoch, self._rows_of_epoch = epoch, order
        return self._rows_of_epoch

    def _minibatch(self, rows: IntArray) -> dict[str, AnyArray]:
        columns = self._columns
        batch = {
            "views": columns["view"][rows],
            "actions": columns["action"][rows].astype(np.int64),
            "returns": columns["return"][rows],
        }
        if self._has_transitions:
            goes_on = ~columns["terminated"][rows]
            batch["rewards"] = columns["reward"][rows]
            batch["discounts"] = goes_on.astype(np.float32)
            # A last decision is followed by itself, so that a network can still read the view.
            batch["next_views"] = columns["view"][rows + goes_on]
        if "action_values" in columns:
            batch["action_values"] = columns["action_values"][rows]
        return batch


def _require_trajectories(columns: Mapping[str, AnyArray], file: str) -> None:
    """Refuse rows unless each that doesn't end its trajectory is followed by its next decision."""
    is_followed = np.diff(columns["step"]) == 1
    for name in ("round", "seat"):
        is_followed &= np.diff(columns[name]) == 0
    is_cut = ~(columns["terminated"] | np.append(is_followed, False))
    if is_cut.any():
        raise CasinoError(
            f"in the data set {file!r}, row {is_cut.argmax()} is not followed by its seat's next "
            "decision; transitions need whole trajectories in the order of their steps, and joined "
            "files may need new numbers for their rounds"
        )


def _without_picks(columns: Mapping[str, AnyArray]) -> dict[str, AnyArray]:
    """Keep only the first decision of each move, and give it what came of the move's picks."""
    firsts = np.flatnonzero(~columns["picking"])
    if not len(firsts):
        raise CasinoError("the data set has only picks, and the run's network makes none")
    kept = {name: column[firsts] for name, column in columns.items()}
    kept["reward"] = np.add.reduceat(columns["reward"], firsts)
    kept["terminated"] = np.logical_or.reduceat(columns["terminated"], firsts)
    return kept
