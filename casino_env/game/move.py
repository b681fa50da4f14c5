"""Moves and builds, as small immutable values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

from casino_env.errors import CasinoError, IllegalMoveError, require_choice, require_integer, shown
from casino_env.rules.actions import (
    FIRST_CAPTURE,
    FIRST_TRAIL,
    announced_value,
    build_action,
    card_of,
    kind_of,
)
from casino_env.rules.cards import HIGH_ACE, TEN, Cards, pips
from casino_env.rules.notation import CARD_NAMES, card_names, card_number, card_set, spell
from casino_env.rules.options import MAX_PLAYERS

Kind = Literal["trail", "capture", "build"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_NOTATION = re.compile(
    r"(?P<card>\S+) (?:trails|takes (?P<taken>.+)|builds (?P<value>[0-9]{1,9}) on (?P<used>.+))",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Move:
    """One turn: a hand card, what it does, and every table card that it uses.

    It reads and prints as "7H trails", "7H takes 3C 4D" or "4H builds 9 on 5C 9D".
    """

    kind: Kind
    card: str
    value: int
    """The value that a build announces, and otherwise 0."""
    table: frozenset[str]
    """The table cards used, those inside builds included."""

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
        """Read a move as `str` writes it, in any letter case and spacing."""
        parts = _NOTATION.fullmatch(" ".join(text.split())) if isinstance(text, str) else None
        if parts is None:
            raise CasinoError(
                f"can't read the move {shown(text)}; write it like '7H trails', '7H takes 3C 4D' "
                "or '4H builds 9 on 5C'"
            )
        if parts["used"]:
            return Move("build", parts["card"], int(parts["value"]), parts["used"])
        return Move(
            "capture" if parts["taken"] else "trail", parts["card"], 0, parts["taken"] or ()
        )

    def __str__(self) -> str:
        if self.kind == "trail":
            return f"{self.card} trails"
        verb = "takes" if self.kind == "capture" else f"builds {self.value} on"
        return f"{self.card} {verb} {spell(self.table)}"

    def __repr__(self) -> str:
        return f"Move.parse({str(self)!r})"


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Build:
    """A pile on the table that can only be taken whole, by a card of its value."""

    value: int
    cards: frozenset[str]
    owner: int
    """The seat that last added to it."""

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


def sum_of(cards: Iterable[str]) -> int:
    return sum(pips(card_number(card)) for card in cards)


def items_among(
    cards: frozenset[str], builds: Iterable[Build]
) -> tuple[frozenset[str], list[Build]]:
    """Those of `cards` that are in none of `builds`, and the builds that the others are in."""
    used = [build for build in builds if build.cards & cards]
    return cards.difference(*(build.cards for build in used)), used


@lru_cache(maxsize=1 << 14)
def decode_move(opening: int, table: Cards) -> Move:
    """The move that the engine names by an opening and a set of table cards."""
    card = CARD_NAMES[card_of(opening)]
    return Move(KINDS[kind_of(opening)], card, announced_value(opening), card_names(table))


@lru_cache(maxsize=1 << 14)
def encode_move(move: Move) -> tuple[int, Cards]:
    """The opening and the set of table cards by which the engine names `move`."""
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
    """Wherever a game takes a move, its notation will do."""
    if isinstance(move, Move):
        return move
    if isinstance(move, str):
        return Move.parse(move)
    raise IllegalMoveError(f"expected a Move, or text such as '7H takes 3C 4D', not {shown(move)}")
