"""Your own algorithm: REINFORCE with a learned baseline (Williams, 1992).

    casino train --algorithm examples/own_algorithm.py:Reinforce --baseline-weight 0.2

It needs no code for flags, opponents, metrics files, checkpoints or resuming.
"""

import torch

from casino_agents import train
from casino_agents.learning import Algorithm, EpisodeBuffer, LegalCategorical, NonNegative, Positive


class Reinforce(Algorithm):
    class Settings:
        learning_rate: Positive = 3e-3
        """Adam's step size at the start. It falls in a straight line to zero."""
        baseline_weight: NonNegative = 0.1
        """The weight of the baseline's squared error in the loss."""
        entropy: NonNegative = 0.05
        """The weight of the entropy bonus."""

    policy = "draw"
    value_estimate = "state"

    def __init__(self, settings, trainer):
        super().__init__(settings, trainer)  # makes self.network
        # Attributes are the algorithm's state, and every checkpoint holds them.
        self.optimizer = torch.optim.Adam(self.network.parameters())
        self.episodes = EpisodeBuffer()

    def update(self):
        """Each step ends the episodes of a few games, which are learned from at once."""
        for _ in range(self.trainer.settings.rollout):
            self.network.eval()
            finished = self.episodes.add([self.act()])
            self.network.train()
            if self.trainer.mean(len(finished["returns"])):  # so that all workers decide alike
                self.trainer.gradient_step(
                    self.optimizer,
                    self.loss(**finished),
                    learning_rate=self.settings.learning_rate * (1 - self.trainer.progress),
                    max_grad_norm=1.0,
                )

    @torch.no_grad()
    def act(self):
        env = self.trainer.env
        inputs = env.inputs()
        actions, _ = LegalCategorical(self.network(inputs).logits, inputs).sample(env)
        return env.step(actions)

    def loss(self, views, actions, returns):
        """`returns` has what each decision's seat was paid from there to the episode's end."""
        inputs = self.trainer.env.inputs(views)
        output = self.network(inputs)
        policy = LegalCategorical(output.logits, inputs)
        advantages = self.trainer.tensor(returns) - output.values
        mean = self.trainer.mean  # over all workers, of which this one may have no rows
        policy_loss = -mean(policy.log_prob(actions) * advantages.detach())
        baseline_loss, entropy = mean(advantages.square()), mean(policy.entropy())
        self.trainer.record(policy_loss=policy_loss, baseline_loss=baseline_loss, entropy=entropy)
        settings = self.settings
        return policy_loss + settings.baseline_weight * baseline_loss - settings.entropy * entropy


if __name__ == "__main__":
    print(repr(train(algorithm=Reinforce, seconds=30)))
