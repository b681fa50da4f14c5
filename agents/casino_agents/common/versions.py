"""Which version a name stands for. This module must stay quick to import."""

from collections.abc import Iterable

NEWEST = {"pretrained": "pretrained-v2", "champion": "champion-v2"}
"""The names that move on with releases, and the lasting name that each stands for today."""

FIRST_PINS = ("pretrained-v1", "champion-v1")
"""What they mean in a run or a folder that was stored without pins."""


def newest_pins() -> tuple[str, ...]:
    """What a new run or folder stores, so that it goes on with the agents that it began with."""
    return tuple(NEWEST.values())


def lasting_name(name: str, pins: Iterable[str]) -> str:
    """An agent's name under `pins`: "champion:worlds=8" may be "champion-v1:worlds=8"."""
    from casino_env.lowlevel import warn

    source, colon, options = name.partition(":")
    if (source := source.strip()) not in NEWEST:
        return name
    meant = next((pin for pin in pins if pin.rpartition("-v")[0] == source), NEWEST[source])
    if meant != NEWEST[source]:
        warn(f"{source!r} is pinned to {meant} here; the newest is {NEWEST[source]}")
    return meant + colon + options


def package_version(package: str = "casino-env") -> str | None:
    """None for code that runs from a folder, without having been installed."""
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
