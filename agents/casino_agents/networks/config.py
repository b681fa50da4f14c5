"""What describes a network without torch: its sizes, its policy, and what its value means."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from casino_env._jit import entry, kernel
from casino_env.arrays import Float32Array, Float64Array, IntArray, RecordArray
from casino_env.encoding.decoding import read_observation, states_for_reading
from casino_env.encoding.turn import TURN
from casino_env.rules.cards import count
from casino_env.rules.play import banked_points, side_pile
from casino_env.rules.state import State, States, side_count, side_of

PlayedPolicy = Literal["likeliest", "declared"]
"""A network plays its likeliest action, or as the algorithm that trained it declares."""
ValueEstimate = Literal["state", "best_action"]
"""What estimates the mover's undiscounted return: the value, or the value plus the top logit."""

RANK_KINDS = ("endgame", "ranks")
"""The built-in networks that are a `RankNetwork`."""
FEATURE_KINDS = (*RANK_KINDS, "scoring")
"""The built-in networks that read hand-made features."""
TRUNK_SIZES, SCORER_SIZES = ("width", "depth"), ("scorer_width", "scorer_depth")


def sizes_of(kind: str) -> tuple[str, ...]:
    """Return the names of the settings that shape this kind of network. A user's has none."""
    if ":" in kind:
        return ()
    return TRUNK_SIZES if kind in ("plain", "gru", "belief") else (*TRUNK_SIZES, *SCORER_SIZES)


@dataclass(frozen=True)
class PointsRule:
    """How a network's value converts to the round's margin in points.

    The margin is the estimated return plus what rewards have paid already.
    """

    estimate: ValueEstimate
    pays_captures: bool
    """Whether a capture's certain points were paid at once."""
    card_bonus: float
    """The potential of each captured card."""

    def margins(
        self, logits: Float32Array, values: Float32Array, observations: Float32Array
    ) -> Float32Array:
        """Return the margin [games] that the mover can expect in each game.

        Args:
            logits: The network's logits, [games, 574].
            values: The network's values, [games].
            observations: What the network was given, [games, OBSERVATION_SIZE], already checked.
        """
        margins = np.zeros(len(values), np.float32)
        if self.pays_captures:
            scratch = states_for_reading(), np.empty(1, TURN)
            _banked_in_observations(observations, float(self.card_bonus), *scratch, margins)
        margins += values + (logits.max(axis=1) if self.estimate == "best_action" else 0)
        return margins


def banked_margins(rule: PointsRule, states: States, seats: IntArray) -> Float64Array:
    """Return the rewards that each game's seat in `seats` has had in this round, as [games]."""
    margins = np.zeros(len(seats))
    if rule.pays_captures:
        _banked_in_states(states, seats, float(rule.card_bonus), margins)
    return margins


@kernel
def banked_margin(state: State, seat: int, card_bonus: float) -> float:
    """Return what the dense reward and its shaping have paid `seat` in the round so far."""
    margin = 0.0
    for side in range(side_count(state)):
        points = banked_points(state, side) + card_bonus * count(side_pile(state, side))
        margin += points if side == side_of(state, seat) else -points / (side_count(state) - 1)
    return margin


@entry
def _banked_in_states(
    states: States, seats: IntArray, card_bonus: float, margins: Float64Array
) -> None:
    for row in range(len(states)):
        margins[row] = banked_margin(states[row], seats[row], card_bonus)


@entry
def _banked_in_observations(
    observations: Float32Array,
    card_bonus: float,
    states: States,
    turns: RecordArray,
    margins: Float32Array,
) -> None:
    for game in range(len(observations)):
        read_observation(observations[game], states[0], turns[0])
        margins[game] = banked_margin(states[0], 0, card_bonus)
