"""The networks that ship with the package, and the agents that play with them.

Each version of `pretrained` has a network for each of several games. Any game is played by the
network whose own game is nearest to it, judged by the table size and rules that observations state.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from casino_agents.networks.config import PointsRule
from casino_agents.networks.legal import readable_batch
from casino_agents.players.neural import NetworkAgent, load_agent
from casino_agents.players.spec import BUILT_IN
from casino_env import OBSERVATION, Game, Rules, encode
from casino_env.arrays import BoolArray, Float32Array, IntArray, MaskArray
from casino_env.encoding.decoding import CHOOSING, VALUING
from casino_env.encoding.packed import PackedViews
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.cards import DECK_SIZE
from casino_env.rules.options import MAX_HAND_SIZE

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

_COLUMNS = {name: offset // 4 for name, (_, offset, *_) in (OBSERVATION.fields or {}).items()}
_THIRD_SEAT, _FOURTH_SEAT = _COLUMNS["seated"] + 2, _COLUMNS["seated"] + 3
# What tells games apart: the table size, and the rules of a round.
_GAME_COLUMNS = [_THIRD_SEAT, _FOURTH_SEAT, *range(_COLUMNS["duty"], _COLUMNS["target"])]
_USUAL_DEAL = Rules.hand_size, Rules.table_size


class TrainedGame(NamedTuple):
    """A game that a shipped network was trained on."""

    name: str
    """The stem of the network's weights file and of its settings file."""
    rules: Rules
    players: int


class Nearest(NamedTuple):
    """The shipped network that is to play each of some observations."""

    indices: IntArray
    """[observations]: indices into `ShippedNetworks.games`."""
    is_learned: BoolArray
    """[observations]: whether that network was trained on this very game."""


@dataclass(frozen=True, eq=False)
class ShippedNetworks:
    """The networks of one version of `pretrained`."""

    agent: str
    """The lasting name of that version."""
    games: Sequence[TrainedGame]
    """The game of each network. Of two that are equally near, the first is used."""
    importance: Mapping[int, int]
    """The weight in a distance of each of the observation's columns, where that is more than 1."""
    points: PointsRule | None = None
    """How values convert to points, for weights files that don't say."""

    def file(self, index: int) -> Path:
        """Return the weights file of the network for `games[index]`."""
        folder = BUILT_IN[self.agent].weights
        assert folder, "every version of pretrained has a folder of weights"
        return folder / f"{self.games[index].name}.safetensors"

    @cache  # noqa: B019 (the instances are constants of this module)
    def network(self, index: int) -> "Network":
        """Return the network for `games[index]`, which is loaded once for the whole process."""
        network = load_agent(self.file(index)).network
        network.points = network.points or self.points
        return network

    def file_for(self, rules: Rules, players: int) -> Path:
        """Return the weights file of the network whose game is nearest to this one."""
        observations = _observation(rules, players)[np.newaxis]
        nearest = self.nearest(observations, (rules.hand_size, rules.table_size))
        return self.file(nearest.indices.item())

    def nearest_to_views(self, views: PackedViews) -> Nearest:
        """Find the one nearest network for a batch of views, which share their rules."""
        observations, _ = views._replace(rows=views.rows[:1]).observed()
        return self.nearest(observations, views.blank["rules"][["hand_size", "table_size"]].item())

    def nearest(self, observations: Float32Array, deal: tuple[int, int] = _USUAL_DEAL) -> Nearest:
        """Find the nearest network for each observation, and say so if it learned another game.

        `deal` has the sizes of a hand and of the opening table, which no observation states.
        """
        importance = [self.importance.get(column, 1) for column in _GAME_COLUMNS]
        distances = abs(observations[:, np.newaxis, _GAME_COLUMNS] - self._signatures) @ importance
        indices = distances.argmin(axis=1)
        seen = observations.view(OBSERVATION)[:, 0]
        cards = seen["hand"] + seen["loose"] + seen["unseen"] + seen["build_value"]
        is_whole_deck = (cards + seen["piles"].sum(axis=1)).all(axis=1)
        hidden = DECK_SIZE * seen["stock_size"] + MAX_HAND_SIZE * seen["hand_sizes"][:, 1:].sum(1)
        deals_all_52 = is_whole_deck & (hidden.round() == seen["unseen"].sum(axis=1))
        is_learned = (distances.min(axis=1) == 0) & deals_all_52 & (deal == _USUAL_DEAL)
        for index in np.unique(indices[~is_learned]).tolist():
            _report_substitute(self.agent, self.games[index])
        return Nearest(indices, is_learned)

    @cached_property
    def _signatures(self) -> Float32Array:
        """[games, columns]: what tells each trained game apart in an observation."""
        return np.array(
            [_observation(rules, players)[_GAME_COLUMNS] for _, rules, players in self.games]
        )


def _observation(rules: Rules, players: int) -> Float32Array:
    return encode(Game(rules, players, seed=0).view(0))["observation"]


@cache
def _report_substitute(agent: str, game: TrainedGame) -> None:
    """Say, once for each network, that it plays a game which it never learned."""
    print(
        f"casino: no network of {agent} learned this game; "
        f"using the nearest, for {game.rules} with {game.players} players",
        file=sys.stderr,
    )


def _preset(name: str, players: int) -> TrainedGame:
    return TrainedGame(f"{name}-{players}", Rules.preset(name), players)


V1 = ShippedNetworks(
    "pretrained-v1",
    [_preset("classic", 2), _preset("classic", 4), _preset("little", 2)],
    {_THIRD_SEAT: 100},
    PointsRule("state", pays_captures=True, card_bonus=0.18),
)
V2 = ShippedNetworks(
    "pretrained-v2",
    [
        _preset("classic", 2),
        _preset("royal", 2),
        _preset("draw", 2),
        _preset("classic", 3),
        _preset("classic", 4),
        TrainedGame("partnerships", Rules(partnerships=True), 4),
    ],
    {
        _THIRD_SEAT: 1000,
        _FOURTH_SEAT: 100,
        _COLUMNS["partnerships"]: 100,
        _COLUMNS["royal"]: 20,
        _COLUMNS["draw"]: 10,
        _COLUMNS["two_item_builds"]: 5,
    },
)
V3 = ShippedNetworks("pretrained-v3", [*V2.games, _preset("little", 2)], V2.importance)
NEWEST_FIRST = V3, V2, V1


class PretrainedAgent(NetworkAgent):
    """An agent that plays with the shipped network whose game is most like the one at hand."""

    shipped: ClassVar[ShippedNetworks] = V3

    def __init__(self, temperature: float = 0) -> None:
        super().__init__(self.shipped.network(0), temperature)

    def network_for(self, views: PackedViews) -> "Network":
        return self.shipped.network(self.shipped.nearest_to_views(views).indices.item())

    def __call__(
        self, observations: Float32Array, masks: MaskArray, history: Any = None
    ) -> IntArray:
        observations, masks = readable_batch(observations, masks, CHOOSING)
        actions, streams = np.zeros(len(masks), np.int64), self._next_streams(len(masks))
        for network, rows in self._by_network(observations):
            inputs = network.inputs(observations[rows], masks[rows])
            actions[rows] = self._choose(network, inputs, streams[rows])
        return actions

    def outputs(
        self, observations: Float32Array, masks: MaskArray, history: Any = None
    ) -> tuple[Float32Array, Float32Array]:
        observations, masks = readable_batch(observations, masks, VALUING)
        logits = np.empty((len(masks), ACTION_COUNT), np.float32)
        values = np.empty(len(masks), np.float32)
        for network, rows in self._by_network(observations):
            logits[rows], values[rows] = network.outputs(observations[rows], masks[rows])
        return logits, values

    def _by_network(self, observations: Float32Array) -> Iterator[tuple["Network", BoolArray]]:
        """Yield each network that is needed, with the mask of the rows that it plays."""
        indices = self.shipped.nearest(observations).indices
        for index in np.unique(indices).tolist():
            yield self.shipped.network(index), indices == index


class PretrainedV2(PretrainedAgent):
    """The second version of `pretrained`. How it plays is fixed for good."""

    shipped = V2


class PretrainedV1(PretrainedAgent):
    """The first version of `pretrained`. How it plays is fixed for good."""

    shipped = V1
