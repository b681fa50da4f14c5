"""What describes a network without torch: its shape, and what its value means."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from casino_agents.common.settings import Between, Share
from casino_env._jit import entry, kernel
from casino_env.arrays import Array
from casino_env.encoding.decoding import read_observation, states_for_reading
from casino_env.encoding.turn import TURN
from casino_env.rules.cards import count
from casino_env.rules.play import certain_points, side_pile, side_sweeps
from casino_env.rules.state import State, States, side_count, side_of

# The settings that choose a network.


PlayedPolicy = Literal["likeliest", "declared"]
"""A network plays its likeliest action, or as the algorithm that trained it declares."""

TRUNK_SIZES, SCORER_SIZES = ("width", "depth"), ("scorer_width", "scorer_depth")

_Width = Annotated[int, Between(1, 8192)]
_Depth = Annotated[int, Between(1, 32)]


def sizes_of(kind: str) -> tuple[str, ...]:
    """Return the names of the settings that shape a network of this kind. None shapes a user's."""
    if ":" in kind:
        return ()
    return TRUNK_SIZES if kind == "plain" else (*TRUNK_SIZES, *SCORER_SIZES)


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    network: str = "scoring"
    """scoring, ranks (stronger and slower), plain (one output for each action), or your own:
    module:Class or file.py:Class, with any options, as in my.py:Net:layers=3."""
    width: _Width = 128
    """Units in each layer of a built-in network's trunk."""
    depth: _Depth = 2
    """Layers in a built-in network's trunk."""
    scorer_width: _Width = 64
    """Units in each layer of the scorer of actions."""
    scorer_depth: _Depth = 1
    """Layers in the scorer."""
    start_from: str | None = None
    """A run folder, a snapshot, a weights file or pretrained, with a network of the same shape."""
    averaging: Share = 0.0
    """Save a moving average of the weights, which keeps this share of itself at each update."""


# From a network's value to the margin in points that it stands for.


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
