"""A critic that also sees the hidden hands. It steadies training, and never plays."""

from torch import Tensor, nn

from casino_agents.learning.games import GameBatch
from casino_agents.networks.base import Network, output_layer, perceptron, products_in
from casino_agents.networks.features import CRITIC_SIZE, critic_features
from casino_agents.networks.inputs import upload
from casino_env.errors import require_integer


class CentralisedCritic(nn.Module):
    """A module from `full_state` to a value for each game.

    Args:
        network: The run's network, whose device and precision it takes.
        width: The units in each layer of its trunk. By default the run's `width`.
        depth: The layers in its trunk. By default the run's `depth`.
    """

    def __init__(
        self, network: Network, width: int | None = None, depth: int | None = None
    ) -> None:
        super().__init__()
        width = network.spec.width if width is None else require_integer("width", width, 1, 8192)
        depth = network.spec.depth if depth is None else require_integer("depth", depth, 1, 32)
        self.trunk = perceptron(CRITIC_SIZE, width, depth)
        self.value = output_layer(width, 1, gain=1)
        self._mixed_precision = network.mixed_precision
        self.to(network.device)

    def full_state(self, env: GameBatch) -> Tensor:
        """For each game, the features of the mover's position and of every hand."""
        features = critic_features(env.batch.core.states, env.batch.core.turns)
        return upload(features, self.value.weight.device)

    def forward(self, full_state: Tensor) -> Tensor:
        with products_in(self._mixed_precision, self):
            values: Tensor = self.value(self.trunk(full_state))
        return values.squeeze(1)
