"""How long it takes to sample the hidden cards: python benchmarks/sampling.py

Every position of some rounds is sampled for the seat to move. The players build whenever they
can, since each build narrows what a hand may hold and so makes more samples fail.
"""

import random
import time

import numpy as np
import tyro

from casino_env import Game, View
from casino_env._jit import entry
from casino_env.arrays import Float64Array, IntArray, RecordArray
from casino_env.rules.hidden import sample_hidden
from casino_env.rules.options import PRESETS, player_counts
from casino_env.rules.state import States

SAMPLES = 10


@entry
def sample_often(states: States, journal: RecordArray, seat: int, stream: IntArray) -> None:
    for _ in range(SAMPLES):
        sample_hidden(states[0], journal[states[0].page], seat, stream)


def microseconds(view: View, seed: int) -> tuple[float, float]:
    """Time one sample in compiled code, and one call of `sample_game`."""
    core, stream = view.core.copy(), np.array([seed])
    start = time.thread_time()
    sample_often(*core, view.seat, stream)
    middle = time.thread_time()
    view.sample_game(seed)
    return (middle - start) / SAMPLES * 1e6, (time.thread_time() - middle) * 1e6


def measure(rules: str, players: int, rounds: int) -> Float64Array:
    """Time every position of some rounds, for [compiled or from Python, positions]."""
    rng, times = random.Random(0), list[tuple[float, float]]()
    for seed in range(rounds):
        game = Game(rules, players, seed, "round")
        while not game.over:
            times.append(microseconds(game.view(game.turn), len(times)))
            moves = game.legal_moves()
            builds = [move for move in moves if move.kind == "build"]
            game.play(rng.choice(builds or [move for move in moves if move.table] or moves))
    return np.array(times).T


def main(rounds: int = 200) -> None:
    """Time the sampling of hidden cards.

    Args:
        rounds: How many rounds to play, for each preset and table size.
    """
    measure("classic", 2, 1)  # loads the compiled code
    print(f"{'µs':<10}{'players':>8}{'median':>10}{'mean':>10}{'worst':>10}{'from Python':>13}")
    for rules in PRESETS:
        for players in player_counts(PRESETS[rules]):
            compiled, python = measure(rules, players, rounds)
            figures = f"{np.median(compiled):>10.2f}{compiled.mean():>10.2f}{compiled.max():>10.0f}"
            print(f"{rules:<10}{players:>8}{figures}{np.median(python):>13.1f}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
