"""An experiment's runs: training each one, and playing them against each other."""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from itertools import combinations, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from casino_agents.arena.entrants import Conditions, enter
from casino_agents.arena.tournament import round_robin
from casino_agents.common.fingerprints import LOADED, UNREADABLE, VALUES, Fingerprints
from casino_agents.common.settings import SETTINGS_FILE, read_toml
from casino_agents.common.storage import FolderKind, has_mark, json_object, passes
from casino_agents.common.tables import TABLES_FILE
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.local import Executor, Resources
from casino_agents.players.spec import AgentSpec, Entry
from casino_agents.training.config import TrainSettings, values_of
from casino_agents.training.dependencies import fingerprints_of, has_results
from casino_agents.training.flat_config import differences
from casino_agents.training.run import RUNS, SUMMARY_FILE, Run, check_folder, claimed, side_spec
from casino_agents.training.train import train
from casino_env import CasinoError
from casino_env.files import write_atomically
from casino_env.rules.rng import MAX_SEED

# One run of an experiment, as a job for any executor.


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
        check_folder(self.folder, self.settings, resume=True)
        if not self.settings.device.startswith("cuda"):
            return self, Resources(self.cores)
        # Whichever GPUs Ray reserves, the task sees them as the only ones.
        settings = replace(self.settings, device="cuda")
        return self._replace(settings=settings), Resources(self.cores, gpus=settings.workers)

    def claimed(self) -> AbstractContextManager[object]:
        return claimed(self.folder, self.settings, resume=True)


# An experiment's folder: the names of its files, and whose it is.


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


# Playing an experiment's networks against each other and against its yardsticks, seed by seed.


USUAL_YARDSTICK = "greedy"

_KEPT_VERSION = 1
_FIRST_SEED = 2  # runs' own tables and curves have the shuffles of seeds 0 and 1
_OLD_SEEDS, _LAST_OLD_SETTINGS = 1000, 3


class CrossPlayResult(NamedTuple):
    """A network's result against another of its seed, or with `b` None against a yardstick."""

    a: str
    b: str | None
    seed: int
    win_rate: float
    margin: float
    yardstick: str = USUAL_YARDSTICK


class _Pairing(NamedTuple):
    jobs: tuple[TrainingJob, ...]
    """Two, or one that meets the yardstick."""
    yardstick: str = USUAL_YARDSTICK

    @property
    def sides(self) -> list[tuple[str, str | None]]:
        """The conditions of each of its results."""
        a, b = self.jobs[0].condition, self.jobs[-1].condition
        return [(a, b), (b, a)] if len(self.jobs) > 1 else [(a, None)]


def cross_play(
    jobs: Sequence[TrainingJob],
    yardsticks: Sequence[str],
    matches: int,
    out: Path,
    executor: Executor,
) -> list[CrossPlayResult]:
    """Networks meet only if they were trained for the same game."""
    pairings = [_Pairing((job,), yardstick) for yardstick in yardsticks for job in jobs]
    tables: dict[object, list[TrainingJob]] = {}
    for job in jobs:
        tables.setdefault(_table_of(job), []).append(job)
    pairings += [_Pairing(two) for table in tables.values() for two in combinations(table, 2)]
    (kept := out / "cross-play").mkdir(exist_ok=True)
    weights = {job: (job.folder / WEIGHTS_FILE).read_bytes() for job in jobs}
    known_by = cache(lambda name: AgentSpec.parse(name, jobs[0].settings.pins).fingerprint())
    seeds = _evaluation_seeds(jobs)
    files, found, waiting = [], {}, {}
    for pairing in pairings:
        networks = [weights[job] for job in pairing.jobs]
        others = {name: known_by(name) for name in _others_in(pairing)}
        may_have_changed = any(UNREADABLE in parts for parts in others.values())
        files.append(file := kept / _file_name(pairing, networks, list(others.items()), matches))
        if not may_have_changed and (results := _kept(file, pairing)):
            found[file] = results
        else:
            waiting[file] = pairing, networks, seeds[pairing.jobs[0].settings.seed]
    played = executor.map(_meet, waiting.values(), repeat(matches))
    for file, results in zip(waiting, played, strict=True):
        write_atomically(file, json.dumps(results))
        found[file] = results
    return [result for file in files for result in found[file]]


def _evaluation_seeds(jobs: Sequence[TrainingJob]) -> dict[int, int]:
    """Return the seed of the evaluation's shuffles, which is another for each seed of training.

    Earlier releases took the training seed modulo 1000. The seeds that they trained keep those
    shuffles, and so their figures, and the seeds that are added to them get shuffles beyond those.
    """
    versions = ((job, read_toml(job.folder / SETTINGS_FILE).version or 0) for job in jobs)
    old = {job.settings.seed for job, version in versions if version <= _LAST_OLD_SETTINGS}
    first = _FIRST_SEED + (_OLD_SEEDS if old else 0)
    return {
        seed: _FIRST_SEED + seed % _OLD_SEEDS if seed in old else (first + seed) % (MAX_SEED + 1)
        for seed in {job.settings.seed for job in jobs}
    }


def _kept(file: Path, pairing: _Pairing) -> list[CrossPlayResult]:
    """Nothing if the file is missing or damaged, so that the pairing is played again."""
    try:
        results = [CrossPlayResult(*fields) for fields in json.loads(file.read_bytes())]
        are_figures = all(0 <= one.win_rate <= 1 and math.isfinite(one.margin) for one in results)
    except (OSError, ValueError, TypeError, OverflowError, RecursionError):
        return []
    are_its_own = [(one.a, one.b) for one in results] == pairing.sides
    seed, yardstick = pairing.jobs[0].settings.seed, pairing.yardstick
    results = [one._replace(seed=seed, yardstick=yardstick) for one in results]
    return results if are_figures and are_its_own else []


def _table_of(job: TrainingJob) -> object:
    return job.settings.game_rules(), job.settings.players, job.settings.seed


def _others_in(pairing: _Pairing) -> list[str]:
    """The agents that take part and may change: partners, and any but the usual yardstick."""
    names = [job.settings.partner for job in pairing.jobs if job.settings.partner]
    return names + [pairing.yardstick] * (pairing.yardstick != USUAL_YARDSTICK)


def _file_name(
    pairing: _Pairing, networks: list[bytes], others: Sequence[object], matches: int
) -> str:
    """A hash of all that decides the result."""
    digest = hashlib.sha256(repr((_KEPT_VERSION, matches, *pairing.sides[0])).encode())
    if "declared" in (policies := [job.settings.evaluated_policy for job in pairing.jobs]):
        digest.update(repr(policies).encode())
    for part in (*networks, *(json.dumps(facts).encode() for facts in others)):
        digest.update(part)
    return f"{digest.hexdigest()[:24]}.json"


def _meet(unit: tuple[_Pairing, list[bytes], int], matches: int) -> list[CrossPlayResult]:
    """The weights come along, since this machine may not have the run folders."""
    pairing, networks, seed = unit
    settings = pairing.jobs[0].settings
    agents: dict[str, Entry] = {"a": "", "b": pairing.yardstick}
    with TemporaryDirectory(prefix="casino-") as scratch:
        for label, job, weights in zip("ab", pairing.jobs, networks, strict=False):
            write_atomically(file := Path(scratch, label), weights)
            agents[label] = side_spec(file, job.settings)
        conditions = Conditions(settings.game_rules(), settings.players, "match", seed, matches)
        played = round_robin(conditions, enter([agents], pins=settings.pins), settings.pins)
    results = []
    for (a, b), labels in zip(pairing.sides, ("ab", "ba"), strict=False):
        pair = played.pair(*labels)
        assert pair.margin is not None, "no match is forfeited, so every one has rounds"
        figures = settings.seed, pair.win_rate, pair.margin, pairing.yardstick
        results.append(CrossPlayResult(a, b, *figures))
    return results
