"""SB3's MaskablePPO, with the network and the settings of our example, on a budget of seconds."""

import sys
from time import perf_counter

import torch
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.speed.sources import HERE

sys.path.insert(0, str(HERE / "examples"))
from maskable_ppo import LEARNING_RATE, as_agent, new_model

OPPONENT = "heuristic"
"""It has no self-play, so it gets the strongest opponent that takes little of its time."""


class Clock(BaseCallback):
    """Reads the time between updates, as our own runs do, and ends training when it is up."""

    def __init__(self, budget: float) -> None:
        super().__init__()
        self.budget, self.seconds = budget, 0.0

    def learning_rate(self, _steps_left: float) -> float:
        return LEARNING_RATE * (1 - self.seconds / self.budget)

    def _on_training_start(self) -> None:
        self.start = perf_counter()

    def _on_rollout_start(self) -> None:
        self.seconds = perf_counter() - self.start

    def _on_step(self) -> bool:
        return self.seconds < self.budget


def trained(budget: float, seed: int, opponent: str = OPPONENT):
    """Return the agent that so many seconds give, and the seconds that it really took."""
    torch.set_num_threads(1)
    clock = Clock(budget)
    model = new_model(seed, opponent, clock.learning_rate).learn(sys.maxsize, clock)
    return as_agent(model), clock.seconds
