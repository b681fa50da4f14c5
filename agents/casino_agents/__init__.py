"""Agents for Casino: baselines, search, PPO, and the arena that compares them.

The names below are the package's public interface. Its submodules are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from casino_agents.registration import register_with_gymnasium

if TYPE_CHECKING:
    from casino_agents.arena.tournament import evaluate
    from casino_agents.experiments.best_response import exploit
    from casino_agents.experiments.grid import experiment
    from casino_agents.players.adapters import AgentPolicy, PolicyAgent
    from casino_agents.players.contracts import Agent, Policy
    from casino_agents.players.registry import make_agent
    from casino_agents.ppo.run import Run
    from casino_agents.ppo.training import train

__all__ = [
    "Agent",
    "AgentPolicy",
    "Policy",
    "PolicyAgent",
    "Run",
    "evaluate",
    "experiment",
    "exploit",
    "make_agent",
    "train",
]

# Imported on first use, so that the command starts at once and only networks load torch.
_HOMES = {
    "Agent": "players.contracts",
    "AgentPolicy": "players.adapters",
    "Policy": "players.contracts",
    "PolicyAgent": "players.adapters",
    "Run": "ppo.run",
    "evaluate": "arena.tournament",
    "experiment": "experiments.grid",
    "exploit": "experiments.best_response",
    "make_agent": "players.registry",
    "train": "ppo.training",
}

register_with_gymnasium()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
