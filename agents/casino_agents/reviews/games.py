"""The games of a review: read from records, or played for it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from casino_agents.arena.conditions import Conditions
from casino_agents.arena.entrants import Entrant, agents_of
from casino_agents.arena.log import LOG, read_header
from casino_agents.arena.matches import Unit, play_unit
from casino_agents.arena.record_names import RECORDS, is_record_name, sides_in, sides_of
from casino_agents.arena.results import RESULTS_FILE
from casino_agents.arena.stats.standings import replies_in
from casino_agents.arena.tournament import shuffles_of_units
from casino_agents.common.settings_files import SETTINGS_FILE
from casino_agents.common.storage import json_object
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.base import Executor
from casino_agents.players.catalogue import built_in
from casino_agents.players.learned import Lineup
from casino_agents.players.registry import name_of
from casino_agents.players.text.agent import Replies
from casino_env import CasinoError, Game
from casino_env.lowlevel import as_path, read_text, with_home

# Our own records that stop just before a blunder or a fault.
_EXCERPT = re.compile(r"worst-[0-9]+|casino-fault-[0-9a-f]+")


class NamedGame(NamedTuple):
    name: str
    game: Game
    sides: Sequence[str | None]
    """Who had each side, or None if its moves are not reviewed. Seat s has side s % sides."""


class Notes(NamedTuple):
    """What a review says of its agents beside their moves."""

    lineup: Lineup
    replies: dict[str, Replies]
    """For each agent that is, or has in it, a `TextAgent`."""
    changes: tuple[str, ...] = ()
    """The changes of agents across which a tournament has combined the games."""


def is_recorded(subject: object) -> bool:
    """Whether it is a game, a record or a folder of records, and not an agent."""
    if (name := name_of(subject)) is None:
        return isinstance(subject, Game)
    path = with_home(name)
    if built_in(name) or name.endswith(".py"):
        return False
    if os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
        return not any(Path(path, file).exists() for file in (WEIGHTS_FILE, SETTINGS_FILE))
    with suppress(OSError, ValueError), open(path, "rb") as file:  # noqa: PTH123
        return b"\0{" not in file.read(9)[7:]  # as a weights file begins
    return name.lower().endswith(".txt") and "=" not in name


def read_games(subjects: Sequence[object]) -> list[NamedGame]:
    games = [game for number, one in enumerate(subjects, 1) for game in _read(one, number)]
    first = games[0]
    for name, game, _ in games:
        if (game.rules, game.players) != (first.game.rules, first.game.players):
            raise CasinoError(
                f"{name!r} has other rules or players than {first.name!r}; review them apart"
            )
    if not any(game.history for _, game, _ in games):
        raise CasinoError(f"{first.name!r} has no move to review")
    return list({_match_of(game): game for game in games}.values())


def _match_of(named: NamedGame) -> object:
    """Return what tells matches apart. An earlier release may have recorded one under two names."""
    file = Path(named.name)
    return (file.parent, *named.sides, named.game.seed) if is_record_name(file.name) else named.name


def noted_of(games: Sequence[NamedGame]) -> Notes:
    """Return what the tournaments that recorded these games say of their agents."""
    files = {Path(one.name).absolute() for one in games if is_record_name(Path(one.name).name)}
    sides, notes = {side for one in games for side in one.sides}, Notes(Lineup({}, {}), {})
    for folder in sorted({file.parent.parent for file in files}):
        with suppress(CasinoError, TypeError, AttributeError):
            stored = json_object(read_text(folder / RESULTS_FILE, "results"))
            parts = [stored.get(key, {}) for key in (*Lineup._fields, "replies")]
            policies, others, replies = ({k: one[k] for k in one if k in sides} for one in parts)
            counts = {label: Replies(**replies[label]) for label in replies}
            lineup = notes.lineup.joined(Lineup(policies, others))
            changes = *notes.changes, *map(str, stored.get("changes", ()))
            notes = Notes(lineup, notes.replies | counts, changes)
    return notes


def _read(subject: object, number: int) -> Iterator[NamedGame]:
    if isinstance(subject, Game):
        yield NamedGame(f"game {number}", subject.copy(), _by_seat(subject))
        return
    path = as_path(str(name_of(subject)), "record")
    files = _records_in(path) if path.is_dir() else [path]
    labels = _labels_of_tournament(files[0].absolute().parent.parent)
    for file in files:
        sides = _by_seat(game := Game.load(file))
        named = sides_in(file.name, read_text(file, "record"), len(sides), labels)
        yield NamedGame(str(file), game, named or sides)


def _records_in(folder: Path) -> list[Path]:
    if (folder / RECORDS).is_dir():
        folder /= RECORDS
    texts = folder.glob("[!.]*.[tT][xX][tT]")
    if not (files := sorted(file for file in texts if not _EXCERPT.fullmatch(file.stem))):
        raise CasinoError(
            f"{str(folder)!r} has no records, which end in .txt; casino eval --records writes them"
        )
    return files


def _labels_of_tournament(folder: Path) -> list[str]:
    with suppress(OSError, CasinoError):
        return list(read_header(folder / LOG).agents)
    return []


def _by_seat(game: Game) -> list[str]:
    if game.rules.partnerships:
        return ["seats 0 and 2", "seats 1 and 3"]
    return [f"seat {seat}" for seat in range(game.players)]


def play_games(
    conditions: Conditions,
    agents: Sequence[Entrant],
    opponent: Entrant,
    both_sides: bool,
    executor: Executor,
) -> tuple[list[NamedGame], Notes]:
    """Play each agent's rounds against the opponent, on the same shuffles and from every side."""
    sent = {one.label: one if executor.is_here else one.packed() for one in (*agents, opponent)}
    units = [
        Unit(conditions, sent[agent.label], sent[opponent.label], shuffles, keep_records=True)
        for agent in agents
        for shuffles in shuffles_of_units(conditions, agent, opponent)
    ]
    games, other = [], opponent.label if both_sides else None
    tallies = {label: Counter[str]() for label in sent}
    for unit, outcome in zip(units, executor.map(play_unit, units), strict=True):
        for entrant, tally in zip((unit.a, unit.b), outcome.tallies, strict=True):
            tallies[entrant.label].update(tally)
        for index, record in enumerate(outcome.records):
            game, own = Game.from_record(record), index % conditions.sides
            name = f"{unit.a.label} in seat {own} with seed {game.seed}"
            sides = sides_of(unit.a.label, other, own, conditions.sides)
            games.append(NamedGame(name, game, sides))
    lineup = Lineup.of(agents_of([*agents, opponent]), conditions.rules, conditions.players)
    return games, Notes(lineup, replies_in(tallies))
