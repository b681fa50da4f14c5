"""The rounds of a game, told move by move.

The engine keeps only the round in play, so this follows the cards through each one's moves.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from casino_env import Build, Move
from casino_env.lowlevel import Core, Situation, items_among, spell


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
