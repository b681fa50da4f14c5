"""`casino play`."""

from contextlib import ExitStack
from dataclasses import dataclass

import tyro

from casino_agents.cli.flags import Flags
from casino_agents.common.rule_settings import RuleSettings


@dataclass(frozen=True, kw_only=True)
class Command(Flags, RuleSettings):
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
    """The agent that reviews a match on the page, in place of casino review's usual one."""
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
        import shlex

        from casino_agents.common.table import printable
        from casino_agents.web.series import Series
        from casino_agents.web.terminal import play_in_terminal
        from casino_env import Game

        seed = secrets.randbits(63) if self.seed is None else self.seed
        game = Game(self.game_rules(), self.players, seed)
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
                else:
                    self._announce(address)
                    server.serve_forever()
            finally:
                series.match.close()
                print()
                for match in series.matches:
                    record = printable(shlex.quote(str(match.record)))
                    print(f"The match is saved. To watch it: casino replay {record}")

    def _announce(self, address: str) -> None:
        import threading
        import webbrowser

        print(f"Play at {address}\nCtrl-C ends the game.", flush=True)
        if self.browser:  # a text browser would not return until it had its page
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
