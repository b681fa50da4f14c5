"""A centralised critic, which also sees the hidden hands, and the features that it reads.

It steadies training, and never plays.
"""

from typing import Any

import numpy as np
from torch import Tensor, nn

from casino_agents.learning.games import GameBatch
from casino_agents.networks.base import Network, autocast, mlp, output_layer
from casino_agents.networks.features import (
    POSITION,
    RANK_COUNTS,
    capturable_cards,
    rough_points,
    write_position,
    write_rank_counts,
)
from casino_agents.networks.inputs import upload
from casino_env._jit import entry, kernel
from casino_env.arrays import ByteArray, Float32Array, RecordArray
from casino_env.encoding.packed import pack_views, unpack_view
from casino_env.encoding.turn import TURN
from casino_env.errors import require_integer
from casino_env.rules.cards import HIGH_ACE, RANKS, Cards, has, lowest, pips, without_lowest
from casino_env.rules.legality import capture_value, held_values
from casino_env.rules.state import State, States, copy_records, seat_after, side_of

HAND = np.dtype(
    [
        ("cards", RANK_COUNTS),
        ("captures", np.float32, RANKS),
        ("best_capture", np.float32),
        ("capturing_cards", np.float32),
        ("shared_values", np.float32, HIGH_ACE),  # with the mover
    ]
)
# The hands are the mover's, the next seat's, the later rivals' together, and the partner's.
FULL_POSITION = np.dtype([("position", POSITION), ("hands", HAND, 4)])
CRITIC_SIZE = FULL_POSITION.itemsize // 4
_LATER_RIVALS, _PARTNER = 2, 3


class CentralisedCritic(nn.Module):
    """A value network that sees every hand, called as `critic(critic.full_state(env))`.

    Args:
        network: The run's network, whose device and precision it takes.
        width: The units in each layer of its trunk. By default the run's `width`.
        depth: The layers in its trunk. By default the run's `depth`.
    """

    def __init__(
        self, network: Network, width: int | None = None, depth: int | None = None
    ) -> None:
        super().__init__()
        width = network.spec.width if width is None else require_integer("width", width, 1, 8192)
        depth = network.spec.depth if depth is None else require_integer("depth", depth, 1, 32)
        self.trunk = mlp(CRITIC_SIZE, width, depth)
        self.value = output_layer(width, 1, gain=1)
        self._mixed_precision = network.mixed_precision
        self.to(network.device)

    def full_state(self, env: GameBatch) -> Tensor:
        """Compute the critic's input: the features of the mover's position and of every hand.

        Args:
            env: The games, as they stand.

        Returns:
            float [games, features], on the critic's device.
        """
        states, turns = env.batch.core.states, env.batch.core.turns
        views = pack_views(states, turns, np.arange(len(states), dtype=np.int64))
        features = np.zeros((len(states), CRITIC_SIZE), np.float32)
        _write_features(states, views.rows, copy_records(views.blank), np.zeros(1, TURN), features)
        return upload(features, self.value.weight.device)

    def forward(self, full_state: Tensor) -> Tensor:
        """Estimate the return of each game's mover.

        Args:
            full_state: [games, features], from the method `full_state`.

        Returns:
            The values, [games].
        """
        with autocast(self._mixed_precision, self):
            values: Tensor = self.value(self.trunk(full_state))
        return values.squeeze(1)


@entry
def _write_features(
    states: States, views: ByteArray, seen: States, turns: RecordArray, out: Float32Array
) -> None:
    """Fill in a FULL_POSITION for each game. The views are unpacked into `seen` and `turns`."""
    for game in range(len(states)):
        state = states[game]
        features = out[game].view(FULL_POSITION)[0]
        unpack_view(views[game], seen[0], turns[0])
        write_position(seen[0], turns[0], features.position)
        for place in range(state.players):
            seat = seat_after(state, state.turn, place)
            is_partner = place > 0 and side_of(state, seat) == side_of(state, state.turn)
            hand = features.hands[_PARTNER if is_partner else min(place, _LATER_RIVALS)]
            _write_hand(state, state.hands[seat], hand)


@kernel
def _write_hand(state: State, cards: Cards, hand: Any) -> None:
    """Fill in a HAND record: the hand's cards, and what they could capture now."""
    write_rank_counts(cards, 1.0, hand.cards)
    movers_values = held_values(state, state.hands[state.turn])
    while cards:
        card = lowest(cards)
        cards = without_lowest(cards)
        value = capture_value(state, card)
        hand.shared_values[value - 1] = has(movers_values, value)
        capturable = capturable_cards(state, state.loose, 0, value)
        if capturable:
            gain = rough_points(state, capturable | 1 << card)
            hand.captures[pips(card) - 1] = gain
            hand.best_capture = max(hand.best_capture, gain)
            hand.capturing_cards += 0.5
