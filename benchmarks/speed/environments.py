"""This project's environments under random play, with observation and mask."""

import resource

import numpy as np

import casino_env
from benchmarks.speed.timing import pettingzoo_rate, steps_per_second
from casino_env._jit import entry, kernel, scratch
from casino_env._jit.intrinsics import WORD_BITS
from casino_env._jit.threads import crew_of, in_parts, task_of
from casino_env.encoding.turn import MASK_WORDS, mask_word
from casino_env.rules.cards import count, lowest, without_lowest
from casino_env.rules.rng import below

_SETTLING_STEPS = 60  # until the games are no longer all at the start of a round


@kernel
def _choose(first, end, masks, streams, actions):
    """For each game, any of the actions that its mask allows, with equal chances."""
    words, earlier = scratch(MASK_WORDS), scratch(MASK_WORDS)
    for game in range(first, end):
        allowed = 0
        for index in range(MASK_WORDS):
            words[index], earlier[index] = mask_word(masks[game], index), allowed
            allowed += count(words[index])
        choice, holder = below(streams[game:], allowed), 0
        for index in range(1, MASK_WORDS):
            holder += earlier[index] <= choice
        word = words[holder]
        for _ in range(earlier[holder], choice):
            word = without_lowest(word)
        actions[game] = WORD_BITS * holder + lowest(word)
    return 0


@entry
def _choose_all(crew, masks, streams, actions):
    in_parts(crew, len(actions), task_of(_choose, (masks, streams, actions)))


def pettingzoo() -> float:
    return pettingzoo_rate(casino_env.env())


def batch(games: int, reuse: bool, threads: int = 1) -> float:
    """Choosing the actions from the masks is timed too."""
    env = casino_env.BatchEnv(games, seed=0, threads=threads)
    step, streams, actions = env.reset(), np.arange(games), np.empty(games, np.int64)

    def play() -> int:
        nonlocal step
        _choose_all(crew_of(threads), step.action_mask, streams, actions)
        step = env.step(actions, out=step if reuse else None)
        return games

    for _ in range(_SETTLING_STEPS):
        play()
    return steps_per_second(play)


def batch_memory(games: int) -> float:
    """Kilobytes for each game, by the peak resident size, once every match is in a third round."""

    def peak_after(size: int) -> int:
        env = casino_env.BatchEnv(size, seed=0)
        step, streams, actions = env.reset(), np.arange(size), np.empty(size, np.int64)
        for _ in range(150):
            _choose_all(crew_of(1), step.action_mask, streams, actions)
            env.step(actions, out=step)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    bare = peak_after(1)
    return (peak_after(games) - bare) / games


def bare_writes(games: int) -> float:
    """The limit: filling the observation and mask bytes with zeros, and nothing else."""
    step = casino_env.BatchEnv(games, seed=0).reset()
    arrays = step.observation.view(np.uint8), step.action_mask

    def play() -> int:
        for array in arrays:
            array.fill(0)
        return games

    return steps_per_second(play)
