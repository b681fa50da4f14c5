"""Saying which rule a move breaks. The engine alone decides whether it does."""

from collections.abc import Collection, Iterator

from casino_env.errors import IllegalMoveError
from casino_env.game import engine
from casino_env.game.move import Build, Move, encode_move, falls_into_groups, items_among, sum_of
from casino_env.game.situation import Situation
from casino_env.rules.cards import HIGH_ACE, TEN, Cards, card_set, spell
from casino_env.rules.options import Rules


def refusal(game: Situation, move: Move) -> IllegalMoveError:
    """The error for a move that the engine has refused."""
    return IllegalMoveError(f"{move} is illegal: {next(_faults(game, move))}")


def opening_fault(game: Situation, kind: str, card: str, value: int) -> str:
    """Why no move at all has this hand card, kind and value."""
    for fault in _card_faults(game, kind, card, value):
        return fault
    if kind == "build" and not any(engine.backing(game.core.states, _rest(game, card), value)):
        return _unbacked(game, value)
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
    if kind == "build":
        yield from face_faults(game, [card])
    if kind == "build" and not game.rules.royal and value > TEN:
        yield f"a build's value is at most {TEN}"
    if kind == "build" and game.rules.royal and value == 1:
        yield f"an ace in hand is worth {HIGH_ACE}, so a build's value is at least 2"


def _duty_faults(game: Situation, card: str, used: Cards) -> Iterator[str]:
    neglected = engine.owed_by_mover(game.core.states, _rest(game, card)) & ~used
    for build in game.builds:
        if card_set(build.cards) & neglected:
            yield f"the owner of the build {build} must {duty_for(game.rules, build)}"


def duty_for(rules: Rules, build: Build) -> str:
    """What its owner must do, under rules that have a duty."""
    if rules.duty == "keep":
        return "keep a card that takes it"
    can_grow = rules.extend_multiple or not build.multiple
    return "capture it or build on it" if can_grow else "capture it"


def _faults(game: Situation, move: Move) -> Iterator[str]:
    if move.kind == "build" and not game.over:  # a face card is the cause of a value above ten
        yield from face_faults(game, move.table)
    yield from _card_faults(game, move.kind, move.card, move.value)
    yield from table_faults(game, move.table)
    faults = _capture_faults if move.kind == "capture" else _build_faults
    yield from faults(game, move, *items_among(move.table, game.builds))
    yield from _duty_faults(game, move.card, card_set(move.table))
    yield "the rules don't allow it here"


def table_faults(game: Situation, cards: frozenset[str]) -> Iterator[str]:
    loose, builds = items_among(cards, game.builds)
    if absent := loose - set(game.loose):
        yield f"{spell(absent)} is not on the table"
    for build in builds:
        if build.cards - cards:
            yield f"the build {build} can only be used whole"


def face_faults(game: Situation, cards: Collection[str]) -> Iterator[str]:
    """Of cards that are to go into a build."""
    if _faces(game, cards):
        yield "face cards take part in no build"


def _faces(game: Situation, cards: Collection[str]) -> list[str]:
    return [] if game.rules.royal else [card for card in cards if sum_of([card]) > TEN]


def _group_faults(cards: frozenset[str], value: int) -> Iterator[str]:
    if falls_into_groups(card_set(cards), value):
        return
    if len(cards) == 1:
        yield f"{spell(cards)} makes {sum_of(cards)}, not {value}"
    else:
        yield f"{spell(cards)} make {sum_of(cards)}, and can't be split into groups of {value}"


def _capture_faults(
    game: Situation, move: Move, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    is_high_ace = game.rules.royal and move.card[0] == "A"
    value = HIGH_ACE if is_high_ace else sum_of([move.card])
    if _faces(game, [move.card]):
        if builds or any(card[0] != move.card[0] for card in loose):
            yield "a face card takes only loose cards of its own rank"
        if len(loose) > 1 and not game.rules.multi_face_capture:
            yield "a face card takes exactly one card"
    elif _faces(game, loose):
        yield "a face card is in no sum, and can be taken only by a card of its own rank"
    for build in builds:
        if build.value != value:
            yield f"the build {build} can be taken only by a card of value {build.value}"
    for fault in _group_faults(loose, value):
        ace = f"an ace captures as {HIGH_ACE}, and " * is_high_ace
        yield ace + "outside the builds, " * bool(builds) + fault


def _build_faults(
    game: Situation, move: Move, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    rules, value = game.rules, move.value
    yield from closed_faults(game, len(loose), builds)
    yield from shape_faults(move.card, value, loose, builds)
    is_single = sum_of(move.table | {move.card}) == value
    if rules.two_item_builds and loose and not is_single:
        yield f"under these rules the hand card and the loose card must add up to {value}"
    held, stageable = engine.backing(game.core.states, _rest(game, move.card), value)
    if not held and not is_single:
        yield f"a multiple build of {value} needs a card of that value left in hand"
    if not held and any(build.owner != game.turn for build in builds):
        yield f"raising another's build to {value} needs a card of that value left in hand"
    if not held and not stageable:
        yield _unbacked(game, value)


def closed_faults(game: Situation, loose_cards: int, builds: list[Build]) -> Iterator[str]:
    """Why the options let nothing be built on these items, whatever the value."""
    for build in builds:
        if build.multiple and not game.rules.extend_multiple:
            yield f"under these rules the multiple build {build} can only be captured"
    if game.rules.two_item_builds and loose_cards + len(builds) > 1:
        yield "under these rules the hand card goes with exactly one loose card or one build"


def shape_faults(
    card: str, value: int, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    """Why the cards don't add up to a build of `value`, whoever holds what."""
    raised = [build for build in builds if build.value != value]
    for build in raised:
        if build.multiple:
            yield f"the multiple build {build} can never be raised"
    if len(raised) > 1:
        yield "a move can raise only one build"
    if raised and raised[0].value + sum_of([card]) != value:
        yield f"{card} alone must bring the build {raised[0]} to {value}"
    yield from _group_faults(loose if raised else loose | {card}, value)


def _unbacked(game: Situation, value: int) -> str:
    can_rise = game.rules.staged_builds and value < (HIGH_ACE if game.rules.royal else TEN)
    staged = ", or cards to raise it later to a value that is held" * can_rise
    return f"a build of {value} needs a card of that value left in hand{staged}"


# The value of a build, for a person who has only pointed at its cards.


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
        if not any(shape_faults(card, value, loose, builds))
    ]
    if legal := [move for move in fitting if engine.allows(game.core.states, *encode_move(move))]:
        return legal
    faults = [
        *table_faults(game, used),
        *face_faults(game, used | {card}),
        *closed_faults(game, len(loose), builds),
    ]
    if fitting and not faults:
        raise IllegalMoveError("; and ".join(str(refusal(game, one)) for one in fitting))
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
            fault = next(shape_faults(card, build.value, loose, builds))
            yield f"the multiple build {build} keeps its value, and {fault}"
    if len({build.value for build in builds}) > 1 and not loose:
        yield "the builds in one heap must have one value, and only one of them can be raised to it"
    if len(builds) > 1:
        yield "the hand card may raise one build, and all the rest must be groups of one value"
    raised = builds[0].value + sum_of([card])
    if raised > highest:
        yield f"{card} would raise the build {builds[0]} to {raised}, {too_high}"
    fault = next(shape_faults(card, raised, loose, builds))
    yield f"only the hand card can raise the build {builds[0]}, here to {raised}, and {fault}"
