"""Settings: their limits, their files, and how flags are laid over those."""

import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import tomli_w

from casino_env import CasinoError
from casino_env.errors import require_version, shown, unknown
from casino_env.files import BACKSLASH_ADVICE, FilePath, as_path, read_text

if TYPE_CHECKING:
    from casino_env import Rules


# Types for settings that carry their limits.


@dataclass(frozen=True)
class Between:
    """The limits of a setting, as in `Annotated[int, Between(1, 32)]`. Infinity is never within."""

    low: float
    high: float = math.inf
    exclude_low: bool = False

    def __contains__(self, value: float) -> bool:
        is_above = value > self.low if self.exclude_low else value >= self.low
        return is_above and value <= self.high and abs(value) != math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"more than {self.low:,}" if self.exclude_low else f"{self.low:,} or more"
        return f"from {'above ' * self.exclude_low}{self.low:,} to {self.high:,}"


Positive = Annotated[float, Between(0, exclude_low=True)]
NonNegative = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1)]
Count = Annotated[int, Between(1, 10**9)]


# Laying settings over one another: defaults, then files, then flags or arguments.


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


# Settings files: TOML whose keys are the fields of a dataclass.


SETTINGS_VERSION = 4
SETTINGS_FILE = "settings.toml"
"""Of a run folder."""


# A string or a comment, to be left alone, or else something that TOML spells differently.
_LOOSE_SPELLING = re.compile(
    r"""(?P<kept>"(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|#.*)"""
    r"|[\u201c\u201d\u201e\u2018\u2019](?P<curly>[^\u201c-\u201e\u2018\u2019\n]*+)[\u201c\u201d\u2018\u2019]"
    r"|\b(?:true|false)\b|[\u00a0\u202f]",
    re.IGNORECASE,
)


def read_toml(path: FilePath, what: str = "settings file") -> Layer:
    """Its values are without the version, and their keys are spelt as fields are."""
    text, name = _LOOSE_SPELLING.sub(_as_toml, read_text(path, what)), repr(os.fspath(path))
    try:
        values = plain_keys(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        advice = f"; {BACKSLASH_ADVICE}" if re.search(r"hex|Unescaped|Escaped", str(error)) else ""
        raise CasinoError(f"can't read the {what} {name}: {error}{advice}") from None
    return Layer(
        values,
        name,
        require_version(name, values.pop("version", SETTINGS_VERSION), SETTINGS_VERSION),
    )


def layers_of(config: FilePath | None, changes: Mapping[str, Any]) -> list[Layer]:
    """A settings file, if there is one, and then what flags or arguments change."""
    return [*([] if config is None else [read_toml(config)]), Layer(changes)]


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


def to_toml(values: Mapping[str, Any]) -> str:
    given = {key: value for key, value in values.items() if value is not None}
    return tomli_w.dumps({"version": SETTINGS_VERSION, **given})


# The settings that choose a game, for every command.


@dataclass(frozen=True, kw_only=True)
class _Preset:
    rules: str = "classic"
    """The preset: classic, little, standard, royal, spade or draw; or a small game: micro, tiny or
    mini."""
    players: int = 2
    """From 2 to 4."""


@dataclass(frozen=True, kw_only=True)
class _LearnedPreset:
    rules: str | None = None
    """The preset: classic, little, standard, royal, spade or draw; or a small game: micro, tiny or
    mini. By default the rules that the named runs learned, or with no run classic."""
    players: int | None = None
    """From 2 to 4. By default as many as the named runs learned with, or with no run 2."""


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """The rule options that differ from a preset's."""

    duty: Literal["resolve", "keep", "none"] | None = None
    """Rule: what the owner of a build must do. A rule left at None is the preset's."""
    staged_builds: bool | None = None
    """Rule: a single build may be made on the way to a value that is held."""
    extend_multiple: bool | None = None
    """Rule: a multiple build may go into a new pile."""
    two_item_builds: bool | None = None
    """Rule: a build uses exactly one table item."""
    counterclockwise: bool | None = None
    """Rule: play goes down the seat numbers."""
    spades_points: int | None = None
    """Rule: the points for most spades."""
    royal: bool | None = None
    """Rule: face cards count 11 to 13, and an ace in hand 14."""
    multi_face_capture: bool | None = None
    """Rule: a face card may take several of its rank."""
    sweeps: bool | None = None
    """Rule: emptying the table scores a point."""
    partnerships: bool | None = None
    """Rule: seats 0 and 2 play seats 1 and 3."""
    spade_scoring: bool | None = None
    """Rule: every spade scores."""
    draw: bool | None = None
    """Rule: players draw a card after each turn."""
    target: int | None = None
    """Rule: the score that ends a match."""
    max_rounds: int | None = None
    """Rule: an undecided match stops after this many rounds."""
    deck: str | None = None
    """Rule: the cards in play, as in "AH AS 2H 2S" or AHAS2H2S."""
    hand_size: int | None = None
    """Rule: the cards that each player gets in a deal, from 1 to 4."""
    table_size: int | None = None
    """Rule: the cards that go face up at the start of a round."""

    def changed_options(self) -> dict[str, Any]:
        """Return the options that were given, by name."""
        return {name: value for name in rule_flags() if (value := getattr(self, name)) is not None}


@dataclass(frozen=True, kw_only=True)
class RuleSettings(RuleOptions, _Preset):
    """A preset, a table size, and any rule options that differ from the preset's."""

    def game_rules(self) -> "Rules":
        """The rules, checked against each other and against the table size."""
        from casino_env import Rules

        rules = Rules.preset(self.rules, **self.changed_options())
        rules.check_players(self.players)
        return rules


@dataclass(frozen=True, kw_only=True)
class LearnedRuleSettings(RuleOptions, _LearnedPreset):
    """The same for a command that takes what is not given from the runs that it names."""

    def given_rules(self) -> "Rules | dict[str, Any] | None":
        """Return the whole rules if a preset was given, and otherwise any options alone."""
        from casino_env import Rules

        options = self.changed_options()
        return (options or None) if self.rules is None else Rules.preset(self.rules, **options)


def rule_flags() -> list[str]:
    return [field.name for field in fields(RuleOptions)]
