"""What lies on the table: cards, which may be ringed, and builds."""

from collections.abc import Collection, Sequence
from typing import Literal

from casino_env.game.move import Build
from casino_env.game.picture.cards import BLACK, CARD_HEIGHT, CARD_WIDTH, face
from casino_env.game.picture.scene import Box, Group, Item, Shape, Text, placed
from casino_env.rules.notation import spell

FELT, PALE = "#1b6b4a", "#bfe0cf"
SEAT_COLOURS = ("#ffd27a", "#9fd4ff", "#ffb3c7", "#d3bfff")
BADGE_HEIGHT = 26
_RING = "#ffd84d"
_FAN = 22  # how much of a covered card shows: its corner
_RANKS = {"A": "ace", "T": "10", "J": "jack", "Q": "queen", "K": "king"}
_SUITS = {"C": "clubs", "D": "diamonds", "H": "hearts", "S": "spades"}


def card_item(shape: Shape, place: Literal["hand", "table"], card: str) -> Item:
    return Item(shape, place, card, f"{_RANKS.get(card[0], card[0])} of {_SUITS[card[1]]}")


def draw_card(card: str, marked: Collection[str] = ()) -> Shape:
    if card not in marked:
        return face(card)
    return Group((Box(-5, -5, CARD_WIDTH + 10, CARD_HEIGHT + 10, 11, _RING), face(card)))


def draw_fan(cards: Sequence[str], marked: Collection[str] = (), step: int = _FAN) -> Group:
    return Group(
        tuple(placed(draw_card(card, marked), step * index, 0) for index, card in enumerate(cards))
    )


def fan_width(cards: int, step: int = _FAN) -> int:
    return CARD_WIDTH + step * (cards - 1)


def draw_build(build: Build, owner: str, marked: Collection[str] = ()) -> Group:
    """Its cards, over a badge with its value and its owner's name."""
    width = fan_width(len(build.cards))
    words = Text(0, 17, f"{build.value}{'s' * build.multiple} · {owner}", 17, BLACK, "middle", True)
    return Group(
        (
            draw_fan(spell(build.cards).split()[::-1], marked),
            Box(-3, CARD_HEIGHT - 2, width + 6, BADGE_HEIGHT, 8, SEAT_COLOURS[build.owner]),
            Group((words,), width / 2, CARD_HEIGHT, 0.86),
        )
    )
