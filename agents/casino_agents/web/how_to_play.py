"""What the pages teach: the rules in force, and the moves among some examples that they allow."""

from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from casino_env import Build, Move, Rules, legal_moves
from casino_env.lowlevel import MOVE_HEIGHT, SvgWriter, draw_move, items_among, topics

_YOU, _RIVAL = 0, 1


class _Example(NamedTuple):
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


class Illustration(NamedTuple):
    move: Move
    picture: Markup
    caption: str


class HowToPlay(NamedTuple):
    topics: dict[str, list[str]]
    illustrations: list[Illustration]
    definitions: Markup


def how_to_play(rules: Rules) -> HowToPlay:
    usual_sizes = replace(
        rules, deck=Rules.deck, hand_size=Rules.hand_size, table_size=Rules.table_size
    )
    writer, illustrations = SvgWriter(prefix="example-"), []
    for text, caption, held, builds in _EXAMPLES:
        move = Move.parse(text)
        loose, _ = items_among(move.table, builds)
        can_arise = len(held.split()) < rules.hand_size and (rules.hand_size > 1 or not builds)
        if can_arise and move in legal_moves(
            [move.card, *held.split()], loose, builds, _YOU, usual_sizes
        ):
            picture = writer.picture(draw_move(move, held.split(), builds, _YOU), MOVE_HEIGHT)
            illustrations.append(Illustration(move, Markup(picture), caption))
    return HowToPlay(topics(rules), illustrations, Markup(writer.definitions()))
