"""Saying which rule a move breaks. The engine alone decides whether it does.

Each `_faults` function yields sentences, the most basic first. Only the first is ever read, so a
later check may assume that the earlier ones passed.
"""

from collections.abc import Collection, Container, Iterator

from casino_env.errors import IllegalMoveError
from casino_env.game import engine
from casino_env.game.move import (
    Build,
    Move,
    build_value_limits,
    encode_move,
    falls_into_groups,
    has_face_card,
    items_among,
    sum_of,
)
from casino_env.game.situation import Situation
from casino_env.rules.cards import HIGH_ACE, TEN, Cards, card_set, spell
from casino_env.rules.options import Rules


def refusal(game: Situation, move: Move) -> IllegalMoveError:
    """Return the error, with its reason, for a move that the engine has refused."""
    return IllegalMoveError(f"{move} is illegal: {next(_faults(game, move))}")


def opening_fault(game: Situation, kind: str, card: str, value: int) -> str:
    """Return why no legal move at all has this kind, hand card and value."""
    for fault in _card_faults(game, kind, card, value):
        return fault
    kept = _hand_without(game, card)
    if kind == "build" and not any(engine.holds_or_can_stage(game.core.states, kept, value)):
        return _value_not_held(game, value)
    for fault in _duty_faults(game, card, used=0):
        return f"nothing on the table fits it, given that {fault}"
    return "nothing on the table fits it"


def legal_builds_on(game: Situation, card: str, table: str) -> list[Move]:
    """Return the legal builds of a hand card on some table cards, one for each possible value.

    This serves a person who has picked the cards, and named no value.

    Raises:
        IllegalMoveError: If there is none. The message says why.
    """
    checked = Move("build", card, HIGH_ACE, table)  # only to check and normalize the names
    card, used = checked.card, checked.table
    loose, builds = items_among(used, game.builds)
    lowest, highest = build_value_limits(game.rules)
    must_add_up = game.rules.two_item_builds and bool(loose)
    least = sum_of(used | {card} if must_add_up else [card])
    fitting = [
        Move("build", card, value, used)
        for value in range(max(lowest, least), highest + 1)
        if not any(_arithmetic_faults(card, value, loose, builds))
    ]
    legal = [move for move in fitting if engine.allows(game.core.states, *encode_move(move))]
    if legal:
        return legal
    faults = [
        *_table_faults(game, used),
        *_face_faults(game, used | {card}),
        *_option_faults(game, len(loose), builds),
    ]
    if fitting and not faults:
        raise IllegalMoveError("; and ".join(str(refusal(game, one)) for one in fitting))
    fault = faults[0] if faults else next(_no_value_faults(card, loose, builds, highest))
    raise IllegalMoveError(f"{card} can't build on {spell(used)}: {fault}")


def duty_in_words(rules: Rules, build: Build) -> str:
    """Return in words what a build's owner must do, under rules that have a duty."""
    if rules.duty == "keep":
        return "keep a card that takes it"
    can_grow = rules.extend_multiple or not build.multiple
    return "capture it or build on it" if can_grow else "capture it"


def duty_fault(game: Situation, seats: Container[int]) -> str | None:
    """Return why one of `seats` can't meet the duty for its builds, or None if all of them can.

    In a position where every seat can, there is a legal move until the game ends.
    """
    owners: set[int] = set()
    for build in game.builds:
        if game.rules.duty == "none" or build.owner not in seats:
            continue
        if build.owner in owners and game.rules.duty == "resolve":
            return f"under the duty to resolve, seat {build.owner} can't own two builds"
        owners.add(build.owner)
        hand = int(game.core.states["hands"][0, build.owner])
        held, stageable = engine.holds_or_can_stage(game.core.states, hand, build.value)
        if not held and (build.multiple or not stageable):
            return f"seat {build.owner} owns the build {build}, but holds no card that takes it"
    return None


def _faults(game: Situation, move: Move) -> Iterator[str]:
    """Yield why a move is illegal, from the most basic reason to a last resort."""
    if move.kind == "build" and not game.over:  # a face card is the cause of a value above ten
        yield from _face_faults(game, move.table)
    yield from _card_faults(game, move.kind, move.card, move.value)
    yield from _table_faults(game, move.table)
    faults = _capture_faults if move.kind == "capture" else _build_faults
    yield from faults(game, move, *items_among(move.table, game.builds))
    yield from _duty_faults(game, move.card, card_set(move.table))
    yield "the rules don't allow it here"


def _card_faults(game: Situation, kind: str, card: str, value: int) -> Iterator[str]:
    """Yield why a hand card can't begin such a move, whatever table cards go with it."""
    if game.over:
        yield "the game is over"
    if not _hand(game) & card_set(card):
        yield f"seat {game.turn} holds {spell(_hand(game))}, and no {card}"
    if kind == "trail":
        owned = [build for build in game.builds if build.owner == game.turn]
        yield from (f"the owner of the build {build} may not trail" for build in owned)
    if kind == "build":
        yield from _face_faults(game, [card])
        if not game.rules.royal and value > TEN:
            yield f"a build's value is at most {TEN}"
        if game.rules.royal and value == 1:
            yield f"an ace in hand is worth {HIGH_ACE}, so a build's value is at least 2"


def _duty_faults(game: Situation, card: str, used: Cards) -> Iterator[str]:
    """Yield the duties that playing `card` with the table cards `used` would neglect."""
    neglected = engine.owed_by_mover(game.core.states, _hand_without(game, card)) & ~used
    for build in game.builds:
        if card_set(build.cards) & neglected:
            yield f"the owner of the build {build} must {duty_in_words(game.rules, build)}"


def _table_faults(game: Situation, cards: frozenset[str]) -> Iterator[str]:
    """Yield why some cards are not whole items of the table."""
    loose, builds = items_among(cards, game.builds)
    if absent := loose - set(game.loose):
        yield f"{spell(absent)} is not on the table"
    for build in builds:
        if build.cards - cards:
            yield f"the build {build} can only be used whole"


def _face_faults(game: Situation, cards: Collection[str]) -> Iterator[str]:
    """Yield a fault if a face card is among cards that are to go into a build."""
    if has_face_card(game.rules, cards):
        yield "face cards take part in no build"


def _group_faults(cards: frozenset[str], value: int) -> Iterator[str]:
    """Yield a fault unless the cards split into groups that each add up to `value`."""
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
    if has_face_card(game.rules, [move.card]):
        if builds or any(card[0] != move.card[0] for card in loose):
            yield "a face card takes only loose cards of its own rank"
        if len(loose) > 1 and not game.rules.multi_face_capture:
            yield "a face card takes exactly one card"
    elif has_face_card(game.rules, loose):
        yield "a face card is in no sum, and can be taken only by a card of its own rank"
    for build in builds:
        if build.value != value:
            yield f"the build {build} can be taken only by a card of value {build.value}"
    for fault in _group_faults(loose, value):
        ace = f"an ace captures as {HIGH_ACE}, and " if is_high_ace else ""
        place = "outside the builds, " if builds else ""
        yield ace + place + fault


def _build_faults(
    game: Situation, move: Move, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    rules, value = game.rules, move.value
    yield from _option_faults(game, len(loose), builds)
    yield from _arithmetic_faults(move.card, value, loose, builds)
    is_single = sum_of(move.table | {move.card}) == value
    if rules.two_item_builds and loose and not is_single:
        yield f"under these rules the hand card and the loose card must add up to {value}"
    held, stageable = engine.holds_or_can_stage(
        game.core.states, _hand_without(game, move.card), value
    )
    if not held and not is_single:
        yield f"a multiple build of {value} needs a card of that value left in hand"
    if not held and any(build.owner != game.turn for build in builds):
        yield f"raising another's build to {value} needs a card of that value left in hand"
    if not held and not stageable:
        yield _value_not_held(game, value)


def _option_faults(game: Situation, loose_cards: int, builds: list[Build]) -> Iterator[str]:
    """Yield why the rule options let nothing be built on these items, whatever the value."""
    for build in builds:
        if build.multiple and not game.rules.extend_multiple:
            yield f"under these rules the multiple build {build} can only be captured"
    if game.rules.two_item_builds and loose_cards + len(builds) > 1:
        yield "under these rules the hand card goes with exactly one loose card or one build"


def _arithmetic_faults(
    card: str, value: int, loose: frozenset[str], builds: list[Build]
) -> Iterator[str]:
    """Yield why the cards don't add up to a build of `value`, whoever holds what."""
    raised = [build for build in builds if build.value != value]
    for build in raised:
        if build.multiple:
            yield f"the multiple build {build} can never be raised"
    if len(raised) > 1:
        yield "a move can raise only one build"
    if raised and raised[0].value + sum_of([card]) != value:
        yield f"{card} alone must bring the build {raised[0]} to {value}"
    yield from _group_faults(loose if raised else loose | {card}, value)


def _no_value_faults(
    card: str, loose: frozenset[str], builds: list[Build], highest: int
) -> Iterator[str]:
    """Yield why there is no value for which the cards add up to a build."""
    too_high = f"and a build's value is at most {highest}"
    if not builds:
        uneven = "; nor do they split into equal groups" if len(loose) > 1 else ""
        is_pair = [other[0] for other in loose] == [card[0]]
        equal = "equal cards are added up too, so " if is_pair else ""
        yield f"{equal}they make {sum_of(loose | {card})}, {too_high}{uneven}"
    for build in builds:
        if build.multiple:
            fault = next(_arithmetic_faults(card, build.value, loose, builds))
            yield f"the multiple build {build} keeps its value, and {fault}"
    if len({build.value for build in builds}) > 1 and not loose:
        yield "the builds in one heap must have one value, and only one of them can be raised to it"
    if len(builds) > 1:
        yield "the hand card may raise one build, and all the rest must be groups of one value"
    raised = builds[0].value + sum_of([card])
    if raised > highest:
        yield f"{card} would raise the build {builds[0]} to {raised}, {too_high}"
    fault = next(_arithmetic_faults(card, raised, loose, builds))
    yield f"only the hand card can raise the build {builds[0]}, here to {raised}, and {fault}"


def _value_not_held(game: Situation, value: int) -> str:
    _, highest = build_value_limits(game.rules)
    can_rise = game.rules.staged_builds and value < highest
    staged = ", or cards to raise it later to a value that is held" if can_rise else ""
    return f"a build of {value} needs a card of that value left in hand{staged}"


def _hand(game: Situation) -> Cards:
    return int(game.core.states["hands"][0, game.turn])


def _hand_without(game: Situation, card: str) -> Cards:
    return _hand(game) & ~card_set(card)
