"""How anything that resumes or reuses results knows that code or weights have changed.

A fingerprint is a digest for each part of a thing, by the words that name that part to a user.
Folders store the fingerprints of what made their results, and `changes_between` compares them.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import TypeGuard

from casino_agents.common.object_digests import ObjectReader
from casino_agents.common.plugins import load_module, load_object, one_line
from casino_agents.common.source_files import bytes_of, code_digest, is_own
from casino_env import CasinoError
from casino_env.lowlevel import warn

Fingerprint = dict[str, str]
Fingerprints = dict[str, Fingerprint]
"""By the words that name each thing, such as "opponent 'runs/a'"."""

# The names of parts are stored, so a change to one needs a migration.
CODE = "the code in "
"""How the name of each part that is source code begins."""
LOADED = "its code as Python had loaded it"
"""This differs while the files are the same, if one was edited after it had been imported."""
VALUES = "the values that its code uses"
ATTRIBUTES = "its attributes, or the values that its code uses"
UNREADABLE = "unreadable"
"""A part that says what the thing holds that can't be read, so that a change would not show."""

ALLOW_CHANGES = "--allow-changes (allow_changes=True)"
VERSION_ADVICE = (
    "give it an attribute `version`, as in TextAgent(ask, version='my-model-1'), and change that "
    "whenever the model does"
)


def fingerprint_of_code(reference: str) -> Fingerprint:
    """Return the fingerprint of the user's class that `module:Name` or `file.py:Name` names."""
    reader, found = ObjectReader(), load_object(reference)
    _read_place(reader, reference)
    with suppress(Exception):  # its code may refer to anything, and its files are known already
        reader.read_definition(found if isinstance(found, type | FunctionType) else type(found))
    return _code_read_by(reader) | {VALUES: reader.data_digest}


def fingerprint_of_object(thing: object, reference: str | None = None) -> Fingerprint:
    """Return the fingerprint of an object's code, attributes and weights.

    Args:
        thing: Any object, such as an agent.
        reference: The `module:Name` or `file.py:Name` that made it, if any.
    """
    reader = ObjectReader()
    try:
        reader.read(thing)
    except Exception as error:  # an object may hold anything
        reader.unreadable.append(f"something that can't be read ({one_line(error)})")
    if reference:
        _read_place(reader, reference)
    parts = _code_read_by(reader) | {ATTRIBUTES: reader.data_digest}
    return parts | ({UNREADABLE: reader.unreadable[0]} if reader.unreadable else {})


def _read_place(reader: ObjectReader, reference: str) -> None:
    place, _, name = reference.rpartition(":")
    if name.isidentifier() and not is_own(place):
        reader.read_module(load_module(place))


def _code_read_by(reader: ObjectReader) -> Fingerprint:
    """Return a part for each file, by its name alone, so that a project may move."""
    parts: Fingerprint = {}
    for file in reader.files:
        name = f"{CODE}{file.name}"
        while name in parts:
            name += "'"
        parts[name] = code_digest(bytes_of(file))
    if reader.script_digest:
        parts[f"{CODE}your script"] = reader.script_digest
    if reader.loaded_digest:
        parts[LOADED] = f"{sys.implementation.cache_tag} {reader.loaded_digest}"
    return parts


def is_fingerprints(stored: object) -> TypeGuard[Fingerprints]:
    """Return whether what was read from a file has the form of `Fingerprints`."""
    return isinstance(stored, dict) and all(
        isinstance(parts, dict) and all(isinstance(digest, str) for digest in parts.values())
        for parts in stored.values()
    )


def changed_parts(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Return the names of the parts that differ. A source file may be renamed."""

    def contents(parts: Fingerprint) -> dict[tuple[str, str], str]:
        return {(CODE if CODE in name else name, parts[name]): name for name in parts}

    old, new = contents(before), contents(now)
    differing = [name for key, name in (new | old).items() if (key in old) != (key in new)]
    # Bytecode differs between Pythons, and says nothing new beside another change.
    loaded = [name for name in differing if LOADED in name and _is_of_one_python(name, before, now)]
    return [name for name in differing if name != UNREADABLE and LOADED not in name] or loaded


def _is_of_one_python(name: str, *fingerprints: Fingerprint) -> bool:
    return len({parts.get(name, "").partition(" ")[0] for parts in fingerprints}) == 1


def is_code(part: str) -> bool:
    """Return whether the part of this name is a user's code, or follows from that code alone."""
    return CODE in part or LOADED in part or (VALUES in part and ATTRIBUTES not in part)


def changes_between(before: Fingerprints, now: Fingerprints) -> list[str]:
    """Return a sentence for each thing that both have, and that has or may have changed."""
    changes = []
    for thing in [thing for thing in now if thing in before]:
        if parts := changed_parts(before[thing], now[thing]):
            changes.append(described(thing, parts))
        elif held := now[thing].get(UNREADABLE):
            changes.append(f"{thing} may have changed, as it holds {held} and has no version")
    return changes


def described(thing: str, parts: Iterable[str]) -> str:
    """Return the sentence that tells of a change in these parts of a thing."""
    names = dict.fromkeys(part.rstrip("'") for part in parts)  # primes keep alike names apart
    return f"{thing} has changed ({', '.join(names)})"


def require_allowed(place: str, changes: Sequence[str], allow_changes: bool) -> None:
    """Refuse to combine results from before and after `changes`, unless the user allows it."""
    if changes and not allow_changes:
        raise CasinoError(
            f"{place} holds results from before a change: {'; '.join(changes)}. Begin anew in "
            f"another folder, or combine the old and the new results with {ALLOW_CHANGES}"
        )


def warn_of_adoption(place: str, things: Iterable[str]) -> None:
    """Say that a folder of an earlier release takes these things to be what they were then."""
    if listed := ", ".join(things):
        warn(
            f"{place} is from an earlier release, and has no fingerprint of {listed}; it adopts "
            "the present one"
        )


def note_on(changes: Sequence[str]) -> str:
    """Return the sentence that tables carry if they combine results across `changes`."""
    return f"Combined across a change: {'; '.join(changes)}." if changes else ""
