"""Proximal policy optimisation (Schulman et al., 2017, arXiv 1707.06347).

Each update plays a rollout, estimates advantages along each seat's own decisions, and takes
gradient steps on the clipped surrogate objective. One step of all the games is a minibatch.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.learning import (
    Algorithm,
    Between,
    CentralisedCritic,
    Inputs,
    LegalCategorical,
    NetworkOutput,
    NonNegative,
    Positive,
    Share,
    Trainer,
    advantages_by_seat,
)


@dataclass
class Minibatch:
    """A row for each game."""

    inputs: Inputs
    extras: dict[str, Tensor]
    """What `PPO.observe` gave."""
    old_policy: LegalCategorical
    actions: np.ndarray[Any, Any]
    old_log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor
    """Zero where the outcome is unknown. In an average minibatch they add up to one."""

    def mean(self, numbers: Tensor) -> Tensor:
        """Over the decisions whose outcome is known."""
        return self.weights @ numbers


class PPO(Algorithm):
    class Settings:
        epochs: Annotated[int, Between(1, 1000)] = 1
        """Passes over each rollout."""
        learning_rate: Positive = 5e-3
        """Adam's step size at the start. It falls in a straight line to zero."""
        gamma: Share = 1.0
        """The discount from one of a seat's turns to its next."""
        gae_lambda: Share = 0.8
        """The lambda of GAE from one of a seat's turns to its next."""
        clip: Positive = 0.2
        """PPO's epsilon."""
        entropy: NonNegative = 0.05
        """The weight of the entropy bonus at the start."""
        final_entropy: NonNegative | None = 0.01
        """The weight of the entropy bonus at the end. With None it stays as it began."""
        value_weight: NonNegative = 0.1
        """The weight of the value loss."""
        max_grad_norm: Positive = 1.0
        """Longer gradients are scaled down to this."""
        critic_sees_hands: bool = False
        """Estimate advantages with a second critic that also sees the hidden hands."""

    settings: Settings
    policy = "draw"
    value_estimate: Literal["state"] | None = "state"

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        if settings.gamma < 1:
            self.value_estimate = None
        self.critic = CentralisedCritic(self.network) if settings.critic_sees_hands else None
        self.optimizer = torch.optim.Adam(self.modules().parameters(), eps=1e-5, fused=True)

    def modules(self) -> nn.Module:
        """All that the optimizer trains."""
        return nn.ModuleList([self.network, *([self.critic] if self.critic else [])])

    def update(self) -> None:
        settings, trainer = self.settings, self.trainer
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        self.modules().eval()
        minibatches, explained_variance = self.play()
        self.modules().train()
        for _ in range(settings.epochs):
            for step in trainer.rng.permutation(len(minibatches)):
                batch = minibatches[step]
                trainer.gradient_step(
                    self.optimizer,
                    self.loss(self.network(batch.inputs), batch),
                    learning_rate=learning_rate,
                    max_grad_norm=settings.max_grad_norm,
                )
        trainer.record(explained_variance=explained_variance, learning_rate=learning_rate)

    def observe(self) -> dict[str, Tensor]:
        """What else the loss needs to know of the games as they stand."""
        return {"full_state": self.critic.full_state(self.trainer.env)} if self.critic else {}

    @torch.no_grad()
    def play(self) -> tuple[list[Minibatch], float]:
        """A rollout as minibatches, and the share of the returns' variance that values explain."""
        settings, trainer, env = self.settings, self.trainer, self.trainer.env
        decisions, rollout, values = [], [], []
        for _ in range(trainer.settings.rollout):
            inputs, extras = env.inputs(), self.observe()
            output = self.network(inputs)
            policy = LegalCategorical(output.logits, inputs)
            actions, log_probs = policy.sample(env)
            decisions.append((inputs, extras, policy, actions, log_probs))
            values.append(self.critic(extras["full_state"]) if self.critic else output.values)
            rollout.append(env.step(actions))

        old_values = torch.stack(values).cpu().numpy()
        advantages, known = advantages_by_seat(
            rollout, old_values, settings.gamma, settings.gae_lambda
        )
        returns = old_values + advantages
        mean, variance = self.moments(advantages[known])
        normalised = (advantages - mean) / (np.sqrt(variance) + 1e-8)
        # The last steps have few known outcomes, and must not be scaled up to make up for that.
        weights = known / trainer.mean(known.sum(axis=1))
        targets = zip(*map(trainer.tensor, (normalised, returns, weights)), strict=True)
        minibatches = [Minibatch(*one, *rows) for one, rows in zip(decisions, targets, strict=True)]
        return minibatches, 1 - variance / (self.moments(returns[known])[1] + 1e-8)

    def moments(self, numbers: np.ndarray[Any, Any]) -> tuple[float, float]:
        """The mean and the variance."""
        mean = self.trainer.mean(numbers)
        return mean, self.trainer.mean(np.square(numbers - mean))

    def loss(self, output: NetworkOutput, batch: Minibatch) -> Tensor:
        settings, trainer = self.settings, self.trainer
        policy = LegalCategorical(output.logits, batch.inputs)
        log_ratio = policy.log_prob(batch.actions) - batch.old_log_probs
        # Past e**20 the ratio is far beyond the clip anyway, and soon after it overflows.
        ratio = log_ratio.clamp(max=20).exp()
        policy_loss = self.policy_loss(ratio, policy, batch)
        value_loss = self.value_loss(output.values, batch)
        entropy = batch.mean(policy.entropy())
        with torch.no_grad():
            trainer.record(
                policy_loss=policy_loss,
                value_loss=value_loss,
                entropy=entropy,
                approx_kl=batch.mean(ratio - 1 - log_ratio),
                clip_fraction=batch.mean(((ratio - 1).abs() > settings.clip).float()),
            )
        if self.critic:
            value_loss = value_loss + self.value_loss(
                self.critic(batch.extras["full_state"]), batch
            )
        return policy_loss + settings.value_weight * value_loss - self.entropy_weight() * entropy

    def entropy_weight(self) -> float:
        first, last = self.settings.entropy, self.settings.final_entropy
        return first if last is None else first + self.trainer.progress * (last - first)

    def policy_loss(self, ratio: Tensor, policy: LegalCategorical, batch: Minibatch) -> Tensor:
        """The clipped surrogate, negated. `ratio` is π(a|s) / π_old(a|s)."""
        clipped = ratio.clamp(1 - self.settings.clip, 1 + self.settings.clip)
        return -batch.mean(torch.minimum(ratio * batch.advantages, clipped * batch.advantages))

    def value_loss(self, values: Tensor, batch: Minibatch) -> Tensor:
        return batch.mean((values - batch.returns).square()) / 2
