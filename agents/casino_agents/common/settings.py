"""Settings in general: how they are declared, checked, read from TOML and laid over one another.

A setting is an annotated class attribute with a default, and the docstring under it is its help. A
command's settings come in layers: the defaults, then a file, then flags or keywords.
"""

import inspect
import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import tomli_w

from casino_env import CasinoError, Rules
from casino_env.errors import int_if_whole, require_version, shown, unknown
from casino_env.files import BACKSLASH_ADVICE, FilePath, as_path, read_text

SETTINGS_VERSION = 4
SETTINGS_FILE = "settings.toml"
"""The file in which a run folder keeps its settings."""

_TYPES_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}
# In these settings, a name of one word may be in any letter case.
_AGENT_SETTINGS = ("agent", "agents", "opponent", "partner", "against", "judge", "subjects")
_CASELESS_SETTINGS = ("rules", "algorithm", "network", "device", *_AGENT_SETTINGS)
_WITH_EXPONENT = re.compile(r"\d{1,20}(\.\d{1,20})?[eE]\+?\d\d?")
# A string or a comment, to be left alone, or else something that TOML spells differently.
_LOOSE_TOML = re.compile(
    r"""(?P<kept>"(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|#.*)"""
    r"|[\u201c\u201d\u201e\u2018\u2019](?P<curly>[^\u201c-\u201e\u2018\u2019\n]*+)[\u201c\u201d\u2018\u2019]"
    r"|\b(?:true|false)\b|[\u00a0\u202f]",
    re.IGNORECASE,
)


# Declaring settings.


@dataclass(frozen=True)
class Between:
    """The limits of a numeric setting, as in `Annotated[int, Between(1, 32)]`.

    Args:
        low: The smallest value.
        high: The largest value. Infinity itself is never allowed.
        exclude_low: Whether the value must be greater than `low`.
    """

    low: float
    high: float = math.inf
    exclude_low: bool = False

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        from pydantic import Field

        limits = {"gt" if self.exclude_low else "ge": self.low, "le": self.high}
        finite: dict[str, Any] = {key: at for key, at in limits.items() if math.isfinite(at)}
        if bare_kind(kind) is float:
            finite["allow_inf_nan"] = False
        return handler.generate_schema(Annotated[kind, Field(**finite)])

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"greater than {self.low:,}" if self.exclude_low else f"of {self.low:,} or more"
        low = f"above {self.low:,}" if self.exclude_low else f"{self.low:,}"
        return f"from {low} to {self.high:,}"


Positive = Annotated[float, Between(0, exclude_low=True)]
NonNegative = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1)]
Count = Annotated[int, Between(1, 10**9)]


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting."""

    name: str
    kind: Any
    """The type annotation."""
    default: Any
    """`inspect.Parameter.empty` if there is none."""
    owner: type = field(compare=False)
    """The class that declares or inherits it."""

    @property
    def help(self) -> str:
        """The setting's docstring, on one line."""
        texts = (_attribute_docstrings(base).get(self.name) for base in self.owner.__mro__)
        return " ".join(next(filter(None, texts), "").split())


Schema = Mapping[str, Setting]
"""The settings that a command takes, by name."""


def declared_in(owner: type) -> dict[str, Setting]:
    """Return every annotated attribute of a class, by name, whatever its type."""
    return {
        name: Setting(name, kind, getattr(owner, name, inspect.Parameter.empty), owner)
        for name, kind in get_type_hints(owner, include_extras=True).items()
        if get_origin(kind) is not ClassVar
    }


def schema_of(owner: type) -> dict[str, Setting]:
    """Return the attributes of a class that a flag or a settings file can give, by name."""
    return {name: one for name, one in declared_in(owner).items() if kind_in_words(one.kind)}


def with_defaults(schema: Schema, defaults: Mapping[str, Any]) -> dict[str, Setting]:
    """Return `schema` with other defaults for some of its settings."""
    return {**schema, **{name: replace(schema[name], default=defaults[name]) for name in defaults}}


@cache
def _attribute_docstrings(owner: type) -> dict[str, str | None]:
    from docstring_parser import parse_from_object

    with suppress(TypeError, SyntaxError):  # a class that was typed at a prompt has no source
        return {one.arg_name: one.description for one in parse_from_object(owner).params}
    return {}


RULE_OPTIONS = {
    name: replace(option, kind=option.kind | None, default=None)
    for name, option in declared_in(Rules).items()
}
"""A setting for each field of `Rules`. One that is left at None has the preset's value."""


def given_rule_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the rule options among `values` that are not left to the preset."""
    return {name: values[name] for name in RULE_OPTIONS if values[name] is not None}


# Checking values against their types.


def typed(name: str, value: Any, kind: Any, *, flag: str | None = None) -> Any:
    """Return a setting's value as its declared type, within its limits.

    Args:
        name: The setting's name.
        value: What was given.
        kind: The setting's type annotation.
        flag: The flag that gave it, if `value` is text from a command line.

    Raises:
        CasinoError: If the value is not of that type.
    """
    from pydantic import ValidationError

    with suppress(ValidationError):
        standard = _in_standard_spelling(name, value, kind, is_text=bool(flag))
        return _validator(kind).validate_python(standard, strict=not flag)
    raise CasinoError(f"{flag or name} must be {kind_in_words(kind)}, not {shown(value)}")


def bare_kind(kind: Any) -> Any:
    """Return a type annotation without its limits and its `| None`."""
    return _parts_of(kind)[0]


def kind_in_words(kind: Any) -> str | None:
    """Describe a type annotation to a user, or return None if no setting can have it."""
    bare, notes = _parts_of(kind)
    arguments = get_args(bare)
    if get_origin(bare) is Literal:
        are_plain = all(type(choice) in _TYPES_IN_WORDS for choice in arguments)
        return f"one of {', '.join(map(repr, arguments))}" if are_plain else None
    if get_origin(bare) is tuple:
        items = dict.fromkeys(kind_in_words(item) for item in arguments if item is not ...)
        if not items or None in items:
            return None
        length = "" if ... in arguments else f" of {len(arguments)}"
        return f"a list{length}, with each item {' or '.join(map(str, items))}"
    if bare not in _TYPES_IN_WORDS:
        return None
    limits = [str(note) for note in notes if isinstance(note, Between)]
    return " ".join([_TYPES_IN_WORDS[bare], *limits])


def _parts_of(kind: Any) -> tuple[Any, list[Any]]:
    """Split an annotation into its bare type and its notes: limits, and None if it is optional."""
    arguments = get_args(kind)
    if get_origin(kind) is Annotated:
        bare, notes = _parts_of(arguments[0])
        return bare, [*notes, *arguments[1:]]
    if get_origin(kind) in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        bare, notes = _parts_of(arguments[arguments[0] is NoneType])
        return bare, [*notes, None]
    return kind, []


@cache
def _validator(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _in_standard_spelling(name: str, value: Any, kind: Any, is_text: bool) -> Any:
    """Undo the liberties that the manual allows and pydantic doesn't.

    Those are names in any letter case, whole numbers such as 1e6, and one value for a list of one.
    """
    bare, notes = _parts_of(kind)
    arguments = get_args(bare)
    if value is None or (is_text and value in ("None", ["None"]) and None in notes):
        return None
    if get_origin(bare) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        kinds = arguments[:1] * len(items) if ... in arguments else arguments
        if len(kinds) != len(items):
            return tuple(items)
        pairs = zip(items, kinds, strict=True)
        return tuple(_in_standard_spelling(name, item, own, is_text) for item, own in pairs)
    if get_origin(bare) is Literal:
        exact = {str(choice): choice for choice in arguments}
        caseless = {text.lower(): choice for text, choice in exact.items()}
        return exact.get(str(value), caseless.get(str(value).strip().lower(), value))
    if isinstance(value, np.number):
        value = value.item()
    if isinstance(value, float) and math.isnan(value):
        return "nan"  # pydantic would take the number, and refuses the text
    if bare is int and is_text:
        return Decimal(value) if _WITH_EXPONENT.fullmatch(value) else value
    if bare is int:
        return int_if_whole(value)
    if bare is Path and isinstance(value, str | os.PathLike):
        return as_path(value, name)
    if bare is str and isinstance(value, str | os.PathLike):
        text = os.fsdecode(value)
        is_one_word = text.strip().isalpha() and not os.path.exists(text)  # noqa: PTH110
        return text.strip().lower() if is_one_word and name in _CASELESS_SETTINGS else text
    return value


# Layers and files.


@dataclass(frozen=True)
class Layer:
    """The settings that one source gives: a file, or flags, or keywords."""

    values: Mapping[str, Any]
    file: str | None = None
    """The source as errors name it, if it is a file."""
    version: int = SETTINGS_VERSION

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the layer's file in any `CasinoError` of the block."""
        try:
            yield
        except CasinoError as error:
            if self.file is None:
                raise
            raise CasinoError(f"in {self.file}: {error}") from error.__cause__


def overlay(schema: Schema, layers: Iterable[Layer]) -> dict[str, Any]:
    """Return each setting's value from the last layer that gives it, or else its default.

    Raises:
        CasinoError: If a layer has a key that `schema` lacks, or a value of the wrong type.
    """
    values = {name: setting.default for name, setting in schema.items()}
    for layer in layers:
        with layer.blamed():
            for name, value in layer.values.items():
                if name not in schema:
                    raise unknown("setting", name, schema)
                values[name] = typed(name, value, schema[name].kind)
    return values


def read_toml(path: FilePath, what: str = "settings file") -> Layer:
    """Read a TOML file as a layer. `what` says in errors which kind of file it is."""
    name = repr(os.fspath(path))
    text = _LOOSE_TOML.sub(_as_strict_toml, read_text(path, what))
    try:
        values = plain_keys(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        advice = f"; {BACKSLASH_ADVICE}" if re.search(r"hex|Unescaped|Escaped", str(error)) else ""
        raise CasinoError(f"can't read the {what} {name}: {error}{advice}") from None
    version = require_version(name, values.pop("version", SETTINGS_VERSION), SETTINGS_VERSION)
    return Layer(values, name, version)


def _as_strict_toml(found: re.Match[str]) -> str:
    """Respell curly quotes, TRUE and non-breaking spaces, which the manual allows."""
    if found["curly"] is not None:
        return json.dumps(found["curly"], ensure_ascii=False)
    return found["kept"] or found[0].lower().strip() or " "


def plain_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with its keys spelt as Python names: in lower case, with underscores."""
    plain = {}
    for given, value in values.items():
        key = given.strip().lower().replace("-", "_")
        if key in plain:
            raise CasinoError(f"{repr(key)[1:-1]} is set twice")
        plain[key] = value
    return plain


def to_toml(values: Mapping[str, Any]) -> str:
    """Return the text of a settings file. TOML has no None, so such values are left out."""
    given = {key: value for key, value in values.items() if value is not None}
    return tomli_w.dumps({"version": SETTINGS_VERSION, **given})
