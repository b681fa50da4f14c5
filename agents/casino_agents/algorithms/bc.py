"""Behaviour cloning: supervised learning of the actions in a data set. It plays no games.

The loss is the cross-entropy of the action that was taken, over the legal actions. The value is
regressed on the round's margin beside it, so that the clone can guide a search or start a critic.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from casino_agents.learning import (
    Algorithm,
    Count,
    LegalCategorical,
    Muon,
    NonNegative,
    OfflineDataset,
    Positive,
    Share,
    Trainer,
)


class BC(Algorithm):
    """Behaviour cloning: a policy that is trained to take the actions of a data set.

    Args:
        settings: The values of `BC.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of BC, each of which is a flag."""

        data: str = ""
        """A file that casino dataset wrote. The run takes its rules and players from there."""
        learning_rate: Positive = 0.02
        """Muon's step size at the start. It falls in a straight line to zero."""
        weight_decay: NonNegative = 0.05
        """Each step shrinks the weights by this times the step size."""
        batch_size: Count = 512
        """The decisions in a minibatch."""
        value_weight: NonNegative = 0.002
        """The weight of the value's squared error, in points, beside the cross-entropy."""
        held_out: Share = 0.02
        """The share of the rounds that is never trained on, and gives the held-out metrics."""

    settings: Settings
    value_estimate = "state"
    learns_from_data = self_play_only = True

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.data = OfflineDataset(trainer, held_out=settings.held_out)
        self.optimizer = Muon(self.network.parameters(), weight_decay=settings.weight_decay)

    def update(self) -> None:
        """Learn from about `games` times `rollout` decisions, and measure some held-out ones."""
        settings, trainer = self.settings, self.trainer
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        decisions = trainer.settings.games * trainer.settings.rollout
        self.network.train()
        for _ in range(math.ceil(decisions / settings.batch_size)):
            metrics = self.measure(self.data.sample(settings.batch_size))
            loss = metrics["policy_loss"] + settings.value_weight * metrics["value_loss"]
            trainer.gradient_step(self.optimizer, loss, learning_rate=learning_rate)
            trainer.record(**metrics)
        self.network.eval()
        if self.data.held_out_rows:
            with torch.no_grad():
                metrics = self.measure(self.data.sample_held_out(2 * settings.batch_size))
            trainer.record(**{f"held_out_{name}": value for name, value in metrics.items()})
        trainer.record(epochs=self.data.epochs, learning_rate=learning_rate)

    def measure(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        """Compare the network with a minibatch.

        Args:
            batch: What `OfflineDataset.sample` returned.

        Returns:
            Three means: `policy_loss`, `value_loss`, and as `accuracy` the share of the decisions
            in which the action that was taken is the network's likeliest, with ties shared.
        """
        inputs = self.trainer.env.inputs(batch["views"])
        output = self.network(inputs)
        policy = LegalCategorical(output.logits, inputs)
        log_probs = policy.log_prob(batch["actions"])
        highest = inputs.max_by_game(policy.log_probs)
        ties = inputs.sum_by_game((policy.log_probs == highest[inputs.games]).float())
        return {
            "policy_loss": -log_probs.mean(),
            "value_loss": mse_loss(output.values, self.trainer.tensor(batch["returns"])),
            "accuracy": ((log_probs == highest) / ties).mean(),
        }
