"""The files in which `casino play` keeps its matches. No other file is ever replaced."""

import os
from contextlib import suppress
from pathlib import Path

from casino_agents.common.warning_lines import print_warning
from casino_agents.training.run import RUNS
from casino_env import CasinoError, Game
from casino_env.lowlevel import FilePath, as_path, write_text


class RecordNames:
    """The file names for one command's records, each of which is handed out once.

    Args:
        out: The first name, such as `a.txt`, which `a-2.txt` and so on follow. With None, the
            names are `runs/play-1.txt` and so on.
    """

    def __init__(self, out: FilePath | None) -> None:
        if out is not None and os.path.basename(out) in ("", "."):  # noqa: PTH119 (Path drops "/")
            raise CasinoError(f"the record needs a file's name, and {str(out)!r} has none")
        self._out = None if out is None else as_path(out, "record")
        self._number = 1

    def new_file(self) -> Path:
        """Create an empty file under the next name that is free, and return its path."""
        while not _create(path := self._next_name()):
            if path == self._out:
                raise CasinoError(f"{str(path)!r} exists already; name a new file for the record")
            self._number += 1
        self._number += 1
        return path

    def _next_name(self) -> Path:
        if self._out is None:
            return RUNS / f"play-{self._number}.txt"
        if self._number == 1:
            return self._out
        return self._out.with_stem(f"{self._out.stem}-{self._number}")


def _create(path: Path) -> bool:
    """Create an empty file, or return False if the name is taken."""
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        path.touch(exist_ok=False)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.parent.is_dir():
            return False
        raise CasinoError(f"can't write the record {str(path)!r}: {error.strerror}") from None
    return True


class RecordFile:
    """Keeps the record of one game in a new file, as the game goes on.

    Attributes:
        path: The file that the record is saved in.
        failure: Why the last save failed, or None if it succeeded.
        moved_from: The file that the record was in until something else changed that file.
    """

    def __init__(self, game: Game, names: RecordNames) -> None:
        self._game, self._names = game, names
        self.failure: str | None = None
        self.moved_from: Path | None = None
        self.path, self._written = names.new_file(), ""
        try:
            self._write()
        except CasinoError:
            self.path.unlink(missing_ok=True)
            raise

    @property
    def text(self) -> str:
        """The record as it should be in the file. It names the hidden cards."""
        return self._game.record()

    def save(self) -> None:
        """Bring the file up to date. A failure is noted and printed once, so that play goes on."""
        try:
            self._write()
        except CasinoError as error:
            if str(error) != self.failure:
                print_warning(str(error))
            self.failure = str(error)
        else:
            self.failure = None

    def _write(self) -> None:
        record = self.text
        if not self._is_as_written():
            if self._holds(record):  # as when the user has only added comments
                return
            if os.path.lexists(self.path):
                self.moved_from, self.path = self.path, self._names.new_file()
                self._written = ""
                print_warning(
                    f"something else changed {str(self.moved_from)!r}, so it is left as it is, "
                    f"and the record goes on in {str(self.path)!r}"
                )
        elif record == self._written:
            return
        write_text(self.path, record, "record")
        self._written = record

    def _is_as_written(self) -> bool:
        with suppress(OSError):
            return self.path.is_file() and self.path.read_bytes() == self._written.encode()
        return False

    def _holds(self, record: str) -> bool:
        with suppress(OSError, CasinoError):
            return self.path.is_file() and Game.load(self.path).record() == record
        return False
