"""The environment under PettingZoo's usual names: `from casino_env import casino_v0`."""

from typing import Any

from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

from casino_env.envs.aec import CasinoEnv

__all__ = ["env", "parallel_env", "raw_env"]

# It needs none of PettingZoo's wrappers, so the two are one.
env = raw_env = CasinoEnv


def parallel_env(**settings: Any) -> Any:
    """The parallel API. Each step takes the mover's action, and ignores any others."""
    return _InTurn(CasinoEnv(**settings))


class _InTurn(turn_based_aec_to_parallel_wrapper):  # type: ignore[misc]
    """PettingZoo's converter, with infos that are fresh and always name the `active_agent`."""

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = super().reset(seed=seed, options=options)
        return observations, self._with_mover(infos)

    def step(self, actions: Any) -> tuple[Any, ...]:
        mover = self.aec_env.agent_selection
        *results, infos = super().step({mover: actions.get(mover)})
        return *results, self._with_mover(infos)

    def _with_mover(self, infos: dict[str, Any]) -> dict[str, Any]:
        mover = {"active_agent": self.aec_env.agent_selection}
        return {agent: info | mover for agent, info in infos.items()}
