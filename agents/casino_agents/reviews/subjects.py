"""The subjects of a review or a data set: telling records from agents, and reading the records."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from casino_agents.arena.entrants import is_group
from casino_agents.arena.folder import LOG, RECORDS, is_record_name, read_header, sides_in
from casino_agents.common.names import NEWEST
from casino_agents.common.settings import SETTINGS_FILE
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.spec import BUILT_IN
from casino_env import CasinoError, Game
from casino_env.files import as_path, read_text, with_home

# The names of our own records that stop just before a blunder or a fault, and are no whole games.
_EXCERPT = re.compile(r"worst-[0-9]+|casino-fault-[0-9a-f]+")


class NamedGame(NamedTuple):
    """A game, with a name for it and for each of its sides."""

    name: str
    game: Game
    sides: Sequence[str | None]
    """Who had each side, or None if its moves are not reviewed. Seat s has side s % sides."""


# Telling records from agents.


def flattened(arguments: Iterable[Any]) -> list[Any]:
    """Return all the subjects as one list. A mapping stays whole, for its labels."""
    subjects = []
    for argument in arguments:
        is_list = is_group(argument) and not isinstance(argument, Mapping)
        subjects += list(argument) if is_list else [argument]
    return subjects


def are_records(subjects: Sequence[object]) -> bool:
    """Return whether the subjects are records rather than agents, and refuse a mix of the two."""
    if not subjects:
        raise CasinoError("name a record, a folder of records or an agent")
    answers = set(map(_is_record, subjects))
    if len(answers) > 1:
        raise CasinoError("give either records or agents, and not both at once")
    return answers.pop()


def _is_record(subject: object) -> bool:
    """Return whether a subject is a game, a record or a folder of records, and not an agent."""
    if not isinstance(subject, str | os.PathLike):
        return isinstance(subject, Game)
    name = os.fspath(subject)
    if subject in (*BUILT_IN, *NEWEST) or name.endswith(".py"):
        return False
    path = with_home(name)
    if os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
        return not any(Path(path, file).exists() for file in (WEIGHTS_FILE, SETTINGS_FILE))
    with suppress(OSError, ValueError), open(path, "rb") as file:  # noqa: PTH123
        return b"\0{" not in file.read(9)[7:]  # weights begin with a length of 8 bytes, then JSON
    return name.lower().endswith(".txt") and "=" not in name  # so that the error is about a record


# Games from records.


def recorded_games(subjects: Sequence[Any]) -> Iterator[NamedGame]:
    """Yield each of the subjects' games once, and refuse one with other rules than the first's."""
    games = (game for number, one in enumerate(subjects, 1) for game in _games_in(one, number))
    first, seen = None, set()
    for named in games:
        first = first or named
        if (named.game.rules, named.game.players) != (first.game.rules, first.game.players):
            raise CasinoError(
                f"{named.name!r} has other rules or players than {first.name!r}; keep them apart"
            )
        if _match_key(named) not in seen:
            seen.add(_match_key(named))
            yield named


def _match_key(named: NamedGame) -> object:
    """Return what tells matches apart. An earlier release may have recorded one under two names."""
    file = Path(named.name)
    return (file.parent, *named.sides, named.game.seed) if is_record_name(file.name) else named.name


def _games_in(subject: Game | str | os.PathLike[str], number: int) -> Iterator[NamedGame]:
    """Yield a subject's games. A tournament's sides are named by agent, and others by seat."""
    if isinstance(subject, Game):
        yield NamedGame(f"game {number}", subject.copy(), _seat_names(subject))
        return
    path = as_path(subject, "record")
    files = _records_in(path) if path.is_dir() else [path]
    labels = []
    with suppress(OSError, CasinoError):
        labels = list(read_header(files[0].absolute().parent.parent / LOG).agents)
    for file in files:
        game = Game.load(file)
        seats = _seat_names(game)
        agents = sides_in(file.name, read_text(file, "record"), len(seats), labels)
        yield NamedGame(str(file), game, agents or seats)


def _records_in(folder: Path) -> list[Path]:
    if (folder / RECORDS).is_dir():
        folder /= RECORDS
    texts = folder.glob("[!.]*.[tT][xX][tT]")
    files = sorted(file for file in texts if not _EXCERPT.fullmatch(file.stem))
    if not files:
        raise CasinoError(
            f"{str(folder)!r} has no records, which end in .txt; casino eval --records writes them"
        )
    return files


def _seat_names(game: Game) -> list[str]:
    """Return a name for each side, such as "seat 1" or "seats 0 and 2"."""
    sides = game.rules.sides(game.players)
    if sides == game.players:
        return [f"seat {seat}" for seat in range(sides)]
    return [f"seats {side} and {side + sides}" for side in range(sides)]
