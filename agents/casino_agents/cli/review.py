"""`casino review`."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import tyro

from casino_agents.cli.flags import Flags
from casino_agents.cli.output import output_to_stderr
from casino_agents.common.rule_settings import LearnedRuleSettings


@dataclass(frozen=True, kw_only=True)
class Command(Flags, LearnedRuleSettings):
    """Have a judge value every move, and show where each side loses its points."""

    subjects: tyro.conf.Positional[tuple[str, ...]] = ()
    """Records or folders of records; or else agents, named as for casino eval."""
    judge: str | None = None
    """By default nash on a small game, and otherwise champion, or without torch search."""
    against: str | None = None
    """The agents' opponent, whose moves are then reviewed too. By default the judge plays them."""
    rounds: int = 100
    """For each agent to play."""
    seed: int = 0
    """Chooses the shuffles, and the random numbers of the agents and the judge."""
    samples: int = 4
    """How often the judge compares a move with the one that it preferred."""
    worst: int = 10
    """How many of the worst moves to list."""
    workers: int = 1
    """The processes that play and judge. The results don't depend on it."""
    out: Path | None = None
    """A folder for review.json, moves.csv, tables.tex, and the worst moves' replay pages."""
    json: bool = False
    """Print one JSON object and nothing else."""
    csv: bool = False
    """Print a row for each move and nothing else."""

    def run(self) -> None:
        from casino_agents.common.output_folders import output_folder
        from casino_agents.reviews.review import review
        from casino_agents.web.review_folder import REVIEW_FOLDER, write_review
        from casino_env import CasinoError
        from casino_env.lowlevel import with_home

        if self.json and self.csv:
            raise CasinoError("give either --json or --csv; --out FOLDER writes both")
        with ExitStack() as stack:
            if self.out:
                inputs = [Path(with_home(subject)) for subject in self.subjects]
                folder = stack.enter_context(output_folder(self.out, REVIEW_FOLDER, inputs))
            with output_to_stderr():
                found = review(
                    self.subjects,
                    judge=self.judge,
                    against=self.against,
                    rounds=self.rounds,
                    rules=self.given_rules(),
                    players=self.players,
                    seed=self.seed,
                    samples=self.samples,
                    worst=self.worst,
                    workers=self.workers,
                    progress=True,
                )
            if self.out:
                write_review(found, folder)
        print(found.to_json() if self.json else found.to_csv().rstrip() if self.csv else found)
