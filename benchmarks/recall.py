"""Whether the observation and the history give perfect recall: python benchmarks/recall.py

It walks every line of a two-player round, action by action, with either seat as the dealer. Beside
the games it keeps what each seat has witnessed. At every decision, the one must determine the
other: equal arrays exactly where the mover has witnessed the same.
"""

import sys
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from math import factorial

import numpy as np

from casino_env import BatchEnv, Game, Rules
from casino_env.rules.actions import FINISH

SHUFFLES_AT_ONCE = 8


@dataclass
class Walk:
    """What a seat has witnessed is known by a number. Nothing in it says which seat that is."""

    decisions: int = 0
    witnessed: dict[tuple[object, ...], int] = field(default_factory=dict)
    pairs: set[tuple[int, bytes]] = field(default_factory=set)
    observations: set[bytes] = field(default_factory=set)

    def after(self, *events: object) -> int:
        return self.witnessed.setdefault(events, len(self.witnessed))

    def follow(self, batch: BatchEnv) -> None:
        """Walk on from the start of these games."""
        hands, dealers = (batch.core.states[name].tolist() for name in ("hands", "dealer"))
        known = [
            [self.after(dealer == seat, held[seat]) for seat in (0, 1)]
            for held, dealer in zip(hands, dealers, strict=True)
        ]
        paths: list[tuple[int, ...]] = [()] * len(batch)  # the actions of the move under way
        while True:
            movers = self.note(batch, known, paths)
            # FINISH only leads to a move that picks lead to as well.
            rows, actions = np.nonzero(batch.action_mask()[:, :FINISH])
            batch = batch.copy(rows)
            step = batch.step(actions, observe=False)
            if not len(going_on := np.flatnonzero(~batch.over)):
                return
            hands, sources = batch.core.states["hands"].tolist(), rows.tolist()
            before, known, paths = (known, paths), [], []
            for game in going_on.tolist():
                row = sources[game]
                knows, path = before[0][row], (*before[1][row], actions.item(game))
                if not step.action_mask[game, FINISH]:
                    seen = [(seat == movers[row], path, hands[game][seat]) for seat in (0, 1)]
                    knows, path = [self.after(*one) for one in zip(knows, seen, strict=True)], ()
                known.append(knows)
                paths.append(path)
            batch = batch.copy(going_on)

    def note(
        self, batch: BatchEnv, known: list[list[int]], paths: list[tuple[int, ...]]
    ) -> list[int]:
        """Note the decision in each game, and return the movers."""
        movers: list[int] = batch.core.states["turn"].tolist()
        arrays = zip(batch.observe(), batch.history(), strict=True)
        for (observation, history), knows, mover, path in zip(
            arrays, known, movers, paths, strict=True
        ):
            self.observations.add((digest := blake2b(observation.data, digest_size=16)).digest())
            digest.update(history.data)
            self.pairs.add((self.after(knows[mover], path), digest.digest()))
        self.decisions += len(batch)
        return movers


def seeds_of_all_shuffles(rules: Rules) -> list[int]:
    cards, size = len(rules.deck.split()), rules.hand_size
    wanted, found = 2 * factorial(cards) // factorial(size) ** (cards // size), {}
    for seed in count():
        game = Game(rules, seed=seed)
        hands = game.core.states["deck"][0, -cards:].reshape(-1, size)
        found[game.dealer, np.sort(hands).tobytes()] = seed
        if len(found) == wanted:
            break
    return list(found.values())


def main(rules: str = "tiny") -> None:
    """Walk the whole tree of a small game.

    Args:
        rules: micro or tiny. The walk doesn't follow an opening table.
    """
    walk, seeds = Walk(), seeds_of_all_shuffles(Rules.preset(rules))
    for first in range(0, len(seeds), SHUFFLES_AT_ONCE):
        some = seeds[first : first + SHUFFLES_AT_ONCE]
        batch = BatchEnv(len(some), rules=rules, episode="round", restart=False)
        batch.reset(seeds=some)
        walk.follow(batch)
    information_sets, arrays = (len(set(column)) for column in zip(*walk.pairs, strict=True))
    print(f"{len(seeds):,} shuffles and {walk.decisions:,} decisions")
    print(f"{information_sets:,} information sets")
    print(
        f"{arrays:,} pairs of observation and history, and {len(walk.observations):,} observations"
    )
    if not information_sets == arrays == len(walk.pairs):
        sys.exit("they don't match one to one")
    print("they match one to one")


if __name__ == "__main__":
    import tyro  # only here, since the tests call `main` in an install without the dev extra

    tyro.cli(main)
