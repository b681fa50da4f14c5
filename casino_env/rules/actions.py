"""The ids of the 574 actions: trails, captures, builds, picks, stop and finish, in that order.

A trail, capture or build id is an *opening*: a hand card and what it does. The engine names a
whole move by its opening and the set of table cards that it uses. Where several moves share an
opening, a policy goes on to choose among them by picks: see `encoding/turn.py`.
"""

import numpy as np

from casino_env._jit import kernel
from casino_env.rules.cards import CARD_NAMES, DECK_SIZE, HIGH_ACE, Card, pips

_BUILDS = [(card, value) for card in range(DECK_SIZE) for value in range(pips(card), HIGH_ACE + 1)]

FIRST_TRAIL = 0
FIRST_CAPTURE = FIRST_TRAIL + DECK_SIZE
FIRST_BUILD = FIRST_CAPTURE + DECK_SIZE
FIRST_PICK = FIRST_BUILD + len(_BUILDS)
STOP = FIRST_PICK + DECK_SIZE
FINISH = STOP + 1
ACTION_COUNT = FINISH + 1
NO_OPENING = -1
"""In place of an opening, while no move is under way."""

MAX_LEGAL_ACTIONS = 64
"""Four hand cards have at most 60 openings, and a table at most 52 picks, stop and finish."""

TRAIL, CAPTURE, BUILD = range(3)

# By opening: its hand card and its value. By card: its build opening of the lowest value.
_CARD = np.array([*range(DECK_SIZE), *range(DECK_SIZE), *(card for card, _ in _BUILDS)], np.int8)
_VALUE = np.array([0] * FIRST_BUILD + [value for _, value in _BUILDS], np.int8)
_LOWEST_BUILD = np.array(
    [FIRST_BUILD + _BUILDS.index((card, pips(card))) for card in range(DECK_SIZE)], np.int16
)


@kernel
def build_action(card: Card, value: int) -> int:
    """Return the id of the opening in which `card` makes a build of `value`."""
    return int(_LOWEST_BUILD[card]) + value - pips(card)


@kernel
def kind_of(opening: int) -> int:
    """Return TRAIL, CAPTURE or BUILD."""
    return TRAIL if opening < FIRST_CAPTURE else CAPTURE if opening < FIRST_BUILD else BUILD


@kernel
def card_of(opening: int) -> Card:
    """Return the hand card that `opening` plays."""
    return int(np.int64(_CARD[opening]))


@kernel
def announced_value(opening: int) -> int:
    """Return the value of the build that `opening` makes, or 0 if it makes none."""
    return int(np.int64(_VALUE[opening]))


def describe_opening(opening: int) -> str:
    """Return an opening in words, such as "capture with 7H"."""
    card = CARD_NAMES[card_of(opening)]
    if kind_of(opening) == BUILD:
        return f"build {announced_value(opening)} with {card}"
    return f"trail {card}" if kind_of(opening) == TRAIL else f"capture with {card}"
