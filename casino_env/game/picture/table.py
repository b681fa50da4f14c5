"""Where everything lies in the picture of a game."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count

from casino_env.game.move import Build, Move, decode_move
from casino_env.game.picture.cards import BLACK, CARD_HEIGHT, CARD_WIDTH, GOLD, PAPER, back, chip
from casino_env.game.picture.items import (
    BADGE_HEIGHT,
    FELT,
    PALE,
    SEAT_COLOURS,
    card_item,
    draw_build,
    draw_card,
    fan_width,
)
from casino_env.game.picture.scene import HEIGHT, WIDTH, Box, Group, Item, Shape, Text, placed
from casino_env.game.seat_names import SeatNames
from casino_env.game.situation import Situation
from casino_env.rules.description import counted
from casino_env.rules.notation import spell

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
