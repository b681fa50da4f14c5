"""Refusing settings that can't work, before a run leaves anything on disk."""

import math
from dataclasses import replace

from casino_agents.arena.conditions import MAX_MATCHES
from casino_agents.players.registry import BUILT_IN
from casino_agents.ppo.settings import DEFAULT_SECONDS, TrainSettings
from casino_agents.versions import NEWEST
from casino_env.errors import CasinoError, require_integer
from casino_env.rules.rng import MAX_SEED

MAX_ROLLOUT_STEPS = 1 << 22

_WHOLE_NUMBERS = {
    "steps": (0, 10**15),
    "seed": (0, MAX_SEED),
    "pool_size": (1, 1000),
    "pool_every": (1, 10**9),
    "width": (1, 8192),
    "depth": (1, 32),
    "scorer_width": (1, 8192),
    "scorer_depth": (1, 32),
    "games": (1, 100_000),
    "rollout": (8, 10_000),  # so that some seat decides twice, and an outcome is known
    "epochs": (1, 1000),
    "threads": (1, 256),
    "evaluations": (0, 10_000),
    "curve_matches": (1, 10**6),
    "final_matches": (0, MAX_MATCHES),
}
_SHARES = ("averaging", "gamma", "gae_lambda")
_POSITIVE = ("seconds", "learning_rate", "clip", "max_grad_norm")
_NOT_NEGATIVE = (
    "card_bonus",
    "win_bonus",
    "entropy",
    "final_entropy",
    "value_weight",
    "checkpoint_seconds",
)


def checked(settings: TrainSettings) -> TrainSettings:
    """`settings`, with the default length if they give none."""
    settings.game_rules()
    for name, value in vars(settings).items():
        if value is None:
            continue
        if name in _WHOLE_NUMBERS:
            require_integer(name, value, *_WHOLE_NUMBERS[name])
        elif name in _SHARES and not 0 <= value <= 1:
            raise CasinoError(f"{name} must be from 0 to 1, not {value}")
        elif name in _POSITIVE and not 0 < value < math.inf:
            raise CasinoError(f"{name} must be more than 0, not {value}")
        elif name in _NOT_NEGATIVE and not 0 <= value < math.inf:
            raise CasinoError(f"{name} must be 0 or more, not {value}")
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
    weights = settings.opponent_weights
    are_shares = all(weight >= 0 for weight in weights) and 0 < sum(weights) < math.inf
    if weights and not (are_shares and len(weights) == len(settings.opponent)):
        raise CasinoError(
            f"opponent_weights must have a positive number for each of the "
            f"{len(settings.opponent)} opponents, or 0 for some, not {list(weights)}"
        )
    has_length = settings.steps is not None or settings.seconds is not None
    return settings if has_length else replace(settings, seconds=DEFAULT_SECONDS)
