"""Public names that are imported on first use. This module must stay quick to import."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def on_first_use(package: str, references: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, for `references` of the form `module:name`."""

    def find(name: str) -> Any:
        if name not in references:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(references[name])

    return find
