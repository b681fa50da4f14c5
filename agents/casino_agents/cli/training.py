"""The commands that train: `train`, `exploit` and `experiment`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

from rich.console import Console

from casino_agents.algorithms import ALGORITHMS
from casino_agents.cli.flags import (
    RULES_HEADING,
    Command,
    FlagParser,
    GameCommand,
    UnknownFlagError,
    flag_of,
    name_of,
    output_to_stderr,
)
from casino_agents.common.process import torchrun_launch
from casino_agents.common.settings import RULE_OPTIONS, Layer, Schema, schema_of
from casino_agents.config import FolderOptions, RunSettings
from casino_agents.exploitability.exploit import EXPLOIT_SETTINGS, find_best_response
from casino_agents.training.algorithm_loading import built_ins_with, declared_by
from casino_agents.training.flat_config import (
    PIN_SETTINGS,
    QUALIFIER,
    TRAIN_SETTINGS,
    layers_of,
    own_values,
    resumed_layers,
)
from casino_agents.training.train import prepare_run, resolve_run, run_training
from casino_env import CasinoError

_QUALIFIED_FLAG = re.compile(
    r"--(?P<no>no[-_])?algorithm[-_]settings\.(?P<name>[^=]+)(?P<value>.*)", re.DOTALL
)
_HELP = {"--help", "-h"}
# The settings that decide the algorithm: its name, or else the run to resume.
_ALGORITHM_CHOICE = {name: TRAIN_SETTINGS[name] for name in ("algorithm", "out", "resume")}


@dataclass(frozen=True)
class TrainCommand(Command):
    """Train a network. With no flags: two minutes of PPO in self-play, then a cross-table."""

    settings: RunSettings
    folder: FolderOptions

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        launch = torchrun_launch()
        if launch and launch.worker:
            words = []  # it gets its settings, and the files that those name, from worker 0
        elif launch:
            from casino_agents.training.workers.launch import lead

            lead(launch)  # at once, so that the others end after --help too
            words = ["--workers", str(launch.workers), *words]
        settings, folder = resolve_run(_read_layers(program, cls, TRAIN_SETTINGS, words))
        if launch and not launch.worker and settings.workers != launch.workers:
            raise CasinoError(f"torchrun started {launch.workers} workers, so leave out --workers")
        return cls(settings, folder)

    def run(self) -> None:
        launch = torchrun_launch()
        if launch and launch.worker:
            from casino_agents.training.workers.launch import serve

            serve(launch)
            return
        run = run_training(*prepare_run(self.settings, self.folder), progress=True)
        print(run)
        if run.results:
            Console().print(run.results)


@dataclass(frozen=True)
class ExploitCommand(Command):
    """Find a best response to a frozen agent: exactly on a small game, or by search or training."""

    positional = "agent"

    layers: list[Layer]
    """What was given, and no more: the game and the method follow from what was left out."""

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        hidden = ("opponent", "opponent_weights", "final_matches")
        flags = {name: one for name, one in EXPLOIT_SETTINGS.items() if name not in hidden}
        return cls(_read_layers(program, cls, flags | schema_of(GameCommand), words))

    def run(self) -> None:
        values = own_values(EXPLOIT_SETTINGS, self.layers)
        if not values["agent"]:
            raise CasinoError("name the agent to exploit, as in: casino exploit greedy")
        with output_to_stderr():
            found = find_best_response(values["agent"], self.layers, progress=True)
        print(found.to_json() if values["json"] else found)


@dataclass(frozen=True, kw_only=True)
class ExperimentCommand(Command):
    """Train a grid of settings and seeds, and compare them. The same command goes on later."""

    positional = "file"

    file: str = ""
    """The experiment, in TOML. docs/experiments.md has the format, and experiments/ examples."""
    out: str | None = None
    """The folder for the runs and the findings. By default runs/ and the file's name."""
    workers: int = 1
    """The processes that train and play. The results don't depend on it."""
    ray: str | None = None
    """A Ray cluster to work on instead: auto, or its head's HOST:PORT."""
    allow_changes: bool = False
    """Go on even if your code, or an agent's weights, have changed since some runs were trained.
    The findings then say so."""
    json: bool = False
    """Print one JSON object and nothing else."""

    def run(self) -> None:
        from casino_agents.experiments.experiment import experiment

        if not self.file:
            raise CasinoError("name the experiment's file, as in: casino experiment pool.toml")
        try:
            with output_to_stderr():
                findings = experiment(
                    self.file,
                    out=self.out,
                    workers=self.workers,
                    ray=self.ray,
                    allow_changes=self.allow_changes,
                )
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the same command goes on from the checkpoints") from None
        print(findings.to_json() if self.json else findings)
        if findings.failures:
            folder, cause = next(iter(findings.failures.items()))
            raise CasinoError(
                f"{len(findings.failures)} of the runs failed, first {folder}: {cause}"
            )


# The flags of a command that trains: its own, and then those of the algorithm that it names.


def _read_layers(
    program: str, command: type[Command], schema: Schema, words: list[str]
) -> list[Layer]:
    """Return the settings file, if there is one, and the flags that were given."""
    not_own = RULE_OPTIONS | PIN_SETTINGS
    own = {name: setting for name, setting in schema.items() if name not in not_own}
    sections = {"flags": own, RULES_HEADING: RULE_OPTIONS}
    own_parser = FlagParser(program, command, sections)
    algorithm = _chosen_algorithm(program, words)
    if algorithm in ALGORITHMS and not _needs_the_algorithms_flags(own_parser, words):
        return layers_of(*own_parser.read(words))

    # A user's file may print as it is imported, and standard output may be meant for JSON.
    with nullcontext() if algorithm in ALGORITHMS else output_to_stderr():
        declared = declared_by(algorithm)
    # A setting whose short flag is taken has only its qualified one.
    taken = [name for name in declared if name in {"help", *schema} or own_parser.setting_of(name)]
    keys = {name: QUALIFIER + name if name in taken else name for name in declared}
    sections["flags of the algorithm"] = {keys[name]: declared[name] for name in declared}
    if algorithm != TRAIN_SETTINGS["algorithm"].default:
        program += f" --algorithm {algorithm}"  # an error advises asking this for its --help
    given = {name_of(word) for word in words if word.startswith("--") and word not in _HELP}
    with _explaining_misplaced_flags(algorithm, [name for name in taken if name in given], schema):
        respelt = [_with_key_as_flag(word, algorithm, keys) for word in words]
        return layers_of(*FlagParser(program, command, sections).read(respelt))


@contextmanager
def _explaining_misplaced_flags(
    algorithm: str, shared: list[str], schema: Schema
) -> Iterator[None]:
    """Explain an error that comes of giving a flag to the wrong owner.

    Args:
        algorithm: The algorithm that the command line names.
        shared: Its settings whose short flags were given, and belong to the command.
        schema: The command's own settings.
    """
    for name in shared:
        if name.startswith("no_") and name not in schema:  # --no-resume would pass unnoticed
            raise CasinoError(_whose_flag(name))
    try:
        yield
    except CasinoError as error:
        if isinstance(error, UnknownFlagError):
            _refuse_flag_of_other_algorithm(error.name.removeprefix("no_"), algorithm)
        if not shared:
            raise
        raise CasinoError(f"{error}. {_whose_flag(shared[0])}") from None


def _chosen_algorithm(program: str, words: list[str]) -> Any:
    """Return the algorithm that a flag names, or else the settings file, or the run to resume."""
    parser = FlagParser(program, Command, {"flags": _ALGORITHM_CHOICE})
    others = [word for word in words if word not in _HELP]
    layers = layers_of(*parser.read(others, partly=True))
    return own_values(_ALGORITHM_CHOICE, [*resumed_layers(_ALGORITHM_CHOICE, layers), *layers])[
        "algorithm"
    ]


def _needs_the_algorithms_flags(parser: FlagParser, words: list[str]) -> bool:
    """Return whether to import the algorithm, and so torch, which `exploit` may not need."""
    if _HELP.intersection(words):
        return find_spec("torch") is not None
    return not all(parser.setting_of(word) for word in words if word.startswith("--"))


def _with_key_as_flag(word: str, algorithm: str, keys: Mapping[str, str]) -> str:
    """Respell `--algorithm-settings.NAME` as the flag of `keys[NAME]`, which the parser has."""
    found = _QUALIFIED_FLAG.fullmatch(word)
    if not found:
        return word
    name = found["name"].replace("-", "_")
    if name not in keys:
        _refuse_flag_of_other_algorithm(name, algorithm)
        raise CasinoError(f"{algorithm} has no setting {name!r}; it has {', '.join(keys)}")
    negation = "no_" if found["no"] else ""
    return flag_of(negation + keys[name]) + found["value"]


def _whose_flag(name: str) -> str:
    return f"{flag_of(name)} is the run's own, and the algorithm's is --algorithm-settings.{name}"


def _refuse_flag_of_other_algorithm(name: str, algorithm: str) -> None:
    others = built_ins_with(name)
    if others and algorithm not in others:
        owners = " and ".join(others)
        raise CasinoError(f"{flag_of(name)} is a flag of {owners}, and not of {algorithm}")
