"""`write_dataset`: stream the decisions of many games to one Parquet file."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from casino_agents.arena.entrants import Entries, agents_of
from casino_agents.common import package_version
from casino_agents.common.names import newest_pins
from casino_agents.common.process import progress_bar, sigterm_as_interrupt
from casino_agents.common.tables import printable
from casino_agents.datasets.columns import DATASET_VERSION, METADATA_KEY, schema_for
from casino_agents.datasets.rows import UnitRows, rows_of_unit
from casino_agents.datasets.sources import Source, open_source
from casino_agents.parallel import open_executor
from casino_agents.players.learned import GivenRules, Lineup
from casino_agents.players.spec import Entry
from casino_agents.reviews.judging import Judge, judge_for
from casino_env import CasinoError, Game
from casino_env.errors import require_flag, warn
from casino_env.files import FilePath, as_path, atomic_file, file_to_write
from casino_env.rules.options import counted

# Readers decode a whole group of rows at once, and a row takes 5 kB then.
_LEAST_ROWS_OF_GROUP = 6000
# The columns by which readers are likely to choose rows, and so to skip groups.
_COLUMNS_WITH_STATISTICS = ["round", "seat", "agent", "return"]


@dataclass(frozen=True)
class WrittenDataset:
    """What `write_dataset` wrote. It can stand for its path.

    Args:
        path: The file.
        rows: The number of decisions in it.
        rounds: The number of rounds in it.
        metadata: The JSON object in the file's metadata: its version, rules, agents and judge.
    """

    path: Path
    rows: int
    rounds: int
    metadata: dict[str, Any]

    def to_json(self) -> str:
        """Return the file's path, its counts and its metadata.

        Returns:
            One JSON object.
        """
        counts = {"path": str(self.path), "rows": self.rows, "rounds": self.rounds}
        return json.dumps(counts | self.metadata, indent=2)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        made = self.metadata
        judged = f", judged by {made['judge']}" if made["judge"] else ""
        note = Lineup(made["policies"], made["other_games"]).note()
        rounds = f"{self.rounds:,} round{'s' * (self.rounds > 1)}"
        return printable(
            f"{self.path}: {self.rows:,} decisions from {rounds} of {made['rules']}, "
            f"{made['players']} players, by {', '.join(made['agents'])}{judged}. {note}".strip()
        )


def write_dataset(
    subjects: Entries | Game | Iterable[Game],
    *more: Entries | Game,
    out: FilePath,
    rounds: int | None = None,
    judge: Entry | None = None,
    hidden: bool = False,
    rules: GivenRules = None,
    players: int | None = None,
    seed: int = 0,
    workers: int = 1,
    overwrite: bool = False,
    progress: bool = False,
) -> WrittenDataset:
    """Write every decision of some games to a Parquet file, for imitation or offline learning.

    Memory doesn't grow with the number of rounds, and the file is written whole or not at all. It
    needs the extra `data`. docs/datasets.md describes the columns.

    Args:
        subjects: Agents, as `evaluate` takes them; or else games, records or folders of records.
            One agent plays every seat. Several are seated at random in each round.
        *more: Further subjects, of the same sort as the first.
        out: The file, whose name ends in .parquet.
        rounds: The single rounds that the agents play in all (1,000).
        judge: An agent with `values`, or its name, whose value of each legal move is written too.
        hidden: Also write the hidden cards and the shuffles' seeds, in columns of their own.
        rules: The rules that agents play under: by default those that the runs among them learned,
            or with no run `classic`. Records have their own.
        players: The number of players: by default what the runs learned, or with no run 2.
        seed: Chooses the shuffles, the seating, and the random numbers of the agents and the judge.
        workers: The processes that play and judge. The file doesn't depend on it.
        overwrite: Replace `out` if it exists.
        progress: Show a progress bar on standard error.

    Returns:
        The file's `path`, its numbers of `rows` and `rounds`, and its `metadata`.

    Raises:
        CasinoError: If `out` exists, an agent fails, or the records have no finished round.

    Example:
        >>> from casino_agents import write_dataset
        >>> written = write_dataset("greedy", rules="micro", rounds=10, out="games.parquet")
        >>> written.rounds, written.metadata["agents"]
        (10, ['greedy'])
    """
    require_flag("hidden", hidden)
    require_flag("overwrite", overwrite)
    path = as_path(out, "data set")
    name = f"the data set {str(path)!r}"
    if path.suffix.lower() != ".parquet":
        raise CasinoError(f"a data set is a Parquet file, so {str(path)!r} must end in .parquet")
    _require_free(path, overwrite)
    source = open_source(
        (subjects, *more), rounds=rounds, rules=rules, players=players, seed=seed, judge=judge
    )
    valuer = None
    if source.judge:
        valuer = Judge(judge_for(source.judge, source.rules, source.players), source.seed)
    schema = schema_for(judged=valuer is not None, hidden=hidden)
    totals = _Totals(may_repeat_shuffles=source.rounds is None)
    with (
        sigterm_as_interrupt(),  # so that no part of a file is left behind
        atomic_file(file_to_write(path, "data set"), name) as stream,
        _parquet_writer(stream, schema) as writer,
        open_executor(workers) as executor,
        progress_bar(progress) as bar,
    ):
        by_unit = source.stream(executor, partial(rows_of_unit, hidden=hidden), valuer)
        task = bar.add_task("rounds", total=source.rounds)
        for group in _groups(map(totals.add, by_unit)):
            writer.write_table(group)
            bar.update(task, completed=totals.rounds)
        if not totals.rows:
            raise CasinoError("the records have no finished round, and so no returns")
        metadata = _metadata(source, sorted(totals.agents), hidden)
        writer.add_key_value_metadata({METADATA_KEY: json.dumps(metadata)})
        _require_free(path, overwrite)  # another job may have written it meanwhile
    if totals.unfinished_rounds:
        left_out = counted(totals.unfinished_rounds, "unfinished round")
        warn(f"{name} leaves out {left_out}, since only a finished round has a return")
    return WrittenDataset(path, totals.rows, totals.rounds, metadata)


def _require_free(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise CasinoError(f"{str(path)!r} exists; name another file, or add --overwrite")


class _Totals:
    """What the units so far have had in them.

    Args:
        may_repeat_shuffles: Whether rounds may share a shuffle, as a tournament's records do. Only
            then is each round's deck remembered.
    """

    def __init__(self, may_repeat_shuffles: bool) -> None:
        self.rows = self.rounds = self.unfinished_rounds = 0
        self.agents = set[str]()
        self._first_rounds = dict[bytes, int]() if may_repeat_shuffles else None

    def add(self, unit: UnitRows) -> pa.Table:
        """Count a unit, and return its rows with their rounds and shuffles numbered in the file."""
        table, known = unit.table, self._first_rounds
        rounds = list(range(self.rounds, self.rounds + len(unit.decks)))
        shuffles = rounds if known is None else list(map(known.setdefault, unit.decks, rounds))
        within_unit = table["round"].to_numpy()
        for name, numbers in (("round", rounds), ("shuffle", shuffles)):
            column = pa.array(numbers, pa.int64()).take(within_unit)
            table = table.set_column(table.schema.get_field_index(name), name, column)
        self.rows += len(table)
        self.rounds += len(rounds)
        self.unfinished_rounds += unit.unfinished_rounds
        self.agents.update(table["agent"].unique().to_pylist())
        return table


def _groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables, since each group of rows adds to the file's footer."""
    waiting: list[pa.Table] = []
    for table in filter(len, tables):
        waiting.append(table)
        if sum(map(len, waiting)) >= _LEAST_ROWS_OF_GROUP:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _parquet_writer(stream: BinaryIO, schema: pa.Schema) -> ParquetWriter:
    return ParquetWriter(
        stream,
        schema,
        compression="zstd",
        write_page_checksum=True,  # by which a reader notices damage
        write_statistics=_COLUMNS_WITH_STATISTICS,
    )


def _metadata(source: Source, agents: list[str], hidden: bool) -> dict[str, Any]:
    """Return how a file was made. The seed gives every shuffle, so it counts as hidden."""
    named = [*source.entrants, source.judge] if source.judge else source.entrants
    lineup = Lineup.of(agents_of(named), source.rules, source.players)
    return {
        "version": DATASET_VERSION,
        "rules": str(source.rules),
        "players": source.players,
        "agents": agents,
        "judge": source.judge.label if source.judge else None,
        "seed": source.seed if hidden else None,
        "policies": dict(lineup.policies),
        "other_games": dict(lineup.other_games),
        "pinned_agents": list(newest_pins()),
        "package_version": package_version(),
    }
