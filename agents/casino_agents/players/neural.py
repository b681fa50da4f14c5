"""A network as an agent and as a policy."""

import copy
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from casino_agents.common import require_extra
from casino_agents.common.user_code import is_own
from casino_agents.networks.config import PlayedPolicy
from casino_agents.networks.legal import LegalActions
from casino_agents.players.base import (
    ActionChooser,
    Games,
    MoveProbabilities,
    Stepwise,
    StochasticPlayer,
    games_of,
    move_probabilities_from_actions,
)
from casino_agents.players.recall import Recall
from casino_env import CasinoError, Rules, View
from casino_env.arrays import Float32Array, Float64Array, IntArray, MaskArray
from casino_env.encoding.decoding import CHOOSING
from casino_env.encoding.packed import PackedViews
from casino_env.envs.batch_core import derive_seeds
from casino_env.errors import require_choice, shown, unknown
from casino_env.rules.rng import derived_seed

if TYPE_CHECKING:
    from casino_agents.networks.base import Network
    from casino_agents.networks.inputs import Inputs


class NetworkAgent(Stepwise, StochasticPlayer):
    """An agent that plays a network's likeliest action, or with a temperature samples one.

    It sees what the network saw in training, and a recurrent one has the state of its seat's
    earlier turns. One without state is a `Policy` too: call it with observations and masks.

    Args:
        network: Gives a logit to each legal action.
        temperature: Divides the logits before the softmax. At 0 the highest is always taken.
    """

    has_default_policy = False
    """Whether it is a run that was named with neither a policy nor a temperature."""

    def __init__(self, network: "Network", temperature: float = 0) -> None:
        super().__init__()
        if type(temperature) not in (int, float) or not 0 <= temperature < math.inf:
            raise CasinoError(f"temperature must be a number from 0 up, not {shown(temperature)}")
        if network.spec.belief:
            raise CasinoError("this is a belief network, which predicts cards and plays no moves")
        self.network, self.temperature = network, temperature
        self.played_policy = f"temperature={temperature:g}" if temperature else "likeliest"
        """How results name its policy."""
        self.picks, self.reads_history = network.spec.picks, network.reads_history
        self._recall: Recall | None = None

    @property
    def face_down(self) -> bool:  # type: ignore[override]
        """Whether it is shown only what it would see if the piles lay face down."""
        return self.network.face_down

    @property
    def is_recurrent(self) -> bool:
        """Whether its network has a state, which each seat carries from move to move."""
        return self.network.is_recurrent

    def check_game(self, rules: Rules, players: int) -> None:
        if self.is_recurrent and self.network.spec.sees_score and rules.draw:
            raise CasinoError(
                "this network remembers a whole match, and under draw a view doesn't tell what "
                "its seat held in earlier rounds"
            )

    def with_new_cache(self) -> "NetworkAgent":
        if not self.is_recurrent:
            return self
        agent = copy.copy(self)
        agent._recall = Recall(self.network)
        return agent

    def is_thread_safe(self, games: Games) -> bool:
        # A shipped network is loaded here, since that reseeds generators which all threads share.
        network = self.network_for(games.views(np.zeros(1, np.int64)))
        return network.is_thread_safe and not network.is_recurrent and is_own(type(self).__module__)

    def _action_chooser(self, games: Games, rows: IntArray) -> ActionChooser:
        move = _MoveUnderWay(self, games, rows, self._recall)

        def choose(views: PackedViews, places: IntArray, streams: IntArray) -> IntArray:
            legal, logits, _ = move.predict(views, places)
            return legal.choose(logits, self.temperature, streams).actions

        return choose

    def move_probabilities(self, games: Games, rows: IntArray) -> MoveProbabilities:
        move = _MoveUnderWay(self, games, rows, self._recall)

        def policy(views: PackedViews, places: IntArray) -> tuple[LegalActions, Float64Array]:
            legal, logits, _ = move.predict(views, places)
            return legal, legal.probabilities(logits, self.temperature)

        views = games.views_for(self.network, rows)
        return move_probabilities_from_actions(policy, games, rows, views, self.picks)

    def outputs_at(self, view: View) -> tuple[Float32Array, float]:
        """Run the network at the start of a turn, with any state that it would have there.

        Args:
            view: The view of the seat to move.

        Returns:
            Logits [574], which are -inf for illegal actions, and the value.
        """
        games, rows = games_of(view), np.zeros(1, np.int64)
        move = _MoveUnderWay(self, games, rows, self._recall)
        legal, logits, values = move.predict(games.views_for(self.network, rows), rows)
        return legal.to_dense(logits, -np.inf)[0], values.item()

    def network_for(self, views: PackedViews) -> "Network":
        """Return the network that plays these views, all of which are of one game."""
        return self.network

    def network_at(self, view: View) -> "Network":
        return self.network_for(games_of(view).views(np.zeros(1, np.int64)))

    def __call__(
        self, observations: Float32Array, masks: MaskArray, history: Any = None
    ) -> IntArray:
        """Map observations [games, 790] and masks [games, 574] to action ids [games]."""
        inputs = self.network.inputs(observations, masks, history, purpose=CHOOSING)
        return self._choose(self.network, inputs, self._next_streams(len(inputs)))

    def _choose(self, network: "Network", inputs: "Inputs", streams: IntArray) -> IntArray:
        logits, _ = network.predict(inputs)
        return inputs.legal.choose(logits, self.temperature, streams).actions

    def _next_streams(self, games: int) -> IntArray:
        """Derive a random stream for each of some games from the agent's own, and advance that."""
        streams = np.empty(games, np.int64)
        derive_seeds(self._stream.item(), streams)
        self._stream[0] = derived_seed(self._stream.item(), games)
        return streams

    def outputs(
        self, observations: Float32Array, masks: MaskArray, history: Any = None
    ) -> tuple[Float32Array, Float32Array]:
        """Run the network on a batch of observations.

        Args:
            observations: [games, 790].
            masks: [games, 574].
            history: The histories, for a network that reads them.

        Returns:
            Logits [games, 574], which are -inf where the mask forbids, and values [games].
        """
        return self.network.outputs(observations, masks, history)


class _MoveUnderWay:
    """A network's calls for one move in each of some games: at the openings, and then at picks."""

    def __init__(
        self, agent: NetworkAgent, games: Games, rows: IntArray, recall: Recall | None
    ) -> None:
        self._agent, self._games, self._rows, self._recall = agent, games, rows, recall
        self._states_after_opening: Float32Array | None = None

    def predict(
        self, views: PackedViews, places: IntArray
    ) -> tuple[LegalActions, Float32Array, Float32Array]:
        """Return the legal actions, logits and values for views of the games at `rows[places]`."""
        network = self._agent.network_for(views)
        inputs = network.inputs_of_views(views)
        if not network.is_recurrent:
            logits, values = network.predict(inputs)
        elif self._states_after_opening is None:
            recall = self._recall or Recall(network)
            before = recall.states(self._games, self._rows)
            logits, values, self._states_after_opening = network.predict_with_state(inputs, before)
            recall.keep(self._games, self._rows, self._states_after_opening)
        else:
            logits, values = network.predict(inputs, self._states_after_opening[places])
        return inputs.legal, logits, values


def agent_for(network: "Network", policy: PlayedPolicy) -> NetworkAgent:
    """Return an agent that plays the network's declared policy, or its likeliest action."""
    require_choice("policy", policy, get_args(PlayedPolicy))
    samples = policy == "declared" and network.declared_policy == "draw"
    agent = NetworkAgent(network, temperature=int(samples))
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
    """Return the agent in a run folder or a weights file. The keywords are its name's options.

    Args:
        path: The folder or the file.
        temperature: Sample at this temperature, in place of a named policy.
        policy: "declared", which is the default, or "likeliest".
        network: A user's class for the weights, as `module:Class` or `file.py:Class`.
        network_options: Keywords for that class, in place of the stored ones.
    """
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
