"""A critic that also sees the hidden hands. It steadies training, and never plays."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from casino_agents.networks.action_features import rough_points, within_reach
from casino_agents.networks.base import linear, perceptron
from casino_agents.networks.position_features import CENSUS, POSITION, take_census, write_position
from casino_env.encoding.decoding import read_observation, states_for_reading
from casino_env.encoding.turn import TURN
from casino_env.envs.batch import BatchEnv
from casino_env.jit import entry, kernel
from casino_env.rules.cards import HIGH_ACE, RANKS, Cards, has, lowest, pips, without_lowest
from casino_env.rules.holding import capture_value, held_values
from casino_env.rules.state import Array, State, States, seat_after, side_of

HAND = np.dtype(
    [
        ("cards", CENSUS),
        ("captures", np.float32, RANKS),
        ("best_capture", np.float32),
        ("capturing_cards", np.float32),
        ("shared_values", np.float32, HIGH_ACE),  # with the mover
    ]
)
# The hands are the mover's, the next seat's, the later rivals' together, and the partner's.
INSIGHT = np.dtype([("position", POSITION), ("hands", HAND, 4)])
INSIGHT_SIZE = INSIGHT.itemsize // 4
_LATER_RIVALS, _PARTNER = 2, 3


class InsightfulCritic(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.trunk = perceptron(INSIGHT_SIZE, width, depth)
        self.value = linear(width, 1, gain=1)

    def forward(self, insights: Tensor) -> Tensor:
        values: Tensor = self.value(self.trunk(insights)).squeeze(1)
        return values


def insights_of(batch: BatchEnv, observations: Array) -> Array:
    """The critic's input for each game: the mover's observation, and what every hand can do."""
    insights = np.zeros((len(batch), INSIGHT_SIZE), np.float32)
    _write(batch.core.states, observations, states_for_reading(), np.zeros(1, TURN), insights)
    return insights


@entry
def _write(states: States, observations: Array, seen: States, turns: Array, out: Array) -> None:
    for game in range(len(states)):
        state, insight = states[game], out[game].view(INSIGHT)[0]
        read_observation(observations[game], seen[0], turns[0])
        write_position(seen[0], turns[0], insight.position)
        for place in range(state.players):
            seat = seat_after(state, state.turn, place)
            is_partner = place > 0 and side_of(state, seat) == side_of(state, state.turn)
            hand = insight.hands[_PARTNER if is_partner else min(place, _LATER_RIVALS)]
            _write_hand(state, state.hands[seat], hand)


@kernel
def _write_hand(state: State, cards: Cards, hand: Any) -> None:
    take_census(cards, 1.0, hand.cards)
    movers_values = held_values(state, state.hands[state.turn])
    while cards:
        card = lowest(cards)
        cards = without_lowest(cards)
        value = capture_value(state, card)
        hand.shared_values[value - 1] = has(movers_values, value)
        reach = within_reach(state, state.loose, 0, value)
        if reach:
            gain = rough_points(state, reach | 1 << card)
            hand.captures[pips(card) - 1] = gain
            hand.best_capture = max(hand.best_capture, gain)
            hand.capturing_cards += 0.5
