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
    read_flags,
)
from casino_agents.cli.output import output_to_stderr
from casino_agents.training.declarations import BUILT_IN, built_ins_with, declared_by
from casino_agents.training.settings import TABLE, TrainRequest

_CHOOSING_FLAGS = ("algorithm", "config", "out", "resume")
_QUALIFIED = re.compile(
    r"--(?P<no>no[-_])?algorithm[-_]settings\.(?P<name>[^=]+)(?P<value>.*)", re.S
)


@dataclass(frozen=True, kw_only=True)
class TrainingFlags(Flags, TrainRequest):
    pinned_agents: tyro.conf.Suppress[tuple[str, ...]] = ()
    algorithm_settings: tyro.conf.Suppress[Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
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
        try:
            config, flags = read_flags(cls, program, [_unqualified(w, own) for w in words], more)
        except UnknownFlagError as error:
            if not (others := built_ins_with(name := error.name.removeprefix("no_"))):
                raise
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(
                f"{flag} is a flag of {' and '.join(others)}, and not of {algorithm}"
            ) from None
        from casino_agents.training.request import resolve_request

        table = {names[key]: flags.pop(key) for key in names.keys() & flags.keys()}
        return resolve_request(cls(), config, flags | {TABLE: table})

    @classmethod
    def _algorithm(cls, program: str, words: list[str]) -> str:
        """A flag names it, or else a settings file, or else the run to resume."""
        if not words:
            return cls().algorithm
        config, flags = read_flags(cls, program, words)
        from casino_agents.training.request import request_layers, without_algorithms

        return without_algorithms(cls(), request_layers(cls(), config, flags)).algorithm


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


def _field_for(setting: str, own: Collection[str]) -> str:
    return f"{TABLE}_{setting}" if setting in own else setting


def _unqualified(word: str, own: Collection[str]) -> str:
    """`--algorithm-settings.NAME` as the flag of that setting's field."""
    if not (found := _QUALIFIED.fullmatch(word)):
        return word
    name = _field_for(found["name"].replace("-", "_"), own).replace("_", "-")
    return f"--{'no-' * bool(found['no'])}{name}{found['value']}"
