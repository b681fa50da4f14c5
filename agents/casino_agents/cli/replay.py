"""`casino replay`."""

from dataclasses import dataclass

import tyro

from casino_agents.cli.flags import Flags
from casino_agents.cli.output import output_to_stderr


@dataclass(frozen=True, kw_only=True)
class Command(Flags):
    """Write one self-contained HTML page that steps through a recorded game."""

    record: tyro.conf.Positional[str] = ""
    """From casino play, casino eval --records or Game.save."""
    agent: str | None = None
    """Show what this agent would do at each move, with a network's preferences and value."""
    review: bool = False
    """Mark the mistakes that casino review finds."""
    judge: str | None = None
    """The review's judge, in place of the usual one. Giving it implies --review."""
    out: str | None = None
    """The page. By default the record's name with .html. Only an older replay is replaced."""

    def run(self) -> None:
        from casino_agents.common.output_folders import has_mark, is_free_for
        from casino_agents.common.table import printable
        from casino_agents.web.other_games import judges_warnings
        from casino_agents.web.replay import PAGE_MARK, replay_page, require_short
        from casino_env import CasinoError, Game
        from casino_env.lowlevel import as_path, write_text

        if not self.record:
            raise CasinoError("name the record, as in: casino replay runs/play-1.txt")
        game, record = Game.load(self.record), as_path(self.record, "record")
        out = record.with_suffix(".html") if self.out is None else as_path(self.out, "page")
        if not is_free_for(out, has_mark(PAGE_MARK)):
            raise CasinoError(f"{str(out)!r} exists and is no replay; name another file with --out")
        require_short(game)
        with output_to_stderr():
            marks, judge, warnings = [], "", []
            if self.review or self.judge:
                from casino_agents.reviews.review import review  # loads the arena and SciPy

                found = review(game, judge=self.judge)
                marks, judge = found.moves, found.settings["judge"]
                warnings = judges_warnings(found)
            page = replay_page(
                game, printable(record.name), self.agent, marks, judge, warnings=warnings
            )
            write_text(out, page, "page")
        print(out.absolute().as_uri())
