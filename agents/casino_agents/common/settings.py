"""Laying settings over one another: defaults, then files, then flags or arguments."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from casino_agents.common.bounds import Between
from casino_env import CasinoError
from casino_env.lowlevel import as_path, shown, unknown

Settings = TypeVar("Settings")

_AGENTS = ("agent", "agents", "opponent", "partner", "against", "judge", "subjects")
_NAMES_IN_ANY_CASE = ("rules", "algorithm", "network", "device", *_AGENTS)
_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Layer:
    """The settings that one source gives."""

    values: Mapping[str, Any]
    file: str | None = None
    """The source as errors name it, if it is a file."""
    version: int | None = None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except CasinoError as error:
            if self.file is None:
                raise
            raise CasinoError(f"in {self.file}: {error}") from error.__cause__


def resolve_settings(defaults: Settings, layers: Iterable[Layer]) -> Settings:
    """A copy of a dataclass with each layer's values, of the types that its fields declare.

    Its class may have `alternatives`, of which giving one sets the others aside, and
    `implied_by_version`, for what an older file means without saying it.
    """
    settings: Any = defaults
    types, alternatives = types_of(type(settings)), getattr(settings, "alternatives", ())
    for layer in layers:
        implied = getattr(settings, "implied_by_version", {}).get(layer.version, {})
        with layer.blamed():
            changes = typed_values({**implied, **layer.values}, types)
        if any(changes.get(key) is not None for key in alternatives):
            changes = dict.fromkeys(alternatives) | changes
        settings = replace(settings, **changes)
    resolved: Settings = settings
    return resolved


def types_of(settings: type) -> dict[str, Any]:
    """By field of a dataclass."""
    return _types_of(settings)


@cache
def _types_of(settings: Any) -> dict[str, Any]:
    hints = get_type_hints(settings, include_extras=True)
    return {field.name: hints[field.name] for field in fields(settings)}


def typed_values(values: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    for key in values:
        if key not in types:
            raise unknown("setting", key, types)
    return {key: _typed(key, value, types[key]) for key, value in values.items()}


def is_storable(kind: Any) -> bool:
    """Whether a settings file can hold a value of this type, and give it back."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return is_storable(arguments[0])
    if origin in (Union, UnionType):
        others = set(arguments) - {NoneType}
        return len(others) == 1 and is_storable(others.pop())
    if origin is tuple:
        return bool(arguments) and all(one is ... or is_storable(one) for one in arguments)
    if origin is Literal:
        return all(type(choice) in _IN_WORDS for choice in arguments)
    return kind in _IN_WORDS


def _typed(key: str, value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _bounded(key, _typed(key, value, arguments[0]), arguments[1:])
    if origin in (Union, UnionType):
        (inner,) = set(arguments) - {NoneType}
        return None if value is None else _typed(key, value, inner)
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        kinds = arguments[:1] * len(items) if ... in arguments else arguments
        if len(kinds) != len(items):
            raise CasinoError(f"{key} must be a list of {len(kinds)}, not {shown(value)}")
        return tuple(_typed(key, item, one) for item, one in zip(items, kinds, strict=True))
    if origin is Literal:
        for choice in arguments:
            if str(choice).lower() == str(value).strip().lower():
                return choice
        raise unknown(key, value, arguments)
    return _plain_value(key, value, kind)


def _plain_value(key: str, value: Any, kind: Any) -> Any:
    if kind is bool and isinstance(value, bool):
        return value
    if kind in (int, float) and isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if not math.isnan(value) and (kind is float or float(value).is_integer()):
                return kind(value)
    if kind in (str, Path) and isinstance(value, str | os.PathLike):
        return as_path(value, key) if kind is Path else _plain_name(key, os.fsdecode(value))
    raise CasinoError(f"{key} must be {_IN_WORDS.get(kind, 'a path')}, not {shown(value)}")


def _bounded(key: str, value: Any, notes: Iterable[object]) -> Any:
    for bounds in notes:
        if isinstance(bounds, Between) and value is not None and value not in bounds:
            whole = "a whole number " * isinstance(value, int)
            raise CasinoError(f"{key} must be {whole}{bounds}, not {shown(value)}")
    return value


def _plain_name(key: str, text: str) -> str:
    """A built-in name in lower case. Paths and classes keep theirs."""
    is_word = text.strip().isalpha() and not os.path.exists(text)  # noqa: PTH110
    return text.strip().lower() if key in _NAMES_IN_ANY_CASE and is_word else text
