"""Magnetic mirror descent (Sokota et al., 2023, arXiv 2206.05825).

Each update maximises  E[A] - alpha KL(π ‖ magnet) - KL(π ‖ π_old) / eta.  With a uniform magnet
the second term is an entropy bonus, so this is PPO with a bonus that stays and one more penalty,
as in Rudolph et al. (2025, arXiv 2502.08938).
"""

from torch import Tensor

from casino_agents.algorithms import PPO, Minibatch
from casino_agents.learning import LegalCategorical, NonNegative


class MMD(PPO):
    """Magnetic mirror descent: PPO with a lasting entropy bonus and a reverse KL penalty.

    Args:
        settings: The values of `MMD.Settings`.
        trainer: The run that the algorithm is part of.
    """

    class Settings(PPO.Settings):
        """The settings of MMD, each of which is a flag."""

        entropy: NonNegative = 0.05
        """alpha, the pull of the uniform magnet."""
        final_entropy: NonNegative | None = None
        """alpha at the end, if it is to be annealed."""
        kl_weight: NonNegative = 0.05
        """1 / eta, the pull of the policy that played the rollout."""

    settings: Settings

    def policy_loss(self, ratio: Tensor, policy: LegalCategorical, batch: Minibatch) -> Tensor:
        """Add the weighted reverse KL, KL(π ‖ π_old), to PPO's policy loss.

        Args:
            ratio: [games], π(a|s) / π_old(a|s) for the actions that were played.
            policy: The network's present policy, π.
            batch: The minibatch.

        Returns:
            A scalar.
        """
        reverse_kl = batch.mean(policy.kl(batch.old_policy))
        self.trainer.record(reverse_kl=reverse_kl)
        return super().policy_loss(ratio, policy, batch) + self.settings.kl_weight * reverse_kl
