"""From the words of a command line to a command's dataclass."""

import atexit
import ctypes
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import fields, make_dataclass
from difflib import get_close_matches
from fractions import Fraction
from typing import Annotated, Any, Self, get_origin, get_type_hints

import tyro

# From the words of a command line to a command's dataclass, by way of tyro.


_FRAME = re.compile(r"\x1b\[[0-9;]*m|[─│╭╮╰╯━]|-{5,}")
_NOT_A_NUMBER = re.compile(
    r"Error parsing (?P<flag>\S+):.*\b(?P<kind>int|float)\b[^:]*: (?P<text>'[^']*')"
)
_WITH_EXPONENT = re.compile(r"\d{1,20}(\.\d{1,20})?[eE]\+?\d\d?")
_STRAY_WORDS = re.compile(r"Unrecognized options: ([^-].*)")
_CONFIG_HELP = "A TOML file whose keys are these flags. Flags take precedence over it."
TRUTHS = {"true": True, "false": False}

Field = tuple[str, Any, Any]
"""A name, a type and a default."""


class UsageError(Exception):
    """A command line that can't be read. Raising it needs none of the heavy imports."""


class UnknownFlagError(UsageError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Flags:
    """The base of a command: a dataclass whose fields are its flags."""

    @classmethod
    def parse(cls, program: str, words: list[str]) -> Self:
        """The defaults, with a settings file laid over them, and the flags laid over that."""
        config, flags = read_flags(cls, program, words)
        from casino_agents.common.settings import layers_of, resolve_settings

        return resolve_settings(cls(), layers_of(config, flags))


def read_flags(
    command: type, program: str, words: list[str], more: Sequence[Field] = ()
) -> tuple[str | None, dict[str, Any]]:
    """The settings file, and the flags that were given, for the fields of `command` and `more`."""
    config = Annotated[str | None, tyro.conf.arg(metavar="FILE.toml", help=_CONFIG_HELP)]
    whole = make_dataclass(
        command.__name__,
        [("config", config, None), *more],
        bases=(command,),
        frozen=True,
        kw_only=True,
    )
    whole.__doc__ = command.__doc__
    words = list(_spelt_for_tyro(whole, program, words))
    parsed, defaults = vars(_run_tyro(whole, program, words)), vars(whole())
    named = {flag_name(word) for word in words if word.startswith("--")}
    flags = {
        name: value
        for name, value in parsed.items()
        if name in named or f"no_{name}" in named - parsed.keys() or value != defaults[name]
    }
    return flags.pop("config", None), flags


def flag_name(flag: str) -> str:
    return flag[2:].partition("=")[0].replace("-", "_")


def flag_of(name: str) -> str:
    """As tyro spells it, which keeps the last underscore of a name such as `lambda_`."""
    return "--" + re.sub("_(?!$)", "-", name)


def _spelt_for_tyro(command: type, program: str, words: list[str]) -> Iterator[str]:
    """Let every switch be written `--x`, `--no-x` or `--x false`, and refuse unknown flags."""
    hints = get_type_hints(command)
    types = {field.name: hints[field.name] for field in fields(command)}
    waiting, lists_given = list(words), set()
    while waiting:
        word = waiting.pop(0)
        if word == "--":
            yield from (word, *waiting)
            return
        name = flag_name(word) if word.startswith("--") and word != "--help" else None
        switch = name if name in types else name and name.removeprefix("no_")
        if name and switch and types.get(switch) in (bool, bool | None):
            truth = _truth(word, waiting) == (switch == name)
            if types[switch] is bool:
                yield f"--{switch}" if truth else f"--no-{switch}"
            else:
                yield f"--{switch}={truth}"
        elif name is None:
            yield word
        elif name in lists_given:  # tyro would silently keep only the last
            raise UsageError(f"{flag_of(name)} is given twice; list all its values after one")
        elif name in types:
            if get_origin(types[name]) is tuple:
                lists_given.add(name)
            if types[name] in (int, int | None):
                word = _whole_number_flag(word, waiting)
            _, equals, value = word.partition("=")
            yield f"{flag_of(name)}{equals}{value}"
        else:
            nearest = get_close_matches(name, types, n=1)
            hint = f" (did you mean {flag_of(nearest[0])}?)" if nearest else ""
            message = f"unknown flag {word!r}{hint}; {program} --help lists the flags"
            raise UnknownFlagError(name, message)


def _whole_number_flag(word: str, waiting: list[str]) -> str:
    """Spell out a number such as 2.5e6, which a settings file takes too."""
    flag, equals, text = word.partition("=")
    if not equals and waiting and _WITH_EXPONENT.fullmatch(waiting[0]):
        text = waiting.pop(0)
    if not _WITH_EXPONENT.fullmatch(text):
        return word
    number = Fraction(text)
    return f"{flag}={number if number.denominator == 1 else text}"


def _truth(flag: str, waiting: list[str]) -> bool:
    switch, equals, text = flag.partition("=")
    if not equals:
        return TRUTHS[waiting.pop(0).lower()] if waiting and waiting[0].lower() in TRUTHS else True
    if text.lower() not in TRUTHS:
        raise UsageError(f"{switch} must be true or false, not {text!r}")
    return TRUTHS[text.lower()]


def _run_tyro(command: type, program: str, words: list[str]) -> Any:
    """tyro draws a box around an error, and here it becomes one line."""
    box = io.StringIO()
    try:
        with redirect_stderr(box):
            return tyro.cli(command, prog=program, args=words)
    except SystemExit as stop:
        if not stop.code:
            raise
    _title, *lines = _FRAME.sub("", box.getvalue()).splitlines()
    cause = " ".join(" ".join(lines).split()).partition(" For full helptext")[0]
    if number := _NOT_A_NUMBER.match(cause):
        kind = "a whole number" if number["kind"] == "int" else "a number"
        raise UsageError(f"{number['flag']} must be {kind}, not {number['text']}")
    if stray := _STRAY_WORDS.match(cause):
        raise UsageError(f"unexpected {stray[1]!r}; names that follow no flag must stand together")
    raise UsageError(cause.partition(" Argument helptext")[0])


# Keeping standard output for a command's own result, which may be JSON.


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """The descriptor moves too, for an agent's child processes and native libraries."""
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
    """C has a buffer of its own, which would empty into wherever the descriptor points by then."""
    sys.stdout.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
