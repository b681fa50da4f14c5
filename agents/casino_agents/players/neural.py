"""A network as an agent and as a policy."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from casino_agents.common import require_extra
from casino_agents.networks.config import PlayedPolicy
from casino_agents.networks.legal import LegalActions
from casino_agents.players.base import (
    Games,
    MoveProbabilities,
    Stepwise,
    StochasticPlayer,
    games_of,
    move_probabilities_from_actions,
)
from casino_env import CasinoError, View
from casino_env.arrays import Array
from casino_env.encoding.decoding import CHOOSING
from casino_env.encoding.packed import PackedViews, pack_views
from casino_env.envs.batch_core import derive_seeds
from casino_env.errors import require_choice, shown, unknown
from casino_env.rules.rng import derived_seed

if TYPE_CHECKING:
    from casino_agents.networks.base import Network
    from casino_agents.networks.inputs import Inputs


class NetworkAgent(Stepwise, StochasticPlayer):
    """Plays the network's most likely action, or with a temperature samples one."""

    has_default_policy = False
    """Whether it is a run that was named with no policy and no temperature."""

    def __init__(self, network: "Network", temperature: float = 0) -> None:
        super().__init__()
        if type(temperature) not in (int, float) or not 0 <= temperature < math.inf:
            raise CasinoError(f"temperature must be a number from 0 up, not {shown(temperature)}")
        self.network, self.temperature = network, temperature
        self.played_policy = f"temperature={temperature:g}" if temperature else "likeliest"
        """How results name its policy."""
        self.picks, self.reads_history = network.spec.picks, network.reads_history

    def actions(self, views: PackedViews, streams: Array) -> Array:
        network = self.network_for(views)
        return self._choose(network, network.inputs_of_views(views), streams)

    def move_probabilities(self, games: Games, rows: Array) -> MoveProbabilities:
        picks, history = self.picks, self.reads_history
        return move_probabilities_from_actions(
            self._action_chances, games, rows, picks=picks, history=history
        )

    def _action_chances(self, views: PackedViews) -> tuple[LegalActions, Array]:
        network = self.network_for(views)
        logits, _ = network.predict(inputs := network.inputs_of_views(views))
        return inputs.legal, inputs.legal.probabilities(logits, self.temperature)

    def network_for(self, views: PackedViews) -> "Network":
        return self.network

    def network_at(self, view: View) -> "Network":
        games = games_of(view)
        return self.network_for(pack_views(games.states, games.turns, np.zeros(1, np.int64)))

    def __call__(self, observations: Array, masks: Array, history: Any = None) -> Array:
        inputs = self.network.inputs(observations, masks, history, purpose=CHOOSING)
        return self._choose(self.network, inputs, self._next_streams(len(inputs)))

    def _choose(self, network: "Network", inputs: "Inputs", streams: Array) -> Array:
        logits, _ = network.predict(inputs)
        return inputs.legal.choose(logits, self.temperature, streams).actions

    def _next_streams(self, games: int) -> Array:
        streams = np.empty(games, np.int64)
        derive_seeds(self._stream.item(), streams)
        self._stream[0] = derived_seed(self._stream.item(), games)
        return streams

    def outputs(
        self, observations: Array, masks: Array, history: Any = None
    ) -> tuple[Array, Array]:
        """Logits [games, 574], which are -inf where the mask forbids, and values [games]."""
        return self.network.outputs(observations, masks, history)


def agent_for(network: "Network", policy: PlayedPolicy) -> NetworkAgent:
    """Return an agent that plays the network's declared policy, or its likeliest action."""
    require_choice("policy", policy, get_args(PlayedPolicy))
    agent = NetworkAgent(network, int(policy == "declared" and network.declared_policy == "draw"))
    agent.played_policy = policy
    return agent


def default_agent(network: "Network") -> NetworkAgent:
    """Return the agent that a network stands for when no policy is given: its declared one."""
    agent = agent_for(network, "declared")
    agent.has_default_policy = True
    return agent


def load_agent(
    path: Path,
    *,
    temperature: float | None = None,
    policy: PlayedPolicy | None = None,
    network: str | None = None,
    **network_options: Any,
) -> NetworkAgent:
    """The agent in a run folder or a weights file. `network` names a user's class for it."""
    require_extra("torch", "train")
    from casino_agents.networks.weights import read_network

    if not isinstance(network, str | None):
        raise CasinoError(f"network must be module:Class or file.py:Class, not {shown(network)}")
    if network_options and network is None:
        own = ("temperature", "policy", "network")
        raise unknown(f"option of {str(path)!r}:", next(iter(network_options)), own)
    if temperature is not None and policy is not None:
        raise CasinoError("give either temperature or policy, not both")
    found = read_network(path, network, network_options)
    if temperature is not None:
        return NetworkAgent(found, temperature)
    return default_agent(found) if policy is None else agent_for(found, policy)
