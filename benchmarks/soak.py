"""A long run of `BatchEnv` that checks its invariants and memory: python benchmarks/soak.py

The steps are shared among all presets and table sizes. A quarter of the games each are played at
random, by the lowest action (which trails until the match is stopped), by the highest (which
builds and finishes), and by trailing until the table is crowded.
"""

import resource
import sys
import time

import numpy as np
import tyro

from casino_env import OBSERVATION, BatchEnv, Game, Rules, Step
from casino_env._jit import entry, scratch
from casino_env.arrays import Array
from casino_env.encoding.observation import OBSERVATION_HIGH
from casino_env.encoding.turn import read_mask
from casino_env.rules.actions import MAX_LEGAL_ACTIONS
from casino_env.rules.cards import DECK_SIZE, count
from casino_env.rules.options import PRESETS, player_counts
from casino_env.rules.rng import below
from casino_env.rules.state import States, undealt_cards, undealt_count

GAMES = 128
CROWD = 30
AUDIT_EVERY = 200
REWARDS = ("win", "margin", "dense")
TABLES = [(rules, players) for rules in PRESETS.values() for players in player_counts(rules)] + [
    (Rules.preset("standard", sweeps=True, partnerships=True, multi_face_capture=True), 4)
]


@entry
def choose(states: States, masks: Array, stream: Array, actions: Array) -> bool:
    """Fill in `actions`. Returns whether every game offered one."""
    legal = scratch(MAX_LEGAL_ACTIONS)
    for game in range(len(actions)):
        found = read_mask(masks[game], legal)
        if found == 0:
            return False
        crowding = game % 4 == 3 and count(states[game].loose) < CROWD
        if game % 4 == 1 or crowding:
            actions[game] = legal[0]
        else:
            actions[game] = legal[found - 1 if game % 4 == 2 else below(stream, found)]
    return True


@entry
def cards_add_up(states: States) -> bool:
    """Whether every card of every game is in exactly one place."""
    for state in states:
        cards, total = state.loose, count(state.loose) + DECK_SIZE - state.dealt
        for index in range(state.dealt, DECK_SIZE):
            cards |= 1 << state.deck[index]
        cards |= undealt_cards(state)
        total += undealt_count(state)
        for index in range(state.build_count):
            cards |= state.builds[index].cards
            total += count(state.builds[index].cards)
        for seat in range(state.players):
            cards |= state.hands[seat] | state.piles[seat]
            total += count(state.hands[seat]) + count(state.piles[seat])
        if cards != state.rules.deck or total != count(cards):
            return False
    return True


def require(holds: object, invariant: str) -> None:
    if not holds:
        sys.exit(f"broken: {invariant}")


def check_step(batch: BatchEnv, step: Step) -> None:
    require(cards_add_up(batch.core.states), "each card is in one place")
    require(np.abs(step.rewards.sum(axis=1)).max() < 1e-3, "rewards sum to zero")
    require(not (step.terminated & step.truncated).any(), "an episode ends in one way")


def audit(batch: BatchEnv, step: Step, index: int) -> None:
    """The dearer checks: all observations, and one game in depth."""
    vectors = step.observation
    require(((vectors >= 0) & (vectors <= OBSERVATION_HIGH)).all(), "observations are in bounds")
    require(vectors.view(OBSERVATION)["turn"][:, 0, 0].all(), "the observer is the mover")
    game = batch.game(index)
    position = game.position()
    require(Game.from_position(position).position() == position, "the position is possible")
    totals = [[points.total for points in past.points] for past in game.rounds[:-1]]
    require((np.sum(totals, axis=0) == game.scores).all(), "scores add up")
    again = Game(game.rules, game.players, game.seed)
    for _, move in game.history:
        again.play(move)
    require(again.position() == position, "the game is that of its seed and its moves")


def soak(batch: BatchEnv, steps: int, stream: Array) -> tuple[int, int]:
    """Returns how many matches were won, and how many were stopped."""
    step, actions = batch.reset(), np.empty(len(batch), np.int64)
    won = stopped = 0
    for number in range(steps):
        require(choose(batch.core.states, step.action_mask, stream, actions), "there is a move")
        step = batch.step(actions, out=step)
        check_step(batch, step)
        won, stopped = won + step.terminated.sum(), stopped + step.truncated.sum()
        if number % AUDIT_EVERY == 0:
            audit(batch, step, number // AUDIT_EVERY % len(batch))
    return won, stopped


def peak_mebibytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def main(steps: int = 100_000_000, seed: int = 0) -> None:
    """Soak the batch environment.

    Args:
        steps: Steps in all, counting one for each game of a batch.
        seed: Decides the shuffles and the random actions.
    """
    each, stream = -(-steps // (GAMES * len(TABLES))), np.array([seed])
    started, peaks = time.process_time(), []
    print(f"{'players':>7}{'won':>9}{'stopped':>9}{'peak MiB':>10}  rules")
    for number, (rules, players) in enumerate(TABLES):
        reward = REWARDS[(number + number // len(REWARDS)) % len(REWARDS)]
        batch = BatchEnv(GAMES, seed + number, rules=rules, players=players, reward=reward)
        won, stopped = soak(batch, each, stream)
        peaks.append(peak_mebibytes())
        print(f"{players:>7}{won:>9,}{stopped:>9,}{peaks[-1]:>10.1f}  {rules}", flush=True)
    seconds = time.process_time() - started
    print(f"{each * GAMES * len(TABLES):,} steps in {seconds:.0f} s kept every invariant")
    print(f"peak memory grew by {peaks[-1] - peaks[0]:.1f} MiB after the first table")


if __name__ == "__main__":
    tyro.cli(main)
