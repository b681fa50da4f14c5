"""Magnetic mirror descent (Sokota et al., 2023, arXiv 2206.05825).

Each update maximises  E[A] - alpha KL(π ‖ magnet) - KL(π ‖ π_old) / eta.  With a uniform magnet
the second term is an entropy bonus, so this is PPO with a bonus that stays and one more penalty,
as in Rudolph et al. (2025, arXiv 2502.08938).

A fixed magnet leaves a dilemma: under a weak pull the policy cycles, and under a strong one it ends
far from a Nash equilibrium. So by default the pull is strong, and the magnet trails the policy.
"""

import copy
import math

import torch
from torch import Tensor

from casino_agents.algorithms import PPO, Minibatch
from casino_agents.learning import LegalCategorical, NonNegative, Share, Trainer


class MMD(PPO):
    """Magnetic mirror descent: PPO with a pull towards a magnet, and a reverse KL penalty.

    Args:
        settings: The values of `MMD.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings(PPO.Settings):
        """The settings of MMD, each of which is a flag."""

        gae_lambda: Share = 0.9
        """The lambda of GAE from one of a seat's turns to its next."""
        entropy: NonNegative = 0.6
        """alpha, the pull of the magnet."""
        final_entropy: NonNegative | None = None
        """alpha at the end, if it is to be annealed."""
        kl_weight: NonNegative = 0.05
        """1 / eta, the pull of the policy that played the rollout."""
        magnet_speed: NonNegative = 8.0
        """The magnet's weights are a moving average of the network's, over about 1 / magnet_speed
        of the run. With 0, the magnet is the uniform policy throughout."""

    settings: Settings

    def __init__(self, settings: Settings, trainer: Trainer) -> None:
        super().__init__(settings, trainer)
        if settings.magnet_speed:
            self.magnet = copy.deepcopy(self.network).eval()
            self.magnet_progress = 0.0

    def update(self) -> None:
        """Move the magnet by the share of the run that has passed, and update as PPO does."""
        if self.settings.magnet_speed:
            passed = self.trainer.progress - self.magnet_progress
            self.magnet.blend(self.network, kept=math.exp(-self.settings.magnet_speed * passed))
            self.magnet_progress = self.trainer.progress
        super().update()

    def policy_loss(self, ratio: Tensor, policy: LegalCategorical, batch: Minibatch) -> Tensor:
        """Add the weighted reverse KL, KL(π ‖ π_old), and the magnet's term to PPO's policy loss.

        Args:
            ratio: [games], π(a|s) / π_old(a|s) for the actions that were played.
            policy: The network's present policy, π.
            batch: The minibatch.

        Returns:
            A scalar.
        """
        reverse_kl = batch.mean(policy.kl(batch.old_policy))
        self.trainer.record(reverse_kl=reverse_kl)
        loss = super().policy_loss(ratio, policy, batch) + self.settings.kl_weight * reverse_kl
        if not self.settings.magnet_speed:
            return loss
        with torch.no_grad():
            magnet = LegalCategorical(self.magnet(batch.inputs).logits, batch.inputs).log_probs
        # With PPO's entropy bonus, this cross-entropy makes alpha KL(π ‖ magnet).
        return loss - self.entropy_weight() * batch.mean(policy.expectation(magnet))
