"""Generalised advantage estimation that follows each seat's own decisions."""

from typing import NamedTuple

import numpy as np

from casino_env.jit import entry
from casino_env.rules.state import Array


class Trajectory(NamedTuple):
    """What happened in a rollout, as [steps, games]. A step is one decision of the learner."""

    seats: Array
    """The seat that decided."""
    picking: Array
    """The decision went on with a move begun in the step before."""
    values: Array
    rewards: Array
    """[steps, games, players]: paid to each seat between this decision and the game's next."""
    terminated: Array
    truncated: Array


def estimate_advantages(
    trajectory: Trajectory, gamma: float, gae_lambda: float
) -> tuple[Array, Array]:
    """The advantages, and which of them are known.

    A seat is credited with all that it is paid until its own next decision, whoever moves
    meanwhile. If the rollout ends or the match is stopped before that decision, what came of its
    last one is unknown: that one only lends its value to those before it.
    """
    advantages = np.zeros(trajectory.values.shape, np.float32)
    known = np.zeros(trajectory.values.shape, np.bool_)
    _estimate(*trajectory, float(gamma), float(gae_lambda), advantages, known)
    return advantages, known


@entry
def _estimate(
    seats: Array,
    picking: Array,
    values: Array,
    rewards: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    gae_lambda: float,
    advantages: Array,
    known: Array,
) -> None:
    steps, games, players = rewards.shape
    for game in range(games):
        for seat in range(players):
            # `ahead` is the lambda-return from the seat's next decision, as seen from before it.
            reward, ahead, cut_off = 0.0, 0.0, True
            for step in range(steps - 1, -1, -1):
                if terminated[step, game] or truncated[step, game]:
                    reward, ahead, cut_off = 0.0, 0.0, truncated[step, game]
                reward += rewards[step, game, seat]
                if seats[step, game] != seat:
                    continue
                value = values[step, game]
                advantage = 0.0 if cut_off else reward + ahead - value
                advantages[step, game], known[step, game] = advantage, not cut_off
                if picking[step, game]:
                    ahead = value + advantage  # within one turn nothing is discounted
                else:
                    ahead = gamma * (value + gae_lambda * advantage)
                reward, cut_off = 0.0, False
