"""Fingerprints, by which a folder notices that the code or weights behind its results changed.

A fingerprint is a dictionary with a digest for each *part* of an agent, an algorithm or a network:

    {"the code in my_bot.py": "5f0c…", "its attributes, or the values that its code uses": "9a1e…"}

Each key is a phrase, so that a refusal can tell the user which part has changed. A folder stores
the fingerprints of what made its results, and compares them with the present ones before it goes
on. This module takes and compares fingerprints, and `hashing.py` computes the digests.

The keys and the digests are stored, so changing either needs a migration. See docs/folders.md.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import TypeGuard

from casino_agents.common.hashing import ObjectHasher, code_digest
from casino_agents.common.user_code import bytes_of, is_own, load_module, load_object, one_line
from casino_env import CasinoError
from casino_env.errors import warn

Fingerprint = dict[str, str]
"""The digest of each part of one thing, by the part's name."""
Fingerprints = dict[str, Fingerprint]
"""The fingerprints of several things, by phrases that name them, such as "opponent 'runs/a'"."""

# The names of the parts.
CODE = "the code in "
"""The start of the name of each part that is source code. A file's name follows."""
LOADED = "its code as Python had loaded it"
"""The bytecode in memory. It reveals a file that was edited after it had been imported."""
VALUES = "the values that its code uses"
"""The globals, closures and default arguments that a class's code refers to."""
ATTRIBUTES = "its attributes, or the values that its code uses"
"""An object's attributes and weights, together with what `VALUES` covers."""
UNREADABLE = "unreadable"
"""Not a digest: it describes something that can't be hashed, so that a change would not show."""

ALLOW_CHANGES = "--allow-changes (allow_changes=True)"
VERSION_ADVICE = (
    "give it an attribute `version`, as in TextAgent(ask, version='my-model-1'), and change that "
    "whenever the model does"
)


# Taking fingerprints.


def fingerprint_of_code(reference: str) -> Fingerprint:
    """Return the fingerprint of the user's class that `module:Name` or `file.py:Name` names."""
    found = load_object(reference)
    hasher = ObjectHasher()
    _add_named_module(hasher, reference)
    with suppress(Exception):  # its code may refer to anything, and its files are known already
        hasher.add_definition(found if isinstance(found, type | FunctionType) else type(found))
    return _code_parts(hasher) | {VALUES: hasher.data_digest}


def fingerprint_of_object(thing: object, reference: str | None = None) -> Fingerprint:
    """Return the fingerprint of an object's code, attributes and weights.

    Args:
        thing: Any object, such as an agent.
        reference: The `module:Name` or `file.py:Name` that made it, if any.
    """
    hasher = ObjectHasher()
    try:
        hasher.add(thing)
    except Exception as error:  # an object may hold anything
        hasher.unreadable.append(f"something that can't be read ({one_line(error)})")
    if reference:
        _add_named_module(hasher, reference)
    parts = _code_parts(hasher) | {ATTRIBUTES: hasher.data_digest}
    if hasher.unreadable:
        parts[UNREADABLE] = hasher.unreadable[0]
    return parts


def _add_named_module(hasher: ObjectHasher, reference: str) -> None:
    """Add the user's module or file that `module:Name` or `file.py:Name` points into."""
    module, _, name = reference.rpartition(":")
    if name.isidentifier() and not is_own(module):
        hasher.add_module(load_module(module))


def _code_parts(hasher: ObjectHasher) -> Fingerprint:
    """Return the parts for code. A file is named without its folder, so a project may move."""
    parts: Fingerprint = {}
    for file in hasher.files:
        name = f"{CODE}{file.name}"
        while name in parts:  # files of the same name are told apart by primes
            name += "'"
        parts[name] = code_digest(bytes_of(file))
    if hasher.script_digest:
        parts[f"{CODE}your script"] = hasher.script_digest
    if hasher.bytecode_digest:
        parts[LOADED] = f"{sys.implementation.cache_tag} {hasher.bytecode_digest}"
    return parts


# Comparing fingerprints.


def is_fingerprints(stored: object) -> TypeGuard[Fingerprints]:
    """Return whether what was read from a file has the form of `Fingerprints`."""
    return isinstance(stored, dict) and all(
        isinstance(parts, dict) and all(isinstance(digest, str) for digest in parts.values())
        for parts in stored.values()
    )


def changes_between(before: Fingerprints, now: Fingerprints) -> list[str]:
    """Return a sentence for each thing that has or may have changed, of those that both list."""
    changes = []
    for thing, fingerprint in now.items():
        if thing not in before:
            continue
        if parts := changed_parts(before[thing], fingerprint):
            changes.append(described(thing, parts))
        elif held := fingerprint.get(UNREADABLE):
            changes.append(f"{thing} may have changed, as it holds {held} and has no version")
    return changes


def changed_parts(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Return the names of the parts that differ. Renaming a source file is no change."""

    def by_content(parts: Fingerprint) -> dict[tuple[str, str], str]:
        return {(CODE if CODE in name else name, digest): name for name, digest in parts.items()}

    def python_of(parts: Fingerprint, name: str) -> str:
        return parts.get(name, "").partition(" ")[0]

    old, new = by_content(before), by_content(now)
    differing = [name for key, name in (new | old).items() if (key in old) != (key in new)]
    if changed := [name for name in differing if name != UNREADABLE and LOADED not in name]:
        return changed
    # Bytecode says nothing new beside another change, and is comparable only within one Python.
    bytecode = [name for name in differing if LOADED in name]
    return [name for name in bytecode if python_of(before, name) == python_of(now, name)]


def is_code(part: str) -> bool:
    """Return whether the part of this name is a user's code, or follows from that code alone."""
    return CODE in part or LOADED in part or (VALUES in part and ATTRIBUTES not in part)


# Telling the user.


def described(thing: str, parts: Iterable[str]) -> str:
    """Return a sentence such as "opponent 'a' has changed (its weights)"."""
    names = dict.fromkeys(part.rstrip("'") for part in parts)
    return f"{thing} has changed ({', '.join(names)})"


def require_allowed(place: str, changes: Sequence[str], allow_changes: bool) -> None:
    """Refuse to combine results from before and after `changes`, unless the user allows it."""
    if changes and not allow_changes:
        raise CasinoError(
            f"{place} holds results from before a change: {'; '.join(changes)}. Begin anew in "
            f"another folder, or combine the old and the new results with {ALLOW_CHANGES}"
        )


def warn_of_adoption(place: str, things: Iterable[str]) -> None:
    """Warn that a folder has no fingerprints of these things, and assumes they are unchanged."""
    if listed := ", ".join(things):
        warn(
            f"{place} is from an earlier release, and has no fingerprint of {listed}; it adopts "
            "the present one"
        )


def note_on(changes: Sequence[str]) -> str:
    """Return the sentence that tables carry if they combine results across `changes`."""
    return f"Combined across a change: {'; '.join(changes)}." if changes else ""
