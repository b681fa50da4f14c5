"""Proximal policy optimisation (Schulman et al., 2017, arXiv 1707.06347).

Each update plays a rollout, estimates advantages along each seat's own decisions, and takes
gradient steps on the clipped surrogate objective. One step of all the games is a minibatch. For a
recurrent network, which learns through time, it is instead all the steps of some of the games.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from casino_agents.learning import (
    Algorithm,
    Between,
    CentralisedCritic,
    Experience,
    Inputs,
    LegalCategorical,
    Memory,
    NetworkOutput,
    NonNegative,
    Positive,
    Share,
    Trainer,
    advantages_by_seat,
)


@dataclass
class Minibatch:
    """Some decisions of a rollout as PPO learns from them. The shapes call their number `games`.

    Args:
        inputs: The positions.
        extras: What `PPO.observe` gave for them.
        old_policy: The policy that played the rollout.
        actions: [games], the action ids that it sampled.
        old_log_probs: [games], the log-probabilities that it gave those actions.
        advantages: [games], normalised over the rollout.
        returns: [games], the targets for the value.
        weights: [games], zero where the outcome is unknown. On average they add up to one.
    """

    inputs: Inputs
    extras: dict[str, Tensor]
    old_policy: LegalCategorical
    actions: NDArray[np.int64]
    old_log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor

    def mean(self, numbers: Tensor) -> Tensor:
        """Average over the decisions whose outcome is known.

        Args:
            numbers: [games].

        Returns:
            A scalar.
        """
        return self.weights @ numbers


class PPO(Algorithm):
    """Proximal policy optimisation, whose methods a subclass can replace one at a time.

    Args:
        settings: The values of `PPO.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of PPO, each of which is a flag."""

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
    policy = "draw"  # it is evaluated as it samples, and not by its likeliest action
    value_estimate: Literal["state"] | None = "state"
    trains_recurrent = True

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        if settings.gamma < 1:
            self.value_estimate = None
        self.critic = CentralisedCritic(self.network) if settings.critic_sees_hands else None
        self.optimizer = torch.optim.Adam(self.modules().parameters(), eps=1e-5, fused=True)

    def modules(self) -> nn.Module:
        """Gather all that the optimizer trains.

        Returns:
            One module that holds the network and any second critic.
        """
        return nn.ModuleList([self.network, self.critic] if self.critic else [self.network])

    def update(self) -> None:
        """Play a rollout, and take a gradient step on each of its minibatches in each epoch."""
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
        """Note what else the loss needs to know of the games as they stand.

        Returns:
            Tensors by name, each [games, ...], which come back in `Minibatch.extras`.
        """
        return {"full_state": self.critic.full_state(self.trainer.env)} if self.critic else {}

    @torch.no_grad()
    def play(self) -> tuple[list[Minibatch], float]:
        """Play a rollout, and estimate its advantages.

        Returns:
            The minibatches, and the share of the returns' variance that the values explain.
        """
        settings, trainer, env = self.settings, self.trainer, self.trainer.env
        memory, decisions, rollout, values = Memory(env), [], [], []
        for _ in range(trainer.settings.rollout):
            inputs, extras = memory.inputs(), self.observe()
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
        targets = [trainer.tensor(array) for array in (normalised, returns, weights)]
        minibatches = [
            Minibatch(*decision, *step_targets)
            for decision, *step_targets in zip(decisions, *targets, strict=True)
        ]
        if self.network.is_recurrent:
            minibatches = self.regroup_by_game(minibatches, rollout, memory)
        _, returns_variance = self.moments(returns[known])
        return minibatches, 1 - variance / (returns_variance + 1e-8)

    def regroup_by_game(
        self, steps: list[Minibatch], rollout: list[Experience], memory: Memory
    ) -> list[Minibatch]:
        """Cut a rollout into minibatches that have all the steps of some games each.

        Args:
            steps: A minibatch for each step.
            rollout: What came of those steps.
            memory: The one that they were played with.

        Returns:
            As many minibatches as there are steps, or one for each game if those are fewer.
        """
        trainer = self.trainer
        extras = {
            name: torch.stack([one.extras[name] for one in steps]) for name in steps[0].extras
        }
        logits = torch.stack([one.inputs.padded(one.old_policy.logits) for one in steps])
        actions = np.stack([one.actions for one in steps])
        numbers = torch.stack(
            [
                torch.stack([one.old_log_probs, one.advantages, one.returns, one.weights])
                for one in steps
            ],
            dim=1,
        )
        order, minibatches = trainer.rng.permutation(len(trainer.env)), []
        count = min(len(steps), len(order))
        for games in np.array_split(order, count):
            inputs, index = memory.inputs(rollout, games), trainer.tensor(games)
            old_log_probs, advantages, returns, weights = numbers[:, :, index].flatten(1)
            batch = Minibatch(
                inputs,
                {name: extra[:, index].flatten(0, 1) for name, extra in extras.items()},
                LegalCategorical(inputs.unpadded(logits[:, index].flatten(0, 1)), inputs),
                actions[:, games].flatten(),
                old_log_probs,
                advantages,
                returns,
                weights * count / len(steps),
            )
            minibatches.append(batch)
        return minibatches

    def moments(self, numbers: NDArray[np.float32]) -> tuple[float, float]:
        """Compute the mean and the variance of numbers, over all the run's workers.

        Args:
            numbers: This worker's numbers.

        Returns:
            The mean and the variance.
        """
        mean = self.trainer.mean(numbers)
        return mean, self.trainer.mean(np.square(numbers - mean))

    def loss(self, output: NetworkOutput, batch: Minibatch) -> Tensor:
        """Compute the whole loss of a minibatch, and record its metrics.

        Args:
            output: What the network now gives for `batch.inputs`.
            batch: The minibatch.

        Returns:
            A scalar: the policy loss, plus the weighted value loss, less the entropy bonus.
        """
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
            critic_values = self.critic(batch.extras["full_state"])
            value_loss = value_loss + self.value_loss(critic_values, batch)
        return policy_loss + settings.value_weight * value_loss - self.entropy_weight() * entropy

    def entropy_weight(self) -> float:
        """Anneal the weight of the entropy bonus from `entropy` to `final_entropy`.

        Returns:
            The weight in this update.
        """
        first, last = self.settings.entropy, self.settings.final_entropy
        return first if last is None else first + self.trainer.progress * (last - first)

    def policy_loss(self, ratio: Tensor, policy: LegalCategorical, batch: Minibatch) -> Tensor:
        """Compute the policy's term of the loss: the clipped surrogate, negated.

        Args:
            ratio: [games], π(a|s) / π_old(a|s) for the actions that were played.
            policy: The network's present policy, π.
            batch: The minibatch.

        Returns:
            A scalar.
        """
        clipped = ratio.clamp(1 - self.settings.clip, 1 + self.settings.clip)
        return -batch.mean(torch.minimum(ratio * batch.advantages, clipped * batch.advantages))

    def value_loss(self, values: Tensor, batch: Minibatch) -> Tensor:
        """Compute the value's term of the loss, before its weight: half the squared error.

        Args:
            values: [games], the present estimates of `batch.returns`.
            batch: The minibatch.

        Returns:
            A scalar.
        """
        return batch.mean((values - batch.returns).square()) / 2
