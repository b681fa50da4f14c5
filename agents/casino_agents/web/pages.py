"""What the pages and the terminal show: the rules, the rounds, the scores and the mistakes."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from casino_agents.common.tables import printable
from casino_env import Build, Move, Rules, legal_moves
from casino_env.game.engine import Core
from casino_env.game.move import items_among
from casino_env.game.situation import Situation
from casino_env.render.pictures import MOVE_HEIGHT, move_scene
from casino_env.render.scene import SvgWriter
from casino_env.render.text import SeatNames
from casino_env.rules.cards import spell
from casino_env.rules.options import counted, headline, topics

if TYPE_CHECKING:
    from casino_agents.reviews.judging import ReviewedMove


# The rounds of a game, told move by move.
#
# The engine keeps only the round in play, so this follows the cards through each one's moves.


class Turn(NamedTuple):
    seat: int
    move: Move
    builds: tuple[Build, ...]
    """On the table before it."""
    is_sweep: bool


class PlayedRound(NamedTuple):
    turns: list[Turn]
    piles: list[set[str]]
    """By seat, without the leftovers."""
    table: set[str]
    last_capturer: int | None


def played_rounds(game: Situation) -> list[PlayedRound]:
    history, rounds = iter(game.history), list[PlayedRound]()
    start = game.origin.start
    for played, length in zip(game.rounds, game.core.journal["move_count"].tolist(), strict=False):
        position = None if rounds or start is None else Situation(game.rules, Core(start, None))
        rounds.append(_followed(game, set(played.table), islice(history, length), position))
    return rounds


def _followed(
    game: Situation, table: set[str], moves: Iterable[tuple[int, Move]], start: Situation | None
) -> PlayedRound:
    """`start` is the position that the round began from, if it wasn't dealt."""
    piles = [set(pile) for pile in (start.piles if start else [()] * game.players)]
    builds, last_capturer = (start.builds, start.last_capturer) if start else ((), None)
    turns = []
    for seat, move in moves:
        cards = {move.card, *move.table}
        table |= cards
        if move.kind == "capture":
            table -= cards
            piles[seat] |= cards
            last_capturer = seat
        turns.append(Turn(seat, move, builds, game.rules.sweeps and not table))
        builds = tuple(build for build in builds if not build.cards & cards)
        builds += (Build(move.value, cards, seat),) if move.kind == "build" else ()
    return PlayedRound(turns, piles, table, last_capturer)


def with_builds(move: Move, on_table: Sequence[Build]) -> str:
    """The move in words that tell builds from loose cards, as "AH raises 9 [2C 7H] to 10"."""
    loose, builds = items_among(move.table, on_table)
    raised = [build for build in builds if move.value and build.value != move.value]
    others = " ".join(
        [*(str(build) for build in builds if build not in raised), *spell(loose).split()]
    )
    if raised:
        return f"{move.card} raises {raised[0]} to {move.value}{', with ' * bool(others)}{others}"
    return str(move).removesuffix(spell(move.table)) + others


# Each finished round's score sheet.


class Row(NamedTuple):
    label: str
    points: list[int]
    """By side."""
    counts: list[str] | None = None
    """What the points were for, as in "27 cards"."""


class ScoreSheet(NamedTuple):
    number: int
    sides: list[str]
    rows: list[Row]
    """One for each source of points, then for the round, and last for the match so far."""
    notes: list[str]


def score_sheets(names: SeatNames, rounds: list[PlayedRound]) -> list[ScoreSheet]:
    """One for each of the `rounds` of `names.game` that is finished, in order."""
    game, sheets = names.game, list[ScoreSheet]()
    count = 2 if game.rules.partnerships else game.players
    sides = [range(side, game.players, count) for side in range(count)]
    # A game that began from a position has points from before its first round, so count back.
    totals = list(game.scores[:count])
    for scored, played in reversed(list(zip(game.rounds, rounds, strict=True))):
        if not (points := scored.points[:count]):
            continue
        piles = [_pile_of(side, played) for side in sides]
        counts = {
            "cards": [len(pile) for pile in piles],
            "spades": [sum(card[1] == "S" for card in pile) for pile in piles],
        }
        rows = [
            Row(label, [getattr(side, source) for side in points], _worded(counts, source))
            for source, label in _sources(game.rules).items()
        ]
        rows += Row("This round", [side.total for side in points]), Row("Match", totals)
        notes = [_leftovers_note(played, names), *_tie_notes(game.rules, counts)]
        headings = [names.of(*side) for side in sides]
        sheets.append(ScoreSheet(game.rounds_played - len(sheets), headings, rows, notes))
        totals = [total - side.total for total, side in zip(totals, points, strict=True)]
    return sheets[::-1]


def _pile_of(side: range, played: PlayedRound) -> set[str]:
    leftovers = played.table if played.last_capturer in side else set()
    return leftovers.union(*(played.piles[seat] for seat in side))


def _sources(rules: Rules) -> dict[str, str]:
    """The label of each field of `Points` that these rules have."""
    spades = "Most spades" if rules.spades_points else "Spades, which score nothing"
    labels = {
        "cards": "Most cards",
        "spades": "Each spade, and 1 more for the jack" if rules.spade_scoring else spades,
        "big_casino": "Ten of diamonds" * ("TD" in rules.deck),
        "little_casino": f"Two of spades{', 1 more' * rules.spade_scoring}" * ("2S" in rules.deck),
        "aces": "Aces",
        "sweeps": "Sweeps" * rules.sweeps,
    }
    return {source: label for source, label in labels.items() if label}


def _worded(counts: dict[str, list[int]], things: str) -> list[str] | None:
    if things not in counts:
        return None
    return [counted(count, things.removesuffix("s")) for count in counts[things]]


def _leftovers_note(played: PlayedRound, names: SeatNames) -> str:
    if not played.table:
        return "No cards were left on the table."
    if played.last_capturer is None:
        return f"Nobody captured, so nobody took the leftovers: {spell(played.table)}."
    taker = names.of(played.last_capturer)
    return f"{taker} captured last, and so took the leftovers: {spell(played.table)}."


def _tie_notes(rules: Rules, counts: dict[str, list[int]]) -> Iterator[str]:
    spades_pay = rules.spades_points and not rules.spade_scoring
    for things, by_side in counts.items():
        if by_side.count(max(by_side)) > 1 and (things == "cards" or spades_pay):
            yield f"A tie for the most {things} pays nobody."


# What the pages teach: the rules in force, and the moves among some examples that they allow.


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
            made = Build(move.value, {move.card, *move.table}, _YOU) if move.value else None
            picture = writer.picture(
                move_scene(move, held.split(), builds, made, _YOU), MOVE_HEIGHT
            )
            illustrations.append(Illustration(move, Markup(picture), caption))
    return HowToPlay(topics(rules), illustrations, Markup(writer.definitions()))


# Which of a review's moves are shown as mistakes, on a page or in the terminal.


_LEAST_LOSS = 0.1  # points


def is_mistake(mark: "ReviewedMove") -> bool:
    """Return whether the move lost a tenth of a point or more, beyond the judge's noise."""
    return mark.loss_ci.low > 0 and mark.loss >= _LEAST_LOSS


def mistakes_found(marks: Iterable["ReviewedMove"], you: int | None) -> str:
    """Return a sentence that counts the mistakes of the seat `you`, or with None of all seats."""
    own = [mark for mark in marks if you in (None, mark.seat)]
    mistakes, moves = sum(map(is_mistake, own)), counted(len(own), "move")
    found = counted(mistakes, "mistake") if mistakes else "no mistakes"
    return f"The judge found {found} in {moves if you is None else f'your {moves}'}."


# The templates that the play page and the replay page share.


_CARD = re.compile(r"\b([2-9ATJQK])([CDHS])\b")
_SUITS = {"C": "♣", "D": "♦", "H": "♥", "S": "♠"}


def with_suits(words: object) -> Markup:
    """Escaped text, in which each card's name has its symbol and colour."""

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
    "with_builds": with_builds,
    "printable": printable,
    "counted": counted,
}
_TEMPLATES.tests["mistake"] = is_mistake


def render(template: str, **facts: Any) -> str:
    return _TEMPLATES.get_template(template).render(facts)


def render_page(template: str, names: SeatNames, **facts: Any) -> str:
    """A whole page about `names.game`, with its header and its rules."""
    game, nonce = names.game, secrets.token_urlsafe()
    rules = {"headline": headline(game.rules), "lesson": how_to_play(game.rules)}
    return render(template, nonce=nonce, game=game, names=names, **rules, **facts)
