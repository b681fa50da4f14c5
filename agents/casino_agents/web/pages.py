"""What the play page and the replay page share: their templates, and the lesson "How to play".

The lesson has the rules in force, and a picture of each example move that those rules allow.
"""

import re
import secrets
from dataclasses import replace
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from casino_agents.common.tables import printable
from casino_agents.web.summaries import is_mistake, move_in_words
from casino_env import Build, Move, Rules, legal_moves
from casino_env.game.move import items_among
from casino_env.game.situation import Situation
from casino_env.render.pictures import MOVE_HEIGHT, move_scene
from casino_env.render.scene import SvgWriter
from casino_env.render.text import SeatNames
from casino_env.rules.options import counted, headline, topics

_CARD = re.compile(r"\b([2-9ATJQK])([CDHS])\b")
_SUITS = {"C": "♣", "D": "♦", "H": "♥", "S": "♠"}
_YOU, _RIVAL = 0, 1  # the seats in the examples


def render_page(template: str, game: Situation, you: int | None, **facts: Any) -> str:
    """Return a whole page about a game, with its header and its lesson, for the person at `you`."""
    return render(
        template,
        nonce=secrets.token_urlsafe(),
        game=game,
        names=SeatNames(game, you),
        headline=headline(game.rules),
        lesson=_lesson(game.rules),
        **facts,
    )


def render(template: str, **facts: Any) -> str:
    """Return a file of the folder `templates`, filled in with `facts`."""
    return _TEMPLATES.get_template(template).render(facts)


def with_suits(words: object) -> Markup:
    """Return text as escaped HTML, in which each card's name has its symbol and colour."""

    def styled(card: re.Match[str]) -> str:
        rank, suit = card.groups()
        # The variation selector asks phones for a letter, and not an emoji.
        return f'<b class="card {suit}">{rank.replace("T", "10")}{_SUITS[suit]}&#xfe0e;</b>'

    return Markup(_CARD.sub(styled, str(escape(str(words)))))


_TEMPLATES = Environment(
    loader=PackageLoader("casino_agents.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "with_suits": with_suits,
    "in_words": move_in_words,
    "printable": printable,
    "counted": counted,
}
_TEMPLATES.tests["mistake"] = is_mistake


# The lesson


class _Example(NamedTuple):
    """A move to teach, with the mover's other cards and the builds that it uses."""

    move: str
    caption: str
    held: str = ""
    builds: tuple[Build, ...] = ()


_NINE, _NINES = Build(9, "4H 5C", _RIVAL), Build(9, "4H 5C 9D", _RIVAL)
_EXAMPLES = (
    _Example("7H takes 3C 4D 7S", "A 7 takes another 7, and also 3 + 4. Either alone would do."),
    _Example("KD takes KH", "A king takes a king."),
    _Example("QH takes 5C 7D", "A queen is 12, so it takes 5 + 7."),
    _Example(
        "9S takes 4H 5C",
        "Any 9 takes a build of 9, whoever built it. A build can't be split, or added to loose "
        "cards to make another sum.",
        builds=(_NINE,),
    ),
    _Example(
        "4H builds 9 on 5C",
        "Building prepares a capture. You put 4 on 5 and announce 9, to take it later with the 9 "
        "that you hold, unless a rival gets it first.",
        held="9S",
    ),
    _Example(
        "AH builds 10 on 4H 5C",
        "Raising: you hold a 10, and your ace turns a build of 9 into a build of 10, now yours.",
        held="TS",
        builds=(_NINE,),
    ),
    _Example(
        "4H builds 9 on 5C 9D",
        "A multiple build, marked 9s: 4 + 5 and a 9 are two groups of 9. Nobody can raise it.",
        held="9S",
    ),
    _Example("7H builds 7 on 7C", "A 7 on a 7 is two groups of 7, if you hold a third.", held="7S"),
    _Example(
        "9D builds 9 on 4H 5C",
        "With two nines, you may put one on a build of 9. That makes it multiple, and yours.",
        held="9S",
        builds=(_NINE,),
    ),
    _Example(
        "9H builds 9 on 4H 5C 9D",
        "Another 9 from your hand can go on a multiple build of nines.",
        held="9S",
        builds=(_NINES,),
    ),
    _Example(
        "7H builds 9 on 2C",
        "Building in stages: you hold no 9, but your ace can raise the 9 to your 10 next turn.",
        held="AD TS",
    ),
    _Example("7H trails", "The card stays on the table, for anyone to take or build on."),
)


class _Illustration(NamedTuple):
    move: Move
    picture: Markup
    caption: str


class _Lesson(NamedTuple):
    topics: dict[str, list[str]]
    illustrations: list[_Illustration]
    definitions: Markup
    """The SVG of the cards, which the pictures share."""


def _lesson(rules: Rules) -> _Lesson:
    # The examples borrow cards from the full deck, even for a small game.
    full_size = replace(
        rules, deck=Rules.deck, hand_size=Rules.hand_size, table_size=Rules.table_size, deals=0
    )
    writer = SvgWriter(prefix="example-")
    illustrations = []
    for text, caption, held, builds in _EXAMPLES:
        move = Move.parse(text)
        hand = [move.card, *held.split()]
        loose, _ = items_among(move.table, builds)
        can_arise = len(hand) <= rules.hand_size and (rules.hand_size > 1 or not builds)
        if can_arise and move in legal_moves(hand, loose, builds, _YOU, full_size):
            made = Build(move.value, {move.card, *move.table}, _YOU) if move.value else None
            picture = writer.picture(move_scene(move, hand[1:], builds, made, _YOU), MOVE_HEIGHT)
            illustrations.append(_Illustration(move, Markup(picture), caption))
    return _Lesson(topics(rules), illustrations, Markup(writer.definitions()))
