"""Which version a name stands for."""

from typing import Any, NamedTuple

NEWEST = {"pretrained": "pretrained-v2", "champion": "champion-v2"}
"""The names that move on with releases, and the lasting name that each stands for today."""

FIRST_PINS = ("pretrained-v1", "champion-v1")
"""What they mean in a run or a folder that was stored without pins."""

DEFAULTS_VERSION = 2
"""The version of the defaults, which a folder stores so that it keeps those that it began with.

Under version 1, a run that is named with no policy plays its likeliest action, rules that are not
given are `classic` for two players, `exploit` trains, and a run has the settings `FIRST_DEFAULTS`.
"""
FIRST_DEFAULTS: dict[str, Any] = {"pinned_defaults": 1, "evaluated_policy": "likeliest"}


class Pins(NamedTuple):
    """What names and omitted settings mean in a folder."""

    agents: tuple[str, ...] = ()
    """The lasting names that `pretrained` and `champion` stand for. By default the newest."""
    defaults: int = DEFAULTS_VERSION

    @property
    def has_first_defaults(self) -> bool:
        return self.defaults == 1

    def lasting_name(self, name: str) -> str:
        """Return the version that a built-in agent's name stands for, such as `champion-v1`."""
        pinned = (pin for pin in self.agents if pin.rpartition("-v")[0] == name)
        return next(pinned, NEWEST.get(name, name))

    def as_dict(self) -> dict[str, Any]:
        return {"pinned_agents": self.agents, "pinned_defaults": self.defaults}


UNPINNED = Pins()


def newest_pins() -> tuple[str, ...]:
    """What a new run or folder stores, so that it goes on with the agents that it began with."""
    return tuple(NEWEST.values())


def warn_of_first_defaults(pins: Pins) -> None:
    """Say so if work goes on under the defaults of an earlier release."""
    from casino_env.errors import warn

    if pins.has_first_defaults:
        warn(
            "this folder or settings file keeps the defaults of the release that stored it: unless "
            "told otherwise, a network plays its likeliest action, and the game is classic for two"
        )


def package_version(package: str = "casino-env") -> str | None:
    """None for code that runs from a folder, without having been installed."""
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
