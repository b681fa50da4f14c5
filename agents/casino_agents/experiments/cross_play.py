"""Playing an experiment's networks against each other and against its yardsticks, seed by seed."""

import hashlib
import json
import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from casino_agents.arena.entrants import enter_one
from casino_agents.arena.identity import facts_of
from casino_agents.arena.tournament import evaluate
from casino_agents.experiments.jobs import TrainingJob
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.parallel.base import Executor
from casino_agents.players.naming import pinned
from casino_agents.training.run import name_for_side
from casino_env.lowlevel import write_atomically

USUAL_YARDSTICK = "greedy"

_KEPT_VERSION = 1
_FIRST_SEED = 2  # runs' own tables and curves have the shuffles of seeds 0 and 1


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
    known_by = cache(lambda name, pins: facts_of(enter_one(name, pins)))
    files, found, waiting = [], {}, {}
    for pairing in pairings:
        networks = [weights[job] for job in pairing.jobs]
        others = {
            name: known_by(name, jobs[0].settings.pinned_agents) for name in _others_in(pairing)
        }
        may_have_changed = any(has_users_code for _, has_users_code in others.values())
        files.append(file := kept / _file_name(pairing, networks, list(others.items()), matches))
        if not may_have_changed and (results := _kept(file, pairing)):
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


def _meet(unit: tuple[_Pairing, list[bytes]], matches: int) -> list[CrossPlayResult]:
    """The weights come along, since this machine may not have the run folders."""
    pairing, networks = unit
    settings = pairing.jobs[0].settings
    agents = {"a": "", "b": pinned(pairing.yardstick, settings.pinned_agents)}
    with TemporaryDirectory(prefix="casino-") as scratch:
        for label, job, weights in zip("ab", pairing.jobs, networks, strict=False):
            (file := Path(scratch, label)).write_bytes(weights)
            agents[label] = name_for_side(str(file), job.settings)
        played = evaluate(
            agents,
            matches=matches,
            rules=settings.game_rules(),
            players=settings.players,
            seed=_FIRST_SEED + settings.seed % 1000,
        )
    results = []
    for (a, b), labels in zip(pairing.sides, ("ab", "ba"), strict=False):
        pair = played.pair(*labels)
        assert pair.margin is not None, "no match is forfeited, so every one has rounds"
        figures = settings.seed, pair.win_rate, pair.margin, pairing.yardstick
        results.append(CrossPlayResult(a, b, *figures))
    return results
