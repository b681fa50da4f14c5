"""A scoring network in which the thirteen ranks share weights, and actions attend to them."""

import torch
from torch import Tensor, nn

from casino_agents.networks.action_features import ACTION_SIZE
from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    linear,
    output_layer,
    perceptron,
)
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.position_features import MATCH_SIZE, POSITION_SIZE
from casino_agents.networks.rank_features.arrays import (
    LOOKAHEAD_SIZE,
    RANK_SIZE,
    SEQUEL_SIZE,
    STAKES_SIZE,
)
from casino_env.lowlevel import RANKS

_TOKEN_SIZE, _HEADS = 32, 4


class RankNetwork(Network):
    """One layer turns each rank into a token, and a trunk reads them with the position.

    From both come a few weights for each rank, such as how likely a rival is to hold it. An action
    is scored by the sums, under those weights, of what each rank could do after it.
    """

    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        width, scorer_width = spec.width, spec.scorer_width
        self.token = linear(RANK_SIZE, _TOKEN_SIZE, gain=1)
        self.embedding = nn.Parameter(0.1 * torch.randn(RANKS * _TOKEN_SIZE))
        of_position = POSITION_SIZE + STAKES_SIZE + RANKS * RANK_SIZE + 2 * _TOKEN_SIZE
        self.trunk = perceptron(of_position, width, spec.depth)
        self.value = output_layer(width, 1, gain=1)
        self.token_weights = linear(_TOKEN_SIZE, _HEADS, gain=0.5)
        self.trunk_weights = linear(width, RANKS * _HEADS, gain=0.1)
        self.context = linear(width, scorer_width, gain=0.5)
        of_action = ACTION_SIZE + LOOKAHEAD_SIZE + _TOKEN_SIZE + _HEADS * SEQUEL_SIZE
        self.action = linear(of_action, scorer_width, gain=1)
        self.scorer = perceptron(scorer_width, scorer_width, spec.scorer_depth - 1)
        self.logit = output_layer(scorer_width, 1, gain=0.01)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, POSITION_SIZE - MATCH_SIZE : POSITION_SIZE] = 0

    def _compute(self, inputs: Inputs) -> NetworkOutput:
        positions, games = inputs.positions, inputs.games
        ranks, stakes, sequels, lookaheads, own_ranks = inputs.rank_features
        tokens = (self.token(ranks) + self.embedding.view(RANKS, -1)).relu_()
        in_hand = _weighted_sums(ranks[:, :, :1], tokens)
        read = positions, stakes, ranks.flatten(1), tokens.sum(1) / 4, in_hand
        position = self.trunk(torch.cat(read, 1))

        weights = self.token_weights(tokens) + self.trunk_weights(position).view(-1, RANKS, _HEADS)
        attended = _weighted_sums(weights.index_select(0, games), sequels)
        own_token = tokens.flatten(0, 1).index_select(0, games * RANKS + own_ranks)
        action = self.action(torch.cat([inputs.actions, lookaheads, own_token, attended], 1))
        action = self.scorer(action.add_(self.context(position).index_select(0, games)).relu_())
        return NetworkOutput(self.logit(action).squeeze(1), self.value(position).squeeze(1))


def _weighted_sums(weights: Tensor, rows: Tensor) -> Tensor:
    """[n, heads * size], from [n, ranks, heads] and [n, ranks, size]."""
    return torch.bmm(weights.transpose(1, 2), rows).flatten(1) / 2
