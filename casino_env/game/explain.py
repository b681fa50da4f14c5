"""Saying which rule a move breaks. The engine alone decides whether it does."""

from collections.abc import Iterator

from casino_env.errors import IllegalMoveError
from casino_env.game import engine
from casino_env.game.legal import falls_into_groups
from casino_env.game.move import Build, Move
from casino_env.game.situation import Situation
from casino_env.rules.cards import HIGH_ACE, TEN, Cards, pips
from casino_env.rules.notation import card_number, card_set, spell


def refusal(game: Situation, move: Move) -> IllegalMoveError:
    """The error for a move that the engine has refused."""
    return IllegalMoveError(f"{move} is illegal: {next(_faults(game, move))}")


def opening_fault(game: Situation, kind: str, card: str, value: int) -> str:
    """Why no move at all has this hand card, kind and value."""
    for fault in _card_faults(game, kind, card, value):
        return fault
    if kind == "build" and not any(engine.backing(game.core.states, _rest(game, card), value)):
        return f"a build of {value} needs a card of that value left in hand"
    for fault in _duty_faults(game, card, used=0):
        return f"nothing on the table fits it, given that {fault}"
    return "nothing on the table fits it"


def _hand(game: Situation) -> Cards:
    return int(game.core.states["hands"][0, game.turn])


def _rest(game: Situation, card: str) -> Cards:
    return _hand(game) & ~card_set(card)


def _card_faults(game: Situation, kind: str, card: str, value: int) -> Iterator[str]:
    if game.over:
        yield "the game is over"
    if not _hand(game) & card_set(card):
        yield f"seat {game.turn} holds {spell(_hand(game))}, and no {card}"
    if kind == "trail":
        owned = [build for build in game.builds if build.owner == game.turn]
        yield from (f"the owner of the build {build} may not trail" for build in owned)
    if kind == "build" and not game.rules.royal and pips(card_number(card)) > TEN:
        yield "face cards take part in no build"
    if kind == "build" and not game.rules.royal and value > TEN:
        yield f"a build's value is at most {TEN}"
    if kind == "build" and game.rules.royal and value == 1:
        yield f"an ace in hand is worth {HIGH_ACE}, so a build's value is at least 2"


def _duty_faults(game: Situation, card: str, used: Cards) -> Iterator[str]:
    neglected = engine.owed_by_mover(game.core.states, _rest(game, card)) & ~used
    for build in game.builds:
        if card_set(build.cards) & neglected and game.rules.duty == "resolve":
            yield f"the owner of the build {build} must capture it or build on it"
        elif card_set(build.cards) & neglected:
            yield f"the owner of the build {build} must keep a card that takes it"


def _faults(game: Situation, move: Move) -> Iterator[str]:
    yield from _card_faults(game, move.kind, move.card, move.value)
    builds = [build for build in game.builds if build.cards & move.table]
    loose = move.table.difference(*(build.cards for build in builds))
    if absent := loose - set(game.loose):
        yield f"{spell(absent)} is not on the table"
    for build in builds:
        if build.cards - move.table:
            yield f"the build {build} can only be used whole"
    faults = _capture_faults if move.kind == "capture" else _build_faults
    yield from faults(game, move, loose, builds)
    yield from _duty_faults(game, move.card, card_set(move.table))
    yield "the rules don't allow it here"


def _capture_faults(
    game: Situation, move: Move, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    value = _value(game, move.card)
    if value > TEN and not game.rules.royal:
        if builds or any(card[0] != move.card[0] for card in loose):
            yield "a face card takes only loose cards of its own rank"
        if len(loose) > 1 and not game.rules.multi_face_capture:
            yield "a face card takes exactly one card"
    for build in builds:
        if build.value != value:
            yield f"the build {build} falls only to a card of value {build.value}"
    if not falls_into_groups(card_set(loose), value):
        yield f"{spell(loose)} can't be split into groups of {value}"


def _build_faults(
    game: Situation, move: Move, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    rules, value, added = game.rules, move.value, pips(card_number(move.card))
    raised = [build for build in builds if build.value != value]
    for build in builds:
        if build.multiple and build in raised:
            yield f"the multiple build {build} can never be raised"
        if build.multiple and not rules.extend_multiple:
            yield f"under these rules the multiple build {build} can only be captured"
    if len(raised) > 1:
        yield "a move can raise only one build"
    if raised and raised[0].value + added != value:
        yield f"{move.card} alone must bring the build {raised[0]} to {value}"
    grouped = loose if raised else loose | {move.card}
    if not falls_into_groups(card_set(grouped), value):
        yield f"{spell(grouped)} can't be split into groups of {value}"
    total = sum(pips(card_number(card)) for card in move.table) + added
    if rules.two_item_builds and len(loose) + len(builds) > 1:
        yield "under these rules the hand card goes with exactly one table item"
    if rules.two_item_builds and loose and total != value:
        yield f"under these rules the hand card and the loose card must add up to {value}"
    held, stageable = engine.backing(game.core.states, _rest(game, move.card), value)
    own_single = total == value and all(build.owner == game.turn for build in raised)
    if not held and not (stageable and own_single):
        yield f"a build of {value} needs a card of that value left in hand"


def _value(game: Situation, card: str) -> int:
    number = pips(card_number(card))
    return HIGH_ACE if game.rules.royal and number == 1 else number
