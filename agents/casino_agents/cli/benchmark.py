"""`casino benchmark`."""

import json
from dataclasses import dataclass
from pathlib import Path

import tyro

from casino_agents.cli.arena_options import ArenaOptions


@dataclass(frozen=True, kw_only=True)
class Command(ArenaOptions):
    """Rate agents against the frozen ladder on fixed shuffles, and print a Markdown leaderboard."""

    agents: tyro.conf.Positional[tuple[str, ...]] = ()
    """Agents, named as for `casino eval`. With none, the ladder alone is shown."""
    matches: int = 1000
    """For each pairing. Any other number gives an unofficial rating."""
    measure_ladder: Path | None = None
    """For maintainers: play the ladder's own round robin, and write its ladder.json here."""

    def run(self) -> None:
        from casino_agents.arena.benchmark import benchmark

        if self.measure_ladder:
            self._measure(self.measure_ladder)
            return
        with self.playing():
            board = benchmark(
                self.agents,
                matches=self.matches,
                workers=self.workers,
                ray=self.ray,
                on_error=self.on_error,
                move_timeout=self.move_timeout,
                concurrency=self.concurrency,
                out=self.out,
                allow_changes=self.allow_changes,
                replay_forfeits=self.replay_forfeits,
                progress=True,
            )
        if board.results:
            self.warn_of_forfeits(board.results)
        print(board.to_json() if self.json else board)

    def _measure(self, file: Path) -> None:
        from casino_agents.arena.benchmark import Leaderboard, measure_ladder
        from casino_agents.common.output_folders import has_mark, is_free_for
        from casino_env import CasinoError
        from casino_env.lowlevel import write_atomically

        if self.agents:
            raise CasinoError("--measure-ladder plays the ladder alone; leave out the agents")
        if file.is_dir() or not file.parent.is_dir():
            raise CasinoError(
                f"--measure-ladder needs a file in an existing folder, not {str(file)!r}"
            )
        if not is_free_for(file, has_mark('"styles"')):
            raise CasinoError(f"{str(file)!r} exists and is no ladder; name another file")
        with self.playing():
            ladder = measure_ladder(
                self.matches, workers=self.workers, ray=self.ray, out=self.out, progress=True
            )
        write_atomically(file, json.dumps(ladder, indent=2) + "\n")
        board = Leaderboard(ladder, None)
        print(board.to_json() if self.json else board)
