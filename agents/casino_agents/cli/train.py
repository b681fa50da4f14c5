"""`casino train`."""

from dataclasses import asdict, dataclass
from typing import Self

from casino_agents.cli.flags import UsageError
from casino_agents.cli.training_flags import TrainingFlags
from casino_agents.distributed.launch import torchrun_launch


@dataclass(frozen=True, kw_only=True)
class Command(TrainingFlags):
    """Train a network. With no flags: two minutes of PPO in self-play, then a cross-table."""

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        if (launch := torchrun_launch()) is None:
            return super().parse(program, words)
        if launch.worker:  # it gets its settings, and the files that those name, from the first
            return super().parse(program, [])
        from casino_agents.distributed.torchrun import lead

        lead(launch)  # at once, so that the others end after --help too
        command = super().parse(program, ["--workers", str(launch.workers), *words])
        if command.workers != launch.workers:
            raise UsageError(f"torchrun started {launch.workers} workers, so leave out --workers")
        return command

    def run(self) -> None:
        if (launch := torchrun_launch()) and launch.worker:
            from casino_agents.distributed.torchrun import serve

            serve(launch)
            return
        from rich.console import Console

        from casino_agents.training.train import train

        run = train(**asdict(self))
        print(run)
        if run.results:
            Console().print(run.results)
