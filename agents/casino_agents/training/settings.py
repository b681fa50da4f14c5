"""Everything that decides a training run. This module must stay quick to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal

from casino_agents.common.bounds import Between, NonNegative, Positive
from casino_agents.common.versions import FIRST_DEFAULTS, FIRST_PINS
from casino_agents.networks.settings import NetworkSettings, PlayedPolicy
from casino_agents.rollouts.settings import GameSettings, OpponentSettings

DEFAULT_ALGORITHM = "ppo"
DEFAULT_SECONDS = 120.0
TABLE = "algorithm_settings"

Steps = Annotated[int, Between(0, 10**15)]
Evaluations = Annotated[int, Between(0, 10_000)]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    algorithm: str = DEFAULT_ALGORITHM
    """ppo, mmd, dmc, nfsp, rpi, or your own: file.py:Class or module:Class. Give it with --help
    to list its own flags, which come last."""
    seconds: Positive | None = None
    """How long to train, not counting evaluations. 120 unless steps are given."""
    steps: Steps | None = None
    """How many decisions to train on, in place of seconds. Only such a run can be repeated."""
    seed: int = 0
    """Decides the first weights, the shuffles and every draw."""

    device: str = "cpu"
    """cpu, or a GPU such as cuda or mps."""
    workers: Annotated[int, Between(1, 1024)] = 1
    """Processes that each play their own games, and average their gradients. The number of games
    is for each; steps and the sizes of buffers are totals."""
    worker_timeout: Annotated[float, Between(1, 10**6)] = 120.0
    """The seconds that a worker waits for another, apart from compiling, evaluating and saving."""
    threads: Annotated[int, Between(1, 256)] = 1
    """CPU threads of each worker. More pay off only with more games or a wider network."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the hidden layers' products in training. auto is bfloat16 for a built-in network on a
    processor that is faster with it, and otherwise float32."""
    against: tuple[str, ...] = ("greedy", "random")
    """The yardsticks of the learning curve and of the closing cross-table."""
    evaluations: Evaluations = 10
    """Points on the learning curve after the untrained one, or 0 for no curve."""
    curve_matches: Annotated[int, Between(1, 10**6)] = 400
    """Matches against each yardstick for each point."""
    final_matches: int = 2000
    """Matches for each pairing of the closing cross-table, or 0 for no table."""
    evaluated_policy: PlayedPolicy = "declared"
    """Of the curve and that table: the algorithm's declared policy, or the likeliest action."""
    checkpoint_seconds: NonNegative = 30.0
    """Time between checkpoints."""
    keep_every: Annotated[int, Between(1, 10**15)] | None = None
    """Keep the weights after each so many steps, as the agents FOLDER@STEPS."""

    alternatives: ClassVar[tuple[str, ...]] = ("seconds", "steps")
    """Giving one of these sets the other aside, where settings are laid over one another."""


@dataclass(frozen=True, kw_only=True)
class TrainSettings(NetworkSettings, OpponentSettings, GameSettings, RunSettings):
    algorithm_settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The algorithm's own, by name."""

    implied_by_version: ClassVar[dict[int, dict[str, Any]]] = {
        1: FIRST_DEFAULTS | {"pinned_agents": FIRST_PINS},
        2: FIRST_DEFAULTS,
        3: FIRST_DEFAULTS,
    }

    @property
    def exploited_policy(self) -> PlayedPolicy:
        """The policy whose exploitability the learning curve has."""
        return "declared" if self.pins.has_first_defaults else self.evaluated_policy


@dataclass(frozen=True, kw_only=True)
class TrainRequest(TrainSettings):
    """A run's settings and its place: all that the flags, a settings file or `train` can say."""

    out: str | None = None
    """A new or empty folder for the run. By default runs/ppo-1, runs/ppo-2 and so on."""
    resume: bool = False
    """Go on from the last checkpoint of the run in out, or of the latest with these settings."""
    allow_changes: bool = False
    """Go on even if your code, or an opponent's weights, have changed. The folder records it."""


def values_of(settings: TrainSettings) -> dict[str, Any]:
    """Those that decide a run, as `train` takes them, with the algorithm's in their table."""
    return {one.name: getattr(settings, one.name) for one in fields(TrainSettings)}
