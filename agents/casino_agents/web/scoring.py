"""Each finished round's score sheet."""

from collections.abc import Iterator
from typing import NamedTuple

from casino_agents.web.rounds import PlayedRound
from casino_env import Rules
from casino_env.lowlevel import SeatNames, counted, spell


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
