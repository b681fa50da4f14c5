"""The networks that ship with the package."""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from casino_agents.players.neural import NetworkAgent, load_agent
from casino_agents.players.registry import WEIGHTS_V1
from casino_env import OBSERVATION, Game, Rules, encode
from casino_env.encoding.validation import VALUING
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.state import Array

NAME = "pretrained-v1"
FOLDER = WEIGHTS_V1
GAMES = (("classic", 2), ("classic", 4), ("little", 2))
"""The preset and table size of each network. Of two that are equally near, the first is used."""


def _columns(first: str, end: str) -> range:
    offsets = {name: offset for name, (_, offset, *_) in (OBSERVATION.fields or {}).items()}
    return range(offsets[first] // 4, offsets[end] // 4)


# What tells games apart: the table size, and the rules of a round.
_SEATS, _RULES = _columns("seated", "turn"), _columns("duty", "target")
_TELLING = [*_SEATS, *_RULES]
# Whether a third seat is filled outweighs all the rest.
_IMPORTANCE = np.array([100 if column == _SEATS[2] else 1 for column in _TELLING])


@cache
def _signatures() -> Array:
    games = (Game(rules, players) for rules, players in GAMES)
    return np.array([encode(game.view(0))["observation"][_TELLING] for game in games])


def _file(index: int) -> Path:
    return FOLDER / "{}-{}.safetensors".format(*GAMES[index])


@cache
def shipped_agent(index: int) -> NetworkAgent:
    return load_agent(_file(index))


def nearest_file(rules: Rules, players: int) -> Path:
    observation = encode(Game(rules, players).view(0))["observation"]
    return _file(nearest_networks(observation[np.newaxis]).item())


def nearest_networks(observations: Array) -> Array:
    """For each observation, the place in GAMES of the game most like its own."""
    distances = abs(observations[:, np.newaxis, _TELLING] - _signatures()) @ _IMPORTANCE
    nearest: Array = distances.argmin(axis=1)
    for index in np.unique(nearest[distances.min(axis=1) > 0]).tolist():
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
        super().__init__(shipped_agent(0).network, temperature)

    def actions(self, observations: Array, masks: Array, streams: Array) -> Array:
        nearest, actions = nearest_networks(observations), np.zeros(len(masks), np.int64)
        for index in np.unique(nearest).tolist():
            rows = nearest == index
            agent, own_streams = (
                NetworkAgent(shipped_agent(index).network, self.temperature),
                streams[rows],
            )
            actions[rows] = agent.actions(observations[rows], masks[rows], own_streams)
            streams[rows] = own_streams
        return actions

    def outputs(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        observations, masks = self.network.checked(observations, masks, VALUING)
        nearest = nearest_networks(observations)
        logits = np.empty((len(masks), ACTION_COUNT), np.float32)
        values = np.empty(len(masks), np.float32)
        for index in np.unique(nearest).tolist():
            rows = nearest == index
            logits[rows], values[rows] = shipped_agent(index).outputs(
                observations[rows], masks[rows]
            )
        return logits, values
