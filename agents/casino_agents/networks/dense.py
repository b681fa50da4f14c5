"""Networks with one output for each of the 574 actions: the plain one, and users' own."""

import numpy as np
from torch import Tensor, nn

from casino_agents.networks.base import Blueprint, Inputs, Network, Verdict, linear, perceptron
from casino_agents.networks.features import Features
from casino_env.encoding.layout import OBSERVATION, OBSERVATION_SIZE
from casino_env.errors import CasinoError
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.state import Array


class PlainModule(nn.Module):
    """A perceptron on the observation as it is. Users' modules have the same `forward`."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.trunk = perceptron(OBSERVATION_SIZE, width, depth)
        self.logits = linear(width, ACTION_COUNT, gain=0.01)
        self.value = linear(width, 1, gain=1)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(observations)
        return self.logits(hidden), self.value(hidden)


class DenseNetwork(Network):
    """Keeps the legal ones of a module's logits, so the module need not apply the mask."""

    def __init__(self, blueprint: Blueprint, module: nn.Module) -> None:
        super().__init__(blueprint)
        self.module = module

    def features(self, observations: Array, masks: Array) -> Features:
        observations, allowed = observations.copy(), masks != 0
        if not self.blueprint.sees_score:
            seen = observations.view(OBSERVATION)
            seen["scores"], seen["rounds_played"], seen["single_round"] = 0, 0, 1
        games, ids = np.divmod(np.flatnonzero(allowed), ACTION_COUNT)
        return Features(observations, allowed, games, ids)

    def forward(self, inputs: Inputs) -> Verdict:
        games = len(inputs.positions)
        match self.module(inputs.positions, inputs.actions):
            case (Tensor(shape=shape) as logits, Tensor() as values) if (
                shape == (games, ACTION_COUNT) and values.numel() == games
            ):
                return Verdict(logits[inputs.games, inputs.ids], values.reshape(games))
        raise CasinoError(
            f"the network {self.blueprint.kind!r} must return two tensors: "
            f"logits of shape (games, {ACTION_COUNT}) and values of shape (games,)"
        )
