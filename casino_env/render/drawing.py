"""Pictures of cards, of a table and of a move."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import count
from typing import Literal

from casino_env.game.move import Build, Move, decode_move, items_among
from casino_env.game.situation import SeatNames, Situation
from casino_env.render.scene import (
    HEIGHT,
    WIDTH,
    Box,
    Group,
    Item,
    Outline,
    Point,
    Shape,
    Text,
    placed,
)
from casino_env.rules.cards import spell
from casino_env.rules.options import counted

# Playing cards, drawn from shapes. A card's origin is its top left corner.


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


# What lies on the table: cards, which may be ringed, and builds.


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


# Where everything lies in the picture of a game.


_PANEL = "#124a34"
_MARGIN, _GAP = 10, 12
_INNER = WIDTH - 2 * _MARGIN
_CLOTH_TOP, _CLOTH_HEIGHT = 172, 246


def draw_table(
    game: Situation, marked: Collection[str] = (), caption: str = "", you: int | None = None
) -> Group:
    """A `Game` with all hands showing, or a `View` from its own seat.

    Args:
        marked: Cards to put a ring around.
        caption: Takes the place of the last move.
        you: The seat of the person who looks at it, which is then the near one.
    """
    return _Table(game, marked, you).scene(caption)


class _Table:
    def __init__(self, game: Situation, marked: Collection[str], you: int | None) -> None:
        self.game, self.marked, self.names = game, marked, SeatNames(game, you)
        self.hands = game._open_hands()
        self.near = min(self.hands) if you is None else you

    def scene(self, caption: str) -> Group:
        far_seats = self.game.players - 1
        width = min(330, (_INNER + 8) / far_seats - 8)
        left = (WIDTH + 8 - far_seats * (width + 8)) / 2
        far = (
            Group(tuple(self._far_seat(place + 1, width)), left + place * (width + 8), 38)
            for place in range(far_seats)
        )
        news = [Text(0, 18, caption, 17, PAPER)] if caption else self._last_move()
        return Group(
            (
                Box(0, 0, WIDTH, HEIGHT, 0, FELT),
                *self._heading(),
                *far,
                # The hand comes before the table, which is the order that the Tab key follows.
                Group(tuple(self._near_seat()), _MARGIN, 464),
                *self._cloth(),
                Group(tuple(news), _MARGIN + 4, 430),
            )
        )

    def _heading(self) -> Iterator[Shape]:
        game = self.game
        preset, changes = game.rules.as_preset()
        number = game.rounds_played + (not game.over)
        words = f"{preset}{' variant' * bool(changes)} · round {number} · stock {game.stock_size}"
        yield Text(_MARGIN + 4, 25, words, 17, PALE)
        yield Text(WIDTH - _MARGIN - 4, 25, self.names.status(), 17, GOLD, "end", bold=True)

    def _panel(self, seat: int, width: float, height: float) -> Iterator[Shape]:
        game = self.game
        lit = seat in game.winners if game.over else seat == game.turn
        yield Box(0, 0, width, height, 10, _PANEL, GOLD if lit else "none", 2)
        yield Text(10, 23, self.names.of(seat), 18, SEAT_COLOURS[seat], bold=True)

    def _notes(self, seat: int) -> list[str]:
        game, sweeps = self.game, self.game.sweeps[seat]
        notes = ["dealer"] * (seat == game.dealer) + ["captured last"] * (
            seat == game.last_capturer
        )
        return notes + [counted(sweeps, "sweep")] * bool(sweeps)

    def _far_seat(self, place: int, width: float) -> Iterator[Shape]:
        seat, scale = (self.near + place) % self.game.players, 0.62
        yield from self._panel(seat, width, 124)
        yield Text(width - 10, 23, counted(self.game.scores[seat], "pt"), 18, PAPER, "end", True)
        cards = self.hands.get(seat) or [""] * self.game.hand_sizes[seat]
        step = min(52, (width - 126) / max(1, len(cards) - 1))
        for index, card in enumerate(cards):
            yield placed(
                draw_card(card, self.marked) if card else back(), 10 + index * step, 33, scale
            )
        yield placed(self._pile(seat), width - 10 - CARD_WIDTH * scale, 33, scale)
        notes = " · ".join(self._notes(seat))
        yield Text(10, 117, notes, min(15, 1.9 * (width - 20) / max(1, len(notes))), PALE)

    def _near_seat(self) -> Iterator[Shape]:
        seat, step = self.near, CARD_WIDTH + 10
        yield from self._panel(seat, _INNER, 134)
        yield Text(10, 48, counted(self.game.scores[seat], "pt"), 18, PAPER, bold=True)
        for line, note in enumerate(self._notes(seat)):
            yield Text(10, 74 + 21 * line, note, 15, PALE)
        left = (_INNER + 10 - step * len(self.hands[seat])) / 2
        for index, card in enumerate(self.hands[seat]):
            yield card_item(
                placed(draw_card(card, self.marked), left + index * step, 13), "hand", card
            )
        yield placed(self._pile(seat), _INNER - 82, 24, 0.8)

    def _pile(self, seat: int) -> Group:
        """The captured cards, face down under their number."""
        size = len(self.game.piles[seat])
        if not size:
            place = Box(0, 0, CARD_WIDTH, CARD_HEIGHT, 7, edge=FELT, edge_width=3)
            return Group((place, Text(39, 62, "pile", 23, "#6fae90", "middle")))
        layers = (placed(back(), -2 * layer, -2 * layer) for layer in range(1 + min(3, size // 6)))
        label = Box(13, 33, 48, 38, 19, PAPER), Text(37, 62, str(size), 27, BLACK, "middle", True)
        return Group((*layers, *label))

    def _build(self, build: Build) -> Item:
        owner = self.names.of(build.owner).lower()
        shape = draw_build(build, owner, self.marked)
        return Item(shape, "table", spell(build.cards), f"build {build}, owned by {owner}")

    def _cloth(self) -> Iterator[Shape]:
        """The loose cards and the builds, in centred rows, as large as there is room for."""
        items = [card_item(draw_card(one, self.marked), "table", one) for one in self.game.loose]
        items += map(self._build, self.game.builds)
        widths = [fan_width(len(item.cards.split())) for item in items]
        height = CARD_HEIGHT + _GAP + (BADGE_HEIGHT - 2) * bool(self.game.builds)
        scale, rows = _fit(widths, height)
        top = _CLOTH_TOP + (_CLOTH_HEIGHT - scale * (height * len(rows) - _GAP)) / 2
        for number, row in enumerate(rows):
            x = (WIDTH - scale * (sum(widths[index] + _GAP for index in row) - _GAP)) / 2
            for index in row:
                shape = placed(items[index].shape, x, top + number * height * scale, scale)
                yield items[index]._replace(shape=shape)
                x += scale * (widths[index] + _GAP)

    def _last_move(self) -> Iterator[Shape]:
        if (last := _latest(self.game)) is None:
            return
        seat, move, this_round = last
        verb = {"trail": "trails", "capture": "takes", "build": f"builds {move.value} on"}[
            move.kind
        ]
        yield Text(0, 18, "Last:", 17, PALE)
        yield Text(48, 18, self.names.of(seat), 17, SEAT_COLOURS[seat], bold=True)
        yield placed(chip(move.card), 128, 0)
        width = 9 * len(verb) + 14
        yield Text(164 + width / 2, 18, verb, 17, PAPER, "middle")
        x, cards = 164 + width, spell(move.table).split()
        room = (_INNER - x - (50 if this_round else 190)) // 39
        for card in cards[:room]:
            yield placed(chip(card), x, 0)
            x += 39
        ending = [f"+{len(cards) - room}"] * (len(cards) > room)
        yield Text(x + 2, 18, " ".join(ending + ["to end the round"] * (not this_round)), 17, PALE)


def _latest(game: Situation) -> tuple[int, Move, bool] | None:
    """The last move's seat, the move, and whether it belongs to the round on the table."""
    current = game.core.states["page"].item()
    for number in range(current, -1, -1):
        page = game.core.journal[number]
        if page["move_count"]:
            entry = page["moves"][page["move_count"] - 1]
            move = decode_move(int(entry["opening"]), int(entry["table"]))
            return int(entry["seat"]), move, number == current
    return None


def _fit(widths: Sequence[float], height: float) -> tuple[float, list[list[int]]]:
    """The largest scale at which things of these widths fit the cloth, and their rows."""
    for shrinks in count():
        scale, x = 0.97**shrinks, 0.0
        rows: list[list[int]] = [[]]
        for index, width in enumerate(widths):
            if (x + width) * scale > _INNER:
                rows.append([])
                x = 0
            rows[-1].append(index)
            x += width + _GAP
        narrow = max(widths, default=0) * scale <= _INNER
        if narrow and (len(rows) * height - _GAP) * scale <= _CLOTH_HEIGHT:
            break
    return scale, rows


# One move as a picture, from the hand and the table to what comes of it.


MOVE_HEIGHT = 184
_TOP, _MOVE_GAP = 42, 14
_SHOWN = 32  # of a card that stays in hand, beside the ring of the one that is played
_ARROW = Outline(((0, -6), (18, -6), (18, -15), (36, 0), (18, 15), (18, 6), (0, 6)), GOLD)

_Sized = tuple[Shape, float]
"""A shape and its width."""


def draw_move(move: Move, held: Sequence[str], builds: Sequence[Build], seat: int) -> Group:
    """`move` by the person in `seat`, who also holds `held`. Only what it uses is on the table."""
    marked = {move.card, *move.table}
    loose, _ = items_among(move.table, builds)
    hand = draw_fan([*held, move.card], marked, _SHOWN), fan_width(len(held) + 1, _SHOWN)
    table = [_sized(build, seat) for build in builds]
    table += [(draw_card(card), CARD_WIDTH) for card in spell(loose).split()]
    result = _sized(Build(move.value, marked, seat), seat) if move.kind == "build" else None
    fan = draw_fan(spell(marked).split()), fan_width(len(marked))
    return Group(
        (
            Box(0, 0, WIDTH, MOVE_HEIGHT, 12, FELT),
            *_column("your hand", [hand], 82),
            *_column("the table" if table else "", table, 294),
            placed(_ARROW, 436 if table else 300, 96),
            *_column("your pile" if move.kind == "capture" else "afterwards", [result or fan], 556),
        )
    )


def _sized(build: Build, seat: int) -> _Sized:
    return draw_build(build, "you" if build.owner == seat else "rival"), fan_width(len(build.cards))


def _column(title: str, items: Sequence[_Sized], middle: float) -> Iterator[Shape]:
    yield Text(middle, 27, title, 21, PALE, "middle")
    x = middle - (sum(width + _MOVE_GAP for _, width in items) - _MOVE_GAP) / 2
    for shape, width in items:
        yield placed(shape, x, _TOP)
        x += width + _MOVE_GAP
