"""The value of a build, for a person who has only pointed at its cards."""

from collections.abc import Iterator

from casino_env.errors import IllegalMoveError
from casino_env.game import engine, explain
from casino_env.game.move import Build, Move, encode_move, items_among, sum_of
from casino_env.game.situation import Situation
from casino_env.rules.cards import HIGH_ACE, TEN
from casino_env.rules.notation import spell


def builds_meant(game: Situation, card: str, table: str) -> list[Move]:
    """The legal builds of these cards. With none, an `IllegalMoveError` says why."""
    pointed = Move("build", card, HIGH_ACE, table)
    card, used = pointed.card, pointed.table
    loose, builds = items_among(used, game.builds)
    lowest, highest = (2, HIGH_ACE) if game.rules.royal else (1, TEN)
    must_add_up = game.rules.two_item_builds and bool(loose)
    least = sum_of(used | {card} if must_add_up else [card])
    fitting = [
        Move("build", card, value, used)
        for value in range(max(lowest, least), highest + 1)
        if not any(explain.shape_faults(card, value, loose, builds))
    ]
    if legal := [move for move in fitting if engine.allows(game.core.states, *encode_move(move))]:
        return legal
    faults = [
        *explain.table_faults(game, used),
        *explain.face_faults(game, used | {card}),
        *explain.closed_faults(game, len(loose), builds),
    ]
    if fitting and not faults:
        raise IllegalMoveError("; and ".join(str(explain.refusal(game, one)) for one in fitting))
    fault = faults[0] if faults else next(_sum_faults(card, loose, builds, highest))
    raise IllegalMoveError(f"{card} can't build on {spell(used)}: {fault}")


def _sum_faults(
    card: str, loose: frozenset[str], builds: list[Build], highest: int
) -> Iterator[str]:
    """Why the cards add up to no value at all."""
    too_high = f"and a build's value is at most {highest}"
    if not builds:
        uneven = "; nor do they split into equal groups" * (len(loose) > 1)
        equal = "equal cards are added up too, so " * ([card[0]] == [one[0] for one in loose])
        yield f"{equal}they make {sum_of(loose | {card})}, {too_high}{uneven}"
    for build in builds:
        if build.multiple:
            fault = next(explain.shape_faults(card, build.value, loose, builds))
            yield f"the multiple build {build} keeps its value, and {fault}"
    if len({build.value for build in builds}) > 1 and not loose:
        yield "the builds in one heap must have one value, and only one of them can be raised to it"
    if len(builds) > 1:
        yield "the hand card may raise one build, and all the rest must be groups of one value"
    raised = builds[0].value + sum_of([card])
    if raised > highest:
        yield f"{card} would raise the build {builds[0]} to {raised}, {too_high}"
    fault = next(explain.shape_faults(card, raised, loose, builds))
    yield f"only the hand card can raise the build {builds[0]}, here to {raised}, and {fault}"
