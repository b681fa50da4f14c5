"""What every pairing of a tournament shares: the game, the shuffles and the agents' seeds."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import numpy as np

from casino_agents.common.bounds import Between, Positive
from casino_agents.common.settings import typed_values
from casino_env import Rules
from casino_env.lowlevel import (
    ENVIRONMENT_VERSION,
    EPISODES,
    Array,
    Episode,
    check_seed,
    int_if_whole,
    require_choice,
    require_integer,
)

OnError = Literal["stop", "forfeit"]

MAX_MATCHES = 10_000_000
_TIMING = {"move_timeout": Positive | None, "concurrency": Annotated[int, Between(1, 1024)]}
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its multiples lie as far from each other as can be


@dataclass(frozen=True)
class Conditions:
    rules: Rules
    players: int
    episode: Episode
    seed: int
    matches: int
    """For each pairing, rounded up so that every shuffle is played from every side."""
    on_error: OnError = "stop"
    move_timeout: float | None = None
    concurrency: int = 1
    """It changes no result."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "players", self.rules.check_players(int_if_whole(self.players)))
        object.__setattr__(self, "seed", check_seed(int_if_whole(self.seed)))
        matches = require_integer("matches", int_if_whole(self.matches), 1, MAX_MATCHES)
        object.__setattr__(self, "matches", matches + -matches % self.sides)
        require_choice("episode", self.episode, EPISODES)
        require_choice("way to treat an agent's error", self.on_error, get_args(OnError))
        timing = {name: getattr(self, name) for name in _TIMING}
        for name, value in typed_values(timing, _TIMING).items():
            object.__setattr__(self, name, value)

    @property
    def sides(self) -> int:
        """Seat s belongs to side s % sides."""
        return 2 if self.rules.partnerships else self.players

    @property
    def shuffles(self) -> int:
        return self.matches // self.sides

    def shuffle_seeds(self, shuffles: range) -> Array:
        """The `Game` seed of each shuffle: consecutive numbers below 2**32, from 0 under seed 0."""
        first = self.seed * _GOLDEN_RATIO % 2**64 >> 32
        return (first + np.array(shuffles, np.int64)) % 2**32

    def agent_seeds(self, shuffles: range) -> Array:
        """A seed for each match and seat. It identifies the shuffle to whoever knows `seed`.

        So does the first view, whatever these are. Only a secret `seed` stands in the way.
        """
        size = 4 * self.sides * self.players
        hashes = (
            hashlib.shake_128(b"%d %d" % (self.seed, shuffle)).digest(size) for shuffle in shuffles
        )
        return np.frombuffer(b"".join(hashes), "<u4").astype(np.int64).reshape(-1, self.players)

    def as_dict(self) -> dict[str, Any]:
        preset, options = self.rules.as_preset()
        return {
            "environment_version": ENVIRONMENT_VERSION,
            "rules": preset,
            "rule_options": options,
            "players": self.players,
            "episode": self.episode,
            "seed": self.seed,
            "matches": self.matches,
            "move_timeout": self.move_timeout,
        }

    @property
    def game(self) -> str:
        """The rules and the number of players, in words."""
        return f"{self.rules}, {self.players} players"

    def __str__(self) -> str:
        played = "matches" if self.episode == "match" else "single rounds"
        return f"{self.game}, {self.matches:,} {played} a pairing, seed {self.seed}"
