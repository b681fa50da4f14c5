"""What every layer uses: settings, users' code, fingerprints, stored files and plain tables.

This module itself has the two helpers that keep heavy or optional libraries from being imported.
"""

from collections.abc import Callable, Mapping
from importlib import metadata
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from casino_env import CasinoError


class MissingExtraError(CasinoError, ImportError):
    """An optional library is not installed."""


def require_extra(module: str, extra: str) -> None:
    """Raise `MissingExtraError`, naming the pip extra to install, if `module` is missing."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"this needs {module}, which is not installed; "
            f"in a clone of casino-env, run: pip install '.[{extra}]'"
        )


def on_first_use(package: str, references: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that imports each of a package's exports lazily.

    Args:
        package: The package's name, for error messages.
        references: For each exported name, where it is defined, as `module:name`.
    """

    def find(name: str) -> Any:
        if name not in references:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(references[name])

    return find


def package_version(package: str = "casino-env") -> str | None:
    """Return a package's installed version, or None for code that runs from a bare folder."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
