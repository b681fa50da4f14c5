"""What a centralised critic knows of a position: the hidden hands too."""

from typing import Any

import numpy as np

from casino_agents.networks.action_features import rough_points, within_reach
from casino_agents.networks.position_features import (
    POSITION,
    RANK_COUNTS,
    write_position,
    write_rank_counts,
)
from casino_env.lowlevel import (
    HIGH_ACE,
    RANKS,
    TURN,
    Array,
    Cards,
    State,
    States,
    capture_value,
    copy_records,
    entry,
    has,
    held_values,
    kernel,
    lowest,
    pack_views,
    pips,
    seat_after,
    side_of,
    unpack_view,
    without_lowest,
)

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


def critic_features(states: States, turns: Array) -> Array:
    """For each game: the features of its mover's view, and what every hand can do."""
    views = pack_views(states, turns, np.arange(len(states), dtype=np.int64))
    features = np.zeros((len(states), CRITIC_SIZE), np.float32)
    _write(states, views.rows, copy_records(views.blank), np.zeros(1, TURN), features)
    return features


@entry
def _write(states: States, views: Array, seen: States, turns: Array, out: Array) -> None:
    for game in range(len(states)):
        state, features = states[game], out[game].view(FULL_POSITION)[0]
        unpack_view(views[game], seen[0], turns[0])
        write_position(seen[0], turns[0], features.position)
        for place in range(state.players):
            seat = seat_after(state, state.turn, place)
            is_partner = place > 0 and side_of(state, seat) == side_of(state, state.turn)
            hand = features.hands[_PARTNER if is_partner else min(place, _LATER_RIVALS)]
            _write_hand(state, state.hands[seat], hand)


@kernel
def _write_hand(state: State, cards: Cards, hand: Any) -> None:
    write_rank_counts(cards, 1.0, hand.cards)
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
