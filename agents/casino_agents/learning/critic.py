"""A critic that also sees the hidden hands. It steadies training, and never plays."""

from torch import Tensor, nn

from casino_agents.networks.base import Network, linear, perceptron, products_in
from casino_agents.networks.critic_features import CRITIC_SIZE, critic_features
from casino_agents.networks.transfers import upload
from casino_agents.rollouts.games import GameBatch


class CentralisedCritic(nn.Module):
    """From `full_state` to a value for each game. It has the trunk and the device of `network`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.trunk = perceptron(CRITIC_SIZE, network.spec.width, network.spec.depth)
        self.value = linear(network.spec.width, 1, gain=1)
        self._mixed_precision = network.mixed_precision
        self.to(network.device)

    def full_state(self, env: GameBatch) -> Tensor:
        """For each game, the features of the mover's position and of every hand."""
        features = critic_features(env.batch.core.states, env.batch.core.turns)
        return upload(features, self.value.weight.device)

    def forward(self, full_state: Tensor) -> Tensor:
        with products_in(self._mixed_precision, self):
            values: Tensor = self.value(self.trunk(full_state))
        return values.squeeze(1).float()
