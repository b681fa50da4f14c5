"""`casino replay`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from casino_agents.cli.flags import Flags
from casino_agents.cli.output import output_to_stderr

_SIGNATURE = b'<meta name="generator" content="casino-env">'


@dataclass(frozen=True, kw_only=True)
class Command(Flags):
    """Write one self-contained HTML page that steps through a recorded game."""

    record: tyro.conf.Positional[str] = ""
    """From casino play, casino eval --records or Game.save."""
    agent: str | None = None
    """Show what this agent would do at each move, with a network's preferences and value."""
    out: str | None = None
    """The page. By default the record's name with .html. Only an older replay is replaced."""

    def run(self) -> None:
        from casino_agents.common.table import printable
        from casino_agents.web.replay import replay_page
        from casino_env import CasinoError, Game
        from casino_env.lowlevel import as_path, write_text

        if not self.record:
            raise CasinoError("name the record, as in: casino replay runs/play-1.txt")
        game, record = Game.load(self.record), as_path(self.record, "record")
        out = record.with_suffix(".html") if self.out is None else as_path(self.out, "page")
        if out.exists() and not _is_replay(out):
            raise CasinoError(f"{str(out)!r} exists and is no replay; name another file with --out")
        with output_to_stderr():
            write_text(out, replay_page(game, printable(record.name), self.agent), "page")
        print(out.absolute().as_uri())


def _is_replay(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _SIGNATURE in stream.read(1024)
