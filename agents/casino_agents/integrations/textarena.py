"""`TextEnv` with the interface of TextArena, on which OpenEnv and SPIRAL build.

Importing this module registers `Casino-v0` with TextArena, and `Casino-v0-train` and
`Casino-v0-raw` beside it, as TextArena's own games have them.
"""

import inspect
from typing import Any

import numpy as np

from casino_agents.common import require_extra
from casino_agents.config import SELF
from casino_agents.integrations.text import TextEnv
from casino_agents.players.spec import Entry
from casino_env import CasinoError
from casino_env.errors import require_choice, shown
from casino_env.render.text import render_text

try:
    import textarena as ta
    from textarena.envs.registration import ENV_REGISTRY, register_with_versions
except ImportError:
    require_extra("textarena", "textarena")
    raise

__all__ = ["CasinoTextArenaEnv"]

NAME = "Casino-v0"
_TRIES = 2  # TextArena's games allow one invalid move before the one that loses


class CasinoTextArenaEnv(ta.Env):  # type: ignore[misc]
    """One round of Casino as a TextArena environment. `textarena.make("Casino-v0")` makes one.

    Each observation is one whole prompt. No player is shown another's reply, since its reasoning
    may name its cards. See docs/fine-tuning.md.

    Args:
        opponent: With "self", every seat is a player of TextArena's, and has its seat's number.
            With an agent or its name, that takes all seats but one, and the only player is 0.
        settings: The other keywords of `TextEnv`, except that `tries` is by default 2.

    Example:
        >>> import textarena
        >>> import casino_agents.integrations.textarena
        >>> env = textarena.make("Casino-v0", rules="tiny")
        >>> env.reset(num_players=2, seed=0)
        >>> done = False
        >>> while not done:
        ...     player, prompt = env.get_observation()
        ...     done, info = env.step("Answer: 1")
        >>> rewards, game_info = env.close()
        >>> rewards[0] + rewards[1]
        0.0
    """

    def __init__(self, opponent: Entry = SELF, **settings: Any) -> None:
        for name in settings:
            require_choice("keyword", name, inspect.signature(TextEnv).parameters)
        self._is_self_play = isinstance(opponent, str) and opponent == SELF
        self._settings: dict[str, Any] = {"opponent": opponent, "tries": _TRIES} | settings
        self._env: Any = None  # made by `reset`, which says how many play
        self._prompt = ""
        self._returns = np.zeros(0)

    def reset(self, num_players: int, seed: int | None = None) -> None:
        """Deal a round.

        Args:
            num_players: The number of TextArena's players: from 2 to 4, or 1 against an opponent.
            seed: Deals the cards of `Game(seed=seed)`, and decides all later rounds too.
        """
        if self._is_self_play and num_players == 1:
            raise CasinoError(
                "a single player needs an agent to play against, as in opponent='greedy'"
            )
        wanted = self._settings.get("players", num_players) if self._is_self_play else 1
        if num_players != wanted:
            cause = f"with players={wanted}" if self._is_self_play else "against an opponent"
            raise CasinoError(f"{cause}, num_players must be {wanted}, not {shown(num_players)}")
        if num_players != len(self._returns):
            seats: dict[str, Any] = {"players": num_players} if self._is_self_play else {}
            self._env = TextEnv(**self._settings | seats)
        self._prompt, info = self._env.reset(seed=seed)
        self._returns = np.zeros(num_players)
        self.state = ta.State(num_players)  # with a seed, it would seed Python's global generator
        roles = {player: f"Player {player}" for player in range(num_players)}
        self.state.standard_resets(game_state={}, role_mapping=roles)
        self.state.current_player_id = info["seat"] if self._is_self_play else 0

    def get_observation(self) -> tuple[int, list[tuple[int, str, Any]]]:
        """Say who is to reply, and to what.

        Returns:
            The player's number, and one message from the game, which is the whole prompt.
        """
        self._require_reset()
        return self.state.current_player_id, [(ta.GAME_ID, self._prompt, ta.ObservationType.PROMPT)]

    def step(self, action: str) -> tuple[bool, dict[str, Any]]:
        """Play the move that the current player's reply means.

        Args:
            action: The reply, which `parse_reply` reads.

        Returns:
            Whether the round has ended, and an info in plain data: the reply's `reward`, the `move`
            that was played or None, and any `failure` with its `reason`.
        """
        self._require_reset()
        state, player = self.state, self.state.current_player_id
        self._prompt, reward, state.done, _, info = self._env.step(action)
        self._returns += info["rewards"] if self._is_self_play else reward
        state.logs.append((player, action))
        if info["move"]:
            state.turn += 1
            state.game_info[player]["turn_count"] += 1
        if info["failure"] and (info["move"] or state.done):  # it has used all its tries
            state.game_info[player]["invalid_move"] = True
        if state.done:
            state.rewards = dict(enumerate(self._returns.tolist()))
            forfeit = f"Player {player} forfeits, since its reply was refused: {info['reason']}."
            for number, own in state.game_info.items():
                own["reason"] = "The round is over." if info["move"] else forfeit
                own["margin"] = info["margins"].item(number if self._is_self_play else info["seat"])
        state.current_player_id = info["seat"] if self._is_self_play else 0
        move = info["move"] and str(info["move"])
        failure = {key: info[key] for key in ("failure", "reason")}
        return state.done, {"reward": reward, "move": move, **failure}

    def close(self) -> tuple[dict[int, float] | None, dict[int, dict[str, Any]]]:
        """Return the round's outcome.

        Returns:
            The sum of each player's rewards in points, or None before the end; and TextArena's
            information on each player, with its `turn_count`, `invalid_move` and `margin`.
        """
        self._require_reset()
        return self.state.rewards, self.state.game_info

    def get_board_str(self) -> str:
        """Draw the table for TextArena's render wrappers.

        Returns:
            The round as text, as the player who is to reply sees it.
        """
        return render_text(self._env.view())

    def _require_reset(self) -> None:
        if not len(self._returns):
            raise CasinoError("call reset(num_players) first")


if NAME not in ENV_REGISTRY:
    _AS_TEXT = [ta.wrappers.SingleTurnObservationWrapper]
    register_with_versions(NAME, CasinoTextArenaEnv, {"default": _AS_TEXT, "-train": _AS_TEXT})
