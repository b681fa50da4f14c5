"""Settings files: TOML whose keys are the fields of a dataclass."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from casino_agents.common.settings import Layer
from casino_env import CasinoError
from casino_env.lowlevel import BACKSLASH_ADVICE, FilePath, read_text, require_version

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
