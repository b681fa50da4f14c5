"""From a network's value to the margin in points that it stands for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from casino_env.lowlevel import (
    TURN,
    Array,
    State,
    States,
    certain_points,
    count,
    entry,
    kernel,
    read_observation,
    side_count,
    side_of,
    side_pile,
    side_sweeps,
    states_for_reading,
)

ValueEstimate = Literal["state", "best_action"]
"""What estimates the mover's undiscounted return: the value, or it plus the highest logit."""


@dataclass(frozen=True)
class PointsRule:
    """The margin of the round is the estimated return plus what rewards have paid already."""

    estimate: ValueEstimate
    pays_captures: bool
    """Whether a capture's certain points were paid at once."""
    card_bonus: float
    """The potential of each captured card."""

    def margins(self, logits: Array, values: Array, observations: Array) -> Array:
        """`logits` are [games, 574], and `observations` must have been checked."""
        margins = np.zeros(len(values), np.float32)
        if self.pays_captures:
            room = states_for_reading(), np.empty(1, TURN)
            _banked_in_observations(observations, float(self.card_bonus), *room, margins)
        margins += values + (logits.max(axis=1) if self.estimate == "best_action" else 0)
        return margins


def banked_margins(rule: PointsRule, states: States, seats: Array) -> Array:
    """What rewards have paid each seat in the round so far."""
    margins = np.zeros(len(seats))
    if rule.pays_captures:
        _banked_in_states(states, seats, float(rule.card_bonus), margins)
    return margins


@kernel
def banked_margin(state: State, seat: int, card_bonus: float) -> float:
    """What the dense reward and its shaping have paid `seat` in the round so far."""
    margin = 0.0
    for side in range(side_count(state)):
        pile = side_pile(state, side)
        points = certain_points(state, pile) + side_sweeps(state, side) + card_bonus * count(pile)
        margin += points if side == side_of(state, seat) else -points / (side_count(state) - 1)
    return margin


@entry
def _banked_in_states(states: States, seats: Array, card_bonus: float, margins: Array) -> None:
    for row in range(len(states)):
        margins[row] = banked_margin(states[row], seats[row], card_bonus)


@entry
def _banked_in_observations(
    observations: Array, card_bonus: float, states: States, turns: Array, margins: Array
) -> None:
    for game in range(len(observations)):
        read_observation(observations[game], states[0], turns[0])
        margins[game] = banked_margin(states[0], 0, card_bonus)
