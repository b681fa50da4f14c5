"""How the record of a tournament's match says who sat where: by its name, and in a note."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

RECORDS = "records"
"""The folder that they lie in."""

_Other = TypeVar("_Other")
_NOTE = re.compile(r'^# side [0-3]: (".+")\s*$', re.MULTILINE)
_NAME = re.compile(r"(\d+_\w*)-v-(\d+_\w*)-deal\d+-seat([0-3])\.txt", re.ASCII)


def record_name(labels: Sequence[str], a: str, b: str, shuffle: int, a_side: int) -> str:
    """`labels` are those of all the agents, whose numbers keep alike ones apart."""
    first, second = (f"{labels.index(label) + 1}_{_plain(label)}" for label in (a, b))
    return f"{first}-v-{second}-deal{shuffle}-seat{a_side}.txt"


def is_record_name(name: str) -> bool:
    """Return whether a file is named as a tournament names the record of a match."""
    return bool(_NAME.fullmatch(name))


def sides_of(a: str, b: _Other, a_side: int, sides: int) -> list[str | _Other]:
    return [a if side == a_side else b for side in range(sides)]


def sides_note(sides: Sequence[str]) -> str:
    """A comment for the end of a record, since its name has only a part of each label."""
    return "".join(f"# side {side}: {json.dumps(label)}\n" for side, label in enumerate(sides))


def sides_in(name: str, record: str, sides: int, labels: Sequence[str]) -> list[str] | None:
    """Who had each side: by a record's note, or if it is too old to have one, by its name."""
    with suppress(ValueError):
        if len(noted := [json.loads(label) for label in _NOTE.findall(record)]) == sides:
            return noted
    if not (found := _NAME.fullmatch(name)):
        return None
    a, b = (_label(spelt, labels) for spelt in found.group(1, 2))
    return sides_of(a, b, int(found[3]), sides)


def _plain(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", label)[:40]


def _label(spelt: str, labels: Sequence[str]) -> str:
    """Not by its number, which changes if a tournament goes on with its agents in another order."""
    alike = [label for label in labels if _plain(label) == spelt.partition("_")[2]]
    return alike[0] if len(alike) == 1 else spelt
