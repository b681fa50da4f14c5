"""Regularised Nash dynamics, the method of DeepNash (Perolat et al., 2022, arXiv 2206.15378).

Each side pays eta log(π / π_reg) for its own actions, and the other sides are paid that. In this
regularised game, replicator dynamics converge and don't cycle. Their fixed point becomes the next
π_reg, and those points approach a Nash equilibrium. Values are learned by V-trace, and the logits
follow neural replicator dynamics (NeuRD).

The run's network is the target network, a moving average of the learner. Unlike DeepNash's, its
probabilities are not rounded after training.
"""

import copy

import numpy as np
import torch
from torch import Tensor

from casino_agents.learning import (
    Algorithm,
    Count,
    Experience,
    Inputs,
    LegalCategorical,
    Memory,
    NonNegative,
    Positive,
    Share,
    Trainer,
    vtrace_on_device,
)


class RNaD(Algorithm):
    """R-NaD: replicator dynamics in a game that is regularised towards an earlier policy.

    Args:
        settings: The values of `RNaD.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings:
        """The settings of R-NaD, each of which is a flag."""

        eta: NonNegative = 1.0
        """The weight of the regularisation, in the reward's units."""
        iterations: Count = 8
        """How many regularisation policies the run has, each for an equal share of its length."""
        learning_rate: Positive = 5e-3
        """Adam's step size at the start. It falls in a straight line to zero."""
        minibatches: Count = 32
        """Gradient steps in an update. Each learns from the whole rollout of some of the games."""
        target_rate: Share = 0.02
        """How far the target network moves towards the learner at each gradient step."""
        trace_lambda: Share = 0.8
        """The lambda of V-trace from one of a seat's turns to its next."""
        beta: Positive = 4.0
        """NeuRD pushes no logit further than this from the mean of its position's logits."""
        max_advantage: Positive = 100.0
        """NeuRD's advantages, which are importance-weighted, are clipped to this size."""
        value_weight: NonNegative = 0.2
        """The weight of the value loss."""
        max_grad_norm: Positive = 10.0
        """Longer gradients are scaled down to this."""

    settings: Settings
    policy = "draw"  # it is evaluated as it samples, and not by its likeliest action
    trains_recurrent = True

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        self.learner = copy.deepcopy(self.network)
        self.regulariser = copy.deepcopy(self.network.eval())
        self.previous_regulariser = copy.deepcopy(self.regulariser)
        self.optimizer = torch.optim.Adam(self.learner.parameters(), fused=True)
        self.iteration = 0
        players = trainer.settings.players
        sides = trainer.settings.game_rules().sides(players)
        side_of = np.arange(players) % sides
        # [mover, seat]: each seat's share of what the mover pays. The game stays zero-sum.
        self.shares = np.where(side_of[:, None] == side_of, -1, 1 / (sides - 1))

    def update(self) -> None:
        """Play a rollout, and take a gradient step on each of its minibatches."""
        settings, trainer = self.settings, self.trainer
        iteration, elapsed = divmod(trainer.progress * settings.iterations, 1)
        if iteration > self.iteration:
            self.iteration = int(iteration)
            self.previous_regulariser.load_state_dict(self.regulariser.state_dict())
            self.regulariser.load_state_dict(self.network.state_dict())
        alpha = min(1, 2 * elapsed)  # the new regulariser takes over within half an iteration

        self.learner.eval()
        memory = Memory(trainer.env)
        rollout, log_probs = self.play(memory)
        self.learner.train()
        learning_rate = settings.learning_rate * (1 - trainer.progress)
        order = trainer.rng.permutation(len(trainer.env))
        for games in np.array_split(order, min(settings.minibatches, len(order))):
            steps = [step.of_games(games) for step in rollout]
            old_log_probs = log_probs[:, trainer.tensor(games)].flatten()
            trainer.gradient_step(
                self.optimizer,
                self.loss(memory.inputs(rollout, games), steps, old_log_probs, alpha),
                learning_rate=learning_rate,
                max_grad_norm=settings.max_grad_norm,
            )
            self.network.blend(self.learner, kept=1 - settings.target_rate)
        trainer.record(learning_rate=learning_rate)

    @torch.no_grad()
    def play(self, memory: Memory) -> tuple[list[Experience], Tensor]:
        """Play a rollout by the learner's policy, which is μ for this update.

        Args:
            memory: It gives the inputs, and carries the state of a recurrent network.

        Returns:
            The steps, and the log-probabilities of their actions as [steps, games].
        """
        env = self.trainer.env
        rollout, log_probs = [], []
        for _ in range(self.trainer.settings.rollout):
            inputs = memory.inputs()
            actions, of_actions = LegalCategorical(self.learner(inputs).logits, inputs).sample(env)
            rollout.append(env.step(actions))
            log_probs.append(of_actions)
        return rollout, torch.stack(log_probs)

    def loss(
        self, inputs: Inputs, steps: list[Experience], old_log_probs: Tensor, alpha: float
    ) -> Tensor:
        """Compute the loss of a minibatch, and record its metrics.

        Args:
            inputs: The positions of the minibatch's games, step by step.
            steps: The rollout of those games.
            old_log_probs: log μ(a|s) of their actions, step by step, as [decisions].
            alpha: The weight of the latest regulariser against the previous one, from 0 to 1.

        Returns:
            A scalar: NeuRD's loss, plus the weighted value loss.
        """
        settings, trainer = self.settings, self.trainer
        actions = np.concatenate([step.actions for step in steps])
        output = self.learner(inputs)
        with torch.no_grad():
            policy = LegalCategorical(output.logits, inputs)
            penalties = settings.eta * (policy.log_probs - self.log_pi_reg(inputs, alpha))
            ratios = (policy.log_prob(actions) - old_log_probs).exp()
            targets, advantages, known = self.vtrace(
                steps, policy.expectation(penalties), self.network(inputs).values, ratios
            )
            # Each action's value, less the position's: only the one that was taken has a sample.
            is_taken = inputs.ids == trainer.tensor(actions)[inputs.games]
            q = is_taken * (advantages / old_log_probs.exp())[inputs.games] - penalties
            forces = q - policy.expectation(q)[inputs.games]
            forces = forces.clamp(-settings.max_advantage, settings.max_advantage)

        # NeuRD moves each logit by its action's advantage, however unlikely that action is.
        means = inputs.sum_by_game(output.logits) / inputs.sum_by_game(torch.ones_like(forces))
        logits = output.logits - means[inputs.games]
        has_room = logits * forces.sign() < settings.beta
        weights = known / known.sum().clamp(min=1)
        policy_loss: Tensor = -weights @ inputs.sum_by_game(logits * forces * has_room)
        value_loss: Tensor = weights @ (output.values - targets).square() / 2
        trainer.record(value_loss=value_loss, entropy=policy.entropy().mean())
        return policy_loss + settings.value_weight * value_loss

    def log_pi_reg(self, inputs: Inputs, alpha: float) -> Tensor:
        """Compute log π_reg, which passes smoothly from the previous regulariser to the latest.

        Args:
            inputs: The positions.
            alpha: The weight of the latest, from 0 to 1.

        Returns:
            A number for each legal action, [legal].
        """
        latest = LegalCategorical(self.regulariser(inputs).logits, inputs).log_probs
        if alpha == 1:
            return latest
        previous = LegalCategorical(self.previous_regulariser(inputs).logits, inputs).log_probs
        return previous.lerp(latest, alpha)

    def vtrace(
        self, steps: list[Experience], penalties: Tensor, values: Tensor, ratios: Tensor
    ) -> tuple[Tensor, ...]:
        """Run V-trace on the rewards of the regularised game, and record the mean penalty.

        Args:
            steps: The rollout of some games.
            penalties: [decisions], what each mover pays: eta KL(π ‖ π_reg).
            values: [decisions], from the target network.
            ratios: [decisions], π(a|s) / μ(a|s).

        Returns:
            The value targets, the advantages and which are known, each [decisions].
        """
        trainer = self.trainer
        penalties, values, ratios = torch.stack([penalties, values, ratios]).view(3, len(steps), -1)
        shares = trainer.tensor(self.shares[np.stack([step.seats for step in steps])])
        rewards = trainer.tensor(np.stack([step.rewards for step in steps]))
        regularised = rewards + penalties[:, :, None] * shares
        found = vtrace_on_device(
            steps, regularised, values, ratios, trace_lambda=self.settings.trace_lambda
        )
        trainer.record(penalty=penalties.mean())
        return tuple(numbers.flatten() for numbers in found)
