"""Finding a folder for a run, without ever taking another run's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from casino_agents.common.settings_files import SETTINGS_FILE
from casino_agents.common.storage import sole_writer
from casino_agents.training.run import RUNS, Run
from casino_agents.training.settings import TrainSettings
from casino_agents.training.stored_settings import differences, require_same_run, settings_text
from casino_env import CasinoError
from casino_env.lowlevel import write_atomically


def _stem(settings: TrainSettings) -> str:
    return re.split("[:.]", settings.algorithm)[-1].lower()


def new_folder(settings: TrainSettings) -> Path:
    """The first free one of runs/ppo-1, runs/ppo-2 and so on, by the algorithm's name."""
    RUNS.mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := RUNS / f"{_stem(settings)}-{number}").mkdir()
            break
    return folder


def latest_folder(settings: TrainSettings) -> Path | None:
    """Of the folders that `new_folder` gave, the one last begun with these settings."""
    files = RUNS.glob(f"{_stem(settings)}-*/{SETTINGS_FILE}")
    for file in sorted(files, key=lambda file: -file.stat().st_mtime):
        with suppress(CasinoError):
            if not differences(Run(file.parent).settings, settings):
                return file.parent
    return None


def check_folder(folder: Path, settings: TrainSettings, resume: bool) -> None:
    name = repr(str(folder))
    if (folder / SETTINGS_FILE).exists():
        if not resume:
            raise CasinoError(f"{name} already holds a run; resume it, or choose another folder")
        require_same_run(Run(folder).settings, settings, name)
    elif folder.is_file() or any(file.name[0] != "." for file in folder.glob("*")):
        raise CasinoError(f"{name} exists and is no run folder; choose a new or empty folder")


@contextmanager
def claimed(folder: Path, settings: TrainSettings, resume: bool) -> Iterator[None]:
    """Hold the folder against other processes, with the run's settings in it."""
    with sole_writer(folder, lock=".lock"):  # the name that every release uses for a run
        check_folder(folder, settings, resume)
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink()
        if not (folder / SETTINGS_FILE).exists():
            write_atomically(folder / SETTINGS_FILE, settings_text(settings))
        yield
