"""`experiment`: from one file to trained runs and their comparison."""

from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from rich.console import Console

from casino_agents.arena.entrants import enter_one
from casino_agents.common.fingerprints import Fingerprints, warn_of_adoption
from casino_agents.common.names import warn_of_first_defaults
from casino_agents.common.storage import OutputFolder, output_folder
from casino_agents.common.tables import printable
from casino_agents.experiments.findings import Findings
from casino_agents.experiments.plan import Plan, read_plan
from casino_agents.experiments.runs import (
    EXPERIMENT_FOLDER,
    TrainingJob,
    cross_play,
    require_same_experiment,
    run_folders_in,
    sources_in,
    stored_path_of,
)
from casino_agents.parallel import check_workers, open_executor
from casino_agents.parallel.bundle import FileBundle
from casino_agents.parallel.local import Failure
from casino_agents.players.base import is_quick, require_can_play
from casino_agents.training import dependencies
from casino_agents.training.flat_config import RUN_SETTINGS, config_of
from casino_agents.training.run import RUNS, Run, pins_of
from casino_env import CasinoError
from casino_env.errors import require_flag
from casino_env.files import FilePath, as_path


def experiment(
    file: FilePath,
    *,
    out: FilePath | None = None,
    workers: int = 1,
    ray: str | None = None,
    allow_changes: bool = False,
    progress: bool = True,
) -> Findings:
    """Train every condition of an experiment file with every seed, and compare the conditions.

    Finished runs are skipped, and unfinished ones resumed. A run that fails is listed in the
    result's `failures`, and the others go on.

    Args:
        file: The experiment, in TOML. docs/experiments.md has the format.
        out: The folder for the runs and the findings. By default runs/ and the file's name.
        workers: The processes that train and play. The results don't depend on it.
        ray: A Ray cluster to work on instead: "auto" or its address. See docs/clusters.md.
        allow_changes: Go on even if the code or the weights that the runs depend on have changed
            since some were trained. The findings then say so.
        progress: Report each run on standard error as it ends.

    Returns:
        The findings, with `summary`, `by_seed`, `differences`, `cross_play`, `runs` and `failures`.

    Raises:
        CasinoError: If the file is wrong, or the folder holds something else. Nothing is trained.

    Example:
        >>> from pathlib import Path
        >>> from casino_agents import experiment
        >>> _ = Path("clip.toml").write_text('''
        ... seeds = [0]
        ... matches = 2
        ... settings = {steps = 512, games = 16, evaluations = 0}
        ... grid = {clip = [0.1, 0.3]}
        ... ''')
        >>> findings = experiment("clip.toml", progress=False)
        >>> [row["condition"] for row in findings.summary]
        ['clip=0.1', 'clip=0.3']
    """
    require_flag("allow_changes", allow_changes)
    path = as_path(file, "experiment file")
    folder = RUNS / path.stem if out is None else as_path(out, "folder")
    OutputFolder(folder, EXPERIMENT_FOLDER)  # so that a refusal comes before any worker starts
    plan = read_plan(file, pins_of(run_folders_in(folder))).with_starting_networks(folder)
    workers = check_workers(workers, ray)
    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, emoji=False)
    with ExitStack() as stack:
        executor = stack.enter_context(
            open_executor(workers, ray, _bundle_for_cluster(plan) if ray else None)
        )
        output = stack.enter_context(output_folder(folder, EXPERIMENT_FOLDER))
        jobs = _with_evaluation_opponents(plan.against, plan.jobs(folder))
        if out is None:
            require_same_experiment(folder, path, jobs)
        warn_of_first_defaults(jobs[0].settings.pins)
        waiting = _left_to_train(folder, jobs, allow_changes)
        console.print(printable(f"{folder}: {len(waiting)} of {len(jobs)} runs to train"))
        ended = stack.enter_context(closing(executor.run(waiting)))
        failures = _report_runs(ended, len(waiting), console)
        done = [job for job in jobs if str(job.folder) not in failures]
        results = cross_play(done, plan.against, plan.matches, folder, executor)
        runs: dict[str, list[Run]] = {name: [] for name in plan.conditions}
        for job in done:
            runs[job.condition].append(Run(job.folder))
        source = stored_path_of(path)
        findings = Findings(folder, runs, results, failures, plan.against, plan.baseline, source)
        findings.write(output)
    return findings


def _left_to_train(folder: Path, jobs: list[TrainingJob], allow_changes: bool) -> list[TrainingJob]:
    """Return the unfinished jobs. Refuse a stored run whose code or agents have changed since."""
    waiting = [job for job in jobs if not job.is_finished()]
    present: dict[str, Fingerprints] = {}
    for job in {job.condition: job for job in jobs}.values():
        with suppress(CasinoError):  # a run that needs what is missing fails with this same cause
            present[job.condition] = dependencies.fingerprints_of(config_of(job.settings))
    # With nothing left to train, the first weights and the curves' opponents no longer matter.
    set_aside = () if waiting else (dependencies.START, dependencies.EVALUATION_OPPONENT)
    kept = [job for job in jobs if job.condition in present and job.has_results()]
    adopted = [
        one for job in kept for one in dependencies.to_adopt(job.folder, present[job.condition])
    ]
    updated = [
        dependencies.going_on(job.folder, present[job.condition], allow_changes, set_aside)
        for job in kept
    ]
    warn_of_adoption(repr(str(folder)), dict.fromkeys(adopted))
    # Nothing is saved until every run has passed.
    for job, stored in zip(kept, updated, strict=True):
        if stored != dependencies.stored_in(job.folder):
            stored.save(job.folder)
    sources = {condition: sources_in(own) for condition, own in present.items()}
    return [
        job._replace(sources=sources.get(job.condition), allow_changes=allow_changes)
        for job in waiting
    ]


def _with_evaluation_opponents(
    against: tuple[str, ...], jobs: list[TrainingJob]
) -> list[TrainingJob]:
    """Return the jobs, set to play the experiment's quick opponents for their learning curves.

    A job that names its own keeps those. An opponent that can't play every game is refused.
    """
    entrants = [enter_one(name, jobs[0].settings.pins) for name in against]
    for game in {(job.settings.game_rules(), job.settings.players) for job in jobs}:
        for entrant in entrants:
            require_can_play(entrant.agent, *game)
    quick = tuple(str(entrant.spec) for entrant in entrants if is_quick(entrant.agent))
    usual = RUN_SETTINGS["against"].default
    if set(quick) <= set(usual):
        return jobs
    return [
        job._replace(settings=job.settings.replace(against=quick))
        if job.settings.against == usual
        else job
        for job in jobs
    ]


def _report_runs(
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


def _bundle_for_cluster(plan: Plan) -> FileBundle:
    """Return the user's files that a cluster needs, and refuse paths that wouldn't hold there."""
    runs = [one.replace(against=one.against + plan.against) for one in plan.conditions.values()]
    for settings in runs:
        for name in dependencies.names_in(settings):
            # A run keeps these names in its files, so they must hold on every machine.
            sent = dependencies.as_sent(name)
            if sent != name:
                raise CasinoError(f"on a cluster, paths must be relative: {sent!r}, not {name!r}")
    return dependencies.bundle_for(runs)
