"""`casino train`."""

from dataclasses import asdict, dataclass

import tyro

from casino_agents.ppo.settings import TrainRequest


@dataclass(frozen=True, kw_only=True)
class Command(TrainRequest):
    """Train a network with PPO. With no flags: two minutes of self-play, then a cross-table."""

    pinned_agents: tyro.conf.Suppress[tuple[str, ...]] = ()

    def run(self) -> None:
        from rich.console import Console

        from casino_agents.ppo.training import train

        run = train(**asdict(self))
        print(run)
        if run.results:
            Console().print(run.results)
