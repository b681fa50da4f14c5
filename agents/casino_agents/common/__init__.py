"""What every layer uses: settings, users' code, stored files and plain tables."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from casino_env import CasinoError

# Public names that are imported on first use.


def on_first_use(package: str, references: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, for `references` of the form `module:name`."""

    def find(name: str) -> Any:
        if name not in references:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(references[name])

    return find


# Libraries that are installed only on request.


class MissingExtraError(CasinoError, ImportError):
    """An optional library is not installed."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(
            f"this needs {module}, which is not installed; "
            f"in a clone of casino-env, run: pip install '.[{extra}]'"
        )
