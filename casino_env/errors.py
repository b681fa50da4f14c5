"""The errors and warnings that users can cause, and the checks that raise them.

In the checks, `what` names the checked value in the message, and `given` is the user's input.
"""

import os
import sys
import traceback
import warnings
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from numbers import Integral
from pathlib import Path
from typing import Any

_PACKAGES = ("casino_env", "casino_agents")
_WARNING_BYTES = 4e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class CasinoError(ValueError):
    """The error for all bad input. Its message is one line that names the cause."""


class IllegalMoveError(CasinoError):
    """The error for a move or action that the rules forbid here, which changes nothing."""


class TooManyMovesError(CasinoError):
    """The error for a table that is too crowded for every legal move to be listed."""


class CasinoWarning(UserWarning):
    """A warning that the work goes on, but perhaps not as its user intends."""


def warn(message: str) -> None:
    """Issue a CasinoWarning that points at the user's own line, however deep it arises."""
    stacklevel = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith(_PACKAGES):
            break
        stacklevel += 1
    warnings.warn(message, CasinoWarning, stacklevel=stacklevel)


def shown(given: object) -> str:
    """Return the `repr` of wrong input for a message, or its type if that takes several lines."""
    try:
        text = repr(given)
    except (ValueError, RecursionError):  # a number with too many digits, or a list too deep
        text = "\n"
    return text if "\n" not in text else f"this {type(given).__name__}"


def unknown(what: str, given: object, choices: Iterable[object]) -> CasinoError:
    """Return the error for a name that is not among `choices`, suggesting the nearest one."""
    names = [str(choice) for choice in choices]
    nearest = get_close_matches(given.lower(), names, n=1) if isinstance(given, str) else []
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return CasinoError(f"unknown {what} {shown(given)}{hint}; choose from {', '.join(names)}")


def require_choice(what: str, given: object, choices: Iterable[str]) -> None:
    """Raise CasinoError unless `given` is one of the names `choices`."""
    if not isinstance(given, str) or given not in choices:
        raise unknown(what, given, choices)


def require_integer(what: str, given: object, low: int, high: int) -> int:
    """Return `given` as an int, or raise CasinoError unless it is one from `low` to `high`."""
    if isinstance(given, bool) or not isinstance(given, Integral) or not low <= int(given) <= high:
        raise CasinoError(
            f"{what} must be a whole number from {low:,} to {high:,}, not {shown(given)}"
        )
    return int(given)


def int_if_whole(value: Any) -> Any:
    """Return a whole float such as 1e3 as an int, and any other value as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def require_flag(what: str, given: object) -> None:
    """Raise CasinoError unless `given` is True or False."""
    if not isinstance(given, bool):
        raise CasinoError(f"{what} must be true or false, not {shown(given)}")


def require_version(name: str, found: object, newest: int) -> int:
    """Return the version `found` in the stored thing `name`, if this release can read it."""
    if type(found) is not int or found < 1:
        raise CasinoError(f"the version of {name} must be from 1 to {newest}, not {shown(found)}")
    if found > newest:
        raise CasinoError(
            f"{name} has version {shown(found)}; upgrade casino-env to read it, since this "
            f"release reads up to {newest}"
        )
    return found


def check_memory(needed: float, what: str, advice: str) -> None:
    """Warn before work that needs many bytes, and refuse it if the machine has too few.

    Args:
        needed: The estimated number of bytes.
        what: The work, as the subject of a sentence.
        advice: How to need less, for the refusal.
    """
    if needed < _WARNING_BYTES:
        return
    need = f"{what} needs about {needed / 1e9:,.0f} GB of memory"
    available = _machines_memory()
    if needed > available:
        raise CasinoError(f"{need}, and this machine has {available / 1e9:,.0f} GB; {advice}")
    warn(need)


def _machines_memory() -> float:
    """Return the bytes of memory that the machine or container has, or infinity if unknown."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)
