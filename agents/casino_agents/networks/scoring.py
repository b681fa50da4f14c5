"""The default network, which scores each legal action from its features."""

import torch
from torch.nn.functional import pad

from casino_agents.networks.action_features import ACTION_SIZE
from casino_agents.networks.base import Blueprint, Inputs, Network, Verdict, linear, perceptron
from casino_agents.networks.features import Features, features_of
from casino_agents.networks.position_features import MATCH_SIZE, POSITION_SIZE
from casino_env.encoding.validation import require_readable
from casino_env.rules.state import Array

_ROWS_STEP = 256


class ScoringNetwork(Network):
    """A trunk reads the position once, and a small scorer weighs each action in its light."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        width, scorer_width = blueprint.width, blueprint.scorer_width
        self.trunk = perceptron(POSITION_SIZE, width, blueprint.depth)
        self.context = linear(width, scorer_width, gain=0.5)
        self.action = linear(ACTION_SIZE, scorer_width, gain=1)
        self.scorer = perceptron(scorer_width, scorer_width, blueprint.scorer_depth - 1)
        self.logit = linear(scorer_width, 1, gain=0.01)
        self.value = linear(width, 1, gain=1)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, -MATCH_SIZE:] = 0

    def checked(self, observations: Array, masks: Array, purpose: int) -> tuple[Array, Array]:
        observations, masks = super().checked(observations, masks, purpose)
        require_readable(observations, masks, purpose)
        return observations, masks

    def features(self, observations: Array, masks: Array) -> Features:
        features = features_of(observations, masks)
        if not self.blueprint.sees_score:
            features.positions[:, -MATCH_SIZE:] = 0
        return features

    def forward(self, inputs: Inputs) -> Verdict:
        actions, games, legal = inputs.actions, inputs.games, len(inputs.games)
        if torch.is_autocast_enabled("cpu"):
            # oneDNN builds and keeps a kernel for each shape, so the shapes must be few.
            filler = -legal % _ROWS_STEP
            actions, games = pad(actions, (0, 0, 0, filler)), pad(games, (0, filler))
        position = self.trunk(inputs.positions)
        context = self.context(position).index_select(0, games)
        action = self.scorer(self.action(actions).add_(context).relu_())
        return Verdict(self.logit(action)[:legal, 0], self.value(position).squeeze(1))
