"""Supervised learning of a belief: which cards the other seat holds, when a given agent plays it.

The agent plays itself. At each decision the network gets the mover's view, and its loss is the
binary cross-entropy of the other hand, summed over the cards. The exact marginals minimise that.
"""

import math

import numpy as np
from torch.nn.functional import binary_cross_entropy_with_logits

from casino_agents.learning import AgentGames, Algorithm, Count, Muon, Positive, Trainer


class Belief(Algorithm):
    """Trains a belief network, which predicts an agent's hand from its moves and is no player.

    Args:
        settings: The values of `Belief.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of Belief, each of which is a flag."""

        agent: str = "pretrained"
        """Any agent's name. It plays both seats, and the network learns to predict its hands."""
        learning_rate: Positive = 0.015
        """Muon's step size at the start. It falls in a straight line to zero."""
        batch_size: Count = 512
        """The most decisions in a minibatch."""
        epochs: Count = 1
        """How often each decision is learned from. Raise it for an agent that is slow to move."""

    settings: Settings
    learns_belief = True
    transient = ("games",)

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.games = AgentGames(trainer, settings.agent)
        self.optimizer = Muon(self.network.parameters())

    def update(self) -> None:
        """Let the agent play an episode in each game, and learn from its decisions."""
        settings, trainer = self.settings, self.trainer
        views, held = self.games.play()
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        # By the mean, so that all workers take equally many gradient steps.
        minibatches = math.ceil(trainer.mean(len(views)) / settings.batch_size)
        for _ in range(settings.epochs):
            for rows in np.array_split(trainer.rng.permutation(len(views)), minibatches):
                log_odds = self.network(trainer.env.inputs(views[rows])).logits
                targets = trainer.tensor(held[rows]).float()
                nats = binary_cross_entropy_with_logits(log_odds, targets, reduction="sum")
                bits = nats / (max(1, len(rows)) * math.log(2))
                trainer.gradient_step(self.optimizer, bits, learning_rate=learning_rate)
                trainer.record(loss=bits)
        trainer.record(learning_rate=learning_rate)
