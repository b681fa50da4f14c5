"""Playing cards, drawn from shapes. A card's origin is its top left corner."""

from functools import cache

from casino_env.game.picture.scene import Box, Group, Outline, Point, Shape, Text, placed

CARD_WIDTH, CARD_HEIGHT = 78, 108
PAPER, BLACK, RED, BLUE, GOLD = "#fffdf8", "#1c1f26", "#c8202f", "#24508f", "#f2c14e"
_EDGE, _SKIN = "#8d948f", "#f6dcc0"

# The right half of each suit, from its top to its bottom, in a square from -10 to 10.
# fmt: off
_HALVES = {
    "C": ((0, -10), (4, -10), (6, -6), (3.2, -2.4), (7, -4.4), (10, -1.6), (10, 1.6),
          (10, 6.4), (3.6, 8), (1, 3.4), (1.2, 7), (2, 8.6), (3.8, 10), (2, 10), (1, 10), (0, 10)),
    "D": ((0, -10.5), (2.4, -6.6), (5, -3), (8.2, 0), (5, 3), (2.4, 6.6), (0, 10.5)),
    "H": ((0, -4.6), (1.6, -11.4), (9.6, -10.6), (9.6, -3.8), (9.6, 1), (3.4, 4.4), (0, 10)),
    "S": ((0, -10.5), (3, -5.6), (9.2, -2.6), (9.2, 2), (9.2, 6.8), (3, 8), (1, 4),
          (1.2, 7), (2, 8.6), (3.8, 10), (2, 10), (1, 10), (0, 10)),
}
# fmt: on
# The heights of each numeral's pips, from -1 to 1: in the two side columns, and in the middle.
_PIPS: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "2": ((), (-1, 1)),
    "3": ((), (-1, 0, 1)),
    "4": ((-1, 1), ()),
    "5": ((-1, 1), (0,)),
    "6": ((-1, 0, 1), ()),
    "7": ((-1, 0, 1), (-1 / 2,)),
    "8": ((-1, 0, 1), (-1 / 2, 1 / 2)),
    "9": ((-1, -1 / 3, 1 / 3, 1), (0,)),
    "T": ((-1, -1 / 3, 1 / 3, 1), (-2 / 3, 2 / 3)),
}
_HATS = {
    "J": ((-9, -24), (-11, -30), (2, -33), (12, -38), (8, -30), (9, -24)),
    "Q": ((-7, -26), (-9, -33), (-4, -30), (0, -36), (4, -30), (9, -33), (7, -26)),
    "K": ((-8, -25), (-11, -38), (-5, -31), (0, -39), (5, -31), (11, -38), (8, -25)),
}


def _ink(card: str) -> str:
    return RED if card[-1] in "DH" else BLACK


@cache
def _suit(letter: str) -> Group:
    right = _HALVES[letter]
    left: list[Point] = [(-x, y) for x, y in reversed(right[:-1])]
    return Group((Outline((*right, *left), _ink(letter), curved=True),), name=f"suit-{letter}")


def _rank(card: str, x: float, y: float, size: float) -> Group:
    """Centred on x. A ten is squeezed to the width of the others."""
    words, squeeze = ("10", 0.64) if card[0] == "T" else (card[0], 0.92)
    return Group((Text(0, 0, words, size, _ink(card), "middle", bold=True),), x, y, squeeze)


def _both_ways_up(*shapes: Shape) -> tuple[Shape, ...]:
    return *shapes, Group(shapes, x_scale=-1, y_scale=-1)


def _court(card: str) -> tuple[Shape, ...]:
    rank, robe = card[0], RED if card[1] in "DH" else BLUE
    hair = {"J": "#7a4a21", "Q": "#b8651b", "K": "#9aa0a6"}[rank]
    beard = Outline(((-6, -17), (0, -15), (6, -17), (4, -10), (0, -7), (-4, -10)), hair)
    figure = _both_ways_up(
        Box(-9, -28, 18, 20 if rank == "Q" else 13, 5, hair),
        Outline(((-17, 0.3), (-15, -8), (-5, -13), (5, -13), (15, -8), (17, 0.3)), robe),
        Outline(((-7, -12), (7, -12), (0, 0)), GOLD),
        Box(-6, -28, 12, 17, 6, _SKIN),
        *[beard] * (rank == "K"),
        *(Box(x, -22, 1.8, 1.8, 0.9, BLACK) for x in (-3.4, 1.6)),
        Outline(_HATS[rank], robe if rank == "J" else "#dba21c"),
    )
    return Box(-17, -42, 34, 84, 2, "#fbf1d6", robe, 0.8), *figure


def _middle(card: str) -> tuple[Shape, ...]:
    """What lies between a card's corners, around its centre."""
    rank, suit = card[0], _suit(card[1])
    if rank in _HATS:
        return _court(card)
    if rank == "A":
        return (placed(suit, 0, 0, 1.8),)
    sides, middle = _PIPS[rank]
    spots = [*((x, y) for y in sides for x in (-10.5, 10.5)), *((0, y) for y in middle)]
    return tuple(placed(suit, x, 33 * y, -0.62 if y > 0 else 0.62) for x, y in spots)


def _blank() -> Box:
    return Box(0, 0, CARD_WIDTH, CARD_HEIGHT, 7, PAPER, _EDGE)


@cache
def face(card: str) -> Group:
    corners = _both_ways_up(_rank(card, -27.5, -34, 20), placed(_suit(card[1]), -27.5, -22, 0.7))
    print_ = Group((*_middle(card), *corners), CARD_WIDTH / 2, CARD_HEIGHT / 2)
    return Group((_blank(), print_), name=f"card-{card}")


@cache
def back() -> Group:
    lozenge = Outline(((0, -7), (5, 0), (0, 7), (-5, 0)), "#6f95cc")
    lattice = (placed(lozenge, x, y) for x in range(17, 62, 11) for y in range(18, 91, 18))
    field = Box(5, 5, CARD_WIDTH - 10, CARD_HEIGHT - 10, 4, BLUE)
    return Group((_blank(), field, *lattice), name="face-down")


@cache
def chip(card: str) -> Group:
    """A card's name on a slip of 36 by 24, for a line of text."""
    shapes = Box(0, 0, 36, 24, 4, PAPER), _rank(card, 10.5, 18, 17)
    return Group((*shapes, placed(_suit(card[1]), 27, 12, 0.62)), name=f"chip-{card}")
