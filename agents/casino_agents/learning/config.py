"""The settings of a learner's games and opponents."""

from dataclasses import dataclass
from typing import Annotated, Literal

from casino_agents.common.settings import Between, Count, NonNegative, RuleSettings
from casino_agents.common.versions import DEFAULTS_VERSION, Pins

SELF, POOL = "self", "pool"


@dataclass(frozen=True, kw_only=True)
class GameSettings(RuleSettings):
    episode: Literal["round", "match"] = "round"
    """A network trained on single rounds ignores the match score."""
    reward: Literal["dense", "margin", "win"] = "dense"
    """The environment's reward."""
    card_bonus: NonNegative = 0.18
    """Potential-based shaping of the dense reward: the potential of each captured card."""
    win_bonus: NonNegative = 0.0
    """Added to the reward for winning the episode, at the expense of the other sides."""
    picks: bool = True
    """Choose among the moves of one opening; without picks the richest is played."""
    games: Annotated[int, Between(1, 100_000)] = 1024
    """Games played at once."""
    # At least 8, so that some seat decides twice, and an outcome is known.
    rollout: Annotated[int, Between(8, 10_000)] = 32
    """Steps of every game in one update."""


@dataclass(frozen=True, kw_only=True)
class OpponentSettings:
    opponent: tuple[str, ...] = (SELF,)
    """Each episode is against one of these: self, pool (past snapshots), or any agent."""
    opponent_weights: tuple[float, ...] = ()
    """How often each opponent is drawn. Equally often if not given."""
    partner: str | None = None
    """Under partnerships: any agent, to sit opposite the learner in place of a copy of it."""
    pool_size: Annotated[int, Between(1, 1000)] = 8
    """The most snapshots in the pool; a new one replaces the oldest."""
    pool_every: Count = 10
    """Updates between snapshots."""
    pool_weighting: Literal["uniform", "hard"] = "uniform"
    """With hard, snapshots that beat the learner are drawn more often."""
    pinned_agents: tuple[str, ...] = ()
    """What pretrained and champion stand for, as in champion-v1. A new run stores the newest."""
    pinned_defaults: Annotated[int, Between(1, DEFAULTS_VERSION)] = DEFAULTS_VERSION
    """The version of the defaults that the run keeps. A new run stores the newest."""

    @property
    def pins(self) -> Pins:
        return Pins(self.pinned_agents, self.pinned_defaults)
