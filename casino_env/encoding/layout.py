"""What each number of an observation means. docs/environment.md has the full table.

Seats are counted from the observer in the order of play: 0 is the observer, and 1 moves next.
"""

from math import prod

import numpy as np

from casino_env.rules.cards import DECK_SIZE, HIGH_ACE
from casino_env.rules.options import (
    DUTIES,
    MAX_MOVES,
    MAX_PLAYERS,
    MAX_ROUNDS,
    MAX_SPADES_POINTS,
    MAX_TARGET,
)
from casino_env.rules.state import Array

OBSERVATION_VERSION = 1

# What each count is divided by, to bring its usual values near 1.
SWEEP_SCALE = SPADES_SCALE = 4
TARGET_SCALE = ROUND_SCALE = 100

_MOST_POINTS_A_ROUND = 64
_CARDS, _SEATS = (DECK_SIZE,), (MAX_PLAYERS,)

# name: (shape, highest value)
_OBSERVATION: dict[str, tuple[tuple[int, ...], float]] = {
    "hand": (_CARDS, 1),
    "loose": (_CARDS, 1),
    "unseen": (_CARDS, 1),
    "piles": ((MAX_PLAYERS, DECK_SIZE), 1),
    "build_value": (_CARDS, 1),
    "build_owner": (_CARDS, 1),
    "build_multiple": (_CARDS, 1),
    "build_lowest": (_CARDS, 1),
    "played_by": (_CARDS, 1),
    "played_last": (_CARDS, 1),
    "move_cards": (_CARDS, 1),
    "move_captures": ((), 1),
    "move_builds": ((HIGH_ACE,), 1),
    "seated": (_SEATS, 1),
    "turn": (_SEATS, 1),
    "dealer": (_SEATS, 1),
    "last_capturer": (_SEATS, 1),
    "hand_sizes": (_SEATS, 1),
    "sweeps": (_SEATS, MAX_MOVES / SWEEP_SCALE),
    "scores": (_SEATS, _MOST_POINTS_A_ROUND * MAX_ROUNDS),
    "stock_size": ((), 1),
    "rounds_played": ((), MAX_ROUNDS / ROUND_SCALE),
    "single_round": ((), 1),
    "duty": ((len(DUTIES),), 1),
    "staged_builds": ((), 1),
    "extend_multiple": ((), 1),
    "two_item_builds": ((), 1),
    "counterclockwise": ((), 1),
    "royal": ((), 1),
    "multi_face_capture": ((), 1),
    "sweeps_score": ((), 1),
    "partnerships": ((), 1),
    "spade_scoring": ((), 1),
    "draw": ((), 1),
    "spades_points": ((), MAX_SPADES_POINTS / SPADES_SCALE),
    "target": ((), MAX_TARGET / TARGET_SCALE),
    "max_rounds": ((), MAX_ROUNDS / ROUND_SCALE),
}
_SECRETS: dict[str, tuple[tuple[int, ...], float]] = {
    "mover": (_SEATS, 1),
    "other_hands": ((MAX_PLAYERS - 1, DECK_SIZE), 1),
    "stock_order": (_CARDS, 1),
}


def _record(fields: dict[str, tuple[tuple[int, ...], float]]) -> np.dtype[np.void]:
    return np.dtype([(name, np.float32, shape) for name, (shape, _) in fields.items()])


def _highs(fields: dict[str, tuple[tuple[int, ...], float]]) -> Array:
    return np.concatenate(
        [np.full(prod(shape), high, np.float32) for shape, high in fields.values()]
    )


OBSERVATION = _record(_OBSERVATION)
"""The layout as a NumPy record: `observation.view(OBSERVATION)["hand"]`."""
SECRETS = _record(_SECRETS)
FULL_STATE = _record(_OBSERVATION | _SECRETS)
"""The layout of `state()`: the mover's observation, and then what it hides."""

HISTORY = np.dtype(
    [
        ("place", np.int8, MAX_PLAYERS),
        ("kind", np.int8, 3),
        ("card", np.int8, DECK_SIZE),
        ("value", np.int8, HIGH_ACE),
        ("table", np.int8, DECK_SIZE),
        ("drawn", np.int8, DECK_SIZE),
    ]
)
"""The layout of a row of the history, which is one move: `history.view(HISTORY)["card"]`."""
HISTORY_SHAPE = (MAX_MOVES, HISTORY.itemsize)

OBSERVATION_HIGH = _highs(_OBSERVATION)
FULL_STATE_HIGH = _highs(_OBSERVATION | _SECRETS)
OBSERVATION_SIZE = len(OBSERVATION_HIGH)
FULL_STATE_SIZE = len(FULL_STATE_HIGH)
