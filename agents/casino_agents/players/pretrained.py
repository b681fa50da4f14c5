"""The networks that ship with the package, and the agents that play with them."""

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
from casino_env.arrays import Array
from casino_env.encoding.decoding import CHOOSING, VALUING
from casino_env.encoding.packed import PackedViews
from casino_env.rules.actions import ACTION_COUNT

if TYPE_CHECKING:
    from casino_agents.networks.base import Network


# The networks that ship with the package, and which of them plays a game.


_COLUMNS = {name: offset // 4 for name, (_, offset, *_) in (OBSERVATION.fields or {}).items()}
_THIRD_SEAT, _FOURTH_SEAT = _COLUMNS["seated"] + 2, _COLUMNS["seated"] + 3
# What tells games apart: the table size, and the rules of a round.
_TELLING = [_THIRD_SEAT, _FOURTH_SEAT, *range(_COLUMNS["duty"], _COLUMNS["target"])]
_USUAL_DEAL = Rules.hand_size, Rules.table_size


class LearnedGame(NamedTuple):
    name: str
    """Of its weights file and its settings file."""
    rules: Rules
    players: int


class Nearest(NamedTuple):
    """A row for each observation."""

    places: Array
    """Among `ShippedNetworks.games`."""
    is_learned: Array


@dataclass(frozen=True, eq=False)
class ShippedNetworks:
    """Those of one version of `pretrained`."""

    agent: str
    games: Sequence[LearnedGame]
    """Of two that are equally near, the first is used."""
    importance: Mapping[int, int]
    """What a difference in a column of the observation counts, where that is more than 1."""
    points: PointsRule | None = None
    """For files that don't say."""

    def file(self, place: int) -> Path:
        folder = BUILT_IN[self.agent].weights
        assert folder, "the registry says where they lie"
        return folder / f"{self.games[place].name}.safetensors"

    def network(self, place: int) -> "Network":
        return _loaded(self, place)

    def file_for(self, rules: Rules, players: int) -> Path:
        deal = rules.hand_size, rules.table_size
        return self.file(self.nearest(_observation(rules, players)[np.newaxis], deal).places.item())

    def nearest_to_views(self, views: PackedViews) -> Nearest:
        """One row for all, since they share their rules."""
        observations, _ = views._replace(rows=views.rows[:1]).observed()
        return self.nearest(observations, views.blank["rules"][["hand_size", "table_size"]].item())

    def nearest(self, observations: Array, deal: tuple[int, int] = _USUAL_DEAL) -> Nearest:
        """`deal` is the sizes of a hand and of the opening table, which no observation states."""
        importance = [self.importance.get(column, 1) for column in _TELLING]
        distances = abs(observations[:, np.newaxis, _TELLING] - self._signatures) @ importance
        places, seen = distances.argmin(axis=1), observations.view(OBSERVATION)[:, 0]
        cards = seen["hand"] + seen["loose"] + seen["unseen"] + seen["build_value"]
        is_whole_deck = (cards + seen["piles"].sum(axis=1)).all(axis=1)
        is_learned = (distances.min(axis=1) == 0) & is_whole_deck & (deal == _USUAL_DEAL)
        for place in np.unique(places[~is_learned]).tolist():
            _say_once(self.games[place])
        return Nearest(places, is_learned)

    @cached_property
    def _signatures(self) -> Array:
        return np.array(
            [_observation(rules, players)[_TELLING] for _, rules, players in self.games]
        )


def _observation(rules: Rules, players: int) -> Array:
    return encode(Game(rules, players, seed=0).view(0))["observation"]


@cache
def _loaded(shipped: ShippedNetworks, place: int) -> "Network":
    network = load_agent(shipped.file(place)).network
    network.points = network.points or shipped.points
    return network


@cache
def _say_once(game: LearnedGame) -> None:
    print(
        "casino: no pretrained network learned this game; "
        f"using the nearest, for {game.rules} with {game.players} players",
        file=sys.stderr,
    )


def _preset(name: str, players: int) -> LearnedGame:
    return LearnedGame(f"{name}-{players}", Rules.preset(name), players)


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
        LearnedGame("partnerships", Rules(partnerships=True), 4),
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
NEWEST_FIRST = V2, V1


# The agents that play with the shipped networks.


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
