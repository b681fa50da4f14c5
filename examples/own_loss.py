"""Your own loss: PPO with a KL penalty in place of the clip (Schulman et al., 2017, section 4).

    casino train --algorithm examples/own_loss.py:KLPenalty --kl-weight 0.5

All of PPO's settings come along. Here `clip` decides only the metric `clip_fraction`.
"""

from casino_agents import train
from casino_agents.algorithms import PPO
from casino_agents.learning import NonNegative


class KLPenalty(PPO):
    """PPO whose surrogate is not clipped, and pays for its distance from the old policy."""

    class Settings(PPO.Settings):
        """PPO's settings, and one more."""

        kl_weight: NonNegative = 1.0
        """beta, the weight of the penalty on KL(old policy, new policy)."""

    def policy_loss(self, ratio, policy, batch):
        """Return the weighted KL(old policy, new policy), less the unclipped surrogate."""
        surrogate = batch.mean(ratio * batch.advantages)
        kl = batch.mean(batch.old_policy.kl(policy))
        self.trainer.record(kl=kl)
        return self.settings.kl_weight * kl - surrogate


if __name__ == "__main__":
    print(repr(train(algorithm=KLPenalty, kl_weight=0.5, seconds=30)))
