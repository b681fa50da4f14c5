"""The ids of the 574 actions.

A trail, capture or build id is an *opening*: a hand card and what it does. The engine names a
whole move by its opening and the set of table cards that it uses.
"""

import numpy as np

from casino_env._jit import kernel
from casino_env.rules.cards import DECK_SIZE, HIGH_ACE, Card, pips

_BUILDS = [(card, value) for card in range(DECK_SIZE) for value in range(pips(card), HIGH_ACE + 1)]

FIRST_TRAIL = 0
FIRST_CAPTURE = FIRST_TRAIL + DECK_SIZE
FIRST_BUILD = FIRST_CAPTURE + DECK_SIZE
FIRST_PICK = FIRST_BUILD + len(_BUILDS)
STOP = FIRST_PICK + DECK_SIZE
FINISH = STOP + 1
ACTION_COUNT = FINISH + 1

MAX_LEGAL_ACTIONS = 64
"""Four hand cards have at most 60 openings, and a table at most 52 picks, stop and finish."""

TRAIL, CAPTURE, BUILD = range(3)

_CARD = np.array([*range(DECK_SIZE), *range(DECK_SIZE), *(card for card, _ in _BUILDS)], np.int8)
_VALUE = np.array([0] * FIRST_BUILD + [value for _, value in _BUILDS], np.int8)
_LOWEST_BUILD = np.array(
    [FIRST_BUILD + _BUILDS.index((card, pips(card))) for card in range(DECK_SIZE)], np.int16
)


@kernel
def build_action(card: Card, value: int) -> int:
    return int(_LOWEST_BUILD[card]) + value - pips(card)


@kernel
def kind_of(opening: int) -> int:
    return TRAIL if opening < FIRST_CAPTURE else CAPTURE if opening < FIRST_BUILD else BUILD


@kernel
def card_of(opening: int) -> Card:
    return int(np.int64(_CARD[opening]))


@kernel
def announced_value(opening: int) -> int:
    """The value of the build that `opening` makes, or 0 if it makes none."""
    return int(np.int64(_VALUE[opening]))
