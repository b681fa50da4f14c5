"""Cards as numbers, sets of cards as the bits of one integer, and the names that people write.

A card is 4 * rank + suit, with ranks from ace (0) to king (12) and suits in the order CDHS. A
rank therefore fills one hexadecimal digit of a set. A card's *pips* are what it counts in a sum.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import TypeAlias

from casino_env._jit import count_bits, kernel, leading_zeros, trailing_zeros
from casino_env.errors import CasinoError, shown

Card: TypeAlias = int
Cards: TypeAlias = int
"""A set of cards: bit c stands for card c."""
Values: TypeAlias = int
"""A set of small numbers: bit v stands for v."""

DECK_SIZE = 52
RANKS = 13
DECK = (1 << DECK_SIZE) - 1
ACES = 0xF
SPADES = 0x8888888888888
BIG_CASINO = 1 << (4 * 9 + 1)  # the ten of diamonds
LITTLE_CASINO = 1 << (4 * 1 + 3)  # the two of spades
JACK_OF_SPADES = 1 << (4 * 10 + 3)
TEN = 10
HIGH_ACE = 14  # the value of an ace in hand, in Royal Casino
NUMERALS: Values = (2 << TEN) - 2  # the values 1 to 10

RANK_LETTERS = "A23456789TJQK"
SUIT_LETTERS = "CDHS"
CARD_NAMES = tuple(rank + suit for rank in RANK_LETTERS for suit in SUIT_LETTERS)

_NUMBERS = {name: card for card, name in enumerate(CARD_NAMES)}
# Keyboards on phones put an invisible variation selector after a suit symbol.
_SYMBOLS = str.maketrans("♣♦♥♠♧♢♡♤", SUIT_LETTERS * 2, "\ufe0e\ufe0f")

# For each binary digit, the cards whose pips have that digit set.
_CARDS_BY_PIP_DIGIT = tuple(
    sum(ACES << 4 * rank for rank in range(RANKS) if rank + 1 >> digit & 1) for digit in range(4)
)


@kernel
def count(cards: Cards) -> int:
    """Return the number of cards in a set."""
    return count_bits(cards)


@kernel
def lowest(cards: Cards) -> Card:
    """Return the first card of a set in card order, or 64 if the set is empty."""
    return trailing_zeros(cards)


@kernel
def highest(cards: Cards) -> Card:
    """Return the last card of a set in card order."""
    return 63 - leading_zeros(cards)


@kernel
def without_lowest(cards: Cards) -> Cards:
    """Return a set without its first card. With `lowest`, this loops over a set."""
    # Subtracting one borrows from the lowest set bit, and from no other.
    return cards & (cards - 1)


@kernel
def has(members: int, member: int) -> bool:
    """Return whether a bit set, such as one of cards, values or seats, contains `member`."""
    return (members >> member) & 1 != 0


@kernel
def pips(card: Card) -> int:
    """Return what a card counts in a sum, from 1 for an ace to 13 for a king.

    Outside Royal Casino no sum passes ten, so a face card never fits in one.
    """
    return (card >> 2) + 1


@kernel
def cards_with_pips(number: int) -> Cards:
    """Return the four cards with `number` pips, or none if no rank has that many."""
    return ACES << 4 * (number - 1) if 1 <= number <= RANKS else 0


@kernel
def cards_of_rank(card: Card) -> Cards:
    """Return the four cards of the same rank as `card`."""
    return ACES << (card & ~3)


@kernel
def cards_up_to(number: int) -> Cards:
    """Return every card with at most `number` pips."""
    return (1 << 4 * min(number, RANKS)) - 1


@kernel
def pips_among(cards: Cards) -> Values:
    """Return the set of the pips that occur among `cards`."""
    # Gather each rank into one bit. Each product then moves four bits, or four digits, together.
    pairs = cards | cards >> 1
    ranks = (pairs | pairs >> 2) & 0x1111111111111
    digits = ranks * 0x249 >> 9 & 0x000F000F000F000F
    return (digits * 0x1001001001 >> 36 & 0x1FFF) << 1


@kernel
def total_pips(cards: Cards) -> int:
    """Return the sum of the pips of `cards`."""
    # Each binary digit of the pips counts once for every card that has it.
    total = 0
    for digit, having in enumerate(_CARDS_BY_PIP_DIGIT):
        total += count(cards & having) << digit
    return total


@kernel
def subset_sums(cards: Cards) -> Values:
    """Return the totals that some of `cards` add up to, zero included. Exact up to 62."""
    sums = 1
    while cards:
        # Each sum so far can leave this card out, or move up by its pips.
        sums |= sums << pips(lowest(cards))
        cards = without_lowest(cards)
    return sums


@kernel
def card_points(cards: Cards) -> int:
    """Return the points for the aces, Little Casino and Big Casino among `cards`."""
    return count(cards & (ACES | LITTLE_CASINO)) + 2 * count(cards & BIG_CASINO)


@kernel
def worth(cards: Cards) -> int:
    """Return a key that orders sets by card points, then by size, then by spades."""
    # Each count fits in six bits.
    return card_points(cards) << 12 | count(cards) << 6 | count(cards & SPADES)


@kernel
def richer(one: Cards, other: Cards) -> Cards:
    """Return the set of greater `worth`; of equals, the one with the highest card not in both."""
    lead = worth(one) - worth(other)
    return one if lead > 0 or (lead == 0 and one > other) else other


# Cards as people write them, and as the engine numbers them.


def card_number(card: object) -> Card:
    """Return the engine's number for a card such as "TD", "10d" or "10♦"."""
    if isinstance(card, str):
        if card in _NUMBERS:
            return _NUMBERS[card]
        name = unicodedata.normalize("NFKC", card).strip().upper().translate(_SYMBOLS)
        name = name.replace("10", "T")
        if name in _NUMBERS:
            return _NUMBERS[name]
    raise CasinoError(
        f"unknown card {shown(card)}; write a rank from {' '.join(RANK_LETTERS)} (or 10) "
        f"and then a suit from {' '.join(SUIT_LETTERS)}, as in 7H"
    )


def card_numbers(cards: Iterable[str] | str) -> list[Card]:
    """Return the numbers of distinct cards, given one by one or in a string such as "AS 7H"."""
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
    """Return a deck's card names in card order. It may be written without spaces: "AHAS2H"."""
    if isinstance(deck, str):
        deck = re.findall(r"(?:10|[^\s,])[^\s,]?[\ufe0e\ufe0f]?", deck)
    return list(card_names(card_set(deck)))  # type: ignore[arg-type]


def card_set(cards: Iterable[str] | str) -> Cards:
    """Return the set of the named cards, given one by one or in a string such as "AS 7H"."""
    return set_of(card_numbers(cards))


def set_of(cards: Iterable[Card]) -> Cards:
    """Return the set of some distinct cards that are given by their numbers."""
    return sum(1 << card for card in cards)


def card_names(cards: Cards) -> tuple[str, ...]:
    """Return the names of a set's cards, in card order."""
    bits = int(cards)
    return tuple([CARD_NAMES[card] for card in range(DECK_SIZE) if bits >> card & 1])


def spell(cards: Iterable[str] | Cards) -> str:
    """Return a set, or card names, as one string in card order, such as "AS 7H"."""
    return " ".join(card_names(card_set(cards) if isinstance(cards, Iterable) else cards))
