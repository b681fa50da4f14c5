"""`casino train`."""

from dataclasses import asdict, dataclass

from casino_agents.cli.training_flags import TrainingFlags


@dataclass(frozen=True, kw_only=True)
class Command(TrainingFlags):
    """Train a network. With no flags: two minutes of PPO in self-play, then a cross-table."""

    def run(self) -> None:
        from rich.console import Console

        from casino_agents.training.train import train

        run = train(**asdict(self))
        print(run)
        if run.results:
            Console().print(run.results)
