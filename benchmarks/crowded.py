"""The slowest step on a crowded table: python benchmarks/crowded.py

Players trail until 40 or more cards lie loose. From each such position, every capture and build
is then taken through the PettingZoo environment, with several habits of picking. A step is timed
together with the observation after it, in this thread's CPU time.
"""

import gc
import random
import sys
import time
from collections.abc import Iterator

import numpy as np
import tyro

import casino_env
from casino_env import CasinoEnv, Game, Move, Rules
from casino_env.rules.actions import FINISH, FIRST_CAPTURE, STOP
from casino_env.rules.options import PRESETS

CROWD = 40
LIMIT_MS = 50
HABITS = ("lowest", "near", "far", "any", "finish")


def crowded_games(rules: str, players: int, seed: int) -> Iterator[Game]:
    """Yield each crowded position of a round in which high or low cards are kept for last."""
    game = Game(rules, players, seed, "round")
    while not game.over:
        if len(game.loose) >= CROWD:
            yield game
        game.play(Move("trail", game.hands[game.turn][-(seed % 2)]))


def offered(env: CasinoEnv) -> list[int]:
    """List the legal actions of the seat to move."""
    return np.flatnonzero(env.observe(env.agent_selection)["action_mask"]).tolist()


def next_pick(actions: list[int], habit: str, rng: random.Random) -> int:
    """Choose how to go on with a move, by one of the `HABITS`."""
    picks = [action for action in actions if action < STOP]
    if habit == "any":
        return rng.choice(actions)
    if habit == "finish" and rng.random() < 0.25:
        return FINISH
    return rng.choice(picks[: {"lowest": 1, "near": 2, "finish": 3, "far": 6}[habit]])


def step_times(env: CasinoEnv, opening: int, habit: str, rng: random.Random) -> Iterator[float]:
    """Yield the milliseconds that each step of one move takes."""
    mover, action = env.agent_selection, opening
    while True:
        start = time.thread_time()
        env.step(action)
        actions = offered(env)
        yield (time.thread_time() - start) * 1e3
        if env.agent_selection != mover or FINISH not in actions:
            return
        action = next_pick(actions, habit, rng)


def measure(rules: str, players: int, shuffles: int) -> list[float]:
    """Time each step of every capture and build in the crowded positions of some shuffles."""
    env, rng = casino_env.env(rules, players, episode="round"), random.Random(0)
    times: list[float] = []
    for seed in range(shuffles):
        for game in crowded_games(rules, players, seed):
            env.reset(options={"game": game})
            for opening in [action for action in offered(env) if action >= FIRST_CAPTURE]:
                for habit in HABITS:
                    env.reset(options={"game": game})
                    times += step_times(env, opening, habit, rng)
    return times


def main(shuffles: int = 20) -> None:
    """Time steps on crowded tables.

    Args:
        shuffles: How many shuffles to crowd, for each preset and table size.
    """
    measure("classic", 2, 1)  # loads the compiled code
    gc.freeze()  # or a full collection of Numba's objects would be charged to some step
    print(f"{'rules':<10}{'players':>8}{'steps':>10}{'mean ms':>10}{'worst ms':>10}")
    worst = 0.0
    for rules in (name for name, preset in PRESETS.items() if preset.deck == Rules.deck):
        for players in (2, 3, 4):
            times = measure(rules, players, shuffles)
            worst = max(worst, *times)
            figures = f"{len(times):>10,}{np.mean(times):>10.3f}{max(times):>10.2f}"
            print(f"{rules:<10}{players:>8}{figures}", flush=True)
    print(f"slowest step: {worst:.2f} ms, against a limit of {LIMIT_MS}")
    sys.exit(worst > LIMIT_MS)


if __name__ == "__main__":
    tyro.cli(main)
