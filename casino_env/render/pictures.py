"""The layout of every picture: a game's table, an example of a move, and the cards in them.

Each function returns shapes from `scene`, so one layout serves both SVG and pixels. The origin of a
card, a build or a panel is its top left corner.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import count
from typing import Literal

from casino_env.render import BuildLike, GameLike, MoveLike
from casino_env.render.scene import HEIGHT, WIDTH, Box, Group, Item, Outline, Shape, Text, placed
from casino_env.render.text import SeatNames, roles_of, round_number
from casino_env.rules.cards import spell
from casino_env.rules.options import counted, undealt_per_round

_PAPER, _BLACK, _RED, _BLUE, _GOLD = "#fffdf8", "#1c1f26", "#c8202f", "#24508f", "#f2c14e"
_FELT, _PALE, _PANEL = "#1b6b4a", "#bfe0cf", "#124a34"
_EDGE, _SKIN, _RING = "#8d948f", "#f6dcc0", "#ffd84d"
_SEAT_COLOURS = ("#ffd27a", "#9fd4ff", "#ffb3c7", "#d3bfff")

_CARD_WIDTH, _CARD_HEIGHT = 78, 108
_BADGE_HEIGHT = 26
_FAN_STEP = 22  # how much of a covered card shows: its corner

# The picture of a table. The cloth is its middle, where the loose cards and the builds lie.
_MARGIN, _GAP = 10, 12
_INNER_WIDTH = WIDTH - 2 * _MARGIN
_CLOTH_TOP, _CLOTH_HEIGHT = 172, 246

# The picture of a move.
MOVE_HEIGHT = 184
_MOVE_TOP, _MOVE_GAP = 42, 14
_HAND_STEP = 32  # how much of a held card shows, beside the ring of the one that is played
_ARROW = Outline(((0, -6), (18, -6), (18, -15), (36, 0), (18, 15), (18, 6), (0, 6)), _GOLD)

_RANK_WORDS = {"A": "ace", "T": "10", "J": "jack", "Q": "queen", "K": "king"}
_SUIT_WORDS = {"C": "clubs", "D": "diamonds", "H": "hearts", "S": "spades"}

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


def table_scene(
    game: GameLike, marked: Collection[str] = (), caption: str = "", you: int | None = None
) -> Group:
    """Lay out a `Game` with all hands showing, or a `View` from its own seat.

    Args:
        game: What to show.
        marked: Cards to put a ring around.
        caption: Words to show in place of the last move.
        you: The seat of the person who looks at the picture, which is then the near one.
    """
    return _Table(game, marked, you).scene(caption)


class _Table:
    """The parts of a table's picture. The near seat is at the bottom, and the others at the top."""

    def __init__(self, game: GameLike, marked: Collection[str], you: int | None) -> None:
        self.game = game
        self.marked = marked
        self.names = SeatNames(game, you)
        self.hands = game.visible_hands
        self.near = min(self.hands) if you is None else you

    def scene(self, caption: str) -> Group:
        far_seats = self.game.players - 1
        width = min(330, (_INNER_WIDTH + 8) / far_seats - 8)
        left = (WIDTH + 8 - far_seats * (width + 8)) / 2
        far = (
            Group(tuple(self._far_seat(place + 1, width)), left + place * (width + 8), 38)
            for place in range(far_seats)
        )
        footer = [Text(0, 18, caption, 17, _PAPER)] if caption else self._last_move()
        return Group(
            (
                Box(0, 0, WIDTH, HEIGHT, 0, _FELT),
                *self._heading(),
                *far,
                # The hand comes before the table, which is the order that the Tab key follows.
                Group(tuple(self._near_seat()), _MARGIN, 464),
                *self._cloth(),
                Group(tuple(footer), _MARGIN + 4, 430),
            )
        )

    def _heading(self) -> Iterator[Shape]:
        preset, changes = self.game.rules.as_preset()
        rules = f"{preset} variant" if changes else preset
        words = f"{rules} · round {round_number(self.game)} · stock {self.game.stock_size}"
        if undealt := undealt_per_round(self.game.rules, self.game.players):
            # An empty stock makes room for the long status of a finished game.
            words = f"{words.removesuffix(' · stock 0')} · undealt {undealt}"
        yield Text(_MARGIN + 4, 25, words, 17, _PALE)
        yield Text(WIDTH - _MARGIN - 4, 25, self.names.status(), 17, _GOLD, "end", bold=True)

    def _panel(self, seat: int, width: float, height: float) -> Iterator[Shape]:
        """Yield a seat's backdrop and name, with a gold edge if it is to move or has won."""
        game = self.game
        is_highlighted = seat in game.winners if game.over else seat == game.turn
        yield Box(0, 0, width, height, 10, _PANEL, _GOLD if is_highlighted else "none", 2)
        yield Text(10, 23, self.names.of(seat), 18, _SEAT_COLOURS[seat], bold=True)

    def _notes(self, seat: int) -> list[str]:
        notes = roles_of(self.game, seat)
        if sweeps := self.game.sweeps[seat]:
            notes.append(counted(sweeps, "sweep"))
        return notes

    def _far_seat(self, place: int, width: float) -> Iterator[Shape]:
        """Yield the panel of the seat whose number is `place` after the near seat's."""
        seat = (self.near + place) % self.game.players
        scale = 0.62
        yield from self._panel(seat, width, 124)
        yield Text(
            width - 10, 23, counted(self.game.scores[seat], "pt"), 18, _PAPER, "end", bold=True
        )
        if seat in self.hands:
            cards = [_card(card, self.marked) for card in self.hands[seat]]
        else:
            cards = [_card_back()] * self.game.hand_sizes[seat]
        step = min(52, (width - 126) / max(1, len(cards) - 1))
        for index, card in enumerate(cards):
            yield placed(card, 10 + index * step, 33, scale)
        yield placed(self._pile(seat), width - 10 - _CARD_WIDTH * scale, 33, scale)
        notes = " · ".join(self._notes(seat))
        yield Text(10, 117, notes, min(15, 1.9 * (width - 20) / max(1, len(notes))), _PALE)

    def _near_seat(self) -> Iterator[Shape]:
        seat = self.near
        yield from self._panel(seat, _INNER_WIDTH, 134)
        yield Text(10, 48, counted(self.game.scores[seat], "pt"), 18, _PAPER, bold=True)
        for line, note in enumerate(self._notes(seat)):
            yield Text(10, 74 + 21 * line, note, 15, _PALE)
        step = _CARD_WIDTH + 10
        left = (_INNER_WIDTH + 10 - step * len(self.hands[seat])) / 2
        for index, card in enumerate(self.hands[seat]):
            shape = placed(_card(card, self.marked), left + index * step, 13)
            yield _card_item(shape, "hand", card)
        yield placed(self._pile(seat), _INNER_WIDTH - 82, 24, 0.8)

    def _pile(self, seat: int) -> Group:
        """Return a seat's captured cards, face down under their number."""
        size = len(self.game.piles[seat])
        if not size:
            place = Box(0, 0, _CARD_WIDTH, _CARD_HEIGHT, 7, edge=_FELT, edge_width=3)
            return Group((place, Text(39, 62, "pile", 23, "#6fae90", "middle")))
        depth = 1 + min(3, size // 6)
        layers = (placed(_card_back(), -2 * layer, -2 * layer) for layer in range(depth))
        number = Text(37, 62, str(size), 27, _BLACK, "middle", bold=True)
        return Group((*layers, Box(13, 33, 48, 38, 19, _PAPER), number))

    def _build_item(self, build: BuildLike) -> Item:
        owner = self.names.of(build.owner).lower()
        shape = _build(build, owner, self.marked)
        return Item(shape, "table", spell(build.cards), f"build {build}, owned by {owner}")

    def _cloth(self) -> Iterator[Shape]:
        """Yield the loose cards and the builds, in centred rows, as large as there is room for."""
        items = [_card_item(_card(card, self.marked), "table", card) for card in self.game.loose]
        items += map(self._build_item, self.game.builds)
        widths = [_fan_width(len(item.cards.split())) for item in items]
        height = _CARD_HEIGHT + _GAP + (_BADGE_HEIGHT - 2 if self.game.builds else 0)
        scale, rows = _fit_on_cloth(widths, height)
        top = _CLOTH_TOP + (_CLOTH_HEIGHT - scale * (height * len(rows) - _GAP)) / 2
        for number, row in enumerate(rows):
            x = (WIDTH - scale * (sum(widths[index] + _GAP for index in row) - _GAP)) / 2
            for index in row:
                shape = placed(items[index].shape, x, top + number * height * scale, scale)
                yield items[index]._replace(shape=shape)
                x += scale * (widths[index] + _GAP)

    def _last_move(self) -> Iterator[Shape]:
        if self.game.last_move is None:
            return
        seat, move = self.game.last_move
        ended_round = self.game.moves_this_round == 0
        verbs = {"trail": "trails", "capture": "takes", "build": f"builds {move.value} on"}
        yield Text(0, 18, "Last:", 17, _PALE)
        yield Text(48, 18, self.names.of(seat), 17, _SEAT_COLOURS[seat], bold=True)
        yield placed(_chip(move.card), 128, 0)
        width = 9 * len(verbs[move.kind]) + 14
        yield Text(164 + width / 2, 18, verbs[move.kind], 17, _PAPER, "middle")
        x = 164 + width
        cards = spell(move.table).split()
        room = (_INNER_WIDTH - x - (190 if ended_round else 50)) // 39
        for card in cards[:room]:
            yield placed(_chip(card), x, 0)
            x += 39
        ending = [f"+{len(cards) - room}"] if len(cards) > room else []
        if ended_round:
            ending.append("to end the round")
        yield Text(x + 2, 18, " ".join(ending), 17, _PALE)


def _fit_on_cloth(widths: Sequence[float], height: float) -> tuple[float, list[list[int]]]:
    """Return the largest scale at which items of these widths fit, and their indices by row."""
    for shrinks in count():
        scale = 0.97**shrinks
        rows: list[list[int]] = [[]]
        x = 0.0
        for index, width in enumerate(widths):
            if (x + width) * scale > _INNER_WIDTH:
                rows.append([])
                x = 0
            rows[-1].append(index)
            x += width + _GAP
        is_narrow = max(widths, default=0) * scale <= _INNER_WIDTH
        if is_narrow and (len(rows) * height - _GAP) * scale <= _CLOTH_HEIGHT:
            break
    return scale, rows


def move_scene(
    move: MoveLike,
    held: Sequence[str],
    builds: Sequence[BuildLike],
    made: BuildLike | None,
    you: int,
) -> Group:
    """Lay out one move, `MOVE_HEIGHT` high: the hand, the table cards that it uses, and the result.

    Args:
        move: The move.
        held: The mover's other cards.
        builds: The builds that the move uses.
        made: The build that the move makes, if it makes one.
        you: The mover's seat.
    """

    def with_width(build: BuildLike) -> tuple[Shape, float]:
        owner = "you" if build.owner == you else "rival"
        return _build(build, owner), _fan_width(len(build.cards))

    used = {move.card, *move.table}
    loose = move.table.difference(*(build.cards for build in builds))
    hand = _fan([*held, move.card], used, _HAND_STEP), _fan_width(len(held) + 1, _HAND_STEP)
    table = [with_width(build) for build in builds]
    table += [(card_face(card), _CARD_WIDTH) for card in spell(loose).split()]
    result = with_width(made) if made else (_fan(spell(used).split()), _fan_width(len(used)))
    return Group(
        (
            Box(0, 0, WIDTH, MOVE_HEIGHT, 12, _FELT),
            *_column("your hand", [hand], 82),
            *_column("the table" if table else "", table, 294),
            placed(_ARROW, 436 if table else 300, 96),
            *_column("your pile" if move.kind == "capture" else "afterwards", [result], 556),
        )
    )


def _column(title: str, items: Sequence[tuple[Shape, float]], centre: float) -> Iterator[Shape]:
    """Yield a title over a row of shapes, each of which is given with its width."""
    yield Text(centre, 27, title, 21, _PALE, "middle")
    x = centre - (sum(width + _MOVE_GAP for _, width in items) - _MOVE_GAP) / 2
    for shape, width in items:
        yield placed(shape, x, _MOVE_TOP)
        x += width + _MOVE_GAP


# Cards and builds


def _card_item(shape: Shape, place: Literal["hand", "table"], card: str) -> Item:
    rank, suit = card[0], card[1]
    return Item(shape, place, card, f"{_RANK_WORDS.get(rank, rank)} of {_SUIT_WORDS[suit]}")


def _card(card: str, marked: Collection[str]) -> Shape:
    """Return a card's face, with a ring around it if it is marked."""
    if card not in marked:
        return card_face(card)
    return Group((Box(-5, -5, _CARD_WIDTH + 10, _CARD_HEIGHT + 10, 11, _RING), card_face(card)))


def _fan(cards: Sequence[str], marked: Collection[str] = (), step: int = _FAN_STEP) -> Group:
    """Return a row of overlapping cards, of which the last is on top."""
    return Group(tuple(placed(_card(card, marked), step * at, 0) for at, card in enumerate(cards)))


def _fan_width(cards: int, step: int = _FAN_STEP) -> int:
    return _CARD_WIDTH + step * (cards - 1)


def _build(build: BuildLike, owner: str, marked: Collection[str] = ()) -> Group:
    """Return a build's cards, over a badge with its value and its owner's name."""
    width = _fan_width(len(build.cards))
    value = f"{build.value}s" if build.multiple else build.value
    words = Text(0, 17, f"{value} · {owner}", 17, _BLACK, "middle", bold=True)
    return Group(
        (
            _fan(spell(build.cards).split()[::-1], marked),
            Box(-3, _CARD_HEIGHT - 2, width + 6, _BADGE_HEIGHT, 8, _SEAT_COLOURS[build.owner]),
            Group((words,), width / 2, _CARD_HEIGHT, 0.86),
        )
    )


@cache
def card_face(card: str) -> Group:
    """Return the face of a card such as "7H"."""
    corners = _both_ways_up(_rank(card, -27.5, -34, 20), placed(_suit(card[1]), -27.5, -22, 0.7))
    printing = Group((*_middle(card), *corners), _CARD_WIDTH / 2, _CARD_HEIGHT / 2)
    return Group((_blank_card(), printing), name=f"card-{card}")


@cache
def _card_back() -> Group:
    lozenge = Outline(((0, -7), (5, 0), (0, 7), (-5, 0)), "#6f95cc")
    lattice = (placed(lozenge, x, y) for x in range(17, 62, 11) for y in range(18, 91, 18))
    field = Box(5, 5, _CARD_WIDTH - 10, _CARD_HEIGHT - 10, 4, _BLUE)
    return Group((_blank_card(), field, *lattice), name="face-down")


@cache
def _chip(card: str) -> Group:
    """Return a card's name on a slip of 36 by 24, for a line of text."""
    shapes = Box(0, 0, 36, 24, 4, _PAPER), _rank(card, 10.5, 18, 17)
    return Group((*shapes, placed(_suit(card[1]), 27, 12, 0.62)), name=f"chip-{card}")


def _blank_card() -> Box:
    return Box(0, 0, _CARD_WIDTH, _CARD_HEIGHT, 7, _PAPER, _EDGE)


def _middle(card: str) -> tuple[Shape, ...]:
    """Return what lies between a card's corners, with the card's centre as the origin."""
    rank, suit = card[0], _suit(card[1])
    if rank in _HATS:
        return _portrait(card)
    if rank == "A":
        return (placed(suit, 0, 0, 1.8),)
    sides, middle = _PIPS[rank]
    spots = [(x, y) for y in sides for x in (-10.5, 10.5)] + [(0, y) for y in middle]
    return tuple(placed(suit, x, 33 * y, -0.62 if y > 0 else 0.62) for x, y in spots)


def _portrait(card: str) -> tuple[Shape, ...]:
    """Return the framed figure on a jack, a queen or a king."""
    rank = card[0]
    robe = _RED if card[1] in "DH" else _BLUE
    hair = {"J": "#7a4a21", "Q": "#b8651b", "K": "#9aa0a6"}[rank]
    beard = Outline(((-6, -17), (0, -15), (6, -17), (4, -10), (0, -7), (-4, -10)), hair)
    figure = _both_ways_up(
        Box(-9, -28, 18, 20 if rank == "Q" else 13, 5, hair),
        Outline(((-17, 0.3), (-15, -8), (-5, -13), (5, -13), (15, -8), (17, 0.3)), robe),
        Outline(((-7, -12), (7, -12), (0, 0)), _GOLD),  # the collar
        Box(-6, -28, 12, 17, 6, _SKIN),
        *([beard] if rank == "K" else []),
        *(Box(x, -22, 1.8, 1.8, 0.9, _BLACK) for x in (-3.4, 1.6)),  # the eyes
        Outline(_HATS[rank], robe if rank == "J" else "#dba21c"),
    )
    return Box(-17, -42, 34, 84, 2, "#fbf1d6", robe, 0.8), *figure


def _both_ways_up(*shapes: Shape) -> tuple[Shape, ...]:
    """Return the shapes, and a copy of them that is turned upside down about the origin."""
    return *shapes, Group(shapes, x_scale=-1, y_scale=-1)


def _rank(card: str, x: float, y: float, size: float) -> Group:
    """Return a card's rank, centred on x. A ten is squeezed to the width of the others."""
    words, squeeze = ("10", 0.64) if card[0] == "T" else (card[0], 0.92)
    return Group((Text(0, 0, words, size, _ink(card[1]), "middle", bold=True),), x, y, squeeze)


@cache
def _suit(letter: str) -> Group:
    right = _HALVES[letter]
    left = [(-x, y) for x, y in reversed(right[:-1])]
    return Group((Outline((*right, *left), _ink(letter), curved=True),), name=f"suit-{letter}")


def _ink(suit: str) -> str:
    return _RED if suit in "DH" else _BLACK
