"""Playing an experiment's networks against each other and against greedy, seed by seed."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, repeat
from pathlib import Path
from typing import NamedTuple

from casino_agents.arena.executors import open_executor
from casino_agents.arena.tournament import evaluate
from casino_agents.experiments.plan import Job
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.ppo.run import Run
from casino_agents.storage import write_atomically

_KEPT_VERSION = 1
_FIRST_SEED = 2  # runs' own tables and curves have the deals of seeds 0 and 1


class Meeting(NamedTuple):
    """One network's result against another of the same seed, or with `b` None against greedy."""

    a: str
    b: str | None
    seed: int
    win_rate: float
    margin: float


def cross_play(jobs: Sequence[Job], matches: int, out: Path, workers: int) -> list[Meeting]:
    """Networks meet only if they were trained for the same game."""
    pairings: list[tuple[Job, Job | None]] = [(job, None) for job in jobs]
    pairings += [(a, b) for a, b in combinations(jobs, 2) if _table_of(a) == _table_of(b)]
    (kept := out / "cross-play").mkdir(exist_ok=True)
    with open_executor(workers) as executor:
        found = executor.map(_meet, pairings, repeat(matches), repeat(kept))
        return [meeting for both_ways in found for meeting in both_ways]


def _table_of(job: Job) -> object:
    return job.settings.game_rules(), job.settings.players, job.settings.seed


def _meet(pairing: tuple[Job, Job | None], matches: int, kept: Path) -> list[Meeting]:
    """The result is kept under a hash of all that decides it."""
    a, b = pairing
    runs = [Run(job.folder) for job in pairing if job]
    digest = hashlib.sha256(repr((_KEPT_VERSION, matches, a.condition, b and b.condition)).encode())
    for run in runs:
        digest.update((run.folder / WEIGHTS_FILE).read_bytes())
    file = kept / f"{digest.hexdigest()[:24]}.json"
    with suppress(OSError, ValueError, TypeError):
        return [Meeting(*fields) for fields in json.loads(file.read_bytes())]
    results = evaluate(
        {"a": runs[0].agent_name, "b": runs[1].agent_name if b else "greedy"},
        matches=matches,
        rules=a.settings.game_rules(),
        players=a.settings.players,
        seed=_FIRST_SEED + a.settings.seed % 1000,
    )
    seed, there, back = a.settings.seed, results.pair("a", "b"), results.pair("b", "a")
    meetings = [
        Meeting(a.condition, b.condition if b else None, seed, there.win_rate, there.margin)
    ]
    if b:
        meetings.append(Meeting(b.condition, a.condition, seed, back.win_rate, back.margin))
    write_atomically(file, json.dumps(meetings))
    return meetings
