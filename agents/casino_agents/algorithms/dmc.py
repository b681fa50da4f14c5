"""Deep Monte Carlo, as in DouZero (Zha et al., 2021, arXiv 2106.06135).

Play epsilon-greedily by Q(s, a), wait for each episode to end, and regress Q on the return that
followed. Nothing bootstraps, and each decision is learned from once.
"""

import math

import numpy as np
import torch
from torch.nn.functional import mse_loss

from casino_agents.learning import (
    ActionValues,
    Algorithm,
    Count,
    EpisodeBuffer,
    Experience,
    Positive,
    Share,
    Trainer,
)


class DMC(Algorithm):
    """Deep Monte Carlo: action values, regressed on the returns of whole episodes.

    Args:
        settings: The values of `DMC.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of DMC, each of which is a flag."""

        learning_rate: Positive = 3e-3
        """Adam's step size at the start. It falls in a straight line to zero."""
        epsilon: Share = 0.05
        """The probability of exploring with a random legal action."""
        batch_size: Count = 512
        """The most decisions in a minibatch."""
        max_grad_norm: Positive = 10.0
        """Longer gradients are scaled down to this."""

    settings: Settings
    policy = "greedy"
    value_estimate = "best_action"

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.episodes = EpisodeBuffer()

    def update(self) -> None:
        """Play a rollout, and learn once from each decision whose episode ended in it."""
        settings, trainer = self.settings, self.trainer
        self.network.eval()
        finished = self.episodes.add([self.act() for _ in range(trainer.settings.rollout)])
        self.network.train()
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        order = trainer.rng.permutation(len(finished["returns"]))
        # By the mean, so that all workers take equally many gradient steps. Some may have no rows.
        minibatches = math.ceil(trainer.mean(len(order)) / settings.batch_size)
        for rows in np.array_split(order, minibatches) if minibatches else ():
            inputs = trainer.env.inputs(finished["views"][rows])
            q = ActionValues(self.network(inputs), inputs).of(finished["actions"][rows])
            returns = trainer.tensor(finished["returns"][rows])
            loss = mse_loss(q, returns, reduction="mean" if len(rows) else "sum")
            trainer.gradient_step(
                self.optimizer,
                loss,
                learning_rate=learning_rate,
                max_grad_norm=settings.max_grad_norm,
            )
            trainer.record(q_loss=loss)
        trainer.record(learning_rate=learning_rate)

    @torch.no_grad()
    def act(self) -> Experience:
        """Play one epsilon-greedy step in every game.

        Returns:
            The step that was played.
        """
        inputs = self.trainer.env.inputs()
        q = ActionValues(self.network(inputs), inputs)
        return self.trainer.env.step(q.epsilon_greedy(self.settings.epsilon, self.trainer.rng))
