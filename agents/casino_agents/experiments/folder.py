"""An experiment's folder: the names of its files, and whose it is."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from casino_agents.common.latex import TABLES_FILE
from casino_agents.common.output_folders import FolderKind, has_mark, passes
from casino_agents.common.settings_files import SETTINGS_FILE
from casino_agents.common.storage import json_object
from casino_agents.experiments.jobs import TrainingJob
from casino_agents.training.dependencies import has_results
from casino_agents.training.run import RUNS
from casino_env import CasinoError

FINDINGS_VERSION = 1
FINDINGS, PICTURE = "findings.json", "learning_curves.png"
SUMMARY, CROSS_PLAY = "summary.csv", "cross_play.csv"
SEEDS, DIFFERENCES = "seeds.csv", "differences.csv"


def run_folders_in(folder: Path) -> list[Path]:
    """Return the folders of all the runs that an experiment has begun."""
    return sorted(file.parent for file in folder.glob(f"*/seed-*/{SETTINGS_FILE}"))


def _is_findings(content: bytes) -> bool:
    return json_object(content).keys() >= {"version", "summary", "cross_play", "failures"}


def _is_an_experiment(folder: Path) -> bool:
    """One that was stopped before its findings holds nothing but its runs and their cross-play."""
    if passes(folder / FINDINGS, _is_findings):
        return True
    return bool(run_folders_in(folder)) and not any((folder / one).exists() for one in _REPORTS)


_REPORTS = {
    FINDINGS: _is_findings,
    SUMMARY: has_mark("condition,seeds,"),
    CROSS_PLAY: has_mark("a,b,win_rate"),
    SEEDS: has_mark("condition,seed,against,steps"),
    DIFFERENCES: has_mark("condition,baseline,against,seeds"),
    TABLES_FILE: has_mark("Means over seeds"),
    PICTURE: has_mark("Matplotlib"),
}
EXPERIMENT_FOLDER = FolderKind("experiment", _is_an_experiment, _REPORTS)


def default_folder(file: Path) -> Path:
    """Return the folder of an experiment file for which none is given."""
    return RUNS / file.stem


def spelt_for_findings(file: Path) -> str:
    """Return an experiment file's path, from the working folder if it lies within that."""
    with suppress(ValueError):
        return file.resolve().relative_to(Path.cwd().resolve()).as_posix()
    return file.resolve().as_posix()


def require_same_experiment(folder: Path, file: Path, jobs: Sequence[TrainingJob]) -> None:
    """Refuse the default folder if it has the findings of another file of the same name."""
    if not passes(folder / FINDINGS, _is_findings):
        return
    if (stored := json_object((folder / FINDINGS).read_bytes()).get("file")) is not None:
        is_same = stored == spelt_for_findings(file)
    else:  # an earlier release didn't say, so this file must have all of the folder's runs
        own = {job.folder for job in jobs if job.has_results()}
        is_same = own >= set(filter(has_results, run_folders_in(folder)))
    if not is_same:
        raise CasinoError(
            f"{str(folder)!r} holds the findings of {repr(stored) if stored else 'another file'}; "
            f"choose a folder with --out, which may be this one if it is the same experiment"
        )
