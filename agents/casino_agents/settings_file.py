"""Settings files: TOML whose keys are the fields of a dataclass."""

import json
import math
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import tomli_w

from casino_env.errors import CasinoError, shown, unknown
from casino_env.files import BACKSLASH_ADVICE, FilePath, as_path, read_text

SETTINGS_VERSION = 2

Settings = TypeVar("Settings")

# A string or a comment, to be left alone, or else something that TOML spells differently.
_LOOSE_SPELLING = re.compile(
    r"""(?P<kept>"(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|#.*)"""
    r"|[\u201c\u201d\u201e\u2018\u2019](?P<curly>[^\u201c-\u201e\u2018\u2019\n]*+)[\u201c\u201d\u2018\u2019]"
    r"|\b(?:true|false)\b|[\u00a0\u202f]",
    re.IGNORECASE,
)
_NAMES_IN_ANY_CASE = ("rules", "network", "device", "opponent", "agent", "agents")
_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class TomlFile(NamedTuple):
    name: str
    version: int
    values: dict[str, Any]
    """Less the version, and with keys spelt as fields are."""

    def implied(self, settings: object) -> dict[str, Any]:
        """What a file of an older version means without saying it."""
        by_version: dict[int, dict[str, Any]] = getattr(settings, "implied_by_version", {})
        return by_version.get(self.version, {})

    def over(self, settings: Settings) -> Settings:
        try:
            return with_changes(settings, self.implied(settings) | self.values)
        except CasinoError as error:
            raise CasinoError(f"in {self.name}: {error}") from None


def read_toml(path: FilePath, what: str = "settings file") -> TomlFile:
    text, name = _LOOSE_SPELLING.sub(_as_toml, read_text(path, what)), repr(os.fspath(path))
    try:
        values = plain_keys(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        advice = f"; {BACKSLASH_ADVICE}" if re.search(r"hex|Unescaped|Escaped", str(error)) else ""
        raise CasinoError(f"can't read the {what} {name}: {error}{advice}") from None
    version = values.pop("version", SETTINGS_VERSION)
    if type(version) is not int:
        raise CasinoError(f"in {name}: version must be a whole number, not {shown(version)}")
    if not 1 <= version <= SETTINGS_VERSION:
        raise CasinoError(
            f"the {what} {name} has version {shown(version)}, "
            f"and this release reads up to {SETTINGS_VERSION}"
        )
    return TomlFile(name, version, values)


def _as_toml(found: re.Match[str]) -> str:
    if found["curly"] is not None:
        return json.dumps(found["curly"], ensure_ascii=False)
    return found["kept"] or found[0].lower().strip() or " "


def plain_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    plain = {}
    for given, value in values.items():
        key = given.strip().lower().replace("-", "_")
        if key in plain:
            raise CasinoError(f"{repr(key)[1:-1]} is set twice")
        plain[key] = value
    return plain


def to_toml(settings: Any) -> str:
    given = {key: value for key, value in asdict(settings).items() if value is not None}
    return tomli_w.dumps({"version": SETTINGS_VERSION, **given})


def with_file(settings: Settings, path: FilePath) -> Settings:
    return read_toml(path).over(settings)


def resolve_settings(
    defaults: Settings, config: FilePath | None, changes: Mapping[str, Any]
) -> Settings:
    """The defaults, then a resumed run's own settings, then the file `config`, then `changes`."""
    file = None if config is None else read_toml(config)

    def laid_over(settings: Settings) -> Settings:
        return with_changes(file.over(settings) if file else settings, changes)

    wanted = laid_over(defaults)
    stored = wanted.settings_on_disk() if hasattr(wanted, "settings_on_disk") else None
    if stored and os.path.exists(as_path(stored, "settings file")):  # noqa: PTH110
        return laid_over(with_file(defaults, stored))
    return wanted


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
        return as_path(value, key) if kind is Path else _plain_name(key, os.fsdecode(value))
    raise CasinoError(f"{key} must be {_IN_WORDS.get(kind, 'a path')}, not {shown(value)}")


def _plain_name(key: str, text: str) -> str:
    """A built-in name in lower case. Paths and classes keep theirs."""
    is_word = text.strip().isalpha() and not os.path.exists(text)  # noqa: PTH110
    return text.strip().lower() if key in _NAMES_IN_ANY_CASE and is_word else text
