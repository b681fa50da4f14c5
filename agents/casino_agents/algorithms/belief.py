"""Supervised learning of a belief: which cards the other seat holds, when a given agent plays it.

The agent plays itself. At each decision the network gets the mover's view, and its loss is the
binary cross-entropy of the other hand, summed over the cards. The exact marginals minimise that.
"""

import math

from torch.nn.functional import binary_cross_entropy_with_logits

from casino_agents.learning import (
    AgentGames,
    Algorithm,
    Count,
    Muon,
    Positive,
    ReplayBuffer,
    Trainer,
)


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
        learning_rate: Positive = 0.02
        """Muon's step size at the start. It falls in a straight line to zero."""
        batch_size: Count = 512
        """Decisions in a minibatch."""
        reuse: Positive = 2.0
        """How often a decision is learned from, on average. Raise it for a slow agent."""
        buffer_size: Count = 100_000
        """The latest decisions that are kept to learn from."""

    settings: Settings
    learns_belief = True
    learns_best_response = False
    transient = ("games",)

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.games = AgentGames(trainer, settings.agent)
        self.replay = ReplayBuffer(trainer, settings.buffer_size)
        self.optimizer = Muon(self.network.parameters())

    def update(self) -> None:
        """Let the agent play an episode in each game, and learn from the latest decisions."""
        settings, trainer = self.settings, self.trainer
        views, held = self.games.play()
        self.replay.add(views=views, held=held)
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        # By the mean, so that all workers take equally many gradient steps.
        for _ in range(math.ceil(settings.reuse * trainer.mean(len(views)) / settings.batch_size)):
            batch = self.replay.sample(settings.batch_size)
            log_odds = self.network(trainer.env.inputs(batch["views"])).logits
            targets = trainer.tensor(batch["held"]).float()
            nats = binary_cross_entropy_with_logits(log_odds, targets, reduction="sum")
            bits = nats / (settings.batch_size * math.log(2))
            trainer.gradient_step(self.optimizer, bits, learning_rate=learning_rate)
            trainer.record(loss=bits)
        trainer.record(learning_rate=learning_rate)
