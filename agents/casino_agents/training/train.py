"""`train`: from settings to a finished run folder."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casino_agents.arena.entrants import Conditions, enter
from casino_agents.arena.results import Results
from casino_agents.arena.tournament import round_robin
from casino_agents.common import require_extra
from casino_agents.common.fingerprints import warn_of_adoption
from casino_agents.common.process import Launch, torch_threads
from casino_agents.common.versions import newest_pins, warn_of_first_defaults
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.training import dependencies
from casino_agents.training.config import (
    TrainRequest,
    TrainSettings,
    check_training_memory,
    checked,
    out_of_memory_in_one_line,
    values_of,
)
from casino_agents.training.curve import yardsticks_of
from casino_agents.training.dependencies import CHECKPOINT_FILE, START
from casino_agents.training.flat_config import as_changes, resolve_request
from casino_agents.training.run import (
    Run,
    as_meant_by,
    check_folder,
    claimed,
    latest_folder,
    new_folder,
    pins_of,
    side_spec,
    write_closing_table,
)
from casino_env import CasinoError
from casino_env.files import FilePath, as_path

if TYPE_CHECKING:
    from casino_agents.training.loop import Loop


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
    for module in ("torch", "tensorboard"):
        require_extra(module, "train")
    launch = None
    if settings.workers > 1:
        from casino_agents.training.workers.launch import join_torchrun

        launch = join_torchrun(settings.workers)
    try:
        folder, settings = _place(request, settings)
        with out_of_memory_in_one_line():
            run = _learn(settings, folder, request, progress, launch)
    except OSError as error:
        raise CasinoError(f"can't write the run: {error}") from error
    if settings.final_matches:
        run.results = _closing_table(run.folder, settings, progress)
        write_closing_table(run.folder, run.results.to_json())
    return run


def _place(request: TrainRequest, settings: TrainSettings) -> tuple[Path | None, TrainSettings]:
    """Return the run's folder, unless it needs a new one, and the settings with their pins."""
    folder = None if request.out is None else as_path(request.out, "run folder")
    if folder is None and request.resume and (folder := latest_folder(settings)):
        settings = as_meant_by(Run(folder).settings, settings)
    if folder:
        check_folder(folder, settings, request.resume)
    own = settings.pins._replace(agents=settings.pinned_agents or newest_pins())
    pins = pins_of([folder] if folder else []) or own
    warn_of_first_defaults(pins)
    return folder, replace(settings, pinned_agents=pins.agents, pinned_defaults=pins.defaults)


def _closing_table(folder: Path, settings: TrainSettings, progress: bool) -> Results:
    label = f"./{folder}" if str(folder) in settings.against else str(folder)
    label += f"+{settings.partner}" if settings.partner else ""
    learner = {label: side_spec(folder, settings)}
    entrants = enter([learner, {name: name for name in settings.against}], pins=settings.pins)
    game = settings.game_rules(), settings.players
    conditions = Conditions(*game, "match", seed=0, matches=settings.final_matches)
    changes = Run(folder).changes
    return round_robin(conditions, entrants, settings.pins, changes=changes, progress=progress)


def _learn(
    settings: TrainSettings,
    folder: Path | None,
    request: TrainRequest,
    progress: bool,
    launch: Launch | None,
) -> Run:
    if folder and (folder / WEIGHTS_FILE).exists() and not (folder / CHECKPOINT_FILE).exists():
        return _finished_run(folder)
    stored = dependencies.Dependencies(present := dependencies.fingerprints_of(settings))
    if folder:
        stored = dependencies.going_on(folder, present, request.allow_changes, (START,))
        warn_of_adoption(repr(str(folder)), dependencies.to_adopt(folder, present))
    yardsticks = yardsticks_of(settings)
    check_training_memory(settings, launch.workers_on_machine if launch else settings.workers)
    from casino_agents.training.precompiling import compiling_ahead

    is_new = folder is None or not (folder / CHECKPOINT_FILE).exists()
    with (
        compiling_ahead(),
        torch_threads(settings.threads),
        _training_loop(settings, is_new) as loop,  # before there is a folder
    ):
        folder = folder or new_folder(settings)
        with (
            claimed(folder, settings, request.resume) as output,
            dependencies.noting_errors(folder, stored),
        ):
            loop.run(output, yardsticks, progress)
    return Run(folder)


def _training_loop(settings: TrainSettings, is_new: bool) -> "AbstractContextManager[Loop]":
    if settings.workers > 1:
        from casino_agents.training.workers import loop_with_workers

        return loop_with_workers(settings, is_new)
    from casino_agents.training.checkpoint import Checkpoints
    from casino_agents.training.loop import Loop
    from casino_agents.training.trainer import LocalTrainer

    trainer = LocalTrainer(settings, is_new)
    return nullcontext(Loop(trainer, Checkpoints(trainer)))


def _finished_run(folder: Path) -> Run:
    """The run in a folder whose checkpoint was deleted. Training would replace its weights."""
    if not (run := Run(folder)).summary["finished"]:
        raise CasinoError(
            f"{str(folder)!r} can't be resumed: it has no {CHECKPOINT_FILE}. To train on from its "
            "weights, begin a new run with start_from"
        )
    return run
