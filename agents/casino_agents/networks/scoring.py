"""The default network, which scores each legal action from its features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from casino_agents.networks.action_features import ACTION_SIZE
from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    linear,
    orthogonal,
    output_layer,
    perceptron,
)
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.position_features import MATCH_SIZE, POSITION_SIZE


class ScoringNetwork(Network):
    """A trunk reads the position once, and a small scorer weighs each action in its light."""

    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        width, scorer_width = spec.width, spec.scorer_width
        self.trunk = perceptron(POSITION_SIZE, width, spec.depth)
        self.context = linear(width, scorer_width, gain=0.5)
        self.action = orthogonal(_ActionLayer(ACTION_SIZE, scorer_width), gain=1)
        self.scorer = perceptron(scorer_width, scorer_width, spec.scorer_depth - 1)
        self.logit = output_layer(scorer_width, 1, gain=0.01)
        self.value = output_layer(width, 1, gain=1)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, -MATCH_SIZE:] = 0

    def _compute(self, inputs: Inputs) -> NetworkOutput:
        rounds = self.mixed_precision and self.logit.weight.is_cpu
        positions, actions = inputs.in_bfloat16() if rounds else (inputs.positions, inputs.actions)
        legal = len(inputs.games)
        games = pad(inputs.games, (0, len(actions) - legal)) if rounds else inputs.games
        position = self.trunk(positions)
        action = self.scorer(self.action(actions, self.context(position), games).relu_())
        logits = self.logit(action).squeeze(1)[:legal]
        return NetworkOutput(logits, self.value(position).squeeze(1))


class _ActionLayer(nn.Linear):
    def forward(self, actions: Tensor, context: Tensor, games: Tensor) -> Tensor:  # type: ignore[override]
        """`linear(actions) + context[games]`, in half the passes over memory."""
        dtype = context.dtype  # autocast leaves alone what is done in place
        summed = (context + self.bias.to(dtype)).index_select(0, games)
        return summed.addmm_(actions.to(dtype), self.weight.T.to(dtype))
