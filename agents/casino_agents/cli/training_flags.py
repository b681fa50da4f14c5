"""The flags of a command that trains: its own, and then those of the algorithm that it names."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Self

import tyro

from casino_agents.cli.flags import (
    TRUTHS,
    Flags,
    UnknownFlagError,
    UsageError,
    flag_name,
    flag_of,
    read_flags,
)
from casino_agents.cli.output import output_to_stderr
from casino_agents.common.versions import DEFAULTS_VERSION
from casino_agents.training.declarations import BUILT_IN, built_ins_with, declared_by
from casino_agents.training.settings import TABLE, TrainRequest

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
        from casino_agents.training.request import resolve_request

        return resolve_request(cls(), config, flags)

    @classmethod
    def given(cls, program: str, words: list[str]) -> tuple[str | None, dict[str, Any]]:
        """Return the settings file and the flags, with those of the algorithm in their table."""
        algorithm = cls._algorithm(program, list(_choosing_words(words)))
        # A user's file may print as it is imported, and standard output may be meant for JSON.
        with nullcontext() if algorithm in BUILT_IN else output_to_stderr():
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
        from casino_agents.training.request import request_layers, run_settings_in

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
