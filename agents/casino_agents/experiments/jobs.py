"""One run of an experiment, as a job for any executor."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from casino_agents.common.fingerprints import LOADED, VALUES, Fingerprints
from casino_agents.parallel.base import Resources
from casino_agents.training import folders
from casino_agents.training.dependencies import fingerprints_of, has_results
from casino_agents.training.run import SUMMARY_FILE, Run
from casino_agents.training.settings import TrainSettings, values_of
from casino_agents.training.stored_settings import differences
from casino_agents.training.train import train
from casino_env import CasinoError


def sources_in(fingerprints: Fingerprints) -> frozenset[str]:
    """Return the digests of what lies on disk, which are the same in every process."""
    parts = (part for own in fingerprints.values() for part in own.items())
    return frozenset(digest for name, digest in parts if VALUES not in name and LOADED not in name)


class TrainingJob(NamedTuple):
    condition: str
    settings: TrainSettings
    folder: Path
    sources: frozenset[str] | None = None
    """The digests of the code and the weights that it depends on, when the experiment began."""
    allow_changes: bool = False

    @property
    def last_written(self) -> str:
        return SUMMARY_FILE

    @property
    def cores(self) -> int:
        return self.settings.workers * self.settings.threads

    def has_results(self) -> bool:
        """Return whether its folder holds this same run, with something saved."""
        with suppress(CasinoError):
            is_the_same = not differences(Run(self.folder).settings, self.settings)
            return is_the_same and has_results(self.folder)
        return False

    def is_finished(self) -> bool:
        with suppress(CasinoError):
            return self.has_results() and Run(self.folder).summary["finished"]
        return False

    def run(self, folder: Path) -> None:
        if self.sources not in (None, sources_in(fingerprints_of(self.settings))):
            raise CasinoError("its code, or an agent's weights, changed while the experiment ran")
        place: dict[str, Any] = {"out": folder, "resume": True, "allow_changes": self.allow_changes}
        train(progress=False, **place, **values_of(self.settings))

    def for_cluster(self) -> tuple["TrainingJob", Resources]:
        folders.check_folder(self.folder, self.settings, resume=True)
        if not self.settings.device.startswith("cuda"):
            return self, Resources(self.cores)
        # Whichever GPUs Ray reserves, the task sees them as the only ones.
        settings = replace(self.settings, device="cuda")
        return self._replace(settings=settings), Resources(self.cores, gpus=settings.workers)

    def claimed(self) -> AbstractContextManager[object]:
        return folders.claimed(self.folder, self.settings, resume=True)
