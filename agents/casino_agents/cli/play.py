"""`casino play`."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import tyro

from casino_agents.cli.flags import Flags
from casino_agents.common.rule_settings import LearnedRuleSettings

if TYPE_CHECKING:
    from casino_agents.web.series import Series


@dataclass(frozen=True, kw_only=True)
class Command(Flags, LearnedRuleSettings):
    """Play against an agent, in the browser or the terminal."""

    agent: tyro.conf.Positional[str] = "search"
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
        import secrets

        from casino_agents.players.learned import game_for
        from casino_agents.players.registry import make_agent
        from casino_agents.web.series import Series
        from casino_agents.web.terminal import play_in_terminal, review_in_terminal
        from casino_env import CasinoError, Game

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
        import threading
        import webbrowser

        print(f"Play at {address}\nCtrl-C ends the game.", flush=True)
        if self.browser:  # a text browser would not return until it had its page
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _tell_of_records(series: "Series") -> list[str]:
    """Save every match, say where each is, and return the causes of those that failed."""
    import shlex

    from casino_agents.common.table import printable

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
