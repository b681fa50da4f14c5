"""The errors that users can cause, and the checks that raise them."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from itertools import takewhile
from numbers import Integral
from pathlib import Path
from typing import Any

_PACKAGES = ("casino_env", "casino_agents")


class CasinoError(ValueError):
    """Bad input. The message is one line that names the cause."""


class IllegalMoveError(CasinoError):
    """A move or action that the rules forbid here. Nothing was changed."""


class TooManyMovesError(CasinoError):
    """The table is too crowded for every legal move to be listed."""


class CasinoWarning(UserWarning):
    """The work goes on, but perhaps not as its user means it to."""


def warn(message: str) -> None:
    """The warning points at the user's own line, however deep in this project it arises."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    own = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith(_PACKAGES), frames)
    warnings.warn(message, CasinoWarning, stacklevel=len(list(own)) + 1)


def shown(given: object) -> str:
    """Wrong input, for a message of one line: an array or a game prints on many."""
    try:
        text = repr(given)
    except (ValueError, RecursionError):  # a number with too many digits, or a list too deep
        text = "\n"
    return text if "\n" not in text else f"this {type(given).__name__}"


def unknown(what: str, given: object, choices: Iterable[object]) -> CasinoError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    names = [str(choice) for choice in choices]
    nearest = get_close_matches(given.lower(), names, n=1) if isinstance(given, str) else []
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return CasinoError(f"unknown {what} {shown(given)}{hint}; choose from {', '.join(names)}")


def require_choice(what: str, given: object, choices: Iterable[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise unknown(what, given, choices)


def require_integer(what: str, given: object, low: int, high: int) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or not low <= int(given) <= high:
        raise CasinoError(
            f"{what} must be a whole number from {low:,} to {high:,}, not {shown(given)}"
        )
    return int(given)


def int_if_whole(value: Any) -> Any:
    """A number such as 1e3 as an int, as every setting takes it. Anything else stays as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def require_flag(what: str, given: object) -> None:
    if not isinstance(given, bool):
        raise CasinoError(f"{what} must be true or false, not {shown(given)}")


def require_version(name: str, found: object, newest: int) -> int:
    """The version of a stored format, if this release reads it. `name` says whose it is."""
    if type(found) is not int or found < 1:
        raise CasinoError(f"the version of {name} must be from 1 to {newest}, not {shown(found)}")
    if found > newest:
        raise CasinoError(
            f"{name} has version {shown(found)}; upgrade casino-env to read it, since this "
            f"release reads up to {newest}"
        )
    return found


# Telling of a large need for memory before the work starts.


_LARGE = 4e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(needed: float, what: str, advice: str) -> None:
    """Warn of `needed` bytes if they are many. Refuse them if the system would kill the process."""
    if needed < _LARGE:
        return
    need, available = f"{what} needs about {needed / 1e9:,.0f} GB of memory", _machines_memory()
    if needed > available:
        raise CasinoError(f"{need}, and this machine has {available / 1e9:,.0f} GB; {advice}")
    warn(need)


def _machines_memory() -> float:
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)
