"""The `name value` fields that positions and records are made of."""

import re
import unicodedata
from collections.abc import Iterable

from casino_env.errors import CasinoError, require_choice, require_version
from casino_env.files import MAX_FILE_BYTES, plain_text
from casino_env.rules.notation import CARD_NAMES
from casino_env.rules.options import OPTIONS, Rules

MAX_LINE_LENGTH = 2_000

_FIELD = re.compile(r"([^\s:=]*)\s*[:=]?\s*(.*)")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_FLAGS = {"true": True, "false": False}


def numbered_lines(text: object, what: str) -> list[tuple[int, str]]:
    """The lines that hold more than a comment, in lower case and with single spaces."""
    if not isinstance(text, str):
        raise CasinoError(f"expected the text of a {what}, not {type(text).__name__}")
    if len(text) > MAX_FILE_BYTES:
        raise CasinoError(f"the {what} is too large: the limit is {MAX_FILE_BYTES >> 20} MiB")
    lines = []
    for number, line in enumerate(plain_text(text).split("\n"), 1):
        line = " ".join(line.partition("#")[0].translate(_INVISIBLE).split())
        if len(line) > MAX_LINE_LENGTH:
            raise CasinoError(f"line {number} is over the limit of {MAX_LINE_LENGTH:,} characters")
        if line:
            lines.append((number, unicodedata.normalize("NFKC", line).lower()))
    if not lines:
        raise CasinoError(f"the {what} is empty")
    return lines


def split_field(field: str) -> tuple[str, str]:
    """A field's name and value. A colon or an equals sign may stand between them."""
    name, value = _FIELD.findall(field.strip())[0]
    return name, value


def check_heading(field: str, kind: str, version: int) -> None:
    name, value = split_field(field)
    if name != f"casino-{kind}":
        raise CasinoError(f"a {kind} begins with 'casino-{kind} {version}', not {field[:40]!r}")
    require_version(f"this {kind}", read_number(value), version)


def read_number(text: str) -> int:
    if not re.fullmatch("[0-9]+", text):
        raise CasinoError(f"expected a whole number, not {text!r}")
    return int(text)


def read_rules(text: str) -> Rules:
    """Rules as `str` writes them: a preset, and then any `option=value`."""
    preset, *changes = re.sub(r"\s*=\s*", "=", text).split() or [""]
    options: dict[str, object] = {}
    for option, _, value in (change.partition("=") for change in changes):
        if "deck" in options and not value and option not in OPTIONS:
            raise CasinoError("write the deck with no spaces here, as in deck=AHAS2H2S")
        if option in options:
            raise CasinoError(f"the rule option {option!r} is given twice")
        options[option] = read_number(value) if value.isdecimal() else _FLAGS.get(value, value)
    for option in options:
        require_choice("rule option", option, OPTIONS)
    return Rules.preset(preset, **options)


def read_parts(text: str) -> list[str]:
    """The parts between slashes, of which a dash is an empty one."""
    return ["" if part.strip() == "-" else part.strip() for part in text.split("/")]


def read_numbers(text: str) -> list[int]:
    return [read_number(part) for part in read_parts(text)]


def write_parts(parts: Iterable[object]) -> str:
    return " / ".join(str(part) or "-" for part in parts)


def write_cards(cards: Iterable[int]) -> str:
    """Cards in the order given."""
    return " ".join(CARD_NAMES[card] for card in cards)
