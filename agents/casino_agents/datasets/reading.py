"""Reading a data set for training, and refusing one that is damaged or is of another game.

A file that pandas or Hugging Face has filtered, joined or saved again reads like one of ours, so
this relies only on the columns' names and values, and not on their exact types or on any metadata.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from casino_agents.datasets.columns import (
    DATASET_VERSION,
    DECISION_COLUMNS,
    JUDGE_COLUMNS,
    VIEW_BYTES,
)
from casino_agents.players.learned import LearnedGame
from casino_env import CasinoError
from casino_env.arrays import AnyArray, Float32Array, MaskArray
from casino_env.encoding.packed import VIEW, PackedViews
from casino_env.errors import check_memory, require_version
from casino_env.files import FilePath, as_path
from casino_env.game.records import read_rules
from casino_env.rules.actions import ACTION_COUNT, MAX_LEGAL_ACTIONS
from casino_env.rules.state import blank_states

_CONSTANT_COLUMNS = ("version", "rules", "players")
_SCALAR_COLUMNS = ("round", "shuffle", "seat", "step", "action", "reward", "return", "terminated")
_ROWS_AT_ONCE = 8192


class _File(NamedTuple):
    """An open data set."""

    stream: BufferedReader
    parquet: ParquetFile
    name: str
    """What errors call it."""


def game_of_dataset(path: FilePath) -> LearnedGame:
    """Return the rules and the number of players that a data set is of, by its first row."""
    with _opened(path) as file:
        return _game_of(
            next(file.parquet.iter_batches(1, columns=list(_CONSTANT_COLUMNS))), file.name
        )


def digest_of_dataset(path: FilePath) -> str:
    """Return a digest of a data set's bytes."""
    with _opened(path) as file:
        file.stream.seek(0)
        return hashlib.file_digest(file.stream, "sha256").hexdigest()[:16]


def read_decisions(path: FilePath, game: LearnedGame, history: bool) -> dict[str, AnyArray]:
    """Read and check all of a data set, and return the columns that training uses.

    Args:
        path: The file.
        game: The run's rules and players, which must be the file's.
        history: Whether the views keep the moves of the round so far.

    Returns:
        By name, arrays [rows] of the columns in `_SCALAR_COLUMNS` and of `picking`; `view` as
        [rows, bytes]; and if the file has a judge, `action_values` as [rows, 64].
    """
    with _opened(path) as file:
        count, names = file.parquet.metadata.num_rows, file.parquet.schema_arrow.names
        row_bytes = VIEW_BYTES if history else VIEW.itemsize
        row_bytes += 4 * MAX_LEGAL_ACTIONS * ("action_values" in names) + 64
        check_memory(count * row_bytes, file.name, "write one with fewer rounds")
        columns: dict[str, AnyArray] = {}
        done = 0
        # All columns are read, even the unused ones, so that damage anywhere is noticed.
        for rows in file.parquet.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            if (found := _game_of(rows, file.name)) != game:
                raise CasinoError(
                    f"{file.name} is of {found}, and the run is of {game}; leave out the run's "
                    "rules and players, and it takes the data set's"
                )
            for name, part in _checked_rows(rows, game, history, file.name, done).items():
                if name not in columns:
                    columns[name] = np.empty((count, *part.shape[1:]), part.dtype)
                columns[name][done : done + len(rows)] = part
            done += len(rows)
        if done != count:
            raise CasinoError(f"{file.name} is damaged: it has {done:,} of its {count:,} rows")
    return columns


@contextmanager
def _opened(path: FilePath) -> Iterator[_File]:
    """Open a file that has a data set's columns, and turn Arrow's errors into one line."""
    file = as_path(path, "data set")
    name = f"the data set {str(file)!r}"
    try:
        stream = file.open("rb")  # Arrow would take some names for the addresses of servers
    except FileNotFoundError:
        raise CasinoError(f"{name} does not exist; casino dataset writes one") from None
    except OSError as error:
        raise CasinoError(f"can't read {name}: {error.strerror}") from None
    try:
        with stream:
            parquet = ParquetFile(stream, page_checksum_verification=True, pre_buffer=False)
            needed = (*_CONSTANT_COLUMNS, *_SCALAR_COLUMNS, "view")
            if missing := [one for one in needed if one not in parquet.schema_arrow.names]:
                raise CasinoError(
                    f"{name} lacks columns that casino dataset writes: {', '.join(missing)}"
                )
            if not parquet.metadata.num_rows:
                raise CasinoError(f"{name} has no rows")
            yield _File(stream, parquet, name)
    except (pa.ArrowException, OSError, UnicodeError, StopIteration) as error:
        cause = str(error).strip().partition("\n")[0]
        raise CasinoError(f"{name} is damaged, or is no Parquet file: {cause}") from None


def _game_of(rows: pa.RecordBatch, name: str) -> LearnedGame:
    """Return the one game that some rows are of, and refuse a version that can't be read."""
    versions, spellings, counts = (
        _column(rows, column, name).unique().to_pylist() for column in _CONSTANT_COLUMNS
    )
    for version in versions:
        require_version(name, version, DATASET_VERSION)
    try:
        games = {
            LearnedGame(rules, rules.check_players(count))
            for rules in map(read_rules, spellings)
            for count in counts
        }
    except CasinoError as error:
        raise CasinoError(f"in {name}, {error}") from None
    if len(games) > 1:
        raise CasinoError(f"{name} mixes games: {' and '.join(sorted(map(str, games)))}")
    return games.pop()


def _column(rows: pa.RecordBatch, column: str, name: str) -> pa.Array:
    """Return a column in the type that we write it in, and refuse one with gaps."""
    kind = (DECISION_COLUMNS | JUDGE_COLUMNS)[column]
    if rows[column].null_count:
        raise CasinoError(f"in {name}, some rows have no {column}")
    try:
        return rows[column].cast(kind)
    except pa.ArrowException as error:
        raise CasinoError(f"in {name}, the column {column} has a wrong value: {error}") from None


def _checked_rows(
    rows: pa.RecordBatch, game: LearnedGame, history: bool, name: str, first: int
) -> dict[str, AnyArray]:
    """Return the columns of some rows, of which the first has the number `first` in the file."""
    columns = {
        one: _column(rows, one, name).to_numpy(zero_copy_only=False) for one in _SCALAR_COLUMNS
    }
    words = _column(rows, "view", name).flatten().to_numpy(zero_copy_only=False)
    stored = words.view(np.uint8).reshape(len(rows), VIEW_BYTES)
    views = PackedViews(stored[:0], blank_states(1, *game, single_round=True))
    try:
        views = views.with_rows(stored)
    except CasinoError:
        raise CasinoError(
            f"in {name}, a view in the rows {first} to {first + len(rows) - 1} is damaged, or is "
            f"not from a game of {game}"
        ) from None
    _, masks = views.observed()

    actions = columns["action"]
    is_legal = masks[np.arange(len(rows)), actions % ACTION_COUNT] != 0
    faults = {
        "an action that is not legal there": ~is_legal | (actions % ACTION_COUNT != actions),
        "a reward or a return that is not finite": ~np.isfinite(
            columns["reward"] + columns["return"]
        ),
    }
    if "action_values" in rows.schema.names:
        values = _column(rows, "action_values", name)
        is_wrong = values.value_lengths().to_numpy() != masks.sum(axis=1)
        faults["the wrong number of action_values"] = is_wrong
        if not is_wrong.any():
            columns["action_values"] = _padded(values, masks)
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise CasinoError(f"in {name}, row {first + is_faulty.argmax()} has {fault}")
    kept = views if history else views.without_histories()
    return columns | {"view": kept.rows, "picking": views.picking()}


def _padded(values: pa.Array, masks: MaskArray) -> Float32Array:
    """Lay lists with a number for each legal action out as [rows, 64], as `Inputs.padded` does."""
    padded = np.zeros((len(masks), MAX_LEGAL_ACTIONS), np.float32)
    is_used = np.arange(MAX_LEGAL_ACTIONS) < masks.sum(axis=1, keepdims=True)
    padded[is_used] = values.flatten().to_numpy(zero_copy_only=False)
    return padded
