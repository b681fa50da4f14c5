"""One move as a picture, from the hand and the table to what comes of it."""

from collections.abc import Iterator, Sequence

from casino_env.game.move import Build, Move, items_among
from casino_env.game.picture.cards import CARD_WIDTH, GOLD
from casino_env.game.picture.items import FELT, PALE, draw_build, draw_card, draw_fan, fan_width
from casino_env.game.picture.scene import WIDTH, Box, Group, Outline, Shape, Text, placed
from casino_env.rules.notation import spell

MOVE_HEIGHT = 184
_TOP, _GAP = 42, 14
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
    x = middle - (sum(width + _GAP for _, width in items) - _GAP) / 2
    for shape, width in items:
        yield placed(shape, x, _TOP)
        x += width + _GAP
