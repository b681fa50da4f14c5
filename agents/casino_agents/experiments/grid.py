"""`experiment`: from one file to trained runs and their comparison."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from casino_agents.arena.executors import check_workers, join_cluster, open_executor
from casino_agents.arena.luggage import Luggage, pack, with_relative_paths
from casino_agents.arena.sheet import printable
from casino_agents.experiments.cross_play import cross_play
from casino_agents.experiments.findings import Findings, check_folder
from casino_agents.experiments.jobs import Failure, is_finished, train_all
from casino_agents.experiments.plan import Job, Plan, read_plan
from casino_agents.extras import require_extra
from casino_agents.ppo.run import RUNS, Run, pins_of
from casino_agents.ppo.settings import POOL, SELF
from casino_agents.storage import sole_writer
from casino_env.errors import CasinoError
from casino_env.files import FilePath, as_path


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
        cluster = stack.enter_context(join_cluster(ray, _luggage(plan))) if ray else None
        stack.enter_context(sole_writer(folder))
        jobs = _with_pins_of(folder, plan.jobs(folder))
        waiting = [job for job in jobs if not is_finished(job)]
        console.print(printable(f"{folder}: {len(waiting)} of {len(jobs)} runs to train"))
        if cluster:
            from casino_agents.experiments.remote_jobs import train_on

            ended = train_on(cluster, waiting)
        else:
            ended = stack.enter_context(closing(train_all(waiting, workers)))
        failures = _report(ended, len(waiting), console)
        done = [job for job in jobs if str(job.folder) not in failures]
        executor = cluster or stack.enter_context(open_executor(workers))
        meetings = cross_play(done, plan.matches, folder, executor)
        runs: dict[str, list[Run]] = {name: [] for name in plan.conditions}
        for job in done:
            runs[job.condition].append(Run(job.folder))
        findings = Findings(folder, runs, meetings, failures)
        findings.write()
    return findings


def _with_pins_of(folder: Path, jobs: list[Job]) -> list[Job]:
    """A seed or a condition that is added later meets the same agents as the first runs did."""
    pins = pins_of(sorted(folder.glob("*/seed-*")), jobs[0].settings)
    return [job._replace(settings=replace(job.settings, pinned_agents=pins)) for job in jobs]


def _report(ended: Iterable[tuple[Job, Failure]], total: int, console: Console) -> dict[str, str]:
    """Tell of each run as it ends, and return the failures by folder."""
    failures = {}
    for number, (job, failure) in enumerate(ended, 1):
        if failure is not None:
            failures[str(job.folder)] = failure
        news = Run(job.folder) if failure is None else f"{job.folder} failed: {failure}"
        console.print(printable(f"{number}/{total} {news}"), soft_wrap=True)
    return failures


def _luggage(plan: Plan) -> Luggage:
    names = [
        name
        for settings in plan.conditions.values()
        for name in (settings.network, settings.start_from, *settings.opponent)
        if name and name not in (SELF, POOL)
    ]
    for name in names:
        # A run keeps these names in its files, so they must hold on every machine.
        if (relative := with_relative_paths(name)) != name:
            raise CasinoError(f"on a cluster, paths must be relative: {relative!r}, not {name!r}")
    return pack(names)
