"""The agents that play with the shipped networks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from casino_agents.networks.arrays import readable_batch
from casino_agents.players.neural import NetworkAgent
from casino_agents.players.shipped import V1, V2, ShippedNetworks
from casino_env.lowlevel import ACTION_COUNT, CHOOSING, VALUING, Array, PackedViews

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


class PretrainedAgent(NetworkAgent):
    """Plays with the shipped network that was trained on the game most like the one at hand."""

    shipped: ClassVar[ShippedNetworks] = V2

    def __init__(self, temperature: float = 0) -> None:
        super().__init__(self.shipped.network(0), temperature)

    def network_for(self, views: PackedViews) -> "Network":
        return self.shipped.network(self.shipped.nearest_to_views(views).places.item())

    def __call__(self, observations: Array, masks: Array, history: Any = None) -> Array:
        observations, masks = readable_batch(observations, masks, CHOOSING)
        actions, streams = np.zeros(len(masks), np.int64), self._next_streams(len(masks))
        for network, rows in self._by_network(observations):
            inputs = network.inputs(observations[rows], masks[rows])
            actions[rows] = self._choose(network, inputs, streams[rows])
        return actions

    def outputs(
        self, observations: Array, masks: Array, history: Any = None
    ) -> tuple[Array, Array]:
        observations, masks = readable_batch(observations, masks, VALUING)
        logits = np.empty((len(masks), ACTION_COUNT), np.float32)
        values = np.empty(len(masks), np.float32)
        for network, rows in self._by_network(observations):
            logits[rows], values[rows] = network.outputs(observations[rows], masks[rows])
        return logits, values

    def _by_network(self, observations: Array) -> Iterator[tuple["Network", Array]]:
        places = self.shipped.nearest(observations).places
        for place in np.unique(places).tolist():
            yield self.shipped.network(place), places == place


class PretrainedV1(PretrainedAgent):
    shipped = V1
