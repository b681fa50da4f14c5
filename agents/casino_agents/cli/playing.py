"""The commands for people: `play` and `replay`."""

import secrets
import shlex
import threading
import webbrowser
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from casino_agents.cli.flags import Command, GameCommand, output_to_stderr
from casino_agents.common.tables import printable
from casino_env import CasinoError, Game

if TYPE_CHECKING:
    from casino_agents.web.series import Series


@dataclass(frozen=True, kw_only=True)
class PlayCommand(GameCommand):
    """Play against an agent, in the browser or the terminal."""

    positional = "agent"

    agent: str = "search"
    """Fills every other seat: any agent that casino eval takes."""
    partner: str | None = None
    """Under partnerships: another agent for the seat opposite yours."""
    seat: int = 0
    """Yours."""
    seed: int | None = None
    """Chooses the first match's shuffle. By default a new one, which the record names."""
    coach: str = "search"
    """The agent that gives hints. It sees only what you see."""
    judge: str | None = None
    """The agent that reviews a match, in place of the usual one. In the terminal, giving it adds
    a review at the end."""
    out: str | None = None
    """A new file for the first record. By default runs/play-1.txt, runs/play-2.txt and so on."""
    terminal: bool = False
    """Play in the terminal, with numbered or typed moves."""
    port: int = 0
    """The page's port on 127.0.0.1, or 0 for any that is free."""
    browser: bool = True
    """Open the page in the default browser."""

    def run(self) -> None:
        from casino_agents.players.learned import game_for
        from casino_agents.players.spec import make_agent
        from casino_agents.web.series import Series
        from casino_agents.web.terminal import play_in_terminal, review_in_terminal

        if self.terminal and self.port:
            raise CasinoError("--terminal serves no page, so leave out --port")
        seed = secrets.randbits(63) if self.seed is None else self.seed
        names = filter(None, (self.agent, self.partner, self.coach, self.judge))
        agents = {name: make_agent(name, seed=0) for name in names}
        game = Game(*game_for(agents, self.given_rules(), self.players), seed)
        series = Series(game, self.seat, self.agent, self.coach, self.partner, self.judge)
        with ExitStack() as stack:
            if not self.terminal:
                from casino_agents.web.server import open_server

                server, address = open_server(series, self.port)
                stack.enter_context(server)
            series.start_record(self.out)
            try:
                if self.terminal:
                    play_in_terminal(series.match)
                    if self.judge is not None:
                        review_in_terminal(series)
                else:
                    self._announce(address)
                    server.serve_forever()
            finally:
                failures = _tell_of_records(series)
        if failures:
            raise CasinoError("; ".join(failures))

    def _announce(self, address: str) -> None:
        print(f"Play at {address}\nCtrl-C ends the game.", flush=True)
        if self.browser:  # a text browser would not return until it had its page
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _tell_of_records(series: "Series") -> list[str]:
    """Save every match, say where each is, and return the causes of those that failed."""
    series.save_records()
    records, failures = [match.record for match in series.matches if match.record], []
    print()
    for number, record in enumerate(records, 1):
        match = f"Match {number}" if len(records) > 1 else "The match"
        if record.failure:
            print(f"{match} could not be saved. To keep it, copy this record to a file:\n")
            print(record.text)
            failures.append(record.failure)
        else:
            path = printable(shlex.quote(str(record.path)))
            print(f"{match} is saved. To watch it: casino replay {path}")
    return failures


@dataclass(frozen=True, kw_only=True)
class ReplayCommand(Command):
    """Write one self-contained HTML page that steps through a recorded game."""

    positional = "record"

    record: str = ""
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
        from casino_agents.common.storage import has_mark, is_free_for
        from casino_agents.web.match import judges_warnings
        from casino_agents.web.replay import PAGE_MARK, replay_page, require_short
        from casino_env.files import as_path, write_text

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
