"""`train`: from a user's settings to a finished run folder.

A run has three stages, which the command line, `exploit` and `experiment` share: `resolve_run` lays
the settings over one another, `prepare_run` checks the folder and builds the `TrainConfig`, and
`run_training` trains.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from casino_agents.arena.entrants import Conditions, enter
from casino_agents.arena.results import Results
from casino_agents.arena.tournament import round_robin
from casino_agents.common import require_extra
from casino_agents.common.fingerprints import warn_of_adoption
from casino_agents.common.names import newest_pins, warn_of_first_defaults
from casino_agents.common.process import torch_threads, torchrun_launch
from casino_agents.common.settings import Layer
from casino_agents.config import FolderOptions, RunSettings, TrainConfig
from casino_agents.networks.config import PlayedPolicy
from casino_agents.networks.tensor_files import WEIGHTS_FILE
from casino_agents.players.learned import game_for
from casino_agents.players.spec import make_agent
from casino_agents.training import dependencies
from casino_agents.training.algorithm_loading import belief_agent
from casino_agents.training.callback import Callback, MetricsFunction
from casino_agents.training.curve import evaluation_opponents
from casino_agents.training.dependencies import CHECKPOINT_FILE, START
from casino_agents.training.flat_config import (
    NOT_GIVEN,
    TABLE,
    TRAIN_SETTINGS,
    checked_settings,
    config_of,
    given_keywords,
    given_names,
    layers_of,
    part_of,
    resolve,
    resumed_layers,
    rules_as_settings,
)
from casino_agents.training.precompiling import compiling_ahead
from casino_agents.training.run import (
    Run,
    check_folder,
    claimed,
    latest_folder,
    new_folder,
    pins_of,
    settings_of,
    side_spec,
    with_stored_defaults,
    write_closing_table,
)
from casino_agents.training.start import with_starting_network
from casino_env import CasinoError, Rules
from casino_env.files import FilePath

if TYPE_CHECKING:
    from casino_agents.training.loop import Loop


def train(
    *,
    algorithm: str | type = NOT_GIVEN,
    seconds: float | None = NOT_GIVEN,
    steps: int | None = NOT_GIVEN,
    seed: int = NOT_GIVEN,
    rules: str | Rules = NOT_GIVEN,
    players: int = NOT_GIVEN,
    episode: Literal["round", "match"] = NOT_GIVEN,
    reward: Literal["dense", "margin", "win"] = NOT_GIVEN,
    card_bonus: float = NOT_GIVEN,
    win_bonus: float = NOT_GIVEN,
    picks: bool = NOT_GIVEN,
    face_down: bool = NOT_GIVEN,
    games: int = NOT_GIVEN,
    rollout: int = NOT_GIVEN,
    network: str | Callable[..., Any] = NOT_GIVEN,
    width: int = NOT_GIVEN,
    depth: int = NOT_GIVEN,
    scorer_width: int = NOT_GIVEN,
    scorer_depth: int = NOT_GIVEN,
    start_from: FilePath | None = NOT_GIVEN,
    averaging: float = NOT_GIVEN,
    opponent: FilePath | Sequence[FilePath] = NOT_GIVEN,
    opponent_weights: Sequence[float] = NOT_GIVEN,
    partner: FilePath | None = NOT_GIVEN,
    pool_size: int = NOT_GIVEN,
    pool_every: int = NOT_GIVEN,
    pool_weighting: Literal["uniform", "hard"] = NOT_GIVEN,
    against: FilePath | Sequence[FilePath] = NOT_GIVEN,
    evaluations: int = NOT_GIVEN,
    curve_matches: int = NOT_GIVEN,
    final_matches: int = NOT_GIVEN,
    evaluated_policy: PlayedPolicy = NOT_GIVEN,
    device: str = NOT_GIVEN,
    workers: int = NOT_GIVEN,
    worker_timeout: float = NOT_GIVEN,
    threads: int | None = NOT_GIVEN,
    precision: Literal["auto", "float32", "bfloat16"] = NOT_GIVEN,
    checkpoint_seconds: float = NOT_GIVEN,
    keep_every: int | None = NOT_GIVEN,
    out: FilePath | None = None,
    resume: bool = False,
    allow_changes: bool = NOT_GIVEN,
    config: FilePath | None = None,
    progress: bool = True,
    callback: MetricsFunction | None = None,
    **more: Any,
) -> Run:
    """Train a network, and play it against the evaluation opponents.

    The keywords are the flags of `casino train`. One that is not given has its value from `config`,
    or else from the run that is resumed, or else the default in parentheses. See docs/training.md.

    Args:
        algorithm: `ppo`, which is the default, `mmd`, `rnad`, `deep-cfr`, `dmc`, `nfsp` or `rpi`;
            `bc`, which clones the play in its `data`; `belief`, whose network predicts the hand of
            its `agent` and is no player; or your subclass of `Algorithm`, as the class or as
            `file.py:Class`.
        seconds: How long to train, not counting evaluations. 120 unless `steps` is given.
        steps: How many decisions to train on. Only a run counted in steps is reproducible.
        seed: Decides the first weights, the shuffles and all sampling (0).
        rules: A `Rules`, or the name of a preset (`classic`). A run on a data set takes the
            rules of its data, and a belief about a run those which that run learned.
        players: From 2 to 4 (2).
        episode: Whether an episode is a single `round`, which is the default, or a `match`.
        reward: The environment's reward (`dense`).
        card_bonus: The potential of each captured card, which shapes the dense reward (0.18).
        win_bonus: Added to the reward for winning the episode (0).
        picks: Whether the network chooses among the moves of one opening (True).
        face_down: Whether the piles lie face down for the learner (False).
        games: Games played at once by each worker (1024).
        rollout: Steps of every game in one update (32).
        network: `endgame`, `ranks`, `scoring`, `plain`, `gru` or `belief`; or your torch module, as
            the class, as a `partial` of it with keywords, or as `file.py:Class` (`endgame`, or on a
            smaller deck `scoring`, or face down `gru`, or for a belief `belief`).
        width: Units in each layer of a built-in network's trunk (128).
        depth: Layers in that trunk (2).
        scorer_width: Units in each layer of the scorer of actions (64).
        scorer_depth: Layers in that scorer (1).
        start_from: The first weights: a run, a snapshot, a weights file or `pretrained`. They
            decide the network and its shape, and the defaults of `picks` and `face_down`.
        averaging: Save a moving average of the weights, which keeps this share at each update (0).
        opponent: Whom each episode is against: `self`, which is the default, `pool` for past
            snapshots, any agent's name, or a list of those.
        opponent_weights: How often each opponent is sampled. By default equally often.
        partner: Under partnerships, the name of an agent to sit opposite the learner.
        pool_size: The most snapshots in the pool (8).
        pool_every: Updates between the pool's snapshots (10).
        pool_weighting: With `hard`, snapshots that beat the learner are met more often (`uniform`).
        against: The names of the evaluation opponents (`greedy` and `random`).
        evaluations: Points on the learning curve after the untrained one, or 0 for no curve (10).
        curve_matches: Matches against each evaluation opponent for each point (400).
        final_matches: Matches for each pairing of the closing cross-table, or 0 for none (2000).
        evaluated_policy: The policy that is evaluated: `declared`, the default, or `likeliest`.
        device: `cpu`, which is the default, or a GPU such as `cuda` or `mps`.
        workers: Processes that each play their own games, and average their gradients (1).
        worker_timeout: The seconds that a worker waits for another (120).
        threads: CPU threads of each worker: by default one, or with a GPU its share of the cores.
        precision: The type of the hidden layers' products in training (`auto`).
        checkpoint_seconds: Time between checkpoints (30).
        keep_every: Keep a snapshot of the weights after each so many steps.
        out: A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on.
        resume: Go on from the last checkpoint in `out`, under its settings, if it has a run.
        allow_changes: Go on even if your code, or an opponent's weights, have changed.
        config: A settings file, whose keys are these keywords.
        progress: Show a progress bar and the learning curve's points on standard error.
        callback: A function that is called after each update with its row of `Run.metrics`. At a
            new point of the learning curve the dict also has `win_rate/NAME` and `margin/NAME` for
            each evaluation opponent, and any `exploitability`. If it returns False, the run
            finishes there. If it raises, the run is saved, and `train` raises that same error.
        **more: The algorithm's own settings, such as `learning_rate=1e-3`, and any fields of
            `Rules` that differ from the preset's, such as `sweeps=True`.

    Returns:
        The finished run, whose `results` are the closing cross-table.

    Raises:
        CasinoError: If a setting is unknown, wrong or of no effect, or `out` holds something else.
        KeyboardInterrupt: After Ctrl-C, once the run has been saved.

    Example:
        >>> from casino_agents import train
        >>> quiet = dict(evaluations=0, final_matches=0, progress=False)
        >>> run = train(out="runs/a", steps=1024, games=16, opponent="greedy", clip=0.1, **quiet)
        >>> run.summary["steps"], run.settings.clip
        (1024, 0.1)
    """
    settings, folder = resolve_run(layers_of(config, given_keywords(locals())))
    checked = Callback(callback)
    return run_training(*prepare_run(settings, folder), progress=progress, callback=checked)


def resolve_run(layers: Sequence[Layer]) -> tuple[RunSettings, FolderOptions]:
    """Return the checked settings of the run that these layers ask for, and where it goes."""
    values = resolve(TRAIN_SETTINGS, layers)
    agent = belief_agent(values["algorithm"], values[TABLE])
    given = [*resumed_layers(TRAIN_SETTINGS, layers), *layers]
    if agent is not None and not any("rules" in layer.values for layer in given):
        game = game_for({agent: make_agent(agent, seed=0)}, None, 2)
        values = resolve(TRAIN_SETTINGS, [Layer(rules_as_settings(game.rules)), *layers])
    settings, options = checked_settings(values), part_of(FolderOptions, values)
    return with_run_to_resume(settings, options, given_names(layers))


def with_run_to_resume(
    settings: RunSettings, options: FolderOptions, given: Container[str]
) -> tuple[RunSettings, FolderOptions]:
    """If `resume` comes without `out`, put in the folder and the defaults of the latest such run.

    The settings whose names are `given` must be that run's as they stand.
    """
    with _write_errors_in_one_line():
        if options.resume and options.out is None and (folder := latest_folder(settings, given)):
            stored = Run(folder).settings
            return with_stored_defaults(stored, settings, given), replace(options, out=folder)
    return settings, options


def prepare_run(settings: RunSettings, options: FolderOptions) -> tuple[TrainConfig, FolderOptions]:
    """Check the run's folder, and build its config under the versions that the folder keeps.

    Nothing is written. If `options.out` is None, `run_training` makes a new folder.
    """
    require_extra("tensorboard", "train")
    if settings.workers > 1:
        from casino_agents.training.workers.launch import join_torchrun

        join_torchrun(settings.workers)  # under torchrun, only the first worker returns
    folder = options.out
    if folder:
        with _write_errors_in_one_line():
            check_folder(folder, settings, options.resume)
    own_pins = settings.pins._replace(agents=settings.pinned_agents or newest_pins())
    folders = [folder] if folder else []
    pins = pins_of(folders) or own_pins
    warn_of_first_defaults(pins)
    settings = with_starting_network(settings.replace(**pins.as_dict()), settings_of(folders))
    return config_of(settings), options


def run_training(
    config: TrainConfig, options: FolderOptions, *, progress: bool, callback: Callback | None = None
) -> Run:
    """Train to the end, from the folder's checkpoint if it has one, and play the cross-table."""
    folder, callback = options.out, callback or Callback()
    with _write_errors_in_one_line():
        # A run whose checkpoint was deleted must not be trained over.
        if folder and (folder / WEIGHTS_FILE).exists() and not (folder / CHECKPOINT_FILE).exists():
            run = Run(folder)
            if not run.summary["finished"]:
                raise CasinoError(
                    f"{str(folder)!r} can't be resumed: it has no {CHECKPOINT_FILE}. To train on "
                    "from its weights, begin a new run with start_from"
                )
        else:
            run = Run(_set_up_and_train(config, options, callback, progress))
    if callback.error is not None:
        raise callback.error
    if config.evaluation.final_matches and not config.belief_agent:
        run.results = _closing_table(run, config, progress)
        write_closing_table(run.folder, run.results.to_json())
    return run


def _set_up_and_train(
    config: TrainConfig, options: FolderOptions, callback: Callback, progress: bool
) -> Path:
    """Set the run up, so that any fault shows before there is a folder, and then run its loop."""
    from casino_agents.training.guards import check_training_memory, out_of_memory_in_one_line

    folder, hardware = options.out, config.hardware
    fingerprints = dependencies.fingerprints_of(config)
    to_store = dependencies.Dependencies(fingerprints)
    if folder:
        to_store = dependencies.going_on(folder, fingerprints, options.allow_changes, (START,))
        warn_of_adoption(repr(str(folder)), dependencies.to_adopt(folder, fingerprints))
    opponents = evaluation_opponents(config)
    launch = torchrun_launch() if hardware.workers > 1 else None
    check_training_memory(config, launch.workers_on_machine if launch else hardware.workers)
    is_new = folder is None or not (folder / CHECKPOINT_FILE).exists()
    with (
        out_of_memory_in_one_line(),
        compiling_ahead(),
        torch_threads(config.settings.torch_threads),
        _training_loop(config, is_new) as loop,
    ):
        folder = folder or new_folder(config.settings)
        with (
            claimed(folder, config.settings, options.resume) as output,
            dependencies.recording_errors(folder, to_store),
        ):
            loop.run(output, opponents, callback, progress)
    return folder


def _training_loop(config: TrainConfig, is_new: bool) -> "AbstractContextManager[Loop]":
    """Return a context that gives the run's loop, and in which any other workers are alive."""
    if config.hardware.workers > 1:
        from casino_agents.training.workers import loop_with_workers

        return loop_with_workers(config, is_new)
    # These load torch. `exploit` imports this module, and its search must work without torch.
    from casino_agents.training.checkpoint import Checkpoints
    from casino_agents.training.loop import Loop
    from casino_agents.training.trainer import LocalTrainer

    trainer = LocalTrainer(config, is_new)
    return nullcontext(Loop(trainer, Checkpoints(trainer)))


def _closing_table(run: Run, config: TrainConfig, progress: bool) -> Results:
    """Play the round robin of the run's weights and its evaluation opponents."""
    opponents = {spec.label: spec for spec in config.evaluation.against}
    partner = config.opponents.partner
    label = f"./{run.folder}" if str(run.folder) in opponents else str(run.folder)
    if partner:
        label += f"+{partner.label}"
    entrants = enter([{label: side_spec(run.folder, config.settings, partner)}, opponents])
    game, matches = config.game, config.evaluation.final_matches
    conditions = Conditions(game.rules, game.players, "match", seed=0, matches=matches)
    pins = config.settings.pins
    return round_robin(conditions, entrants, pins, changes=run.changes, progress=progress)


@contextmanager
def _write_errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CasinoError(f"can't write the run: {error}") from error
