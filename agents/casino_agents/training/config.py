"""Everything that decides a training run."""

import ast
import inspect
import math
import re
import textwrap
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from importlib.resources import files
from itertools import pairwise
from types import SimpleNamespace
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
    get_type_hints,
)

from casino_agents import algorithms
from casino_agents.arena.entrants import MAX_MATCHES
from casino_agents.common import settings as bounds
from casino_agents.common.names import split_options
from casino_agents.common.settings import Between, NonNegative, Positive
from casino_agents.common.versions import FIRST_DEFAULTS, FIRST_PINS, NEWEST
from casino_agents.learning.config import POOL, SELF, GameSettings, OpponentSettings
from casino_agents.networks.config import (
    SCORER_SIZES,
    TRUNK_SIZES,
    NetworkSettings,
    PlayedPolicy,
    sizes_of,
)
from casino_agents.players.spec import BUILT_IN, AgentSpec, TeamSpec, require_partnerships
from casino_env import CasinoError
from casino_env.errors import check_memory, require_integer
from casino_env.rules.rng import MAX_SEED

if TYPE_CHECKING:
    from casino_agents.learning.algorithm import Algorithm


# Everything that decides a training run.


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


# The settings that have an effect only beside certain others.


_POOL = ("pool_size", "pool_every", "pool_weighting")

CONDITIONAL = frozenset((*TRUNK_SIZES, *SCORER_SIZES, *_POOL, "card_bonus"))
"""Every name that `unused_settings` may return."""


def unused_settings(settings: TrainSettings) -> dict[str, str]:
    """Return the names of the settings that have no effect on this run, each with the reason."""
    unused: dict[str, str] = {}
    network, _ = split_options(settings.network)
    of_critic = TRUNK_SIZES if settings.algorithm_settings.get("critic_sees_hands") else ()
    for name in (*TRUNK_SIZES, *SCORER_SIZES):
        if name not in (*sizes_of(network), *of_critic):
            unused[name] = (
                "it shapes only the built-in networks. An option of your own network goes in its "
                f"name, as in {network}:{name}={getattr(settings, name)}"
                if ":" in network
                else f"the network {network} has no scorer"
            )
    if POOL not in settings.opponent:
        unused |= dict.fromkeys(_POOL, f"{POOL} is not among the opponents")
    if settings.reward != "dense":
        unused["card_bonus"] = f"it shapes only the reward dense, and not {settings.reward}"
    return unused


# Finding an algorithm, and the settings that it declares.
#
# A built-in algorithm's `Settings` are read from its source, so that `--help` needs no torch.


BUILT_IN_ALGORITHMS = {name.lower(): reference for name, reference in algorithms.ALGORITHMS.items()}
SETTING_NAME = re.compile("[a-z][a-z0-9_]*")


class Declared(NamedTuple):
    kind: Any
    default: Any
    help: str


def load_algorithm(name: str) -> "type[Algorithm]":
    from casino_agents.common.user_code import load_object
    from casino_env import CasinoError
    from casino_env.errors import require_choice, unknown

    if name.endswith(".py"):
        raise CasinoError(f"name the algorithm's class too, as in {name + ':MyAlgorithm'!r}")
    if name not in BUILT_IN_ALGORITHMS and ":" not in name:
        raise unknown("algorithm", name, (*BUILT_IN_ALGORITHMS, "file.py:Class", "module:Class"))
    from casino_agents.learning.algorithm import Algorithm  # loads torch
    from casino_agents.networks.base import DeclaredPolicy

    try:
        found = load_object(BUILT_IN_ALGORITHMS.get(name, name))
    except CasinoError as error:
        if not name.startswith("__main__:"):
            raise
        raise CasinoError(
            f"{name!r} is known only in the script or notebook that defines it; go on from there, "
            "with one worker"
        ) from error
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise CasinoError(f"{name!r} is no subclass of casino_agents.learning.Algorithm")
    if inspect.isabstract(found):
        raise CasinoError(f"{name!r} has no method {min(found.__abstractmethods__)}")
    require_choice(f"policy of {name!r}:", found.policy, get_args(DeclaredPolicy))
    return found


def declared_by(algorithm: str) -> dict[str, Declared]:
    """By name, the settings of the algorithm of this name."""
    if algorithm in BUILT_IN_ALGORITHMS:
        return _declared(_built_in_settings(algorithm))
    from casino_agents.common.settings import is_storable, typed_values
    from casino_agents.common.user_code import users_code
    from casino_env import CasinoError

    settings = (found := load_algorithm(algorithm)).Settings
    with users_code(f"can't read the Settings of {algorithm!r}"):
        declared = _declared(settings)
        for name, (kind, default, _) in declared.items():
            if not SETTING_NAME.fullmatch(name):
                raise CasinoError(f"a setting's name is in lower case, and {name} is not")
            if not is_storable(kind):
                raise CasinoError(
                    f"{name} has the type {kind}, and a setting is a bool, int, float, str or "
                    "Literal, a tuple of those, or one of them or None"
                )
            if default is inspect.Parameter.empty:
                raise CasinoError(f"{name} needs a default, as in `{name}: float = 0.1`")
            typed_values({name: default}, {name: kind})
        if isinstance(getattr(found, "settings", None), type):
            raise CasinoError("the class of settings is spelt Settings")
        for base in found.__mro__:
            if _declared(getattr(base, "Settings", object)).keys() - declared.keys():
                raise CasinoError(f"write class Settings({base.__name__}.Settings)")
        annotated = get_type_hints(settings)
        for name, value in inspect.getmembers(settings):
            if name[0] != "_" and name not in annotated and _is_plain(value):
                raise CasinoError(f"{name} needs a type, as in `{name}: float = 0.1`")
    return declared


def built_ins_with(setting: str) -> list[str]:
    return [algorithm for algorithm in BUILT_IN_ALGORITHMS if setting in declared_by(algorithm)]


def _is_plain(value: object) -> bool:
    return isinstance(value, bool | int | float | str | tuple | list | None)


def _declared(settings: type) -> dict[str, Declared]:
    helps = {name: text for base in reversed(settings.__mro__) for name, text in _helps(base)}
    return {
        name: Declared(kind, getattr(settings, name, inspect.Parameter.empty), helps.get(name, ""))
        for name, kind in get_type_hints(settings, include_extras=True).items()
        if get_origin(kind) is not ClassVar
    }


@cache
def _helps(settings: type) -> list[tuple[str, str]]:
    """The docstrings under a class's attributes. One typed at a prompt has no source to read."""
    with suppress(OSError, TypeError, SyntaxError):
        node = vars(settings).get("_node")
        node = node or ast.parse(textwrap.dedent(inspect.getsource(settings))).body[0]
        return [
            (ast.unparse(above.target), " ".join(str(below.value.value).split()))
            for above, below in pairwise(getattr(node, "body", ()))
            if isinstance(above, ast.AnnAssign)
            and isinstance(below, ast.Expr)
            and isinstance(below.value, ast.Constant)
        ]
    return []


@cache
def _built_in_settings(algorithm: str) -> type:
    """Run that one class statement. It may use `typing`, `bounds` and another's `Settings`."""
    source = ast.parse(files(algorithms).joinpath(f"{algorithm}.py").read_bytes())
    classes = (node for node in ast.walk(source) if isinstance(node, ast.ClassDef))
    node = next(node for node in classes if node.name == "Settings")
    names = vars(typing) | vars(bounds)
    for owner in (ast.unparse(base).removesuffix(".Settings") for base in node.bases):
        names[owner] = SimpleNamespace(Settings=_built_in_settings(owner.lower()))
    exec(compile(ast.Module([node], []), algorithm, "exec"), names)
    settings: type = names["Settings"]
    settings._node = node  # type: ignore[attr-defined]
    return settings


# Refusing settings that can't work, before a run leaves anything on disk.


MAX_ROLLOUT_STEPS = 1 << 22


def checked(settings: TrainSettings) -> TrainSettings:
    """`settings`, with the default length if they give none."""
    settings.game_rules()
    require_integer("seed", settings.seed, 0, MAX_SEED)
    require_integer("final_matches", settings.final_matches, 0, MAX_MATCHES)
    if settings.seconds is not None and settings.steps is not None:
        raise CasinoError("give either seconds or steps, not both")
    if settings.games * settings.rollout > MAX_ROLLOUT_STEPS:
        raise CasinoError(f"games times rollout must be at most {MAX_ROLLOUT_STEPS:,}")
    for pin in settings.pinned_agents:
        if pin not in BUILT_IN or pin.rpartition("-v")[0] not in NEWEST:
            raise CasinoError(
                f"pinned_agents names {pin!r}, which this release lacks; upgrade casino-env, "
                f"or name a version such as {NEWEST['champion']}"
            )
    if not settings.opponent:
        raise CasinoError("name at least one opponent: self, pool, or any agent")
    if settings.partner is not None:
        require_partnerships(settings.game_rules())
        if settings.partner in (SELF, POOL, "") or isinstance(
            AgentSpec.parse(settings.partner), TeamSpec
        ):
            raise CasinoError(f"the partner must be one fixed agent, not {settings.partner!r}")
    check_yardsticks(settings.against)
    weights = settings.opponent_weights
    are_shares = all(weight >= 0 for weight in weights) and 0 < sum(weights) < math.inf
    if weights and not (are_shares and len(weights) == len(settings.opponent)):
        raise CasinoError(
            f"opponent_weights must have a positive number for each of the "
            f"{len(settings.opponent)} opponents, or 0 for some, not {list(weights)}"
        )
    has_length = settings.steps is not None or settings.seconds is not None
    return settings if has_length else replace(settings, seconds=DEFAULT_SECONDS)


def check_yardsticks(against: Sequence[str]) -> None:
    if not against or len(set(against)) < len(against):
        raise CasinoError(f"against must name one agent or more, once each, not {list(against)}")


# How much memory a run needs, and what is said when it runs out.


_ADVICE = "lower games, rollout, width, depth, pool_size or workers"

# In bytes, from the peaks of runs on a CPU. They err low, since too high a figure refuses a run.
_LIBRARIES, _A_GAME = 4e8, 12_000
_STEP_BYTES, _A_DENSE_STEP = {"scoring": 1700, "ranks": 6000}, 4000
_COPIES_OF_A_WEIGHT = 4  # itself, its gradient and Adam's two moments


def check_training_memory(settings: TrainSettings, workers_here: int) -> None:
    weights = settings.width**2 * (settings.depth - 1) if ":" not in settings.network else 0
    if settings.network in _STEP_BYTES:
        weights += settings.scorer_width**2 * (settings.scorer_depth - 1)
    copies = _COPIES_OF_A_WEIGHT + settings.pool_size * (POOL in settings.opponent)
    rollout = settings.rollout * _STEP_BYTES.get(settings.network, _A_DENSE_STEP)
    needed = _LIBRARIES + settings.games * _A_GAME
    if settings.device == "cpu":
        needed += settings.games * rollout + 4 * weights * copies
    check_memory(workers_here * needed, "this run", _ADVICE)


@contextmanager
def out_of_memory_in_one_line() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # torch has no one class for it
        if isinstance(error, MemoryError) or re.search(
            "allocate|out of memory|bad_alloc", str(error)
        ):
            raise CasinoError(f"the run is out of memory; {_ADVICE}") from error
        raise
