"""Settings files: TOML whose keys are the fields of a dataclass."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import tomli_w

from casino_env.errors import CasinoError, unknown
from casino_env.files import FilePath, read_text

SETTINGS_VERSION = 1

Settings = TypeVar("Settings")

# A string or a comment, to be left alone, or else something that TOML spells differently.
_LOOSE_SPELLING = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*)|\b(?:true|false)\b|[\u00a0\u202f]""", re.IGNORECASE
)
_NAMES_IN_ANY_CASE = ("rules", "network", "device", "opponent", "agent", "agents")
_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def read_toml(path: FilePath, what: str = "settings file") -> dict[str, Any]:
    """A file's contents, less its version, with keys spelt as fields are."""
    text = read_text(path, what)
    text = _LOOSE_SPELLING.sub(lambda found: found[1] or found[0].lower().strip() or " ", text)
    try:
        values = plain_keys(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise CasinoError(f"can't read the {what} {os.fspath(path)!r}: {error}") from None
    version = values.pop("version", SETTINGS_VERSION)
    if type(version) is not int:
        raise CasinoError(
            f"in {os.fspath(path)!r}: version must be a whole number, not {version!r}"
        )
    if not 1 <= version <= SETTINGS_VERSION:
        raise CasinoError(
            f"the {what} {os.fspath(path)!r} has version {version!r}, "
            f"and this release reads up to {SETTINGS_VERSION}"
        )
    return values


def plain_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    plain = {}
    for given, value in values.items():
        key = given.strip().lower().replace("-", "_")
        if key in plain:
            raise CasinoError(f"{key} is set twice")
        plain[key] = value
    return plain


def to_toml(settings: Any) -> str:
    given = {key: value for key, value in asdict(settings).items() if value is not None}
    return tomli_w.dumps({"version": SETTINGS_VERSION, **given})


def with_file(settings: Settings, path: FilePath) -> Settings:
    values = read_toml(path)
    try:
        return with_changes(settings, values)
    except CasinoError as error:
        raise CasinoError(f"in {os.fspath(path)!r}: {error}") from None


def with_changes(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A copy of a dataclass with some fields changed, each to a value of its declared type."""
    dataclass: Any = settings
    names, types = [field.name for field in fields(dataclass)], get_type_hints(type(settings))
    for key in changes:
        if key not in names:
            raise unknown("setting", key, names)
    typed = {key: _typed(key, value, types[key]) for key, value in changes.items()}
    alternatives = getattr(settings, "alternatives", ())
    if any(typed.get(key) is not None for key in alternatives):
        typed = dict.fromkeys(alternatives) | typed
    changed: Settings = replace(dataclass, **typed)
    return changed


def _typed(key: str, value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None and NoneType in arguments else _typed(key, value, arguments[0])
    if origin in (tuple, list):
        items = value if isinstance(value, list | tuple) else [value]
        return origin(_typed(key, item, arguments[0]) for item in items)
    if origin is Literal:
        if isinstance(value, str) and value.strip().lower() in arguments:
            return value.strip().lower()
        raise unknown(key, value, arguments)
    if kind is bool and isinstance(value, bool):
        return value
    if kind in (int, float) and isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if math.isfinite(value) and (kind is float or float(value).is_integer()):
                return kind(value)
    if kind not in (bool, int, float) and isinstance(value, str | os.PathLike):
        return kind(_plain_name(key, os.fspath(value)))
    raise CasinoError(f"{key} must be {_IN_WORDS.get(kind, 'a path')}, not {value!r}")


def _plain_name(key: str, text: str) -> str:
    """A built-in name in lower case. Paths and classes keep theirs."""
    is_word = text.strip().isalpha() and not os.path.exists(text)  # noqa: PTH110
    return text.strip().lower() if key in _NAMES_IN_ANY_CASE and is_word else text
