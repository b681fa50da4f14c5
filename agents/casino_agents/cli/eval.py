"""`casino eval`."""

from dataclasses import dataclass
from typing import Literal

import tyro

from casino_agents.cli.arena_options import ArenaOptions
from casino_agents.common.rule_settings import LearnedRuleSettings


@dataclass(frozen=True, kw_only=True)
class Command(ArenaOptions, LearnedRuleSettings):
    """Play every pairing of the agents on the same shuffles, each shuffle from every seat."""

    agents: tyro.conf.Positional[tuple[str, ...]] = ()
    """Two or more: random, greedy, heuristic, search, pretrained, champion, nash, a run folder, a
    weights file, module:Class or file.py:Class, each with any options, as in search:worlds=128.
    runs/a@STEPS is a snapshot, runs/a@all is all of them, and a+b is a side of two partners."""
    matches: int = 1000
    """For each pairing, rounded up so that every shuffle is played from every side."""
    seed: int = 0
    """Chooses the shuffles and the agents' random numbers."""
    episode: Literal["match", "round"] = "match"
    """Play whole matches, or single rounds."""
    one_against_rest: bool = False
    """Play only the pairings of the first agent."""
    records: bool = False
    """Save every match as a record, in the folder given by --out."""

    def run(self) -> None:
        from rich.console import Console

        from casino_agents.arena.reports.tables import all_tables
        from casino_agents.arena.tournament import evaluate

        with self.playing():
            results = evaluate(
                self.agents,
                matches=self.matches,
                rules=self.given_rules(),
                players=self.players,
                seed=self.seed,
                workers=self.workers,
                ray=self.ray,
                episode=self.episode,
                one_against_rest=self.one_against_rest,
                on_error=self.on_error,
                move_timeout=self.move_timeout,
                concurrency=self.concurrency,
                out=self.out,
                allow_changes=self.allow_changes,
                replay_forfeits=self.replay_forfeits,
                records=self.records,
                progress=True,
            )
        self.warn_of_forfeits(results)
        if self.json:
            print(results.to_json())
            return
        console = Console()
        if console.is_terminal:
            for table in all_tables(results, console.width):
                console.print(table, "")
        else:
            print(*(table.text() for table in all_tables(results)), sep="\n\n")
