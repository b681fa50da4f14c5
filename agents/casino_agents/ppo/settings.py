"""Everything that decides a training run. This module must stay quick to import."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

from casino_agents.rule_settings import RuleSettings
from casino_agents.versions import FIRST_PINS

DEFAULT_SECONDS = 120.0
SELF, POOL = "self", "pool"
SETTINGS_FILE = "settings.toml"


@dataclass(frozen=True, kw_only=True)
class TrainSettings(RuleSettings):
    """Train a network with PPO. With no flags: two minutes of self-play, then a cross-table."""

    seconds: float | None = None
    """How long to train, not counting evaluations. 120 unless steps are given."""
    steps: int | None = None
    """How many decisions to train on, in place of seconds. Only such a run can be repeated."""
    seed: int = 0
    """Decides the first weights, the deals and every draw."""

    opponent: tuple[str, ...] = (SELF,)
    """Each episode is against one of these: self, pool (past snapshots), or any agent."""
    opponent_weights: tuple[float, ...] = ()
    """How often each opponent is drawn. Equally often if not given."""
    pool_size: int = 8
    """The most snapshots in the pool; a new one replaces the oldest."""
    pool_every: int = 10
    """Updates between snapshots."""
    pool_weighting: Literal["uniform", "hard"] = "uniform"
    """With hard, snapshots that beat the learner are drawn more often."""

    episode: Literal["round", "match"] = "round"
    """A network trained on single rounds ignores the match score."""
    reward: Literal["dense", "margin", "win"] = "dense"
    """The environment's reward."""
    card_bonus: float = 0.18
    """Shaping of the dense reward: lent for each captured card, and repaid when the round ends."""
    win_bonus: float = 0.0
    """Added to the reward for winning the episode, at the expense of the other sides."""
    picks: bool = True
    """Choose among the moves of one opening; without picks the richest is played."""

    network: str = "scoring"
    """scoring, plain (one output for each action), or your own: module:Class, file.py:Class."""
    width: int = 128
    """Units in each layer of the trunk."""
    depth: int = 2
    """Layers in the trunk."""
    scorer_width: int = 64
    """Units in each layer of the scorer of actions."""
    scorer_depth: int = 1
    """Layers in the scorer."""
    critic_sees_hands: bool = False
    """Estimate advantages with a second critic that also sees the hidden hands."""
    start_from: str | None = None
    """A run folder, a weights file or pretrained. Its network must have the same shape."""
    averaging: float = 0.0
    """Save a moving average of the weights, which keeps this share of itself at each update."""

    games: int = 1024
    """Games played at once. One step of them all is a minibatch."""
    rollout: int = 32
    """Steps of every game between updates."""
    epochs: int = 1
    """Passes over each rollout."""
    learning_rate: float = 5e-3
    """Adam's step size at the start. It falls in a straight line to zero."""
    gamma: float = 1.0
    """The discount from one of a seat's turns to its next."""
    gae_lambda: float = 0.8
    """The lambda of GAE from one of a seat's turns to its next."""
    clip: float = 0.2
    """PPO's epsilon."""
    entropy: float = 0.05
    """The weight of the entropy bonus at the start."""
    final_entropy: float = 0.01
    """The weight of the entropy bonus at the end."""
    value_weight: float = 0.1
    """The weight of the value loss."""
    max_grad_norm: float = 1.0
    """Longer gradients are scaled down to this."""

    device: str = "cpu"
    """cpu, or a GPU such as cuda or mps."""
    threads: int = 1
    """CPU threads. More pay off only with more games or a wider network."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the products in training. auto is bfloat16 on processors that are faster with it."""
    evaluations: int = 10
    """Points on the learning curve after the untrained one, or 0 for no curve."""
    curve_matches: int = 400
    """Matches against random and against greedy for each point."""
    final_matches: int = 2000
    """Matches for each pairing of the closing cross-table, or 0 for no table."""
    checkpoint_seconds: float = 30.0
    """Time between checkpoints."""
    pinned_agents: tuple[str, ...] = ()
    """What pretrained and champion stand for, as in champion-v1. A new run stores the newest."""

    alternatives: ClassVar[tuple[str, ...]] = ("seconds", "steps")
    """Giving one of these sets the other aside, where settings are laid over one another."""
    implied_by_version: ClassVar[dict[int, dict[str, Any]]] = {1: {"pinned_agents": FIRST_PINS}}


@dataclass(frozen=True, kw_only=True)
class TrainRequest(TrainSettings):
    """A run's settings and its place: all that the flags, a settings file or `train` can say."""

    out: str | None = None
    """A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on."""
    resume: bool = False
    """Go on from the last checkpoint of the run in out, or of the latest with these settings."""

    def settings_on_disk(self) -> str | None:
        """A resumed run's own settings stand in for the defaults."""
        return f"{self.out}/{SETTINGS_FILE}" if self.resume and self.out else None

    def run_settings(self) -> TrainSettings:
        return TrainSettings(**{one.name: getattr(self, one.name) for one in fields(TrainSettings)})
