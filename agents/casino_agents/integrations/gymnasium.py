"""`Casino-v0`: one seat against agents, as a Gymnasium environment and as a vector of them."""

import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from casino_agents.arena.entrants import enter
from casino_agents.players.registry import Entry
from casino_agents.rollouts.one_seat import OneSeat
from casino_env import BatchEnv, CasinoError, Game, IllegalMoveError, Move, View
from casino_env.lowlevel import (
    MAX_SEED,
    Array,
    Renderer,
    action_id,
    action_space,
    check_seed,
    observation_space,
    require_choice,
    reset_options,
    unknown,
)

Info = dict[str, Any]
Opponent = Entry | Sequence[Entry]

_SETTINGS = ("rules", "players", "episode", "reward", "picks", "illegal", "history")
_FIRST_TRAINING_SEED = 1 << 62


class _KeywordError(CasinoError, TypeError):
    """TorchRL tries keywords of its own, and drops those that are refused in Python's words."""


def _check_keywords(settings: dict[str, Any], *others: str) -> None:
    known = (*_SETTINGS, "opponent", *others)
    for name in settings:
        if name not in known:
            cause = unknown("keyword", name, known)
            raise _KeywordError(f"{cause} (unexpected keyword argument {name!r})")


def _check_options(options: Info | None) -> None:
    given = reset_options(options, known=("game", "reset_mask"))
    if "game" in given:
        raise CasinoError("Casino-v0 always shuffles anew; only casino_env.env goes on from a game")
    if "reset_mask" in given:
        raise CasinoError("games restart by themselves, and can't be reset one by one")


def _one_seat(batch: BatchEnv, opponent: Opponent, history: bool) -> OneSeat:
    entrants = enter([opponent])
    agents, names = [one.agent for one in entrants], [one.label for one in entrants]
    return OneSeat(batch, agents, names, history)


def _observation_space(history: bool) -> gymnasium.Space[Any]:
    """The mask is no part of it."""
    parts = dict(observation_space(history).spaces)
    del parts["action_mask"]
    return gymnasium.spaces.Dict(parts) if history else parts["observation"]


def _shuffle_seeds(generator: np.random.Generator, games: int) -> Array:
    return generator.integers(_FIRST_TRAINING_SEED, MAX_SEED, games)


class CasinoGymEnv(gymnasium.Env[Any, Any]):
    """One game. `settings` are the keywords of `casino_env.env`. See docs/libraries.md."""

    metadata = {"render_modes": ["ansi", "human", "rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self, opponent: Opponent = "greedy", render_mode: str | None = None, **settings: Any
    ) -> None:
        _check_keywords(settings, "render_mode")
        if render_mode is not None:
            require_choice("render mode", render_mode, self.metadata["render_modes"])
        self.render_mode, self._renderer = render_mode, Renderer(self.metadata["render_fps"])
        history = settings.pop("history", False)
        self._table = _one_seat(BatchEnv(1, restart=False, **settings), opponent, history)
        self.observation_space = _observation_space(history)
        self.action_space = action_space()
        self._ended = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Deal the cards of `Game(seed=seed)`. The seed also decides all later episodes."""
        _check_options(options)
        super().reset(seed=None if seed is None else check_seed(seed))
        self._table.reset(
            self.np_random, _shuffle_seeds(self.np_random, 1) if seed is None else [seed]
        )
        self._ended = False
        return self._look()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Take an action id or a whole `Move`, and let the others move until it is our turn."""
        if self._ended:
            raise CasinoError("the episode is over; call reset()")
        number = None if isinstance(action, Move) else action_id(action)
        try:
            outcome = self._table.step([action if number is None else number])
        except IllegalMoveError as error:
            raise IllegalMoveError(str(error).removeprefix("game 0: ")) from None
        self._ended = bool(outcome.last_observations)
        observation, info = self._look()
        reward, terminated, truncated = (array.item() for array in outcome[:3])
        return observation, reward, terminated, truncated, info

    def _look(self) -> tuple[Any, Info]:
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": self._table.masks()[0], "seat": self._table.seats.item()}
        seen = self._table.observations()
        return {key: seen[key][0] for key in seen} if isinstance(seen, dict) else seen[0], info

    def action_masks(self) -> Array:
        """Which actions are legal, as booleans."""
        legal: Array = self._table.masks()[0].view(np.bool_)
        return legal

    @property
    def game(self) -> Game:
        """A copy of the game, hidden cards included."""
        return self._table.batch.game(0)

    def view(self) -> View:
        return self.game.view(self._table.seats.item())

    def render(self) -> Any:
        """The whole table, all hands showing: as text, as RGB pixels, or on the screen."""
        if self.render_mode is None:
            warnings.warn("pass render_mode to the environment to render it", stacklevel=2)
            return None
        batch, game = self._table.batch, self.game
        forfeited = batch.over.item() and not game.over
        return self._renderer.render(self.render_mode, game, batch.core.turns, forfeited)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._renderer.close()


class CasinoVectorEnv(VectorEnv[Any, Any, Array]):
    """Many games on one `BatchEnv`. A game that ends restarts in the same step."""

    autoreset_mode = AutoresetMode.SAME_STEP  # where TorchRL looks for it
    metadata = {"autoreset_mode": autoreset_mode}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, opponent: Opponent = "greedy", **settings: Any) -> None:
        if settings.pop("render_mode", None) is not None:
            raise CasinoError("a vector of games can't be rendered, so render_mode must be None")
        _check_keywords(settings, "num_envs", "threads")
        history = settings.pop("history", False)
        self._table = _one_seat(BatchEnv(num_envs, **settings), opponent, history)
        self.num_envs = len(self._table.batch)
        self.single_observation_space = _observation_space(history)
        self.single_action_space = action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start every game anew. One seed decides them all, and all later episodes."""
        _check_options(options)
        super().reset(seed=None if seed is None else check_seed(seed))
        self._table.reset(self.np_random, _shuffle_seeds(self.np_random, self.num_envs))
        return self._table.observations(), self._info()

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        rewards, terminated, truncated, last_observations = self._table.step(actions)
        info = self._info()
        if last_observations:
            final = np.full(self.num_envs, None, object)
            for game, observation in last_observations.items():
                final[game] = observation
            ended = terminated | truncated
            info |= {"final_obs": final, "_final_obs": ended}
            info |= {"final_info": {}, "_final_info": ended.copy()}
        return self._table.observations(), rewards, terminated, truncated, info

    def _info(self) -> Info:
        """Gymnasium marks under `_key` which games have a `key`."""
        info = {"action_mask": self._table.masks(), "seat": self._table.seats.copy()}
        return info | {f"_{key}": np.ones(self.num_envs, np.bool_) for key in info}

    def action_masks(self) -> Array:
        """Which actions are legal in each game, as booleans."""
        return self._table.masks().view(np.bool_)
