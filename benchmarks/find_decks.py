"""The search that chose the decks of `duel` and `bluff`: those where pure strategies do worst.

    python benchmarks/find_decks.py --cards 5 --hand-size 2 --decks 3000
    python benchmarks/find_decks.py --cards 7 --hand-size 3 --decks 600

Each game is one deal onto an empty table. The search tries random decks, and then changes one card
at a time in the best so far. A deck's score is the proved bound `best_pure`. Where its time limit
ends the proof, that depends on the machine, and so then may the path of the search.
"""

import random
from collections import defaultdict

import tyro

from casino_agents import solve
from casino_env import Rules

CARDS = [rank + suit for rank in "A23456789T" for suit in "CDHS"]
RANDOM_SHARE = 0.3
PARENTS = 8


def canonical(cards: list[str]) -> str:
    """Spell a deck with the first plain suits, since only spades and TD score by their suit."""
    by_rank = defaultdict(list)
    for card in cards:
        if card[1] != "S" and card != "TD":
            by_rank[card[0]].append(card)
    renamed = {
        card: rank + suit
        for rank, plain in by_rank.items()
        for card, suit in zip(plain, "HCD", strict=False)
    }
    return " ".join(sorted((renamed.get(card, card) for card in cards), key=CARDS.index))


def main(
    cards: int = 5, hand_size: int = 2, decks: int = 3000, seconds: float = 3.0, seed: int = 0
) -> None:
    """Search for the deck whose best pure strategy is the most exploitable, and list the top ones.

    Args:
        cards: The size of the deck.
        hand_size: The cards in each of the two hands.
        decks: How many decks to try.
        seconds: The time limit of each deck's integer programs.
        seed: The seed of the search.
    """
    rng = random.Random(seed)
    found = {}
    ranking: list[str] = []
    for number in range(decks):
        deck = None
        while deck is None or deck in found:
            if number < RANDOM_SHARE * decks or rng.random() < RANDOM_SHARE:
                # Low cards add up to each other more often, so the highest rank is random too.
                deck = canonical(rng.sample(CARDS[: 4 * rng.randint(4, 10)], cards))
            else:
                kept = rng.sample(rng.choice(ranking[:PARENTS]).split(), cards - 1)
                deck = canonical([*kept, rng.choice([one for one in CARDS if one not in kept])])
        rules = Rules(deck=deck, hand_size=hand_size, table_size=0, deals=1)
        found[deck] = solve(rules, best_pure=True, time_limit=seconds)
        ranking = sorted(found, key=lambda deck: -round(found[deck].best_pure, 6))
    print(f"{'deck':<28}{'best_pure':>10}{'upper':>8}{'information sets':>18}{'mixed':>7}")
    for deck in ranking[:15]:
        one = found[deck]
        bounds = f"{one.best_pure:>10.4f}{one.best_pure_upper:>8.4f}"
        print(f"{deck:<28}{bounds}{one.information_sets:>18,}{one.mixed:>7}")


if __name__ == "__main__":
    tyro.cli(main)
