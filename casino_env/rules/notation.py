"""Cards as people write them, and as the engine numbers them."""

import re
import unicodedata
from collections.abc import Iterable

from casino_env.errors import CasinoError, shown
from casino_env.rules.cards import DECK_SIZE, Card, Cards

RANK_LETTERS = "A23456789TJQK"
SUIT_LETTERS = "CDHS"
CARD_NAMES = tuple(rank + suit for rank in RANK_LETTERS for suit in SUIT_LETTERS)

_NUMBERS = {name: card for card, name in enumerate(CARD_NAMES)}
# Keyboards on phones put an invisible variation selector after a suit symbol.
_SYMBOLS = str.maketrans("♣♦♥♠♧♢♡♤", SUIT_LETTERS * 2, "\ufe0e\ufe0f")


def card_number(card: object) -> Card:
    """The engine's number for a card such as "TD", "10d" or "10♦"."""
    if isinstance(card, str):
        if card in _NUMBERS:
            return _NUMBERS[card]
        name = unicodedata.normalize("NFKC", card).strip().upper().translate(_SYMBOLS)
        if (name := name.replace("10", "T")) in _NUMBERS:
            return _NUMBERS[name]
    raise CasinoError(
        f"unknown card {shown(card)}; write a rank from {' '.join(RANK_LETTERS)} (or 10) "
        f"and then a suit from {' '.join(SUIT_LETTERS)}, as in 7H"
    )


def card_numbers(cards: Iterable[str] | str) -> list[Card]:
    """The numbers of distinct cards, given one by one or in one string such as "AS 7H"."""
    if isinstance(cards, str):
        cards = re.findall(r"[^\s,]+", cards)
    if not isinstance(cards, Iterable):
        raise CasinoError(f"expected cards such as ['AS', '7H'] or 'AS 7H', not {shown(cards)}")
    numbers: list[Card] = []
    for card in map(card_number, cards):
        if card in numbers:
            raise CasinoError(f"{CARD_NAMES[card]} is given twice")
        numbers.append(card)
    return numbers


def deck_names(deck: object) -> list[str]:
    """The cards of a deck, which may be written with no spaces between them, as in "AHAS2H"."""
    if isinstance(deck, str):
        deck = re.findall(r"(?:10|[^\s,])[^\s,]?[\ufe0e\ufe0f]?", deck)
    return list(card_names(card_set(deck)))  # type: ignore[arg-type]


def card_set(cards: Iterable[str] | str) -> Cards:
    return sum(1 << card for card in card_numbers(cards))


def card_names(cards: Cards) -> tuple[str, ...]:
    """The names of a set's cards, in card order."""
    bits = int(cards)
    return tuple([CARD_NAMES[card] for card in range(DECK_SIZE) if bits >> card & 1])


def spell(cards: Iterable[str] | Cards) -> str:
    """Cards as one string, in card order."""
    return " ".join(card_names(card_set(cards) if isinstance(cards, Iterable) else cards))
