"""The Gymnasium spaces, which are the same for all rules and table sizes."""

from typing import Any

import numpy as np
from gymnasium import spaces

from casino_env.encoding.layout import FULL_STATE_HIGH, HISTORY_SHAPE, OBSERVATION_HIGH
from casino_env.rules.actions import ACTION_COUNT


def action_space() -> spaces.Space[Any]:
    return spaces.Discrete(ACTION_COUNT)


def observation_space(history: bool = False) -> spaces.Dict:
    vector = spaces.Box(np.zeros_like(OBSERVATION_HIGH), OBSERVATION_HIGH, dtype=np.float32)
    mask = spaces.Box(0, 1, (ACTION_COUNT,), np.int8)
    parts: dict[str, spaces.Space[Any]] = {"observation": vector, "action_mask": mask}
    if history:
        parts["history"] = spaces.Box(0, 1, HISTORY_SHAPE, np.int8)
    return spaces.Dict(parts)


def state_space() -> spaces.Box:
    return spaces.Box(np.zeros_like(FULL_STATE_HIGH), FULL_STATE_HIGH, dtype=np.float32)
