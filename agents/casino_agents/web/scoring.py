"""The rounds of a game as people read them: the moves of each, and its score sheet."""

from itertools import islice
from typing import NamedTuple

from casino_env import Move
from casino_env.lowlevel import Situation

_SOURCES = {
    "cards": "Most cards",
    "spades": "Spades",
    "big_casino": "Ten of diamonds",
    "little_casino": "Two of spades",
    "aces": "Aces",
    "sweeps": "Sweeps",
}


class ScoreSheet(NamedTuple):
    number: int
    sides: list[str]
    rows: dict[str, list[int]]
    """Points by side: for each source, then for the round, and last for the match so far."""
    last_capturer: int | None


def moves_by_round(game: Situation) -> list[list[tuple[int, Move]]]:
    history = iter(game.history)
    lengths = game.core.journal["move_count"][: len(game.rounds)].tolist()
    return [list(islice(history, length)) for length in lengths]


def score_sheets(game: Situation) -> list[ScoreSheet]:
    """One for each finished round, in order."""
    partners = game.rules.partnerships
    sides = range(2 if partners else game.players)
    names = [f"Seats {side}, {side + 2}" if partners else f"Seat {side}" for side in sides]
    sources = [source for source in _SOURCES if source != "sweeps" or game.rules.sweeps]
    rounds = zip(game.rounds, moves_by_round(game), strict=True)
    finished = [(one.points, moves) for one, moves in rounds if one.points]
    # A game that began from a position has points from before its first round, so count back.
    sheets, totals = list[ScoreSheet](), [game.scores[side] for side in sides]
    for points, moves in reversed(finished):
        rows = {_SOURCES[name]: [getattr(points[side], name) for side in sides] for name in sources}
        rows |= {"This round": [points[side].total for side in sides], "Match": totals}
        takers = [seat for seat, move in moves if move.kind == "capture"]
        number = game.rounds_played - len(sheets)
        sheets.append(ScoreSheet(number, names, rows, takers[-1] if takers else None))
        totals = [totals[side] - points[side].total for side in sides]
    return sheets[::-1]


def outcome(view: Situation, seat: int) -> str:
    """The end of a game, told to the person in `seat`."""
    if not view.winners:
        return "Nobody wins."
    if seat in view.winners:
        return "You win!"
    winners = " and ".join(map(str, view.winners))
    return f"Seats {winners} win." if len(view.winners) > 1 else f"Seat {winners} wins."
