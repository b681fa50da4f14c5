"""What `pretrained`, `champion` and omitted settings mean, which a folder keeps from its start."""

from importlib import metadata
from typing import Any, NamedTuple

from casino_env.errors import warn

NEWEST = {"pretrained": "pretrained-v2", "champion": "champion-v2"}
"""The names that move on with releases, and the lasting name that each stands for today."""

FIRST_PINS = ("pretrained-v1", "champion-v1")
"""What those names mean in a run or a folder that was stored without pins."""

DEFAULTS_VERSION = 2
"""The version of the defaults, which a folder stores so that it keeps those that it began with.

Under version 1, a run that is named with no policy plays its likeliest action, rules that are not
given are `classic` for two players, `exploit` trains, and a run has the settings `FIRST_DEFAULTS`.
"""

FIRST_DEFAULTS: dict[str, Any] = {"pinned_defaults": 1, "evaluated_policy": "likeliest"}


class Pins(NamedTuple):
    """The versions that a folder is pinned to. `AgentSpec.parse` resolves names under them."""

    agents: tuple[str, ...] = ()
    """The lasting names that `pretrained` and `champion` stand for. By default the newest."""
    defaults: int = DEFAULTS_VERSION

    @property
    def has_first_defaults(self) -> bool:
        """Whether omitted settings mean what they did under version 1 of the defaults."""
        return self.defaults == 1

    def lasting_name(self, name: str) -> str:
        """Return the version that a built-in agent's name stands for, such as `champion-v1`."""
        pinned = (pin for pin in self.agents if pin.rpartition("-v")[0] == name)
        return next(pinned, NEWEST.get(name, name))

    def as_dict(self) -> dict[str, Any]:
        """Return the pins under the keys that files store them with."""
        return {"pinned_agents": self.agents, "pinned_defaults": self.defaults}


UNPINNED = Pins()
"""Today's meanings."""


def newest_pins() -> tuple[str, ...]:
    """Return the lasting names that a new folder stores, and so goes on with in later releases."""
    return tuple(NEWEST.values())


def warn_of_first_defaults(pins: Pins) -> None:
    """Warn if work goes on under the defaults of an earlier release."""
    if pins.has_first_defaults:
        warn(
            "this folder or settings file keeps the defaults of the release that stored it: unless "
            "told otherwise, a network plays its likeliest action, and the game is classic for two"
        )


def package_version(package: str = "casino-env") -> str | None:
    """Return a package's installed version, or None for code that runs from a bare folder."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
