"""`experiment`: from one file to trained runs and their comparison."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from casino_agents.arena.entrants import enter_one
from casino_agents.common.extras import require_extra
from casino_agents.common.storage import sole_writer
from casino_agents.common.table import printable
from casino_agents.experiments.cross_play import cross_play
from casino_agents.experiments.findings import Findings, check_folder
from casino_agents.experiments.jobs import TrainingJob
from casino_agents.experiments.plan import Plan, read_plan
from casino_agents.parallel.base import Failure
from casino_agents.parallel.bundle import FileBundle
from casino_agents.parallel.executors import check_workers, open_executor
from casino_agents.players.composite import is_quick
from casino_agents.players.contracts import require_can_play
from casino_agents.players.naming import as_sent
from casino_agents.training import travel
from casino_agents.training.run import RUNS, Run, pins_of
from casino_agents.training.settings import TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import FilePath, as_path


def experiment(
    file: FilePath,
    *,
    out: FilePath | None = None,
    workers: int = 1,
    ray: str | None = None,
    progress: bool = True,
) -> Findings:
    """Train every condition of an experiment file with every seed. See docs/experiments.md.

    Finished runs are skipped, and unfinished ones resumed. A run that fails is listed in the
    result's `failures`, and the others go on.

    Args:
        out: The folder for the runs and the findings. By default runs/ and the file's name.
        workers: The processes that train and play. The results don't depend on it.
        ray: A Ray cluster to work on instead: "auto" or its address. See docs/clusters.md.
        progress: Report each run on standard error as it ends.
    """
    plan, workers = read_plan(file), check_workers(workers, ray)
    require_extra("torch", "train")
    stem = as_path(file, "experiment file").stem
    folder = RUNS / stem if out is None else as_path(out, "folder")
    check_folder(folder)
    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, emoji=False)
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(workers, ray, _bundle(plan) if ray else None))
        stack.enter_context(sole_writer(folder))
        jobs = _with_yardsticks(plan.against, _with_pins_of(folder, plan.jobs(folder)))
        waiting = [job for job in jobs if not job.is_finished()]
        console.print(printable(f"{folder}: {len(waiting)} of {len(jobs)} runs to train"))
        ended = stack.enter_context(closing(executor.run(waiting)))
        failures = _report(ended, len(waiting), console)
        done = [job for job in jobs if str(job.folder) not in failures]
        results = cross_play(done, plan.against, plan.matches, folder, executor)
        runs: dict[str, list[Run]] = {name: [] for name in plan.conditions}
        for job in done:
            runs[job.condition].append(Run(job.folder))
        findings = Findings(folder, runs, results, failures, plan.against, plan.baseline)
        findings.write()
    return findings


def _with_pins_of(folder: Path, jobs: list[TrainingJob]) -> list[TrainingJob]:
    """A seed or a condition that is added later meets the same agents as the first runs did."""
    pins = pins_of(sorted(folder.glob("*/seed-*")), jobs[0].settings)
    return [job._replace(settings=replace(job.settings, pinned_agents=pins)) for job in jobs]


def _with_yardsticks(against: tuple[str, ...], jobs: list[TrainingJob]) -> list[TrainingJob]:
    """Refuse any that can't play. The quick ones serve for the learning curves too."""
    entrants = [enter_one(name, jobs[0].settings.pinned_agents) for name in against]
    for game in {(job.settings.game_rules(), job.settings.players) for job in jobs}:
        for entrant in entrants:
            require_can_play(entrant.agent, *game)
    quick = tuple(entrant.label for entrant in entrants if is_quick(entrant.agent))
    if set(quick) <= set(usual := TrainSettings.against):
        return jobs
    return [
        job._replace(settings=replace(job.settings, against=quick))
        if job.settings.against == usual
        else job
        for job in jobs
    ]


def _report(
    ended: Iterable[tuple[TrainingJob, Failure]], total: int, console: Console
) -> dict[str, str]:
    """Tell of each run as it ends, and return the failures by folder."""
    failures = {}
    for number, (job, failure) in enumerate(ended, 1):
        if failure is not None:
            failures[str(job.folder)] = failure
        news = Run(job.folder) if failure is None else f"{job.folder} failed: {failure}"
        console.print(printable(f"{number}/{total} {news}"), soft_wrap=True)
    return failures


def _bundle(plan: Plan) -> FileBundle:
    runs = [replace(one, against=one.against + plan.against) for one in plan.conditions.values()]
    for settings in runs:
        for name in travel.names_in(settings):
            # A run keeps these names in its files, so they must hold on every machine.
            if (moved := as_sent(name)) != name:
                raise CasinoError(f"on a cluster, paths must be relative: {moved!r}, not {name!r}")
    return travel.bundle_for(runs)
