"""The vector environment in the form of Stable-Baselines3, which doesn't take Gymnasium's."""

from typing import Any

from gymnasium.vector import AutoresetMode

from casino_agents.common import require_extra
from casino_agents.integrations.gymnasium import CasinoVectorEnv
from casino_env import CasinoError
from casino_env.arrays import BoolArray, Float32Array, IntArray

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    require_extra("stable_baselines3", "sb3")
    raise

__all__ = ["CasinoVecEnv"]


class CasinoVecEnv(VecEnv):  # type: ignore[misc]
    """Many games of `Casino-v0`, as a vector environment of Stable-Baselines3.

    A game that ends restarts in the same step, as that library expects.

    Args:
        num_envs: How many games there are.
        settings: The keywords of `gymnasium.make_vec("casino_agents:Casino-v0")`.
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
        """Start every game anew, with the seed that `seed` was last given.

        Returns:
            The observations, as [num_envs, 790], or with `history=True` a dict of arrays.
        """
        observations, _ = self._games.reset(
            seed=self._seeds[0], options=next(filter(None, self._options), None)
        )
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: IntArray) -> None:
        """Keep the actions for `step_wait`.

        Args:
            actions: [num_envs], an action id for each game.
        """
        self._actions = actions

    def step_wait(self) -> tuple[Any, Float32Array, BoolArray, list[dict[str, Any]]]:
        """Take those actions, and let the opponents reply.

        Returns:
            Observations [num_envs, 790], rewards [num_envs], whether each episode ended
            [num_envs], and an info for each game.
        """
        observations, rewards, terminated, truncated, info = self._games.step(self._actions)
        ended = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in ended]
        for game in ended.nonzero()[0]:
            infos[game]["terminal_observation"] = info["final_obs"][game]
            infos[game]["TimeLimit.truncated"] = bool(truncated[game])
        return observations, rewards, ended, infos

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any
    ) -> list[Any]:
        """Call the games' only method, which is how MaskablePPO gets its masks.

        Args:
            method_name: Must be "action_masks".
            arguments: Ignored.
            indices: The games to call it on. By default all.
            keywords: Ignored.

        Returns:
            Booleans [574] for each of those games.
        """
        if method_name != "action_masks":
            raise CasinoError(f"the games' only method is 'action_masks', not {method_name!r}")
        return list(self._games.action_masks()[list(self._get_indices(indices))])

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Read an attribute, which all the games share.

        Args:
            attr_name: Its name.
            indices: The games to read it of. By default all.

        Returns:
            The value, once for each of those games.
        """
        return [getattr(self._games, attr_name)] * len(self._get_indices(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Refuse, since the games' settings are fixed when they are made.

        Args:
            attr_name: The attribute's name.
            value: Its new value.
            indices: The games to set it in.
        """
        raise CasinoError(f"can't set {attr_name!r}: the games' settings are fixed when made")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """Say that no game has a wrapper.

        Args:
            wrapper_class: Any wrapper.
            indices: The games to answer for. By default all.

        Returns:
            False for each of those games.
        """
        return [False] * len(self._get_indices(indices))

    def close(self) -> None:
        """Do nothing, as there is nothing to release."""
