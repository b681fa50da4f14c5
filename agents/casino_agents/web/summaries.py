"""What the pages and the terminal tell of a game: its moves, its score sheets and its mistakes.

All of it comes from public facts, so a person's `View` will do for the game.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from casino_agents.reviews.judging import ReviewedMove
from casino_env import Build, Move, Rules
from casino_env.game.engine import Core
from casino_env.game.move import items_among
from casino_env.game.situation import Situation
from casino_env.render.text import SeatNames
from casino_env.rules.cards import spell
from casino_env.rules.options import counted, undealt_per_round

_SMALLEST_MISTAKE = 0.1  # points


class Turn(NamedTuple):
    """One move, with who made it and what the list of moves says beside it."""

    seat: int
    move: Move
    builds: tuple[Build, ...]
    """The builds on the table before the move."""
    is_sweep: bool


class PlayedRound(NamedTuple):
    """One round's moves, and the piles and the table before the leftovers were given out."""

    turns: list[Turn]
    piles: list[set[str]]
    table: set[str]
    last_capturer: int | None


def played_rounds(game: Situation) -> list[PlayedRound]:
    """Return every round of a game, the one in play included.

    The engine keeps the cards of the latest round only, so this follows them through the moves.
    """
    history = iter(game.history)
    start = game.origin.start
    position = None if start is None else Situation(game.rules, Core(start, None))
    rounds = []
    lengths = game.core.journal["move_count"].tolist()
    for opened, length in zip(game.rounds, lengths, strict=False):
        rounds.append(_follow_cards(game, set(opened.table), islice(history, length), position))
        position = None  # every later round was dealt
    return rounds


def _follow_cards(
    game: Situation, table: set[str], moves: Iterable[tuple[int, Move]], start: Situation | None
) -> PlayedRound:
    """Play a round from its opening table, and from the position `start` if it wasn't dealt."""
    piles = [set(pile) for pile in (start.piles if start else [()] * game.players)]
    builds = start.builds if start else ()
    last_capturer = start.last_capturer if start else None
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
        if move.kind == "build":
            builds += (Build(move.value, cards, seat),)
    return PlayedRound(turns, piles, table, last_capturer)


def move_in_words(move: Move, on_table: Sequence[Build]) -> str:
    """Return a move in words that name the builds it uses, as in "AH raises 9 [2C 7H] to 10"."""
    loose, builds = items_among(move.table, on_table)
    raised = [build for build in builds if move.value and build.value != move.value]
    items = [str(build) for build in builds if build not in raised] + spell(loose).split()
    others = " ".join(items)
    if not raised:
        return str(move).removesuffix(spell(move.table)) + others
    words = f"{move.card} raises {raised[0]} to {move.value}"
    return f"{words}, with {others}" if others else words


class ScoreRow(NamedTuple):
    """One line of a score sheet, with an entry for each side."""

    label: str
    points: list[int]
    counts: list[str] | None = None
    """What the points were for, as in "27 cards"."""


class ScoreSheet(NamedTuple):
    """What one finished round paid each side, and why."""

    number: int
    sides: list[str]
    rows: list[ScoreRow]
    """One for each source of points, then for the round, and last for the match so far."""
    notes: list[str]


def score_sheets(
    game: Situation, rounds: list[PlayedRound], you: int | None = None
) -> list[ScoreSheet]:
    """Return a sheet for each finished round, in order.

    Args:
        game: The game, or a view of it.
        rounds: Its `played_rounds`.
        you: The seat of the person who reads the sheets, if any.
    """
    names = SeatNames(game, you)
    count = game.rules.sides(game.players)
    sides = [range(side, game.players, count) for side in range(count)]
    headings = [names.of(*side) for side in sides]
    sheets: list[ScoreSheet] = []
    # A game that began from a position has points from before its first round, so count back.
    totals = list(game.scores[:count])
    for scored, played in reversed(list(zip(game.rounds, rounds, strict=True))):
        points = scored.points[:count]
        if not points:  # the round in play
            continue
        piles = [_pile_of(side, played) for side in sides]
        counts = {
            "cards": [len(pile) for pile in piles],
            "spades": [sum(card[1] == "S" for card in pile) for pile in piles],
        }
        rows = [
            ScoreRow(
                label, [getattr(side, source) for side in points], _counts_in_words(counts, source)
            )
            for source, label in _source_labels(game.rules).items()
        ]
        rows += ScoreRow("This round", [side.total for side in points]), ScoreRow("Match", totals)
        notes = [_leftovers_note(played, names), *_tie_notes(game.rules, counts)]
        if undealt := undealt_per_round(game.rules, game.players):
            notes.append(f"{counted(undealt, 'card')} stayed undealt, and scored for nobody.")
        sheets.append(ScoreSheet(game.rounds_played - len(sheets), headings, rows, notes))
        totals = [total - side.total for total, side in zip(totals, points, strict=True)]
    return sheets[::-1]


def _pile_of(side: range, played: PlayedRound) -> set[str]:
    """Return the cards that a side's seats won in a round, with any leftovers."""
    leftovers = played.table if played.last_capturer in side else set()
    return leftovers.union(*(played.piles[seat] for seat in side))


def _source_labels(rules: Rules) -> dict[str, str]:
    """Return the label of each field of `Points` that these rules have."""
    labels = {"cards": "Most cards"}
    if rules.spade_scoring:
        labels["spades"] = "Each spade, and 1 more for the jack"
    else:
        labels["spades"] = "Most spades" if rules.spades_points else "Spades, which score nothing"
    if "TD" in rules.deck:
        labels["big_casino"] = "Ten of diamonds"
    if "2S" in rules.deck:
        labels["little_casino"] = (
            "Two of spades, 1 more" if rules.spade_scoring else "Two of spades"
        )
    labels["aces"] = "Aces"
    if rules.sweeps:
        labels["sweeps"] = "Sweeps"
    return labels


def _counts_in_words(counts: dict[str, list[int]], things: str) -> list[str] | None:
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


def is_mistake(mark: ReviewedMove) -> bool:
    """Return whether the move lost a tenth of a point or more, beyond the judge's noise."""
    return mark.loss_ci.low > 0 and mark.loss >= _SMALLEST_MISTAKE


def mistakes_found(marks: Iterable[ReviewedMove], you: int | None) -> str:
    """Return a sentence that counts the mistakes of the seat `you`, or with None of all seats."""
    own = [mark for mark in marks if you in (None, mark.seat)]
    mistakes = sum(map(is_mistake, own))
    moves = counted(len(own), "move")
    found = counted(mistakes, "mistake") if mistakes else "no mistakes"
    return f"The judge found {found} in {moves if you is None else f'your {moves}'}."
