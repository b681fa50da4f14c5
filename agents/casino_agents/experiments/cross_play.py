"""Playing an experiment's networks against each other and against greedy, seed by seed."""

import hashlib
import json
import math
from collections.abc import Sequence
from itertools import combinations, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from casino_agents.arena.tournament import evaluate
from casino_agents.experiments.jobs import TrainingJob
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.base import Executor
from casino_agents.training.run import name_for_weights
from casino_env.lowlevel import write_atomically

_KEPT_VERSION = 1
_FIRST_SEED = 2  # runs' own tables and curves have the deals of seeds 0 and 1


class CrossPlayResult(NamedTuple):
    """One network's result against another of the same seed, or with `b` None against greedy."""

    a: str
    b: str | None
    seed: int
    win_rate: float
    margin: float


_Pairing = tuple[TrainingJob, TrainingJob | None]


def cross_play(
    jobs: Sequence[TrainingJob], matches: int, out: Path, executor: Executor
) -> list[CrossPlayResult]:
    """Networks meet only if they were trained for the same game."""
    pairings: list[_Pairing] = [(job, None) for job in jobs]
    tables: dict[object, list[TrainingJob]] = {}
    for job in jobs:
        tables.setdefault(_table_of(job), []).append(job)
    pairings += [pairing for table in tables.values() for pairing in combinations(table, 2)]
    (kept := out / "cross-play").mkdir(exist_ok=True)
    weights = {job: (job.folder / WEIGHTS_FILE).read_bytes() for job in jobs}
    files, found, waiting = [], {}, {}
    for pairing in pairings:
        networks = [weights[job] for job in pairing if job]
        files.append(file := kept / _file_name(pairing, networks, matches))
        if results := _kept(file, pairing):
            found[file] = results
        else:
            waiting[file] = pairing, networks
    played = executor.map(_meet, waiting.values(), repeat(matches))
    for file, results in zip(waiting, played, strict=True):
        write_atomically(file, json.dumps(results))
        found[file] = results
    return [result for file in files for result in found[file]]


def _kept(file: Path, pairing: _Pairing) -> list[CrossPlayResult]:
    """Nothing if the file is missing or damaged, so that the pairing is played again."""
    a, b = (job and job.condition for job in pairing)
    try:
        results = [CrossPlayResult(*fields) for fields in json.loads(file.read_bytes())]
        are_figures = all(0 <= one.win_rate <= 1 and math.isfinite(one.margin) for one in results)
    except (OSError, ValueError, TypeError, OverflowError, RecursionError):
        return []
    sides = [(one.a, one.b) for one in results]
    return results if are_figures and sides == [(a, b), (b, a)][: 1 + bool(b)] else []


def _table_of(job: TrainingJob) -> object:
    return job.settings.game_rules(), job.settings.players, job.settings.seed


def _file_name(pairing: _Pairing, networks: list[bytes], matches: int) -> str:
    """A hash of all that decides the result."""
    a, b = pairing
    digest = hashlib.sha256(repr((_KEPT_VERSION, matches, a.condition, b and b.condition)).encode())
    if "declared" in (policies := [job.settings.evaluated_policy for job in pairing if job]):
        digest.update(repr(policies).encode())
    for network in networks:
        digest.update(network)
    return f"{digest.hexdigest()[:24]}.json"


def _agent_name(job: TrainingJob, weights: bytes, file: Path) -> str:
    file.write_bytes(weights)
    return name_for_weights(str(file), job.settings, job.settings.evaluated_policy)


def _meet(unit: tuple[_Pairing, list[bytes]], matches: int) -> list[CrossPlayResult]:
    """The weights come along, since this machine may not have the run folders."""
    (a, b), networks = unit
    with TemporaryDirectory(prefix="casino-") as scratch:
        agents = {
            "a": _agent_name(a, networks[0], Path(scratch, "a")),
            "b": _agent_name(b, networks[1], Path(scratch, "b")) if b else "greedy",
        }
        played = evaluate(
            agents,
            matches=matches,
            rules=a.settings.game_rules(),
            players=a.settings.players,
            seed=_FIRST_SEED + a.settings.seed % 1000,
        )
    seed, there, back = a.settings.seed, played.pair("a", "b"), played.pair("b", "a")
    assert there.margin is not None, "no match is forfeited, so every one has rounds"
    assert back.margin is not None
    results = [
        CrossPlayResult(a.condition, b.condition if b else None, seed, there.win_rate, there.margin)
    ]
    if b:
        results.append(CrossPlayResult(b.condition, a.condition, seed, back.win_rate, back.margin))
    return results
