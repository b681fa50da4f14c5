"""Registers `Casino-v0` with Gymnasium, whichever of the two packages is imported first.

Importing Gymnasium here would more than double the time that the command takes to start.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

ENTRY_POINTS = {
    "entry_point": "casino_agents.integrations.gymnasium:CasinoGymEnv",
    "vector_entry_point": "casino_agents.integrations.gymnasium:CasinoVectorEnv",
}


def register_with_gymnasium() -> None:
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _AfterImport())


def _register(gymnasium: ModuleType) -> None:
    gymnasium.register(
        "Casino-v0",
        **ENTRY_POINTS,
        # It makes these checks itself, and a wrapper would hide its action_masks().
        order_enforce=False,
        disable_env_checker=True,
    )


class _AfterImport:
    """Lets Python find Gymnasium as usual, and registers as soon as it has been loaded."""

    _searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec:
            spec.loader = _ThenRegister(spec.loader)  # type: ignore[assignment]
        return spec


class _ThenRegister:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
