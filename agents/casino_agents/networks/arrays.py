"""The check on the two arrays that a policy is given, before compiled code reads them."""

from typing import Any

import numpy as np

from casino_env.encoding.layout import OBSERVATION_SIZE
from casino_env.envs.batch_arrays import USABLE
from casino_env.errors import CasinoError
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.state import Array


def observed_batch(observations: Any, masks: Any) -> tuple[Array, Array]:
    """Observations as float32 and masks as int8, with a row for each game."""
    observations = np.require(observations, np.float32, USABLE)
    masks = np.require(masks, np.int8, USABLE)
    games = len(masks) if masks.ndim == 2 else None
    if observations.shape != (games, OBSERVATION_SIZE) or masks.shape != (games, ACTION_COUNT):
        raise CasinoError(
            f"a policy takes observations of shape (games, {OBSERVATION_SIZE}) and masks of shape "
            f"(games, {ACTION_COUNT}), not {observations.shape} and {masks.shape}"
        )
    return observations, masks
