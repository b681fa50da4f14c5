"""The vector environment in the form of Stable-Baselines3, which doesn't take Gymnasium's."""

from typing import Any

from gymnasium.vector import AutoresetMode

from casino_agents.common import require_extra
from casino_agents.integrations.gymnasium import CasinoVectorEnv
from casino_env import CasinoError
from casino_env.arrays import Array

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    require_extra("stable_baselines3", "sb3")
    raise

__all__ = ["CasinoVecEnv"]


class CasinoVecEnv(VecEnv):  # type: ignore[misc]
    """`num_envs` games of `Casino-v0`, with the keywords of `gymnasium.make_vec`.

    A game that ends restarts in the same step, as Stable-Baselines3 expects.
    """

    def __init__(self, num_envs: int, **settings: Any) -> None:
        settings.setdefault("autoreset_mode", AutoresetMode.SAME_STEP)
        games = self._games = CasinoVectorEnv(num_envs, **settings)
        if games.autoreset_mode is not AutoresetMode.SAME_STEP:
            raise CasinoError(
                "Stable-Baselines3 needs games that restart in the same step; "
                "leave out autoreset_mode"
            )
        super().__init__(games.num_envs, games.single_observation_space, games.single_action_space)

    def reset(self) -> Any:
        observations, _ = self._games.reset(
            seed=self._seeds[0], options=next(filter(None, self._options), None)
        )
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self._games.step(self._actions)
        ended = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in ended]
        for game in ended.nonzero()[0]:
            infos[game]["terminal_observation"] = info["final_obs"][game]
            infos[game]["TimeLimit.truncated"] = bool(truncated[game])
        return observations, rewards, ended, infos

    def env_method(self, method_name: str, *_: Any, indices: Any = None, **__: Any) -> list[Any]:
        if method_name != "action_masks":
            raise CasinoError(f"the games' only method is 'action_masks', not {method_name!r}")
        return list(self._games.action_masks()[list(self._get_indices(indices))])

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._games, attr_name)] * len(self._get_indices(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise CasinoError(f"can't set {attr_name!r}: the games' settings are fixed when made")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * len(self._get_indices(indices))

    def close(self) -> None:
        """There is nothing to release."""
