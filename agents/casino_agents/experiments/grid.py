"""`experiment`: from one file to trained runs and their comparison."""

from pathlib import Path

from rich.console import Console

from casino_agents.arena.executors import check_workers
from casino_agents.arena.sheet import printable
from casino_agents.experiments.cross_play import cross_play
from casino_agents.experiments.findings import Findings, check_folder
from casino_agents.experiments.jobs import is_finished, train_all
from casino_agents.experiments.plan import read_plan
from casino_agents.extras import require_extra
from casino_agents.ppo.run import RUNS, Run
from casino_env.files import FilePath, as_path


def experiment(
    file: FilePath, *, out: FilePath | None = None, workers: int = 1, progress: bool = True
) -> Findings:
    """Train every condition of an experiment file with every seed. See docs/experiments.md.

    Finished runs are skipped, and unfinished ones resumed. A run that fails is listed in the
    result's `failures`, and the others go on.

    Args:
        out: The folder for the runs and the findings. By default runs/ and the file's name.
        workers: The processes that train and play. The results don't depend on it.
        progress: Report each run on standard error as it ends.
    """
    plan, workers = read_plan(file), check_workers(workers)
    require_extra("torch", "train")
    folder = RUNS / Path(file).stem if out is None else as_path(out, "folder")
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    jobs, failures = plan.jobs(folder), {}
    waiting = [job for job in jobs if not is_finished(job)]
    console = Console(stderr=True, quiet=not progress, markup=False, highlight=False, emoji=False)
    console.print(printable(f"{folder}: {len(waiting)} of {len(jobs)} runs to train"))
    for number, (job, failure) in enumerate(train_all(waiting, workers), 1):
        if failure is not None:
            failures[str(job.folder)] = failure
        news = Run(job.folder) if failure is None else f"{job.folder} failed: {failure}"
        console.print(printable(f"{number}/{len(waiting)} {news}"), soft_wrap=True)
    done = [job for job in jobs if str(job.folder) not in failures]
    runs = {
        name: [Run(job.folder) for job in done if job.condition == name] for name in plan.conditions
    }
    findings = Findings(folder, runs, cross_play(done, plan.matches, folder, workers), failures)
    findings.write()
    return findings
