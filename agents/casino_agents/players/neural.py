"""A network as an agent and as a policy."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from casino_agents.extras import require_extra
from casino_agents.networks.sampling import sample
from casino_agents.players.adapters import Stepwise
from casino_env.encoding.validation import CHOOSING
from casino_env.envs.batch_kernels import derive_seeds
from casino_env.errors import CasinoError, shown
from casino_env.rules.rng import derived_seed
from casino_env.rules.state import Array

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


class NetworkAgent(Stepwise):
    """Plays the network's most likely action, or with a temperature draws one."""

    def __init__(self, network: "Network", temperature: float = 0) -> None:
        super().__init__()
        if type(temperature) not in (int, float) or not 0 <= temperature < math.inf:
            raise CasinoError(f"temperature must be a number from 0 up, not {shown(temperature)}")
        self.network, self.temperature = network, temperature
        self.picks = network.blueprint.picks

    def actions(self, observations: Array, masks: Array, streams: Array) -> Array:
        features = self.network.features(observations, masks)
        logits, _ = self.network.judge(features)
        chosen, _ = sample(logits, features.games, self.temperature, streams)
        # NO_CHOICE indexes the added last id, so a row with an empty mask gets action 0.
        return np.append(features.ids, 0)[chosen]

    def __call__(self, observations: Array, masks: Array) -> Array:
        observations, masks = self.network.checked(observations, masks, CHOOSING)
        streams = np.empty(len(masks), np.int64)
        derive_seeds(self._stream.item(), streams)
        self._stream[0] = derived_seed(self._stream.item(), len(masks))
        return self.actions(observations, masks, streams)

    def outputs(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        """Logits [games, 574], which are -inf where the mask forbids, and values [games]."""
        return self.network.outputs(observations, masks)


def load_agent(path: Path, *, temperature: float = 0, network: str | None = None) -> NetworkAgent:
    """The agent in a run folder or a weights file. `network` names a user's class for it."""
    require_extra("torch", "train")
    from casino_agents.networks.weights import load_network

    if not isinstance(network, str | None):
        raise CasinoError(f"network must be module:Class or file.py:Class, not {shown(network)}")
    return NetworkAgent(load_network(path, network), temperature)
