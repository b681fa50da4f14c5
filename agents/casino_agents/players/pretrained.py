"""The networks that ship with the package."""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from casino_agents.networks.arrays import readable_batch
from casino_agents.networks.points import PointsRule
from casino_agents.players.neural import NetworkAgent, load_agent
from casino_agents.players.registry import WEIGHTS_V1
from casino_env import OBSERVATION, Game, Rules, encode
from casino_env.lowlevel import (
    ACTION_COUNT,
    CHOOSING,
    VALUING,
    Array,
    PackedViews,
)

if TYPE_CHECKING:
    from casino_agents.networks.base import Network

NAME = "pretrained-v1"
FOLDER = WEIGHTS_V1
GAMES = (("classic", 2), ("classic", 4), ("little", 2))
"""The preset and table size of each network. Of two that are equally near, the first is used."""
POINTS = PointsRule("state", pays_captures=True, card_bonus=0.18)
"""Their files are of version 1, which doesn't say so."""


def _columns(first: str, end: str) -> range:
    offsets = {name: offset for name, (_, offset, *_) in (OBSERVATION.fields or {}).items()}
    return range(offsets[first] // 4, offsets[end] // 4)


# What tells games apart: the table size, and the rules of a round.
_SEATS, _RULES = _columns("seated", "turn"), _columns("duty", "target")
_TELLING = [*_SEATS, *_RULES]
_USUAL_DEAL = Rules.hand_size, Rules.table_size
# Whether a third seat is filled outweighs all the rest.
_IMPORTANCE = np.array([100 if column == _SEATS[2] else 1 for column in _TELLING])


@cache
def _signatures() -> Array:
    games = (Game(rules, players) for rules, players in GAMES)
    return np.array([encode(game.view(0))["observation"][_TELLING] for game in games])


def _file(index: int) -> Path:
    return FOLDER / "{}-{}.safetensors".format(*GAMES[index])


@cache
def shipped_network(index: int) -> "Network":
    network = load_agent(_file(index)).network
    network.points = POINTS
    return network


def network_for(views: PackedViews) -> "Network":
    observations, _ = views._replace(rows=views.rows[:1]).observed()
    deal = views.blank["rules"][["hand_size", "table_size"]].item()
    return shipped_network(nearest_networks(observations, deal).item())


def nearest_file(rules: Rules, players: int) -> Path:
    observation = encode(Game(rules, players).view(0))["observation"]
    return _file(
        nearest_networks(observation[np.newaxis], (rules.hand_size, rules.table_size)).item()
    )


def nearest_networks(observations: Array, deal: tuple[int, int] = _USUAL_DEAL) -> Array:
    """For each observation, the place in GAMES of the game most like its own.

    `deal` is the sizes of a hand and of the opening table, which no observation states.
    """
    distances = abs(observations[:, np.newaxis, _TELLING] - _signatures()) @ _IMPORTANCE
    nearest: Array = distances.argmin(axis=1)
    seen = observations.view(OBSERVATION)[:, 0]
    cards = seen["hand"] + seen["loose"] + seen["unseen"] + seen["build_value"]
    is_whole_deck = (cards + seen["piles"].sum(axis=1)).all(axis=1)
    is_learned = (distances.min(axis=1) == 0) & is_whole_deck & (deal == _USUAL_DEAL)
    for index in np.unique(nearest[~is_learned]).tolist():
        _say_once(index)
    return nearest


@cache
def _say_once(index: int) -> None:
    rules, players = GAMES[index]
    print(
        "casino: no pretrained network learned this game; "
        f"using the nearest, for {rules} with {players} players",
        file=sys.stderr,
    )


class PretrainedAgent(NetworkAgent):
    """Plays with the shipped network that was trained on the game most like the one at hand."""

    def __init__(self, temperature: float = 0) -> None:
        super().__init__(shipped_network(0), temperature)

    def _network_for(self, views: PackedViews) -> "Network":
        return network_for(views)

    def __call__(self, observations: Array, masks: Array, history: Any = None) -> Array:
        observations, masks = readable_batch(observations, masks, CHOOSING)
        actions, streams = np.zeros(len(masks), np.int64), self._next_streams(len(masks))
        for network, rows in _by_network(observations):
            inputs = network.inputs(observations[rows], masks[rows])
            actions[rows] = self._choose(network, inputs, streams[rows])
        return actions

    def outputs(
        self, observations: Array, masks: Array, history: Any = None
    ) -> tuple[Array, Array]:
        observations, masks = readable_batch(observations, masks, VALUING)
        logits = np.empty((len(masks), ACTION_COUNT), np.float32)
        values = np.empty(len(masks), np.float32)
        for network, rows in _by_network(observations):
            logits[rows], values[rows] = network.outputs(observations[rows], masks[rows])
        return logits, values


def _by_network(observations: Array) -> Iterator[tuple["Network", Array]]:
    nearest = nearest_networks(observations)
    for index in np.unique(nearest).tolist():
        yield shipped_network(index), nearest == index
