"""Refusing settings that can't work, before a run leaves anything on disk."""

import math
from collections.abc import Sequence
from dataclasses import replace

from casino_agents.arena.conditions import MAX_MATCHES
from casino_agents.common.versions import NEWEST
from casino_agents.players.catalogue import BUILT_IN
from casino_agents.players.team import require_partnerships
from casino_agents.players.team_names import members_of
from casino_agents.rollouts.settings import POOL, SELF
from casino_agents.training.settings import DEFAULT_SECONDS, TrainSettings
from casino_env import CasinoError
from casino_env.lowlevel import MAX_SEED, require_integer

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
        if settings.partner in (SELF, POOL, "") or len(members_of(settings.partner)) > 1:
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
