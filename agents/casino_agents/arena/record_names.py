"""The file name of a match's record, which says who sat where."""

import re
from collections.abc import Sequence

RECORDS = "records"
"""The folder that they lie in."""

_NAME = re.compile(r"(\d+_\w*)-v-(\d+_\w*)-deal\d+-seat([0-3])\.txt", re.ASCII)


def record_name(labels: Sequence[str], a: str, b: str, deal: int, a_side: int) -> str:
    """`labels` are those of all the agents, whose numbers keep alike ones apart."""
    first, second = (f"{labels.index(label) + 1}_{_plain(label)}" for label in (a, b))
    return f"{first}-v-{second}-deal{deal}-seat{a_side}.txt"


def sides_in(name: str, sides: int, labels: Sequence[str]) -> list[str] | None:
    """Who had each side, if `record_name` gave this name. An unknown label stays as spelt."""
    if not (found := _NAME.fullmatch(name)):
        return None
    a, b = (_label(spelt, labels) for spelt in found.group(1, 2))
    return [a if side == int(found[3]) else b for side in range(sides)]


def _plain(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", label)[:40]


def _label(spelt: str, labels: Sequence[str]) -> str:
    """Not by its number, which changes if a tournament goes on with its agents in another order."""
    alike = [label for label in labels if _plain(label) == spelt.partition("_")[2]]
    return alike[0] if len(alike) == 1 else spelt
