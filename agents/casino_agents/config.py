"""`TrainConfig`: everything that decides a training run, as one frozen tree of real objects.

Users never write it. They give flat settings, as flags, keywords or the keys of a file, and
`training/flat_config.py` builds the tree from those once, where a run begins. Each field of a plain
type below is such a setting: it has the field's name, default, limits and docstring. So a new
setting needs only a field here, and a keyword in `train` and in `exploit`.

This module imports no torch, so that a run folder can be opened without it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal, NoReturn

from casino_agents.common.names import Pins
from casino_agents.common.settings import (
    Between,
    Count,
    NonNegative,
    Positive,
    Share,
    given_rule_options,
)
from casino_agents.networks.config import PlayedPolicy
from casino_agents.players.spec import AgentSpec, BuiltInSpec, WeightsSpec
from casino_env import CasinoError, Rules

SELF, POOL = "self", "pool"
"""The two opponents that are no fixed agents: the learner itself, and its past snapshots."""
DEFAULT_SECONDS = 120.0

Steps = Annotated[int, Between(0, 10**15)]
Evaluations = Annotated[int, Between(0, 10_000)]
_Width = Annotated[int, Between(1, 8192)]
_Depth = Annotated[int, Between(1, 32)]


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Everything that decides a training run."""

    algorithm: "AlgorithmConfig"
    game: "GameConfig"
    network: "NetworkConfig"
    opponents: "OpponentConfig"
    evaluation: "EvaluationConfig"
    hardware: "HardwareConfig"
    belief_agent: AgentSpec | None
    """The agent whose hands the network learns to predict, or None if it learns to play."""

    seconds: Positive | None = None
    """How long to train, not counting evaluations. 120 unless steps are given."""
    steps: Steps | None = None
    """How many decisions to train on, in place of seconds. Only such a run is reproducible."""
    seed: int = 0
    """Decides the first weights, the shuffles and all sampling."""
    checkpoint_seconds: NonNegative = 30.0
    """Time between checkpoints."""
    keep_every: Annotated[int, Between(1, 10**15)] | None = None
    """Keep the weights after each so many steps, as the agents FOLDER@STEPS."""

    settings: "RunSettings"
    """The flat settings that the tree was built from, which are what a run folder stores."""


@dataclass(frozen=True)
class AlgorithmConfig:
    """How the network learns."""

    name: str
    """A built-in algorithm's name, or `module:Class` or `file.py:Class`."""
    cls: type[Any]
    """A subclass of `casino_agents.learning.Algorithm`."""
    settings: Any
    """An instance of `cls.Settings`."""
    data_file: str | None
    """The data set that it learns from, or None if it has none."""


@dataclass(frozen=True, kw_only=True)
class GameConfig:
    """The games that the learner plays, and what it is paid in them."""

    rules: Rules
    players: int = 2
    """From 2 to 4."""
    episode: Literal["round", "match"] = "round"
    """Train on single rounds or on whole matches. Only in matches does it see the score."""
    reward: Literal["dense", "margin", "win"] = "dense"
    """The environment's reward."""
    card_bonus: NonNegative = 0.18
    """Potential-based shaping of the dense reward: the potential of each captured card."""
    win_bonus: NonNegative = 0.0
    """Added to the reward for winning the episode, at the expense of the other sides."""
    picks: bool = True
    """Choose among the moves of one opening; without picks the richest is played."""
    face_down: bool = False
    """Lay the piles face down, so that counting cards takes a memory. The default network is then
    gru."""
    games: Annotated[int, Between(1, 100_000)] = 1024
    """Games played at once by each worker."""
    # At least 8, so that some seat decides twice, and an outcome is known.
    rollout: Annotated[int, Between(8, 10_000)] = 32
    """Steps of every game in one update."""


@dataclass(frozen=True)
class Architecture:
    """Which network is trained."""

    kind: str
    """A built-in name such as `endgame`, or a user's `module:Class` or `file.py:Class`."""
    factory: Callable[..., Any] | None
    """The user's class, or None for a built-in network."""
    options: Mapping[str, Any]
    """The keywords that the user's class is called with."""


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The network that is trained, and its first weights."""

    architecture: Architecture
    start_from: BuiltInSpec | WeightsSpec | None
    width: _Width = 128
    """Units in each layer of a built-in network's trunk."""
    depth: _Depth = 2
    """Layers in a built-in network's trunk."""
    scorer_width: _Width = 64
    """Units in each layer of the scorer of actions."""
    scorer_depth: _Depth = 1
    """Layers in the scorer."""
    averaging: Share = 0.0
    """Save a moving average of the weights, which keeps this share of itself at each update."""


@dataclass(frozen=True, kw_only=True)
class OpponentConfig:
    """Who sits in the seats that the learner doesn't have."""

    opponent: tuple[AgentSpec | str, ...]
    """Each episode is against one of these. The only strings are `SELF` and `POOL`."""
    partner: AgentSpec | None
    opponent_weights: tuple[float, ...] = ()
    """How often each opponent is sampled. Equally often if not given."""
    pool_size: Annotated[int, Between(1, 1000)] = 8
    """The most snapshots in the pool; a new one replaces the oldest."""
    pool_every: Count = 10
    """Updates between snapshots."""
    pool_weighting: Literal["uniform", "hard"] = "uniform"
    """With hard, snapshots that beat the learner are sampled more often."""

    @property
    def fixed_opponents(self) -> list[AgentSpec]:
        """The opponents other than the learner and its pool."""
        return [one for one in self.opponent if isinstance(one, AgentSpec)]


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """The learning curve, and the cross-table that closes a run."""

    against: tuple[AgentSpec, ...]
    """The evaluation opponents."""
    evaluations: Evaluations = 10
    """Points on the learning curve after the untrained one, or 0 for no curve."""
    curve_matches: Annotated[int, Between(1, 10**6)] = 400
    """Matches against each evaluation opponent for each point."""
    final_matches: int = 2000
    """Matches for each pairing of the closing cross-table, or 0 for no table."""
    evaluated_policy: PlayedPolicy = "declared"
    """What the curve and the cross-table play: the declared policy, or the likeliest action."""


@dataclass(frozen=True, kw_only=True)
class HardwareConfig:
    """Where the run computes."""

    device: str = "cpu"
    """cpu, or a GPU such as cuda or mps."""
    workers: Annotated[int, Between(1, 1024)] = 1
    """Processes that each play their own games, and average their gradients. The number of games
    is for each; steps and the sizes of buffers are totals."""
    worker_timeout: Annotated[float, Between(1, 10**6)] = 120.0
    """The seconds that a worker waits for another, apart from compiling, evaluating and saving."""
    threads: Annotated[int, Between(1, 256)] | None = None
    """CPU threads of each worker. On the CPU the default is 1, and more pay off only with more
    games or a wider network. With a GPU it is the worker's share of the cores, up to 16."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The type of the hidden layers' products in training. auto is bfloat16 where that is quicker
    for a built-in network on this processor, and otherwise float32."""


@dataclass(frozen=True, kw_only=True)
class FolderOptions:
    """Where a run is written. These decide no result, and so are no part of `TrainConfig`."""

    out: Path | None = None
    """A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on."""
    resume: bool = False
    """Go on from the last checkpoint in --out, or else from the latest run with these settings."""
    allow_changes: bool = False
    """Go on even if your code, or an opponent's weights, have changed. The folder records it."""


class RunSettings(SimpleNamespace):
    """A run's flat settings as read-only attributes, such as `settings.games` or `settings.clip`.

    They are plain data, in which classes and agents are names. So they can be stored, sent to
    another process, and read without running any of the user's code. The algorithm's own settings
    are in the dict `algorithm_settings`, and are attributes too unless the run has one so named.
    """

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["algorithm_settings"][name]
        except KeyError:
            raise AttributeError(f"the run has no setting {name!r}") from None

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise CasinoError(f"settings don't change; copy {name} to an attribute, which is saved")

    def __hash__(self) -> int:  # type: ignore[override]
        # The dict among the settings has no hash, and equal runs agree in these too.
        return hash((self.algorithm, self.network, self.seed))

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as keywords of `train`, with the algorithm's in their own dict."""
        return vars(self) | {"algorithm_settings": dict(self.algorithm_settings)}

    def replace(self, **changes: Any) -> "RunSettings":
        """Return a copy with other values, unchecked, for some of the run's own settings."""
        return RunSettings(**vars(self) | changes)

    def game_rules(self) -> Rules:
        """Return the preset with its rule options, checked against the number of players."""
        rules = Rules.preset(self.rules, **given_rule_options(vars(self)))
        rules.check_players(self.players)
        return rules

    def setting_against_self_play(self) -> str | None:
        """Return the name of a setting that seats anyone but the learner, or None if none does."""
        if set(self.opponent) != {SELF}:
            return "opponent"
        return None if self.partner is None else "partner"

    @property
    def torch_threads(self) -> int:
        """The threads of each operation of torch. Beside a GPU, the run shares out the work."""
        return (self.threads or 1) if self.device.partition(":")[0] == "cpu" else 1

    @property
    def pins(self) -> Pins:
        """The versions of the agents and of the defaults that the run keeps."""
        return Pins(self.pinned_agents, self.pinned_defaults)

    @property
    def exploited_policy(self) -> PlayedPolicy:
        """The policy whose exploitability the learning curve has."""
        return "declared" if self.pins.has_first_defaults else self.evaluated_policy
