"""Moves and builds as immutable values, and the lists of legal moves.

The engine names a move by two numbers: its opening, which is the action id of a hand card and what
it does, and the set of table cards that it uses. `encode_move` and `decode_move` convert.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

import numpy as np

from casino_env.errors import (
    CasinoError,
    IllegalMoveError,
    TooManyMovesError,
    require_choice,
    require_integer,
    shown,
)
from casino_env.game import engine
from casino_env.rules.actions import (
    FIRST_CAPTURE,
    FIRST_TRAIL,
    announced_value,
    build_action,
    card_of,
    kind_of,
)
from casino_env.rules.cards import (
    CARD_NAMES,
    HIGH_ACE,
    TEN,
    Cards,
    card_names,
    card_number,
    card_set,
    cards_up_to,
    pips,
    spell,
)
from casino_env.rules.legality import TOO_MANY
from casino_env.rules.options import MAX_PLAYERS, Rules, as_rules, counted, deck_of
from casino_env.rules.state import States, blank_states

Kind = Literal["trail", "capture", "build"]
KINDS: tuple[Kind, ...] = get_args(Kind)

MAX_LISTED_MOVES = 100_000
_USUAL_ROOM = 256  # for moves; nearly every position has fewer

_NOTATION = re.compile(
    r"(?P<card>\S+) (?:trails|takes (?P<taken>.+)|builds (?P<value>[0-9]{1,9}) on (?P<used>.+))",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Move:
    """One turn: a hand card, what it does, and every table card that it uses.

    It reads and prints as "7H trails", "7H takes 3C 4D" or "4H builds 9 on 5C 9D". Moves are
    immutable, and equal if they do the same thing with the same cards.

    Args:
        kind: "trail", "capture" or "build".
        card: The card played from the hand, such as "7H".
        value: The value that a build announces, and otherwise 0.
        table: The table cards used, those inside builds included. They are kept as a frozenset.

    Example:
        >>> from casino_env import Move
        >>> move = Move("build", "4H", 9, ["5C"])
        >>> print(move)
        4H builds 9 on 5C
        >>> move == Move.parse("4h builds 9 on 5♣")
        True
    """

    kind: Kind
    card: str
    value: int
    table: frozenset[str]

    def __init__(self, kind: Kind, card: str, value: int = 0, table: Iterable[str] = ()) -> None:
        require_choice("kind of move", kind, KINDS)
        if kind == "build":
            value = require_integer("a build's value", value, 1, HIGH_ACE)
        elif value != 0:
            raise CasinoError(
                f"only a build has a value, so a {kind}'s must be 0, not {shown(value)}"
            )
        cards = frozenset(card_names(card_set(table)))
        if (kind == "trail") == bool(cards):
            needs = "no table card" if cards else "at least one table card"
            raise IllegalMoveError(f"a {kind} uses {needs}")
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "card", CARD_NAMES[card_number(card)])
        object.__setattr__(self, "value", int(value))
        object.__setattr__(self, "table", cards)

    @staticmethod
    def parse(text: str) -> "Move":
        """Read a move from its text.

        Args:
            text: The move as `str` writes it, in any letter case and spacing.

        Returns:
            The move, which may or may not be legal in a given game.
        """
        parts = _NOTATION.fullmatch(" ".join(text.split())) if isinstance(text, str) else None
        if parts is None:
            raise CasinoError(
                f"can't read the move {shown(text)}; write it like '7H trails', '7H takes 3C 4D' "
                "or '4H builds 9 on 5C'"
            )
        if parts["used"]:
            return Move("build", parts["card"], int(parts["value"]), parts["used"])
        if parts["taken"]:
            return Move("capture", parts["card"], 0, parts["taken"])
        return Move("trail", parts["card"])

    def __str__(self) -> str:
        if self.kind == "trail":
            return f"{self.card} trails"
        verb = "takes" if self.kind == "capture" else f"builds {self.value} on"
        return f"{self.card} {verb} {spell(self.table)}"

    def __repr__(self) -> str:
        return f"Move.parse({str(self)!r})"


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Build:
    """A heap of cards on the table that can only be taken whole, by a card of its value.

    Args:
        value: The value that was announced for it.
        cards: Its cards, as a list of names or in one string. They are kept as a frozenset.
        owner: The seat that last added to it.

    Example:
        >>> from casino_env import Build
        >>> build = Build(9, "4H 5C 9D", owner=0)
        >>> print(build, build.multiple)
        9s [4H 5C 9D] True
    """

    value: int
    cards: frozenset[str]
    owner: int

    def __init__(self, value: int, cards: Iterable[str], owner: int) -> None:
        object.__setattr__(self, "value", require_integer("a build's value", value, 1, HIGH_ACE))
        object.__setattr__(self, "cards", frozenset(card_names(card_set(cards))))
        owner = require_integer("a build's owner", owner, 0, MAX_PLAYERS - 1)
        object.__setattr__(self, "owner", owner)

    @property
    def multiple(self) -> bool:
        """Whether it holds several groups of its value, and so can never be raised."""
        return sum_of(self.cards) != self.value

    def __str__(self) -> str:
        return f"{self.value}{'s' if self.multiple else ''} [{spell(self.cards)}]"

    def __repr__(self) -> str:
        return f"Build({self.value}, {spell(self.cards)!r}, owner={self.owner})"


def legal_moves(
    hand: Iterable[str],
    loose: Iterable[str],
    builds: Iterable[Build] = (),
    seat: int = 0,
    rules: Rules | str = "classic",
) -> list[Move]:
    """List the legal moves of any hand against any table, without a game.

    Args:
        hand: The mover's cards, as a list of names or in one string such as "7H 9C".
        loose: The table cards that are in no build.
        builds: The builds on the table.
        seat: The mover's seat, which tells its own builds from others'.
        rules: A `Rules`, or the name of a preset.

    Returns:
        Every legal move, once each, in a fixed order.

    Raises:
        TooManyMovesError: If there are over 100,000.

    Example:
        >>> from casino_env import legal_moves
        >>> [str(move) for move in legal_moves("7H", "3C 4D")]
        ['7H trails', '7H takes 3C 4D']
    """
    rules = as_rules(rules)
    seat = require_integer("seat", seat, 0, MAX_PLAYERS - 1)
    held = card_set(hand)
    if held.bit_count() > rules.hand_size:
        most = counted(rules.hand_size, "card")
        raise CasinoError(f"a hand has at most {most}, not {held.bit_count()}")
    states = blank_states(1, rules, MAX_PLAYERS, single_round=True)
    table = lay_table(states, rules, loose, builds)
    require_in_deck(require_disjoint([held, table]), rules)
    states["turn"] = seat
    states["hands"][0, seat] = held
    return moves_of(states)


def moves_of(states: States) -> list[Move]:
    """Return the legal moves in one state [1], in the engine's order."""
    for room in (_USUAL_ROOM, MAX_LISTED_MOVES):
        openings, tables = np.empty((2, room), np.int64)
        found = engine.moves(states, openings, tables)
        if found != TOO_MANY:
            return list(map(decode_move, openings[:found].tolist(), tables[:found].tolist()))
    raise TooManyMovesError(
        f"this table allows over {MAX_LISTED_MOVES:,} moves, too many to list; "
        "the action masks and Game.play still work"
    )


@lru_cache(maxsize=1 << 14)
def decode_move(opening: int, table: Cards) -> Move:
    """Return the move that the engine names by an opening and a set of table cards."""
    card = CARD_NAMES[card_of(opening)]
    return Move(KINDS[kind_of(opening)], card, announced_value(opening), card_names(table))


@lru_cache(maxsize=1 << 14)
def encode_move(move: Move) -> tuple[int, Cards]:
    """Return the opening and the set of table cards by which the engine names a move."""
    card = card_number(move.card)
    if move.kind != "build":
        return (FIRST_TRAIL if move.kind == "trail" else FIRST_CAPTURE) + card, card_set(move.table)
    if move.value < pips(card):
        fault = f"{move.card} alone is more than {move.value}"
        if pips(card) > TEN:
            fault = "face cards take part in no build, or under royal in none below their own value"
        raise IllegalMoveError(f"{move} is illegal: {fault}")
    return build_action(card, move.value), card_set(move.table)


def as_move(move: Move | str) -> Move:
    """Return a `Move` for a move or its text, and refuse anything else."""
    if isinstance(move, Move):
        return move
    if isinstance(move, str):
        return Move.parse(move)
    raise IllegalMoveError(f"expected a Move, or text such as '7H takes 3C 4D', not {shown(move)}")


# Checking the cards on a table


def lay_table(states: States, rules: Rules, loose: Iterable[str], builds: Iterable[Build]) -> Cards:
    """Put loose cards and builds on a blank state's table, and return all their cards."""
    if not isinstance(builds, Iterable):
        raise CasinoError(f"builds must be a list of Build objects, not {shown(builds)}")
    records = [(_checked_cards(build, rules), build.value, build.owner) for build in builds]
    built = require_disjoint(cards for cards, _, _ in records)
    states["loose"] = card_set(loose)
    states["built"] = built
    states["build_count"] = len(records)
    states["builds"][0, : len(records)] = records
    return require_disjoint([built, states["loose"].item()])


def _checked_cards(build: Build, rules: Rules) -> Cards:
    """Return a build's cards, and refuse a build that the rules can't lead to."""
    if not isinstance(build, Build):
        raise CasinoError(
            f"expected a Build, such as Build(9, '7H 2C', owner=0), not {shown(build)}"
        )
    cards = card_set(build.cards)
    low, high = build_value_limits(rules)
    if not low <= build.value <= high:
        fault = f"under these rules a build's value is from {low} to {high}"
    elif len(build.cards) < 2:
        fault = "a build has at least two cards"
    elif has_face_card(rules, build.cards):
        fault = "face cards take part in no build"
    elif not falls_into_groups(cards, build.value):
        fault = f"its cards don't fall into groups of {build.value}"
    else:
        return cards
    raise CasinoError(f"{build!r} is impossible: {fault}")


def require_disjoint(places: Iterable[Cards]) -> Cards:
    """Return the union of some sets of cards, and refuse a card that is in two of them."""
    together = 0
    for cards in places:
        if cards & together:
            raise CasinoError(f"{spell(cards & together)} can't be in two places at once")
        together |= cards
    return together


def require_in_deck(cards: Cards, rules: Rules) -> None:
    """Refuse any card that the rules' deck does not have."""
    if foreign := cards & ~deck_of(rules):
        raise CasinoError(f"{spell(foreign)} is not in the deck of these rules, {rules.deck}")


def build_value_limits(rules: Rules) -> tuple[int, int]:
    """Return the lowest and the highest value that a build may have."""
    return (2, HIGH_ACE) if rules.royal else (1, TEN)


def falls_into_groups(cards: Cards, value: int) -> bool:
    """Return whether all the cards can be split into groups that each add up to `value`."""
    return not cards & ~cards_up_to(value) and engine.falls_into_groups(cards, value)


def sum_of(cards: Iterable[str]) -> int:
    """Return what cards add up to, with an ace as 1 and the face cards as 11, 12 and 13."""
    return sum(pips(card_number(card)) for card in cards)


def has_face_card(rules: Rules, cards: Iterable[str]) -> bool:
    """Return whether any of the cards has no number. In Royal Casino they all have one."""
    return not rules.royal and any(pips(card_number(card)) > TEN for card in cards)


def items_among(
    cards: frozenset[str], builds: Iterable[Build]
) -> tuple[frozenset[str], list[Build]]:
    """Return those of some table cards that are loose, and the builds that hold the rest."""
    used = [build for build in builds if build.cards & cards]
    return cards.difference(*(build.cards for build in used)), used
