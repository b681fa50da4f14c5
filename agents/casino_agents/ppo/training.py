"""`train`: from settings to a finished run folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from casino_agents.arena.tournament import evaluate
from casino_agents.extras import require_extra
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.ppo.checks import checked
from casino_agents.ppo.curve import BASELINES
from casino_agents.ppo.memory import check_training_memory, out_of_memory_in_one_line
from casino_agents.ppo.run import CHECKPOINT_FILE, RESULTS_FILE, Run, pins_of
from casino_agents.ppo.settings import TrainRequest, TrainSettings
from casino_agents.rule_settings import rule_flags
from casino_agents.settings_file import resolve_settings
from casino_agents.storage import write_atomically
from casino_env.errors import CasinoError, require_flag
from casino_env.files import FilePath, as_path
from casino_env.rules.options import Rules


def train(
    *,
    out: FilePath | None = None,
    resume: bool = False,
    config: FilePath | None = None,
    progress: bool = True,
    **changes: Any,
) -> Run:
    """Train a network with PPO, and play it against greedy and random. See docs/training.md.

    Args:
        out: A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on.
        resume: Go on from the last checkpoint in `out`, under its settings, if it has a run.
        config: A settings file, which may also give `out`, or turn `resume` on.
        progress: Show a progress bar and the learning curve's points on standard error.
        changes: Any flags of `casino train`, such as `seconds=30, opponent="greedy"`. They take
            precedence over `config`. `rules` may be a `Rules`, and `network` a class.
    """
    request = resolve_settings(TrainRequest(), config, as_changes(out, resume, changes))
    settings = checked(request.run_settings())
    folder = None if request.out is None else as_path(request.out, "run folder")
    try:
        with out_of_memory_in_one_line():
            run = _learn(settings, folder, request.resume, progress)
    except OSError as error:
        raise CasinoError(f"can't write the run: {error}") from error
    if settings.final_matches:
        label = f"./{run.folder}" if str(run.folder) in BASELINES else str(run.folder)
        run.results = evaluate(
            {label: run.agent_name} | {name: name for name in BASELINES},
            matches=settings.final_matches,
            rules=settings.game_rules(),
            players=settings.players,
            progress=progress,
        )
        write_atomically(run.folder / RESULTS_FILE, run.results.to_json())
    return run


def as_changes(out: FilePath | None, resume: bool, changes: dict[str, Any]) -> dict[str, Any]:
    """Python's arguments as a settings file would spell them. Defaults leave the file its say."""
    require_flag("resume", resume)
    if out is not None:
        changes = changes | {"out": as_path(out, "run folder")}
    if resume:
        changes = changes | {"resume": True}
    if isinstance(rules := changes.get("rules"), Rules):
        preset, options = rules.as_preset()
        changes = dict.fromkeys(rule_flags()) | options | changes | {"rules": preset}
    if isinstance(network := changes.get("network"), type):
        changes = changes | {"network": f"{network.__module__}:{network.__qualname__}"}
    return changes


def _learn(settings: TrainSettings, folder: Path | None, resume: bool, progress: bool) -> Run:
    for module in ("torch", "tensorboard"):
        require_extra(module, "train")
    from casino_agents.ppo import folders

    if folder is None and resume:
        folder = folders.latest_folder(settings)
    if folder:
        folders.check_folder(folder, settings, resume)
        if (folder / WEIGHTS_FILE).exists() and not (folder / CHECKPOINT_FILE).exists():
            return _finished_run(folder)
    settings = replace(settings, pinned_agents=pins_of([folder] if folder else [], settings))
    check_training_memory(settings)
    from casino_agents.ppo.hardware import torch_threads
    from casino_agents.ppo.learner import Learner, first_network
    from casino_agents.ppo.loop import Loop

    with torch_threads(settings.threads):
        resuming = folder is not None and (folder / CHECKPOINT_FILE).exists()
        learner = Learner(settings, first_network(settings, load=not resuming))
        folder = folder or folders.new_folder()
        with folders.claimed(folder, settings, resume):
            Loop(learner, folder, progress).run()
    return Run(folder)


def _finished_run(folder: Path) -> Run:
    """The run in a folder whose checkpoint was deleted. Training would replace its weights."""
    if not (run := Run(folder)).summary["finished"]:
        raise CasinoError(
            f"{str(folder)!r} can't be resumed: it has no {CHECKPOINT_FILE}. To train on from its "
            "weights, begin a new run with start_from"
        )
    return run
