"""The built-in networks `scoring`, `plain` and `gru`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    autocast,
    linear,
    mlp,
    orthogonal,
    output_layer,
)
from casino_agents.networks.features import ACTION_SIZE, MATCH_SIZE, POSITION_SIZE
from casino_agents.networks.inputs import Inputs, ViewInputs, upload
from casino_agents.networks.recurrent import Level
from casino_env.encoding.observation import OBSERVATION_SIZE
from casino_env.rules.actions import ACTION_COUNT

_PAD_ROWS_TO = 32


class ScoringNetwork(Network):
    """The default network, which scores each legal action from its features.

    A trunk reads the position once. A small scorer then gives each action a logit, from that
    action's features and the trunk's output.
    """

    reads = ("positions", "actions")
    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        width, scorer_width = spec.width, spec.scorer_width
        self.trunk = mlp(POSITION_SIZE, width, spec.depth)
        self.context = linear(width, scorer_width, gain=0.5)
        self.action = orthogonal(_ActionLayer(ACTION_SIZE, scorer_width), gain=1)
        self.scorer = mlp(scorer_width, scorer_width, spec.scorer_depth - 1)
        self.logit = output_layer(scorer_width, 1, gain=0.01)
        self.value = output_layer(width, 1, gain=1)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, -MATCH_SIZE:] = 0

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        if self.mixed_precision and self.logit.weight.is_cpu:
            positions, actions = inputs.in_bfloat16()  # with rows of padding among the actions
            games = pad(inputs.games, (0, len(actions) - len(inputs.games)))
        else:
            positions, actions, games = inputs.positions, inputs.actions, inputs.games
        position = self.trunk(positions)
        action = self.scorer(self.action(actions, self.context(position), games).relu_())
        logits = self.logit(action).squeeze(1)[: len(inputs.games)]
        return NetworkOutput(logits, self.value(position).squeeze(1))


class _ActionLayer(nn.Linear):
    """The scorer's first layer, which adds each game's context to its actions."""

    def forward(self, actions: Tensor, context: Tensor, games: Tensor) -> Tensor:  # type: ignore[override]
        """Compute `linear(actions) + context[games]`, in half the passes over memory."""
        dtype = context.dtype  # autocast leaves alone what is done in place
        summed = (context + self.bias.to(dtype)).index_select(0, games)
        return summed.addmm_(actions.to(dtype), self.weight.T.to(dtype))


class PlainModule(nn.Module):
    """The module of the network `plain`: a perceptron from the observation to all 574 logits."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.trunk = mlp(OBSERVATION_SIZE, width, depth)
        self.logits = output_layer(width, ACTION_COUNT, gain=0.01)
        self.value = output_layer(width, 1, gain=1)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Map observations, [games, 790], to logits, [games, 574], and values, [games, 1]."""
        hidden = self.trunk(observations)
        return self.logits(hidden), self.value(hidden)


class GruNetwork(Network):
    """The network `gru`: `plain` with a gated recurrent unit (GRU) after its first layer.

    The later layers read both the first layer and the GRU, so the state need hold only the past.
    The GRU is `nn.GRUCell` written out, so that its products with the inputs of a whole rollout are
    one call, and so that the state stays in float32 while the products are in bfloat16.
    """

    reads = ("observations",)
    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.state_size = width = spec.width
        self.encoder = mlp(OBSERVATION_SIZE, width, 1)
        self.input_gates = linear(width, 3 * width, gain=1)
        self.state_gates = linear(width, 3 * width, gain=1)
        self.trunk = mlp(2 * width, width, spec.depth - 1)
        last_size = width if spec.depth > 1 else 2 * width
        self.logits = output_layer(last_size, ACTION_COUNT, gain=0.01)
        self.value = output_layer(last_size, 1, gain=1)

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        assert state is not None, "forward has checked it"
        encoded = self._apply_to_rows(self.encoder, inputs.observations)
        state = self._next_state(self._apply_to_rows(self.input_gates, encoded), state)
        return NetworkOutput(*self._heads(inputs, encoded, state), state=state)

    def unroll(self, inputs: Inputs, starts: Tensor, levels: Sequence[Level]) -> NetworkOutput:
        """Run only the state's part level by level, and all else once on all the decisions."""
        assert isinstance(inputs, ViewInputs), "a rollout is stored as packed views"
        inputs.stage(self.reads)
        order = np.concatenate([level.rows for level in levels])
        sizes, states = [len(level.rows) for level in levels], [starts]
        with autocast(self.mixed_precision, self):
            encoded = self._apply_to_rows(self.encoder, inputs.observations)
            by_level = encoded.index_select(0, upload(order, self.device))
            gates = self._apply_to_rows(self.input_gates, by_level).split(sizes)  # type: ignore[no-untyped-call]
            for own_gates, level in zip(gates, levels, strict=True):
                before = states[-1].index_select(0, upload(level.parents, self.device))
                states.append(self._next_state(own_gates, before))
            by_row = torch.cat(states[1:]).index_select(0, upload(order.argsort(), self.device))
            output = NetworkOutput(*self._heads(inputs, encoded, by_row))
        return self._in_float32(output, inputs)

    def _next_state(self, input_gates: Tensor, state: Tensor) -> Tensor:
        """Take a step of the GRU, from the inputs' share of its gates, [games, 3 * width]."""
        sizes = [2 * self.state_size, self.state_size]
        input_switches, input_candidate = input_gates.split(sizes, 1)  # type: ignore[no-untyped-call]
        state_switches, state_candidate = self._apply_to_rows(self.state_gates, state).split(
            sizes, 1
        )  # type: ignore[no-untyped-call]
        reset, update = (input_switches + state_switches).sigmoid().chunk(2, 1)
        candidate: Tensor = input_candidate.addcmul(reset, state_candidate).tanh()
        return candidate.float().lerp(state, update.float())

    def _heads(self, inputs: Inputs, encoded: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits [legal] and the values [games]. No illegal action's is computed."""
        both = torch.cat([encoded, state.to(encoded.dtype)], 1)
        hidden = self._apply_to_rows(self.trunk, both).float()
        weights, biases = (one.index_select(0, inputs.ids) for one in self.logits.parameters())
        logits = (hidden.index_select(0, inputs.games) * weights).sum(1) + biases
        return logits, self.value(hidden).squeeze(1)

    def _apply_to_rows(self, layers: nn.Module, rows: Tensor) -> Tensor:
        """Apply layers to any number of rows. oneDNN builds a bfloat16 kernel for each shape."""
        padding = -len(rows) % _PAD_ROWS_TO if self.mixed_precision and rows.is_cpu else 0
        output: Tensor = layers(pad(rows, (0, 0, 0, padding)) if padding else rows)
        return output[: len(rows)] if padding else output
