"""`casino train`."""

from dataclasses import asdict, dataclass

from casino_agents.ppo.settings import TrainSettings


@dataclass(frozen=True, kw_only=True)
class Command(TrainSettings):
    """Train a network with PPO. With no flags: two minutes of self-play, then a cross-table."""

    out: str | None = None
    """A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on."""
    resume: bool = False
    """Go on from the last checkpoint of the run in out, or of the latest with these settings."""

    def settings_on_disk(self) -> str | None:
        """A resumed run's own settings stand in for the defaults."""
        return f"{self.out}/settings.toml" if self.resume and self.out else None

    def run(self) -> None:
        from rich.console import Console

        from casino_agents.ppo.training import train

        run = train(**asdict(self))
        print(run)
        if run.results:
            Console().print(run.results)
