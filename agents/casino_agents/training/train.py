"""`train`: from settings to a finished run folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from casino_agents.arena.results import RESULTS_FILE
from casino_agents.arena.tournament import evaluate
from casino_agents.common.extras import require_extra
from casino_agents.common.threads import torch_threads
from casino_agents.distributed.launch import Launch, torchrun_launch
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.naming import pinned
from casino_agents.training.checks import checked
from casino_agents.training.curve import yardsticks_of
from casino_agents.training.memory import check_training_memory, out_of_memory_in_one_line
from casino_agents.training.request import as_changes, resolve_request
from casino_agents.training.run import (
    CHECKPOINT_FILE,
    Run,
    folder_as_name,
    name_for_side,
    pins_of,
)
from casino_agents.training.settings import TrainRequest, TrainSettings, values_of
from casino_env import CasinoError
from casino_env.lowlevel import FilePath, as_path, write_atomically


def train(
    *,
    out: FilePath | None = None,
    resume: bool = False,
    config: FilePath | None = None,
    progress: bool = True,
    **changes: Any,
) -> Run:
    """Train a network, and play it against its yardsticks. See docs/training.md.

    Args:
        out: A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on.
        resume: Go on from the last checkpoint in `out`, under its settings, if it has a run.
        config: A settings file, which may also give `out`, or turn `resume` on.
        progress: Show a progress bar and the learning curve's points on standard error.
        changes: Any flags of `casino train`, such as `seconds=30, opponent="greedy"`. They take
            precedence over `config`. `rules` may be a `Rules`, and `algorithm` and `network`
            classes.
    """
    request = resolve_request(TrainRequest(), config, as_changes(out, resume, changes))
    settings = checked(TrainSettings(**values_of(request)))
    launch = _join_torchrun(settings.workers)
    folder = None if request.out is None else as_path(request.out, "run folder")
    try:
        with out_of_memory_in_one_line():
            run = _learn(settings, folder, request.resume, progress, launch)
    except OSError as error:
        raise CasinoError(f"can't write the run: {error}") from error
    if settings.final_matches:
        settings = replace(settings, pinned_agents=pins_of([run.folder], settings))
        label = f"./{run.folder}" if str(run.folder) in settings.against else str(run.folder)
        label += f"+{settings.partner}" if settings.partner else ""
        run.results = evaluate(
            {label: name_for_side(folder_as_name(run.folder), settings)},
            {name: pinned(name, settings.pinned_agents) for name in settings.against},
            matches=settings.final_matches,
            rules=settings.game_rules(),
            players=settings.players,
            progress=progress,
        )
        write_atomically(run.folder / RESULTS_FILE, run.results.to_json())
    return run


def _join_torchrun(workers: int) -> Launch | None:
    """Under torchrun, only the first worker returns. Runs of one worker take no notice of it."""
    if workers == 1 or (launch := torchrun_launch()) is None:
        return None
    if workers != launch.workers:
        raise CasinoError(f"the run has {workers} workers, and torchrun started {launch.workers}")
    from casino_agents.distributed import torchrun

    if launch.worker:
        torchrun.serve(launch)
        raise SystemExit
    torchrun.lead(launch)
    return launch


def _learn(
    settings: TrainSettings,
    folder: Path | None,
    resume: bool,
    progress: bool,
    launch: Launch | None,
) -> Run:
    for module in ("torch", "tensorboard"):
        require_extra(module, "train")
    from casino_agents.training import folders

    if folder is None and resume:
        folder = folders.latest_folder(settings)
    if folder:
        folders.check_folder(folder, settings, resume)
        if (folder / WEIGHTS_FILE).exists() and not (folder / CHECKPOINT_FILE).exists():
            return _finished_run(folder)
    settings = replace(settings, pinned_agents=pins_of([folder] if folder else [], settings))
    yardsticks = yardsticks_of(settings)
    check_training_memory(settings, launch.workers_on_machine if launch else settings.workers)
    from casino_agents.training import workers
    from casino_agents.training.loop import Loop
    from casino_agents.training.precompiling import compiling_ahead

    is_new = folder is None or not (folder / CHECKPOINT_FILE).exists()
    with (
        compiling_ahead(),
        torch_threads(settings.threads),
        workers.started(settings, is_new) as group,
    ):
        trainer, checkpoints = workers.set_up(settings, is_new, group)  # before there is a folder
        folder = folder or folders.new_folder(settings)
        with folders.claimed(folder, settings, resume):
            Loop(trainer, checkpoints, yardsticks, folder, progress).run()
    return Run(folder)


def _finished_run(folder: Path) -> Run:
    """The run in a folder whose checkpoint was deleted. Training would replace its weights."""
    if not (run := Run(folder)).summary["finished"]:
        raise CasinoError(
            f"{str(folder)!r} can't be resumed: it has no {CHECKPOINT_FILE}. To train on from its "
            "weights, begin a new run with start_from"
        )
    return run
