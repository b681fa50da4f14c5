"""`casino experiment`."""

from dataclasses import dataclass

import tyro

from casino_agents.cli.flags import Flags
from casino_agents.cli.output import output_to_stderr


@dataclass(frozen=True, kw_only=True)
class Command(Flags):
    """Train a grid of settings and seeds, and compare them. The same command goes on later."""

    file: tyro.conf.Positional[str] = ""
    """The experiment, in TOML. docs/experiments.md has the format, and experiments/ examples."""
    out: str | None = None
    """The folder for the runs and the findings. By default runs/ and the file's name."""
    workers: int = 1
    """The processes that train and play. The results don't depend on it."""
    ray: str | None = None
    """A Ray cluster to work on instead: auto, or its head's HOST:PORT."""
    allow_changes: bool = False
    """Go on even if your code, or an agent's weights, have changed since some runs were trained.
    The findings then say so."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def run(self) -> None:
        from casino_agents.experiments.grid import experiment
        from casino_env import CasinoError

        if not self.file:
            raise CasinoError("name the experiment's file, as in: casino experiment pool.toml")
        try:
            with output_to_stderr():
                findings = experiment(
                    self.file,
                    out=self.out,
                    workers=self.workers,
                    ray=self.ray,
                    allow_changes=self.allow_changes,
                )
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the same command goes on from the checkpoints") from None
        print(findings.to_json() if self.json else findings)
        if findings.failures:
            folder, cause = next(iter(findings.failures.items()))
            raise CasinoError(
                f"{len(findings.failures)} of the runs failed, first {folder}: {cause}"
            )
