"""What every network does: give a logit to each legal action, and a value to each position."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.networks.arrays import observed_batch
from casino_agents.networks.features import Features
from casino_env.encoding.validation import VALUING
from casino_env.errors import CasinoError
from casino_env.rules.actions import ACTION_COUNT
from casino_env.rules.state import Array


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a network again and play it as it was trained."""

    kind: str
    """"scoring", "plain", or a user's class as `module:Class` or `file.py:Class`."""
    width: int
    depth: int
    scorer_width: int
    scorer_depth: int
    picks: bool
    sees_score: bool
    """False for a network that learned from single rounds, to which match scores are noise."""


class Inputs(NamedTuple):
    """`Features` as tensors."""

    positions: Tensor
    actions: Tensor
    games: Tensor
    ids: Tensor


class Verdict(NamedTuple):
    logits: Tensor
    """One for each legal action, game by game."""
    values: Tensor


class Network(nn.Module):
    """Legal actions are kept as one flat list, since a game has about four of the 574."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint

    def features(self, observations: Array, masks: Array) -> Features:
        """What `forward` needs, sharing no memory with the arguments."""
        raise NotImplementedError

    def forward(self, inputs: Inputs) -> Verdict:
        raise NotImplementedError

    def checked(self, observations: Array, masks: Array, purpose: int) -> tuple[Array, Array]:
        """A user's arrays, fit for `features`. `purpose` is VALUING or CHOOSING."""
        return observed_batch(observations, masks)

    def inputs(self, features: Features) -> Inputs:
        device = next(self.parameters()).device
        return Inputs(*(torch.from_numpy(array).to(device) for array in features))

    @torch.no_grad()
    def judge(self, features: Features) -> tuple[Array, Array]:
        """The logits and the values, as arrays."""
        logits, values = self(self.inputs(features))
        if logits.isnan().any():
            raise CasinoError(f"the network {self.blueprint.kind!r} gave NaN for a legal action")
        return logits.float().cpu().numpy(), values.float().cpu().numpy()

    def outputs(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        """Logits [games, 574], which are -inf where the mask forbids, and values [games]."""
        features = self.features(*self.checked(observations, masks, VALUING))
        legal_logits, values = self.judge(features)
        logits = np.full((len(values), ACTION_COUNT), -np.inf, np.float32)
        logits[features.games, features.ids] = legal_logits
        return logits, values


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def perceptron(inputs: int, width: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *[width] * depth]):
        layers += [linear(before, after, gain=2**0.5), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
