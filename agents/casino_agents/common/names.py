"""Names with options, as agents and networks have them: "my.py:Net:layers=3,bias=false"."""

import ast
import inspect
import os
import re
import warnings
from collections.abc import Callable
from typing import Any

from casino_env import CasinoError
from casino_env.lowlevel import unknown, with_home

MAX_NAME_LENGTH = 10_000

_OPTION = re.compile(r"[:,]\s*([A-Za-z_]\w*)\s*=")


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """A name without its options, and those options as Python values."""
    if len(name) > MAX_NAME_LENGTH:
        raise CasinoError(f"a name has at most {MAX_NAME_LENGTH:,} characters")
    name = with_home(name)
    if os.path.exists(name):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return name, {}
    first = next((found for found in _OPTION.finditer(name) if found[0][0] == ":"), None)
    if first is None:
        return name.strip(), {}
    _, *parts = _OPTION.split(name[first.start() :])
    keys, values = parts[::2], parts[1::2]
    if len(set(keys)) < len(keys):
        raise CasinoError(f"{name!r} gives one option twice")
    return name[: first.start()].strip(), dict(zip(keys, map(value_of, values), strict=True))


def join_options(source: str, options: dict[str, Any]) -> str:
    """The name that `split_options` takes apart into these."""
    spelt = ",".join(f"{key}={value!r}" for key, value in options.items())
    return f"{source}:{spelt}" if spelt else source


def value_of(text: str) -> Any:
    """A Python literal if it is one, and otherwise text."""
    text = text.strip()
    try:
        with warnings.catch_warnings(action="ignore"):  # Python remarks on text such as 1st
            return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        return text


def check_options(source: str, factory: Callable[..., Any], options: dict[str, Any]) -> None:
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a class written in C may have no signature
        return
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for option in options:
        if not parameters:
            raise CasinoError(f"{source!r} takes no options, but was given {option!r}")
        if option not in parameters:
            raise unknown(f"option of {source!r}:", option, parameters)
