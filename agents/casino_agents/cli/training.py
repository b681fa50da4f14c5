"""The commands that train: `train`, `exploit` and `experiment`."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, fields
from typing import Annotated, Any, NamedTuple, Self

import tyro

from casino_agents.cli.flags import (
    TRUTHS,
    Flags,
    UnknownFlagError,
    UsageError,
    flag_name,
    flag_of,
    output_to_stderr,
    read_flags,
)
from casino_agents.common.process import torchrun_launch
from casino_agents.common.versions import DEFAULTS_VERSION
from casino_agents.exploitability.exploit import ExploitRequest
from casino_agents.training.config import (
    BUILT_IN_ALGORITHMS,
    TABLE,
    TrainRequest,
    built_ins_with,
    declared_by,
)

# The flags of a command that trains: its own, and then those of the algorithm that it names.


_CHOOSING_FLAGS = ("algorithm", "config", "out", "resume")
_QUALIFIED = re.compile(
    r"--(?P<no>no[-_])?algorithm[-_]settings\.(?P<name>[^=]+)(?P<value>.*)", re.S
)


@dataclass(frozen=True, kw_only=True)
class TrainingFlags(Flags, TrainRequest):
    pinned_agents: tyro.conf.Suppress[tuple[str, ...]] = ()
    pinned_defaults: tyro.conf.Suppress[int] = DEFAULTS_VERSION
    algorithm_settings: tyro.conf.Suppress[Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        config, flags = cls.given(program, words)
        from casino_agents.training.flat_config import resolve_request

        return resolve_request(cls(), config, flags)

    @classmethod
    def given(cls, program: str, words: list[str]) -> tuple[str | None, dict[str, Any]]:
        """Return the settings file and the flags, with those of the algorithm in their table."""
        algorithm = cls._algorithm(program, list(_choosing_words(words)))
        # A user's file may print as it is imported, and standard output may be meant for JSON.
        with nullcontext() if algorithm in BUILT_IN_ALGORITHMS else output_to_stderr():
            declared = declared_by(algorithm)
        own = {"config", "help", *(one.name for one in fields(cls))}
        names = {_field_for(name, own): name for name in declared}
        more = [
            (one, Annotated[kind, tyro.conf.arg(help=text)], default)
            for one, (kind, default, text) in zip(names, declared.values(), strict=True)
        ]
        given = {flag_name(word) for word in words if word.startswith("--")}
        for name in sorted(given & declared.keys() - own):
            if name.removeprefix("no_") in own:
                raise UsageError(_whose_flag(name))
        words = [_unqualified(word, algorithm, names) for word in words]
        if algorithm != cls().algorithm and "--help" not in words:
            program += f" --algorithm {algorithm}"  # which an error then advises asking for help
        try:
            config, flags = read_flags(cls, program, words, more)
        except UsageError as error:
            if isinstance(error, UnknownFlagError):
                _refuse_if_of_another(error.name.removeprefix("no_"), algorithm)
            if not (shadowed := given & own & declared.keys()):
                raise
            raise UsageError(f"{error}. {_whose_flag(min(shadowed))}") from None
        table = {names[key]: flags.pop(key) for key in names.keys() & flags.keys()}
        return config, flags | {TABLE: table}

    @classmethod
    def _algorithm(cls, program: str, words: list[str]) -> str:
        """A flag names it, or else a settings file, or else the run to resume."""
        if not words:
            return cls().algorithm
        config, flags = read_flags(cls, program, words)
        from casino_agents.training.flat_config import request_layers, run_settings_in

        return run_settings_in(cls(), request_layers(cls(), config, flags)).algorithm


def _choosing_words(words: list[str]) -> Iterator[str]:
    """Just the flags that decide the algorithm, with their values."""
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word == "--":
            return
        name = flag_name(word).removeprefix("no_")
        if word.startswith("--") and name in _CHOOSING_FLAGS:
            yield word
            is_value = following.lower() in TRUTHS if name == "resume" else following[:2] != "--"
            if is_value and "=" not in word:
                yield following


def _whose_flag(name: str) -> str:
    return f"{flag_of(name)} is the run's own, and the algorithm's is --algorithm-settings.{name}"


def _field_for(setting: str, own: Collection[str]) -> str:
    is_taken = setting in own or setting.removeprefix("no_") in own
    return f"{TABLE}_{setting}" if is_taken else setting


def _unqualified(word: str, algorithm: str, names: Mapping[str, str]) -> str:
    """`--algorithm-settings.NAME` as the flag of that setting's field. `names` are by field."""
    if not (found := _QUALIFIED.fullmatch(word)):
        return word
    name, by_name = found["name"].replace("-", "_"), {names[key]: key for key in names}
    if name not in by_name:
        _refuse_if_of_another(name, algorithm)
        raise UsageError(f"{algorithm} has no setting {name!r}; it has {', '.join(by_name)}")
    return flag_of("no_" * bool(found["no"]) + by_name[name]) + found["value"]


def _refuse_if_of_another(name: str, algorithm: str) -> None:
    if (others := built_ins_with(name)) and algorithm not in others:
        owners = " and ".join(others)
        raise UsageError(f"{flag_of(name)} is a flag of {owners}, and not of {algorithm}")


# `casino train`.


@dataclass(frozen=True, kw_only=True)
class TrainCommand(TrainingFlags):
    """Train a network. With no flags: two minutes of PPO in self-play, then a cross-table."""

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        if (launch := torchrun_launch()) is None:
            return super().parse(program, words)
        if launch.worker:  # it gets its settings, and the files that those name, from the first
            return super().parse(program, [])
        from casino_agents.training.workers.launch import lead

        lead(launch)  # at once, so that the others end after --help too
        command = super().parse(program, ["--workers", str(launch.workers), *words])
        if command.workers != launch.workers:
            raise UsageError(f"torchrun started {launch.workers} workers, so leave out --workers")
        return command

    def run(self) -> None:
        if (launch := torchrun_launch()) and launch.worker:
            from casino_agents.training.workers.launch import serve

            serve(launch)
            return
        from rich.console import Console

        from casino_agents.training.train import train

        run = train(**asdict(self))
        print(run)
        if run.results:
            Console().print(run.results)


# `casino exploit`.


@dataclass(frozen=True, kw_only=True)
class _Flags(ExploitRequest, TrainingFlags):
    """Find a best response to a frozen agent: exactly on a small game, or by search or training."""

    agent: tyro.conf.Positional[str] = ""
    """Any agent that casino eval takes."""
    rules: str | None = None  # type: ignore[assignment]
    """The preset. By default the rules that the agent's run learned, or with no run classic."""
    players: int | None = None  # type: ignore[assignment]
    """From 2 to 4. By default as many as that run learned with, or with no run 2."""
    json: bool = False
    """Print one JSON object and nothing else."""
    opponent: tyro.conf.Suppress[tuple[str, ...]] = ()
    opponent_weights: tyro.conf.Suppress[tuple[float, ...]] = ()
    final_matches: tyro.conf.Suppress[int] = 0


class ExploitCommand(NamedTuple):
    """What was given, and no more: the game and the method follow from what was left out."""

    settings: dict[str, Any]

    @classmethod
    def parse(cls, program: str, words: list[str]) -> "ExploitCommand":
        config, flags = _Flags.given(program, words)
        from casino_agents.common.settings import read_toml

        in_file = read_toml(config).values if config else {}
        own = {key: in_file[key] for key in ("agent", "json") if key in in_file}
        return cls(own | flags | {"config": config})

    def run(self) -> None:
        from casino_agents.common.settings import typed_values
        from casino_agents.exploitability.exploit import exploit
        from casino_env import CasinoError

        settings = dict(self.settings)
        own = {"agent": settings.pop("agent", ""), "json": settings.pop("json", False)}
        agent, as_json = typed_values(own, {"agent": str, "json": bool}).values()
        if not agent:
            raise CasinoError("name the agent to exploit, as in: casino exploit greedy")
        with output_to_stderr():
            found = exploit(agent, **settings)
        print(found.to_json() if as_json else found)


# `casino experiment`.


@dataclass(frozen=True, kw_only=True)
class ExperimentCommand(Flags):
    """Train a grid of settings and seeds, and compare them. The same command goes on later."""

    file: tyro.conf.Positional[str] = ""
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
        from casino_env import CasinoError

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
