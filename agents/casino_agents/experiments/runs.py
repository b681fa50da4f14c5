"""An experiment's runs: their folder, the job that trains each, and their cross-play.

Jobs and pairings go to other processes and machines, so they hold flat settings and names. Each
becomes a config or an agent where it is used.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import combinations, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from casino_agents.arena.entrants import Conditions, Entrant
from casino_agents.arena.tournament import round_robin
from casino_agents.common.fingerprints import LOADED, UNREADABLE, VALUES, Fingerprints
from casino_agents.common.settings import SETTINGS_FILE, read_toml
from casino_agents.common.storage import FolderKind, has_mark, json_object, passes
from casino_agents.common.tables import TABLES_FILE
from casino_agents.config import FolderOptions, RunSettings
from casino_agents.migrations import LAST_OLD_SETTINGS, migrate_findings
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.local import Executor, Resources
from casino_agents.players.spec import AgentSpec
from casino_agents.training.dependencies import fingerprints_of, has_results
from casino_agents.training.flat_config import differences
from casino_agents.training.run import SUMMARY_FILE, Run, check_folder, claimed, side_spec
from casino_agents.training.train import prepare_run, run_training
from casino_env import CasinoError
from casino_env.files import write_atomically
from casino_env.rules.rng import MAX_SEED

FINDINGS_VERSION = 2
FINDINGS = "findings.json"
PICTURE = "learning_curves.png"
SUMMARY = "summary.csv"
CROSS_PLAY = "cross_play.csv"
SEEDS = "seeds.csv"
DIFFERENCES = "differences.csv"

DEFAULT_OPPONENT = "greedy"
"""The evaluation opponent of an experiment that names none."""

_PAIRING_FILE_VERSION = 1  # of the files that keep the cross-play's results
_FIRST_SEED = 2  # runs' own tables and curves have the shuffles of seeds 0 and 1
_OLD_SEED_MODULUS = 1000


class TrainingJob(NamedTuple):
    """One run of an experiment, as a `Job` for any executor."""

    condition: str
    settings: RunSettings
    folder: Path
    sources: frozenset[str] | None = None
    """The digests of the code and the weights that it depends on, when the experiment began."""
    allow_changes: bool = False

    @property
    def last_written(self) -> str:
        """The file that a run writes last whenever it saves."""
        return SUMMARY_FILE

    @property
    def cores(self) -> int:
        """The number of cores that the run keeps busy."""
        return int(self.settings.workers * (self.settings.threads or 1))

    def has_results(self) -> bool:
        """Return whether the job's folder holds this same run, with something saved."""
        with suppress(CasinoError):
            is_the_same = not differences(Run(self.folder).settings, self.settings)
            return is_the_same and has_results(self.folder)
        return False

    def is_finished(self) -> bool:
        """Return whether the job's folder holds this same run, trained to its end."""
        with suppress(CasinoError):
            return self.has_results() and Run(self.folder).summary["finished"]
        return False

    def run(self, folder: Path) -> None:
        """Train in `folder`, which is the job's own or a copy of it, from any checkpoint there."""
        options = FolderOptions(out=folder, resume=True, allow_changes=self.allow_changes)
        # With a GPU, a run would otherwise take the cores of all the others.
        settings = self.settings.replace(threads=self.settings.threads or 1)
        config, options = prepare_run(settings, options)
        if self.sources not in (None, sources_in(fingerprints_of(config))):
            raise CasinoError("its code, or an agent's weights, changed while the experiment ran")
        run_training(config, options, progress=False)

    def for_cluster(self) -> tuple["TrainingJob", Resources]:
        """Return the job as a cluster must get it, and its needs. Raise if its folder is taken."""
        check_folder(self.folder, self.settings, resume=True)
        if not self.settings.device.startswith("cuda"):
            return self, Resources(self.cores)
        # Whichever GPUs Ray reserves, the task sees them as the only ones.
        settings = self.settings.replace(device="cuda")
        return self._replace(settings=settings), Resources(self.cores, gpus=settings.workers)

    def claimed(self) -> AbstractContextManager[object]:
        """Lock the job's own folder against other processes."""
        return claimed(self.folder, self.settings, resume=True)


def sources_in(fingerprints: Fingerprints) -> frozenset[str]:
    """Return the digests of the source files and weights, which every process finds the same."""
    parts = (part for own in fingerprints.values() for part in own.items())
    return frozenset(digest for name, digest in parts if VALUES not in name and LOADED not in name)


# The experiment's folder.


def run_folders_in(folder: Path) -> list[Path]:
    """Return the folders of all the runs that an experiment has begun."""
    return sorted(file.parent for file in folder.glob(f"*/seed-*/{SETTINGS_FILE}"))


def _is_findings(content: bytes) -> bool:
    return json_object(content).keys() >= {"version", "summary", "cross_play", "failures"}


def _is_an_experiment(folder: Path) -> bool:
    """Return whether a folder has findings, or was stopped before them and has only its runs."""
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


def stored_path_of(file: Path) -> str:
    """Return an experiment file's path as findings store it: relative, if in the working folder."""
    with suppress(ValueError):
        return file.resolve().relative_to(Path.cwd().resolve()).as_posix()
    return file.resolve().as_posix()


def require_same_experiment(folder: Path, file: Path, jobs: Sequence[TrainingJob]) -> None:
    """Refuse the default folder if it has the findings of another file of the same name."""
    if not passes(folder / FINDINGS, _is_findings):
        return
    stored = migrate_findings(json_object((folder / FINDINGS).read_bytes())).get("file")
    if stored is not None:
        is_same = stored == stored_path_of(file)
    else:  # an earlier release didn't say, so this file must have all of the folder's runs
        own = {job.folder for job in jobs if job.has_results()}
        is_same = own >= set(filter(has_results, run_folders_in(folder)))
    if not is_same:
        raise CasinoError(
            f"{str(folder)!r} holds the findings of {repr(stored) if stored else 'another file'}; "
            f"choose a folder with --out, which may be this one if it is the same experiment"
        )


# The cross-play: the networks against each other and against the evaluation opponents.


class CrossPlayResult(NamedTuple):
    """The result of condition `a` against `b`, for the networks of one seed.

    If `b` is None, it is against the evaluation opponent `opponent`.
    """

    a: str
    b: str | None
    seed: int
    win_rate: float
    margin: float
    opponent: str = DEFAULT_OPPONENT


class _Pairing(NamedTuple):
    jobs: tuple[TrainingJob, ...]
    """Two runs, or one that meets `opponent`."""
    opponent: str = DEFAULT_OPPONENT

    @property
    def sides(self) -> list[tuple[str, str | None]]:
        """The fields `a` and `b` of each `CrossPlayResult` that the pairing gives."""
        a, b = self.jobs[0].condition, self.jobs[-1].condition
        return [(a, b), (b, a)] if len(self.jobs) > 1 else [(a, None)]

    @property
    def changeable_agents(self) -> list[str]:
        """The agents in it that may change: partners, and any opponent but the default."""
        partners = [job.settings.partner for job in self.jobs if job.settings.partner]
        return partners if self.opponent == DEFAULT_OPPONENT else [*partners, self.opponent]


def cross_play(
    jobs: Sequence[TrainingJob],
    opponents: Sequence[str],
    matches: int,
    out: Path,
    executor: Executor,
) -> list[CrossPlayResult]:
    """Play each run against the evaluation opponents, and against the others of its game and seed.

    Each pairing's results are kept in a file under `out`, and are played again only if something
    that decides them has changed.
    """
    pairings = [_Pairing((job,), opponent) for opponent in opponents for job in jobs]
    groups: dict[object, list[TrainingJob]] = {}
    for job in jobs:
        game_and_seed = job.settings.game_rules(), job.settings.players, job.settings.seed
        groups.setdefault(game_and_seed, []).append(job)
    pairings += [_Pairing(two) for group in groups.values() for two in combinations(group, 2)]

    folder = out / "cross-play"
    folder.mkdir(exist_ok=True)
    weights = {job: (job.folder / WEIGHTS_FILE).read_bytes() for job in jobs}
    fingerprint_of = cache(lambda name: AgentSpec.parse(name, jobs[0].settings.pins).fingerprint())
    seeds = _evaluation_seeds(jobs)
    files, found, waiting = [], {}, {}
    for pairing in pairings:
        networks = [weights[job] for job in pairing.jobs]
        others = {name: fingerprint_of(name) for name in pairing.changeable_agents}
        may_have_changed = any(UNREADABLE in parts for parts in others.values())
        file = folder / _file_name(pairing, networks, list(others.items()), matches)
        files.append(file)
        if not may_have_changed and (results := _stored_results(file, pairing)):
            found[file] = results
        else:
            waiting[file] = pairing, networks, seeds[pairing.jobs[0].settings.seed]
    played = executor.map(_play_pairing, waiting.values(), repeat(matches))
    for file, results in zip(waiting, played, strict=True):
        write_atomically(file, json.dumps(results))
        found[file] = results
    return [result for file in files for result in found[file]]


def _evaluation_seeds(jobs: Sequence[TrainingJob]) -> dict[int, int]:
    """Return, for each seed of training, a distinct seed for the shuffles of its cross-play.

    Earlier releases took the training seed modulo 1000. Their runs keep those shuffles, and so
    their figures. Runs that are added to such an experiment get seeds beyond that range.
    """
    versions = ((job, read_toml(job.folder / SETTINGS_FILE).version) for job in jobs)
    old = {job.settings.seed for job, version in versions if version <= LAST_OLD_SETTINGS}
    first = _FIRST_SEED + (_OLD_SEED_MODULUS if old else 0)
    return {
        seed: _FIRST_SEED + seed % _OLD_SEED_MODULUS
        if seed in old
        else (first + seed) % (MAX_SEED + 1)
        for seed in {job.settings.seed for job in jobs}
    }


def _stored_results(file: Path, pairing: _Pairing) -> list[CrossPlayResult]:
    """Return a pairing's results from its file, or none if that is missing or damaged."""
    try:
        results = [CrossPlayResult(*fields) for fields in json.loads(file.read_bytes())]
        are_figures = all(0 <= one.win_rate <= 1 and math.isfinite(one.margin) for one in results)
    except (OSError, ValueError, TypeError, OverflowError, RecursionError):
        return []
    are_its_own = [(one.a, one.b) for one in results] == pairing.sides
    seed = pairing.jobs[0].settings.seed
    results = [one._replace(seed=seed, opponent=pairing.opponent) for one in results]
    return results if are_figures and are_its_own else []


def _file_name(
    pairing: _Pairing, networks: list[bytes], others: Sequence[object], matches: int
) -> str:
    """Return the name of a pairing's file, which is a hash of all that decides its results."""
    digest = hashlib.sha256(repr((_PAIRING_FILE_VERSION, matches, *pairing.sides[0])).encode())
    policies = [job.settings.evaluated_policy for job in pairing.jobs]
    if "declared" in policies:
        digest.update(repr(policies).encode())
    for part in (*networks, *(json.dumps(facts).encode() for facts in others)):
        digest.update(part)
    return f"{digest.hexdigest()[:24]}.json"


def _play_pairing(unit: tuple[_Pairing, list[bytes], int], matches: int) -> list[CrossPlayResult]:
    """Play a pairing from its weights and its seed, since this machine may lack the run folders."""
    pairing, networks, seed = unit
    settings = pairing.jobs[0].settings
    specs = {"b": AgentSpec.parse(pairing.opponent, settings.pins)}
    with TemporaryDirectory(prefix="casino-") as scratch:
        for label, job, weights in zip("ab", pairing.jobs, networks, strict=False):
            file = Path(scratch, label)
            write_atomically(file, weights)
            partner = job.settings.partner and AgentSpec.parse(job.settings.partner, settings.pins)
            specs[label] = side_spec(file, job.settings, partner)
        entrants = [Entrant.of(specs[label], label) for label in "ab"]
        conditions = Conditions(settings.game_rules(), settings.players, "match", seed, matches)
        played = round_robin(conditions, entrants, settings.pins)
    results = []
    for (a, b), labels in zip(pairing.sides, ("ab", "ba"), strict=False):
        pair = played.pair(*labels)
        assert pair.margin is not None, "no match is forfeited, so every one has rounds"
        figures = settings.seed, pair.win_rate, pair.margin, pairing.opponent
        results.append(CrossPlayResult(a, b, *figures))
    return results
