"""The rounds of a game as people read them: the moves of each, and its score sheet."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from casino_env import Move, Rules
from casino_env.lowlevel import NOBODY, SPADES, Cards, SeatNames, Situation, card_set, spell

Turns = list[tuple[int, Move]]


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


class _Piles(NamedTuple):
    """As a round ended."""

    by_seat: list[Cards]
    leftovers: Cards
    last_capturer: int


def moves_by_round(game: Situation) -> list[Turns]:
    history = iter(game.history)
    lengths = game.core.journal["move_count"][: len(game.rounds)].tolist()
    return [list(islice(history, length)) for length in lengths]


def score_sheets(names: SeatNames) -> list[ScoreSheet]:
    """One for each finished round of `names.game`, in order."""
    game, sheets = names.game, list[ScoreSheet]()
    count = 2 if game.rules.partnerships else game.players
    sides = [range(side, game.players, count) for side in range(count)]
    # A game that began from a position has points from before its first round, so count back.
    totals = list(game.scores[:count])
    rounds = list(enumerate(zip(game.rounds, moves_by_round(game), strict=True)))
    for page, (played, turns) in reversed(rounds):
        if not (points := played.points[:count]):
            continue
        piles = _piles_after(game, page, card_set(played.table), turns)
        pooled = [sum(piles.by_seat[seat] for seat in side) for side in sides]
        counts = {
            "cards": [pile.bit_count() for pile in pooled],
            "spades": [(pile & SPADES).bit_count() for pile in pooled],
        }
        rows = [
            Row(label, [getattr(side, source) for side in points], _worded(counts, source))
            for source, label in _sources(game.rules).items()
        ]
        rows += Row("This round", [side.total for side in points]), Row("Match", totals)
        notes = [_leftovers_note(piles, names), *_tie_notes(game.rules, counts)]
        headings = [names.of(*side) for side in sides]
        sheets.append(ScoreSheet(game.rounds_played - len(sheets), headings, rows, notes))
        totals = [total - side.total for total, side in zip(totals, points, strict=True)]
    return sheets[::-1]


def _piles_after(game: Situation, page: int, table: Cards, turns: Turns) -> _Piles:
    """The engine has dealt the next round by now, so this follows the cards through the moves."""
    piles, last = [0] * game.players, NOBODY
    if page == 0 and (start := game.origin.start) is not None:
        piles, last = start["piles"][0, : game.players].tolist(), start["last_capturer"].item()
    for seat, move in turns:
        table |= card_set(move.card)
        if move.kind == "capture":
            taken, last = card_set([move.card, *move.table]), seat
            piles[seat] |= taken
            table &= ~taken
    if last != NOBODY:
        piles[last] |= table
    return _Piles(piles, table, last)


def _sources(rules: Rules) -> dict[str, str]:
    """The label of each field of `Points` that these rules have."""
    spades = "Most spades" if rules.spades_points else "Spades, which score nothing"
    labels = {
        "cards": "Most cards",
        "spades": "Each spade, and 2 for the jack" if rules.spade_scoring else spades,
        "big_casino": "Ten of diamonds" * ("TD" in rules.deck),
        "little_casino": "Two of spades" * ("2S" in rules.deck),
        "aces": "Aces",
        "sweeps": "Sweeps" * rules.sweeps,
    }
    return {source: label for source, label in labels.items() if label}


def _worded(counts: dict[str, list[int]], things: str) -> list[str] | None:
    if things not in counts:
        return None
    return [f"{count} {things[:-1] if count == 1 else things}" for count in counts[things]]


def _leftovers_note(piles: _Piles, names: SeatNames) -> str:
    if not piles.leftovers:
        return "No cards were left on the table."
    if piles.last_capturer == NOBODY:
        return f"Nobody captured, so nobody took the leftovers: {spell(piles.leftovers)}."
    taker = names.of(piles.last_capturer)
    return f"{taker} captured last, and so took the leftovers: {spell(piles.leftovers)}."


def _tie_notes(rules: Rules, counts: dict[str, list[int]]) -> Iterator[str]:
    spades_pay = rules.spades_points and not rules.spade_scoring
    for things, by_side in counts.items():
        if by_side.count(max(by_side)) > 1 and (things == "cards" or spades_pay):
            yield f"A tie for the most {things} pays nobody."
