"""Cards as numbers, and sets of cards as the bits of one integer.

A card is 4 * rank + suit, with ranks from ace (0) to king (12) and suits in the order CDHS. A
rank therefore fills one hexadecimal digit of a set.
"""

from typing import TypeAlias

from casino_env.jit import count_bits, kernel, leading_zeros, trailing_zeros

Card: TypeAlias = int
Cards: TypeAlias = int
Values: TypeAlias = int
"""A set of small numbers: bit v stands for v."""

DECK_SIZE = 52
RANKS = 13
DECK = (1 << DECK_SIZE) - 1
ACES = 0xF
SPADES = 0x8888888888888
BIG_CASINO = 1 << (4 * 9 + 1)
LITTLE_CASINO = 1 << (4 * 1 + 3)
JACK_OF_SPADES = 1 << (4 * 10 + 3)
TEN = 10
HIGH_ACE = 14
NUMERALS: Values = (2 << TEN) - 2

_CARDS_BY_PIP_DIGIT = tuple(
    sum(ACES << 4 * rank for rank in range(RANKS) if rank + 1 >> digit & 1) for digit in range(4)
)


@kernel
def count(cards: Cards) -> int:
    return count_bits(cards)


@kernel
def lowest(cards: Cards) -> Card:
    return trailing_zeros(cards)


@kernel
def highest(cards: Cards) -> Card:
    return 63 - leading_zeros(cards)


@kernel
def without_lowest(cards: Cards) -> Cards:
    # Subtracting one borrows from the lowest set bit, and from no other.
    return cards & (cards - 1)


@kernel
def has(members: int, member: int) -> bool:
    return (members >> member) & 1 != 0


@kernel
def pips(card: Card) -> int:
    """1 to 13. Outside Royal Casino no sum passes ten, so a face card never fits in one."""
    return (card >> 2) + 1


@kernel
def cards_with_pips(number: int) -> Cards:
    return ACES << 4 * (number - 1) if 1 <= number <= RANKS else 0


@kernel
def cards_of_rank(card: Card) -> Cards:
    return ACES << (card & ~3)


@kernel
def cards_up_to(number: int) -> Cards:
    """Every card with at most `number` pips."""
    return (1 << 4 * min(number, RANKS)) - 1


@kernel
def pips_among(cards: Cards) -> Values:
    # Gather each rank into one bit, and then close the gaps between those bits, by halves.
    ranks = (cards | cards >> 1 | cards >> 2 | cards >> 3) & 0x1111111111111
    ranks = (ranks | ranks >> 3) & 0x03030303030303
    ranks = (ranks | ranks >> 6) & 0x000F000F000F000F
    ranks = (ranks | ranks >> 12) & 0x000000FF000000FF
    return ((ranks | ranks >> 24) & 0xFFFF) << 1


@kernel
def total_pips(cards: Cards) -> int:
    # Each binary digit of the pips counts once for every card that has it.
    total = 0
    for digit, having in enumerate(_CARDS_BY_PIP_DIGIT):
        total += count(cards & having) << digit
    return total


@kernel
def subset_sums(cards: Cards) -> Values:
    """The totals that some of `cards` add up to, zero included. Exact up to 62."""
    sums = 1
    while cards:
        # Each sum so far can leave this card out, or move up by its pips.
        sums |= sums << pips(lowest(cards))
        cards = without_lowest(cards)
    return sums


@kernel
def card_points(cards: Cards) -> int:
    return count(cards & (ACES | LITTLE_CASINO)) + 2 * count(cards & BIG_CASINO)


@kernel
def worth(cards: Cards) -> int:
    """Orders sets by card points, then size, then spades: each count fits in six bits."""
    return card_points(cards) << 12 | count(cards) << 6 | count(cards & SPADES)


@kernel
def richer(one: Cards, other: Cards) -> Cards:
    """The richer set. Of equals, the larger number holds the highest card not in both."""
    lead = worth(one) - worth(other)
    return one if lead > 0 or (lead == 0 and one > other) else other
