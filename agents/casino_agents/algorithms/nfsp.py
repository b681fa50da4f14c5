"""Neural fictitious self-play (Heinrich and Silver, 2016, arXiv 1603.01121).

In each episode a seat plays either a best response, epsilon-greedy by Q, or the average policy Π.
Q learns from the latest transitions of both (M_RL), and Π imitates a reservoir of all the best
responses' decisions (M_SL). Π is what approaches an equilibrium, so it is the run's network.
"""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from casino_agents.learning import (
    ActionValues,
    Algorithm,
    Count,
    Experience,
    LegalCategorical,
    Positive,
    ReplayBuffer,
    ReservoirBuffer,
    Share,
    Trainer,
    TransitionBuffer,
    to_cpu,
)


class NFSP(Algorithm):
    """Neural fictitious self-play: a best response, and an average policy that imitates it.

    Args:
        settings: The values of `NFSP.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of NFSP, each of which is a flag."""

        eta: Share = 0.25
        """The anticipatory parameter: the probability that a seat plays the best response."""
        epsilon: Share = 0.05
        """The probability that the best response explores with a random legal action."""
        learning_rate: Positive = 3e-3
        """Adam's step size for both networks at the start. It falls in a straight line to zero."""
        batch_size: Count = 512
        """Decisions in a minibatch. Each network learns from one for each step of a rollout."""
        replay_size: Count = 200_000
        """The capacity of M_RL."""
        reservoir_size: Count = 500_000
        """The capacity of M_SL."""
        target_every: Count = 1
        """Updates between copies of Q into the target network."""
        max_grad_norm: Positive = 10.0
        """Longer gradients are scaled down to this."""

    settings: Settings
    policy = "draw"  # it is evaluated as it samples, and not by its likeliest action

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.q_network = trainer.new_network()
        self.target_network = copy.deepcopy(self.q_network).eval()
        self.policy_optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.q_optimizer = torch.optim.Adam(self.q_network.parameters(), fused=True)
        self.transitions = TransitionBuffer()
        self.m_rl = ReplayBuffer(trainer, settings.replay_size)
        self.m_sl = ReservoirBuffer(trainer, settings.reservoir_size)
        seats = len(trainer.env), trainer.settings.players
        self.best_responding = trainer.rng.random(seats) < settings.eta

    def update(self) -> None:
        """Play a rollout, and take a gradient step on each network for each step of it."""
        settings, trainer = self.settings, self.trainer
        self.network.eval()
        self.q_network.eval()
        rollout = [self.act() for _ in range(trainer.settings.rollout)]
        self.m_rl.add(**self.transitions.add(rollout))
        self.network.train()
        self.q_network.train()
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        can_imitate = len(self.m_sl) > 0
        for _ in rollout:
            self.descend(self.q_optimizer, self.q_loss(), learning_rate)
            if can_imitate:
                self.descend(self.policy_optimizer, self.policy_loss(), learning_rate)
        if (trainer.updates + 1) % settings.target_every == 0:
            self.target_network.load_state_dict(self.q_network.state_dict())
        trainer.record(learning_rate=learning_rate)

    @torch.no_grad()
    def act(self) -> Experience:
        """Play one step in every game, and add the best responses' decisions to M_SL.

        Returns:
            The step that was played.
        """
        settings, env, rng = self.settings, self.trainer.env, self.trainer.rng
        responding = self.best_responding[np.arange(len(env)), env.seats]
        inputs = env.inputs()
        inputs, policy, q = to_cpu(inputs, self.network(inputs), self.q_network(inputs))
        average, _ = LegalCategorical(policy.logits, inputs).sample(env)
        best = ActionValues(q, inputs).epsilon_greedy(settings.epsilon, rng)
        step = env.step(np.where(responding, best, average))
        self.m_sl.add(views=step.views[responding], actions=step.actions[responding])
        ended = step.terminated | step.truncated
        self.best_responding[ended] = rng.random(self.best_responding[ended].shape) < settings.eta
        return step

    def q_loss(self) -> Tensor:
        """Compute the Q-learning loss on a minibatch sampled from M_RL.

        Returns:
            A scalar: the mean squared error of Q(s, a) from r + max Q'(s', a').
        """
        trainer, batch = self.trainer, self.m_rl.sample(self.settings.batch_size)
        inputs = trainer.env.inputs(batch["views"])
        next_inputs = trainer.env.inputs(batch["next_views"])
        with torch.no_grad():
            best = ActionValues(self.target_network(next_inputs), next_inputs).max()
            target = trainer.tensor(batch["rewards"]) + trainer.tensor(batch["discounts"]) * best
        loss = mse_loss(ActionValues(self.q_network(inputs), inputs).of(batch["actions"]), target)
        trainer.record(q_loss=loss)
        return loss

    def policy_loss(self) -> Tensor:
        """Compute the average policy's loss on a minibatch sampled from M_SL.

        Returns:
            A scalar: the mean of -log Π(a|s).
        """
        batch = self.m_sl.sample(self.settings.batch_size)
        inputs = self.trainer.env.inputs(batch["views"])
        policy = LegalCategorical(self.network(inputs).logits, inputs)
        loss = -policy.log_prob(batch["actions"]).mean()
        self.trainer.record(policy_loss=loss)
        return loss

    def descend(self, optimizer: torch.optim.Optimizer, loss: Tensor, learning_rate: float) -> None:
        """Take one gradient step, with the gradient clipped to `max_grad_norm`.

        Args:
            optimizer: The optimizer of the network that the loss is for.
            loss: A scalar.
            learning_rate: The step size.
        """
        self.trainer.gradient_step(
            optimizer, loss, learning_rate=learning_rate, max_grad_norm=self.settings.max_grad_norm
        )
