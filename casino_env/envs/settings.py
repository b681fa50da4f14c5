"""The keywords and the options that the environments take."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from casino_env.errors import CasinoError, require_choice, require_flag, shown, warn
from casino_env.game.situation import EPISODES, Episode
from casino_env.rules.options import Rules

ENVIRONMENT_VERSION = 0
"""Goes up with any change to the rules, shuffles, action ids, observation or rewards."""

Reward = Literal["win", "margin", "dense"]
Illegal = Literal["raise", "forfeit"]
REWARDS: tuple[Reward, ...] = get_args(Reward)


@dataclass(frozen=True)
class EnvSettings:
    rules: Rules
    players: int
    episode: Episode
    reward: Reward
    picks: bool
    illegal: Illegal

    def __post_init__(self) -> None:
        object.__setattr__(self, "players", self.rules.check_players(self.players))
        require_choice("episode", self.episode, EPISODES)
        require_choice("reward", self.reward, REWARDS)
        require_flag("picks", self.picks)
        require_choice("way to treat illegal actions", self.illegal, get_args(Illegal))

    @property
    def scheme(self) -> int:
        """The reward, as compiled code numbers it."""
        return REWARDS.index(self.reward)


def reset_options(options: object, known: Collection[str]) -> Mapping[str, Any]:
    """Wrappers pass options of their own, so an unknown one is only warned of."""
    if not isinstance(options, Mapping | None):
        raise CasinoError(
            f"options must be a dict, such as {{'game': game}}, not {type(options).__name__}"
        )
    for name in options or ():
        if name not in (*known, "options"):  # which PettingZoo's own tests pass
            warn(f"reset ignores the unknown option {shown(name)}")
    return options or {}
