"""This project's environments under random play, with observation and mask."""

import resource

import numpy as np

import casino_env
from benchmarks.speed.timing import pettingzoo_rate, steps_per_second
from casino_env._jit import entry, kernel, scratch
from casino_env._jit.intrinsics import WORD_BITS
from casino_env._jit.threads import make_task, parallel_for, thread_pool
from casino_env.encoding.turn import MASK_WORDS, mask_word
from casino_env.rules.cards import count, lowest, without_lowest
from casino_env.rules.rng import below

_SETTLING_STEPS = 60  # until the games are no longer all at the start of a round


@kernel
def _choose(first, end, masks, streams, actions):
    """Sample an action for each game, uniformly among those that its mask allows."""
    words, earlier = scratch(MASK_WORDS), scratch(MASK_WORDS)
    for game in range(first, end):
        allowed = 0
        for index in range(MASK_WORDS):
            words[index], earlier[index] = mask_word(masks[game], index), allowed
            allowed += count(words[index])
        choice, word_index = below(streams[game:], allowed), 0
        for index in range(1, MASK_WORDS):
            word_index += earlier[index] <= choice
        word = words[word_index]
        for _ in range(earlier[word_index], choice):
            word = without_lowest(word)
        actions[game] = WORD_BITS * word_index + lowest(word)
    return 0


@entry
def _choose_all(pool, masks, streams, actions):
    parallel_for(pool, len(actions), make_task(_choose, (masks, streams, actions)))


def pettingzoo() -> float:
    """Return the steps a second of PettingZoo's usual loop."""
    return pettingzoo_rate(casino_env.env())


def batch(games: int, reuse: bool, threads: int = 1) -> float:
    """Return a `BatchEnv`'s steps a second, with the time to sample actions from the masks."""
    env = casino_env.BatchEnv(games, seed=0, threads=threads)
    step, streams, actions = env.reset(), np.arange(games), np.empty(games, np.int64)

    def play() -> int:
        nonlocal step
        _choose_all(thread_pool(threads), step.action_mask, streams, actions)
        step = env.step(actions, out=step if reuse else None)
        return games

    for _ in range(_SETTLING_STEPS):
        play()
    return steps_per_second(play)


def batch_memory(games: int) -> float:
    """Return the peak resident kilobytes for each game, once every match is in a third round."""

    def peak_after(size: int) -> int:
        env = casino_env.BatchEnv(size, seed=0)
        step, streams, actions = env.reset(), np.arange(size), np.empty(size, np.int64)
        for _ in range(150):
            _choose_all(thread_pool(1), step.action_mask, streams, actions)
            env.step(actions, out=step)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    bare = peak_after(1)
    return (peak_after(games) - bare) / games


def bare_writes(games: int) -> float:
    """Return the steps a second of only zeroing the observations and masks: an upper bound."""
    step = casino_env.BatchEnv(games, seed=0).reset()
    arrays = step.observation.view(np.uint8), step.action_mask

    def play() -> int:
        for array in arrays:
            array.fill(0)
        return games

    return steps_per_second(play)
