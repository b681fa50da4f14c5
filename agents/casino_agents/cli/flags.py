"""Reading a command line with argparse, whose flags are made from declared settings."""

import argparse
import atexit
import ctypes
import os
import re
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, ClassVar, Literal, NoReturn, Self, get_args, get_origin

from casino_agents.common.settings import (
    RULE_OPTIONS,
    Layer,
    Schema,
    Setting,
    bare_kind,
    given_rule_options,
    overlay,
    read_toml,
    schema_of,
    typed,
)
from casino_env import CasinoError, Rules

RULES_HEADING = "rule options, each by default the preset's"

_EPILOG = "A switch is turned on by --NAME, and off by --no-NAME or --NAME false."


@dataclass(frozen=True, kw_only=True)
class Command:
    """The base of a command: a dataclass whose fields are its flags."""

    positional: ClassVar[str | None] = None
    """The field that takes the positional arguments."""

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        """Return the command with its defaults, then any settings file, then the flags."""
        own = schema_of(cls)
        rule_options = RULE_OPTIONS if "rules" in own else {}
        sections = {"flags": own, RULES_HEADING: rule_options}
        file, flags = FlagParser(program, cls, sections).read(words)
        layers = [Layer(flags)] if file is None else [read_toml(file), Layer(flags)]
        values = overlay(own | rule_options, layers)
        fields = {name: values[name] for name in own}
        if rule_options:
            fields["rule_options"] = given_rule_options(values)
        return cls(**fields)

    def run(self) -> None:
        """Do the command's work, and print its result."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class GameCommand(Command):
    """A command that plays a game, by default the one that the runs which it names learned."""

    rules: str | None = None
    """The preset: classic, little, standard, royal, spade or draw; or a small game: duel, bluff,
    micro, tiny or mini. By default the rules that the named runs learned, or else classic."""
    players: int | None = None
    """From 2 to 4. By default as many as the named runs learned with, or with no run 2."""
    rule_options: dict[str, Any] = field(default_factory=dict)
    """The rule options that were given. Each field of `Rules` has a flag."""

    def given_rules(self) -> Rules | dict[str, Any] | None:
        """Return the whole rules if a preset was given, and otherwise any options alone."""
        if self.rules is None:
            return self.rule_options or None
        return Rules.preset(self.rules, **self.rule_options)


class _SettingsFile:
    config: str | None = None
    """A TOML file whose keys are these flags. Flags take precedence over it."""


class UnknownFlagError(CasinoError):
    """A flag that the command lacks. `name` is the setting that it would stand for."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class FlagParser(argparse.ArgumentParser):
    """A parser with `--config` and a flag for each setting, which raises its errors as one line.

    Args:
        program: The command as help and errors name it.
        command: Its class, which has its description and its positional setting.
        sections: Its settings, by their heading in the help.
    """

    def __init__(self, program: str, command: type[Command], sections: Mapping[str, Schema]):
        positional = command.positional
        super().__init__(
            program,
            usage=f"%(prog)s [{positional.upper()}] [FLAGS]" if positional else "%(prog)s [FLAGS]",
            description=command.__doc__,
            epilog=_EPILOG,
            argument_default=argparse.SUPPRESS,  # so the result has only what was given
            allow_abbrev=False,
        )
        self._settings = ChainMap(schema_of(_SettingsFile), *map(dict, sections.values()))
        self._positional = positional
        self._arguments = [self.add_argument("--config", metavar="FILE.toml")]
        for heading, schema in sections.items():
            group = self.add_argument_group(heading)
            for name, setting in schema.items():
                form = _form_of(setting.kind)
                if name == positional:
                    form = {"nargs": form.get("nargs", "?"), "metavar": name.upper()}
                    self._arguments.append(self.add_argument(name, **form))
                else:
                    self._arguments.append(group.add_argument(flag_of(name), dest=name, **form))

    def read(self, words: list[str], *, partly: bool = False) -> tuple[str | None, dict[str, Any]]:
        """Return the settings file, if any, and the values of the flags that were given.

        With `partly`, words that the parser doesn't know are passed over, and not refused.
        """
        found, left_over = self.parse_known_args(list(self._in_standard_spelling(words)))
        if left_over and not partly:
            raise self._refusal(left_over)
        flags = {
            name: typed(name, text, self._settings[name].kind, flag=flag_of(name))
            for name, text in vars(found).items()
        }
        return flags.pop("config", None), flags

    def setting_of(self, flag: str) -> str | None:
        """Return the name of the setting that a flag, with or without its dashes, stands for."""
        name = name_of(flag)
        if name in self._settings:
            return None if name == self._positional else name
        switch = re.sub("^no_", "", name)
        return switch if self._is_switch(switch) else None

    def error(self, message: str) -> NoReturn:
        raise CasinoError(message)

    def format_help(self) -> str:
        # The docstrings are read from source files, so only when they are wanted.
        for argument in self._arguments:
            argument.help = _help_of(self._settings[argument.dest]).replace("%", "%%")
        return super().format_help()

    def _is_switch(self, name: str) -> bool:
        return name in self._settings and bare_kind(self._settings[name].kind) is bool

    def _in_standard_spelling(self, words: list[str]) -> Iterator[str]:
        """Respell what argparse can't read: underscores in flags, and the forms of a switch."""
        waiting, lists_given = list(words), set()
        while waiting and waiting[0] != "--":
            word = waiting.pop(0)
            name = self.setting_of(word) if word.startswith("--") else None
            if name is None:
                yield word
                continue
            _, equals, text = word.partition("=")
            if self._is_switch(name):
                if not equals:
                    has_value = waiting and waiting[0].lower() in ("true", "false")
                    text = waiting.pop(0) if has_value else "true"
                truth = typed(name, text, bool, flag=flag_of(name))
                is_negated = name != name_of(word)
                equals, text = "=", str(truth != is_negated)
            elif get_origin(bare_kind(self._settings[name].kind)) is tuple:
                if name in lists_given:  # argparse would silently keep only the last
                    self.error(f"{flag_of(name)} is given twice; list all its values after one")
                lists_given.add(name)
            elif not equals and waiting and not waiting[0].startswith("--"):
                equals, text = "=", waiting.pop(0)  # or argparse would take -1e-3 for a flag
            yield f"{flag_of(name)}{equals}{text}"
        yield from waiting

    def _refusal(self, words: list[str]) -> CasinoError:
        flag = next((word for word in words if word.startswith("-")), None)
        if flag is None:
            stray = " ".join(words)
            return CasinoError(
                f"unexpected {stray!r}; names that follow no flag must stand together"
            )
        nearest = get_close_matches(name_of(flag), self._settings.keys() - {self._positional}, n=1)
        hint = f" (did you mean {flag_of(nearest[0])}?)" if nearest else ""
        message = f"unknown flag {flag!r}{hint}; {self.prog} --help lists the flags"
        return UnknownFlagError(name_of(flag), message)


def name_of(flag: str) -> str:
    """Return a flag as a Python name: `--gae-lambda=0.9` is `gae_lambda`."""
    return flag.removeprefix("--").partition("=")[0].replace("-", "_")


def flag_of(name: str) -> str:
    """Return the flag of a setting. It keeps the last underscore of a name such as `lambda_`."""
    return "--" + re.sub("_(?!$)", "-", name)


def _form_of(kind: Any) -> dict[str, Any]:
    """Return argparse's `nargs` and `metavar` for a setting of this type."""
    bare = bare_kind(kind)
    arguments = get_args(bare)
    if get_origin(bare) is tuple:
        has_one_length = ... not in arguments and bare is kind
        return _form_of(arguments[0]) | {"nargs": len(arguments) if has_one_length else "*"}
    if get_origin(bare) is Literal:
        return {"metavar": f"{{{','.join(map(str, arguments))}}}"}
    if bare is bool:
        return {"nargs": "?", "metavar": "true|false"}
    return {"metavar": bare.__name__.upper()}


def _help_of(setting: Setting) -> str:
    default = setting.default
    text = " ".join(map(str, default)) if isinstance(default, tuple) else str(default)
    if default is None or not text or "The default is" in setting.help:
        return setting.help
    return f"{setting.help} (default: {text})"


# Keeping standard output for a command's own result, which may be JSON.


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Send all that the block prints to standard error, also from C and from child processes."""
    _flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush()
        os.dup2(original, 1)
        os.close(original)
        # The last to be registered runs first, before whatever an agent prints on leaving.
        atexit.register(_close_output)


def _close_output() -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        os.dup2(2, 1)


def _flush() -> None:
    """Empty Python's buffer and C's, which would go wherever the descriptor points later."""
    sys.stdout.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
