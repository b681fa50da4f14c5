"""One run of an experiment, as a job for any executor."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from casino_agents.parallel.base import Resources
from casino_agents.training import folders
from casino_agents.training.run import SUMMARY_FILE, Run
from casino_agents.training.settings import TrainSettings, values_of
from casino_agents.training.stored_settings import differences
from casino_agents.training.train import train
from casino_env import CasinoError


class TrainingJob(NamedTuple):
    condition: str
    settings: TrainSettings
    folder: Path

    @property
    def last_written(self) -> str:
        return SUMMARY_FILE

    @property
    def cores(self) -> int:
        return self.settings.workers * self.settings.threads

    def is_finished(self) -> bool:
        with suppress(CasinoError):
            run = Run(self.folder)
            return run.summary["finished"] and not differences(run.settings, self.settings)
        return False

    def run(self, folder: Path) -> None:
        train(out=folder, resume=True, progress=False, **values_of(self.settings))

    def for_cluster(self) -> tuple["TrainingJob", Resources]:
        folders.check_folder(self.folder, self.settings, resume=True)
        if not self.settings.device.startswith("cuda"):
            return self, Resources(self.cores)
        # Whichever GPUs Ray reserves, the task sees them as the only ones.
        settings = replace(self.settings, device="cuda")
        return self._replace(settings=settings), Resources(self.cores, gpus=settings.workers)

    def claimed(self) -> AbstractContextManager[None]:
        return folders.claimed(self.folder, self.settings, resume=True)
