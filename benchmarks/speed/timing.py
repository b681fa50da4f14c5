"""The one way in which every loop here is timed."""

import random
import time
from collections.abc import Callable

SPELLS, SPELL_SECONDS = 5, 0.2


def steps_per_second(play: Callable[[], int]) -> float:
    """The best of several spells, since noise only ever slows a loop. `play` returns its steps."""
    play()
    rates = []
    for _ in range(SPELLS):
        steps, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < SPELL_SECONDS:
            steps += play()
        rates.append(steps / seconds)
    return max(rates)


def pettingzoo_rate(env) -> float:
    """PettingZoo's usual loop under random play. The closing `None` steps are not counted."""
    generator = random.Random(0)
    env.reset(seed=0)

    def episode() -> int:
        env.reset()
        steps = 0
        for _agent in env.agent_iter():
            observation, _reward, terminated, truncated, _info = env.last()
            if terminated or truncated:
                env.step(None)
            else:
                env.step(generator.choice(observation["action_mask"].nonzero()[0]))
                steps += 1
        return steps

    return steps_per_second(episode)
