"""The environment under PettingZoo's usual names: `from casino_env import casino_v0`."""

from typing import Any

from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

from casino_env.envs.aec import CasinoEnv

__all__ = ["env", "parallel_env", "raw_env"]

# The environment needs none of PettingZoo's wrappers, so `env` is `raw_env`.
env = raw_env = CasinoEnv


def parallel_env(**settings: Any) -> Any:
    """Make the environment with PettingZoo's parallel API.

    Args:
        **settings: The keywords of `env`.

    Returns:
        A `ParallelEnv` whose step takes the action of the agent to move, and ignores any others.
        Every info names that agent as "active_agent".
    """
    return _ParallelEnv(CasinoEnv(**settings))


class _ParallelEnv(turn_based_aec_to_parallel_wrapper):  # type: ignore[misc]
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
