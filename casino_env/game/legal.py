"""Listing the legal moves, of a game or of any hand against any table."""

from collections.abc import Iterable

import numpy as np

from casino_env.errors import CasinoError, TooManyMovesError, require_integer, shown
from casino_env.game import engine
from casino_env.game.move import Build, Move, decode_move
from casino_env.rules.cards import HIGH_ACE, TEN, Cards, cards_up_to, pips
from casino_env.rules.listing import TOO_MANY
from casino_env.rules.notation import card_number, card_set, spell
from casino_env.rules.options import MAX_PLAYERS, Rules, as_rules, deck_of
from casino_env.rules.state import States, blank_states

MAX_LISTED_MOVES = 100_000
_USUAL_ROOM = 256


def legal_moves(
    hand: Iterable[str],
    loose: Iterable[str],
    builds: Iterable[Build] = (),
    seat: int = 0,
    rules: Rules | str = "classic",
) -> list[Move]:
    """Every legal move of `seat`, once each, in a fixed order.

    Raises `TooManyMovesError` if there are over 100,000.
    """
    rules = as_rules(rules)
    seat = require_integer("seat", seat, 0, MAX_PLAYERS - 1)
    held = card_set(hand)
    if held.bit_count() > rules.hand_size:
        most = "1 card" if rules.hand_size == 1 else f"{rules.hand_size} cards"
        raise CasinoError(f"a hand has at most {most}, not {held.bit_count()}")
    states = blank_states(1, rules, MAX_PLAYERS, single_round=True)
    require_in_deck(require_disjoint([held, lay_table(states, rules, loose, builds)]), rules)
    states["turn"], states["hands"][0, seat] = seat, held
    return moves_of(states)


def moves_of(states: States) -> list[Move]:
    for room in (_USUAL_ROOM, MAX_LISTED_MOVES):
        openings, tables = np.empty((2, room), np.int64)
        found = engine.moves(states, openings, tables)
        if found != TOO_MANY:
            return list(map(decode_move, openings[:found].tolist(), tables[:found].tolist()))
    raise TooManyMovesError(
        f"this table allows over {MAX_LISTED_MOVES:,} moves, too many to list; "
        "the action masks and Game.play still work"
    )


def lay_table(states: States, rules: Rules, loose: Iterable[str], builds: Iterable[Build]) -> Cards:
    """Put loose cards and builds on a blank state's table, and return all their cards."""
    if not isinstance(builds, Iterable):
        raise CasinoError(f"builds must be a list of Build objects, not {shown(builds)}")
    records = [(_checked_cards(build, rules), build.value, build.owner) for build in builds]
    built = require_disjoint(cards for cards, _, _ in records)
    states["loose"], states["built"], states["build_count"] = card_set(loose), built, len(records)
    states["builds"][0, : len(records)] = records
    return require_disjoint([built, states["loose"].item()])


def require_disjoint(places: Iterable[Cards]) -> Cards:
    """All the cards of `places`, none of which may share a card with another."""
    together = 0
    for cards in places:
        if cards & together:
            raise CasinoError(f"{spell(cards & together)} can't be in two places at once")
        together |= cards
    return together


def require_in_deck(cards: Cards, rules: Rules) -> None:
    if foreign := cards & ~deck_of(rules):
        raise CasinoError(f"{spell(foreign)} is not in the deck of these rules, {rules.deck}")


def falls_into_groups(cards: Cards, value: int) -> bool:
    return not cards & ~cards_up_to(value) and engine.falls_into_groups(cards, value)


def _checked_cards(build: Build, rules: Rules) -> Cards:
    if not isinstance(build, Build):
        raise CasinoError(
            f"expected a Build, such as Build(9, '7H 2C', owner=0), not {shown(build)}"
        )
    cards = card_set(build.cards)
    low, high = (2, HIGH_ACE) if rules.royal else (1, TEN)
    if not low <= build.value <= high:
        fault = f"under these rules a build's value is from {low} to {high}"
    elif len(build.cards) < 2:
        fault = "a build has at least two cards"
    elif not rules.royal and any(pips(card_number(card)) > TEN for card in build.cards):
        fault = "face cards take part in no build"
    elif not falls_into_groups(cards, build.value):
        fault = f"its cards don't fall into groups of {build.value}"
    else:
        return cards
    raise CasinoError(f"{build!r} is impossible: {fault}")
