"""This project's environments under random play, with observation and mask."""

import resource

import numpy as np

import casino_env
from benchmarks.speed.timing import pettingzoo_rate, steps_per_second
from casino_env.encoding.turn import read_mask
from casino_env.envs.threads import in_parts, threads_for_light_work
from casino_env.jit import entry, scratch
from casino_env.rules.actions import MAX_LEGAL_ACTIONS
from casino_env.rules.rng import below

_SETTLING_STEPS = 60  # until the games are no longer all at the start of a round


@entry
def _choose(first, end, masks, streams, actions):
    legal = scratch(MAX_LEGAL_ACTIONS)
    for game in range(first, end):
        actions[game] = legal[below(streams[game:], read_mask(masks[game], legal))]


def pettingzoo() -> float:
    return pettingzoo_rate(casino_env.env())


def batch(games: int, reuse: bool, threads: int = 1) -> float:
    """Choosing the actions from the masks is timed too."""
    env = casino_env.BatchEnv(games, threads=threads)
    step, streams, actions = env.reset(), np.arange(games), np.empty(games, np.int64)
    choosers = threads_for_light_work(games, threads)

    def play() -> int:
        nonlocal step
        in_parts(_choose, games, choosers, (step.action_mask, streams, actions))
        step = env.step(actions, out=step if reuse else None)
        return games

    for _ in range(_SETTLING_STEPS):
        play()
    return steps_per_second(play)


def batch_memory(games: int) -> float:
    """Kilobytes for each game, by the peak resident size, once every match is in a third round."""

    def peak_after(size: int) -> int:
        env = casino_env.BatchEnv(size)
        step, streams, actions = env.reset(), np.arange(size), np.empty(size, np.int64)
        for _ in range(150):
            _choose(0, size, step.action_mask, streams, actions)
            env.step(actions, out=step)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    bare = peak_after(1)
    return (peak_after(games) - bare) / games


def bare_writes(games: int) -> float:
    """The limit: filling the observation and mask bytes with zeros, and nothing else."""
    step = casino_env.BatchEnv(games).reset()
    arrays = step.observation.view(np.uint8), step.action_mask

    def play() -> int:
        for array in arrays:
            array.fill(0)
        return games

    return steps_per_second(play)
