"""Finding a folder for a run, without ever taking another run's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from casino_agents.arena.folder import EXPLOIT_FILE
from casino_agents.arena.log import LOG
from casino_agents.arena.results import RESULTS_FILE
from casino_agents.common.output_folders import (
    FolderKind,
    OutputFolder,
    has_mark,
    output_folder,
    passes,
)
from casino_agents.common.settings_files import SETTINGS_FILE
from casino_agents.common.snapshots import SNAPSHOTS
from casino_agents.common.versions import FIRST_DEFAULTS
from casino_agents.training.dependencies import FINGERPRINTS_FILE, has_results
from casino_agents.training.run import CURVE_PICTURE, RUNS, Run
from casino_agents.training.settings import TrainSettings
from casino_agents.training.stored_settings import differences, require_same_run, settings_text
from casino_env import CasinoError
from casino_env.lowlevel import warn

_DRAFTS = f".{'[0-9a-f]' * 32}.partial"


def _is_a_run(folder: Path) -> bool:
    """Return whether a run has written in a folder. A user's own settings.toml makes it no run."""
    if not (folder / SETTINGS_FILE).is_file():
        return False
    has_begun = (folder / FINGERPRINTS_FILE).is_file() or (folder / "tensorboard").is_dir()
    is_alone = not any(file.name != SETTINGS_FILE for file in folder.glob("[!.]*"))
    lists_everything = passes(folder / SETTINGS_FILE, lambda text: b"checkpoint_seconds" in text)
    return has_results(folder) or (lists_everything and (has_begun or is_alone))


RUN_FOLDER = FolderKind(
    "run",
    _is_a_run,
    {
        RESULTS_FILE: has_mark('"environment_version"'),
        f"{SNAPSHOTS}/*.safetensors": lambda content: b'"casino-weights"' in content,
        CURVE_PICTURE: has_mark("Matplotlib"),
        EXPLOIT_FILE: has_mark('"method": "train"'),
    },
    lock=".lock",  # the name that every release uses for a run
)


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
            stored = Run(file.parent).settings
            if not differences(stored, as_meant_by(stored, settings)):
                return file.parent
    return None


def as_meant_by(stored: TrainSettings, wanted: TrainSettings) -> TrainSettings:
    """Return `wanted` with the defaults that a stored run began with in place of today's."""
    changed = FIRST_DEFAULTS if stored.pins.has_first_defaults else {}
    omitted = [key for key in changed if getattr(wanted, key) == getattr(TrainSettings, key)]
    kept = {key: getattr(stored, key) for key in omitted}
    return replace(wanted, **kept)


def check_folder(folder: Path, settings: TrainSettings, resume: bool) -> None:
    """Refuse a folder that is neither new, nor empty, nor that of this same run to resume."""
    OutputFolder(folder, RUN_FOLDER)
    if (folder / SETTINGS_FILE).exists():
        name = repr(str(folder))
        if not resume:
            raise CasinoError(f"{name} already holds a run; resume it, or choose another folder")
        require_same_run(Run(folder).settings, settings, name)


@contextmanager
def claimed(folder: Path, settings: TrainSettings, resume: bool) -> Iterator[OutputFolder]:
    """Hold the folder against other processes, with the run's settings in it."""
    with output_folder(folder, RUN_FOLDER) as output:
        check_folder(folder, settings, resume)
        for leftover in folder.rglob(_DRAFTS):
            leftover.unlink()
        if not (folder / SETTINGS_FILE).exists():
            output.write(SETTINGS_FILE, settings_text(settings))
        yield output


def write_closing_table(folder: Path, results: str) -> None:
    """Write results.json, unless an earlier release has let a tournament keep its own there."""
    if (folder / LOG).exists():
        warn(f"{str(folder)!r} holds a tournament too, so its {RESULTS_FILE} is left as it is")
        return
    with output_folder(folder, RUN_FOLDER) as output:
        output.write(RESULTS_FILE, results)
