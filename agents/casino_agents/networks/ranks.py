"""The networks `ranks` and `endgame`, as a torch module.

On one CPU thread they run as compiled code, from `compiled_ranks.py`. `RankNetwork._in_torch` says
what that code computes, and the tests hold it to that.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    linear,
    mlp,
    output_layer,
)
from casino_agents.networks.compiled_ranks import (
    ATTENDED_SIZE,
    HEADS,
    POOLED_SIZE,
    TOKEN_SIZE,
    CompiledRanks,
    RankInputs,
)
from casino_agents.networks.endgame_features import SOLVED_ACTION_SIZE, SOLVED_POSITION_SIZE
from casino_agents.networks.features import ACTION_SIZE, MATCH_SIZE, POSITION_SIZE
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.rank_features import LOOKAHEAD_SIZE, RANK_SIZE, STAKES_SIZE
from casino_env.arrays import Float32Array
from casino_env.rules.cards import RANKS


class RankNetwork(Network):
    """The network `ranks`, in which the thirteen ranks share weights and actions attend to them.

    One layer turns each rank's features into a token, and a trunk reads the tokens with the
    position. From both come a few attention weights for each rank, such as how likely a rival is
    to hold it. An action is scored by the sums, under those weights, of what each rank could do
    in reply to it.

    The network `endgame` is the same, and also reads the exact values of `endgame_features.py`.
    """

    reads: tuple[str, ...] = ("positions", "actions", "rank_features")
    value_reads_actions = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        width, scorer_width = spec.width, spec.scorer_width
        position_size = POSITION_SIZE + STAKES_SIZE + RANKS * RANK_SIZE + POOLED_SIZE
        action_size = ACTION_SIZE + LOOKAHEAD_SIZE + ATTENDED_SIZE
        if spec.kind == "endgame":
            self.reads += ("endgame_features",)
            position_size += SOLVED_POSITION_SIZE
            action_size += SOLVED_ACTION_SIZE
        self.token = linear(RANK_SIZE, TOKEN_SIZE, gain=1)
        self.embedding = nn.Parameter(0.1 * torch.randn(RANKS * TOKEN_SIZE))
        self.trunk = mlp(position_size, width, spec.depth)
        self.value = output_layer(width, 1, gain=1)
        self.token_weights = linear(TOKEN_SIZE, HEADS, gain=0.5)
        self.trunk_weights = linear(width, RANKS * HEADS, gain=0.1)
        self.context = linear(width, scorer_width, gain=0.5)
        self.action = linear(action_size, scorer_width, gain=1)
        self.scorer = mlp(scorer_width, scorer_width, spec.scorer_depth - 1)
        self.logit = output_layer(scorer_width, 1, gain=0.01)
        with torch.no_grad():
            # So that weights trained on rounds can go on to matches with their play unchanged.
            self.get_parameter("trunk.0.weight")[:, POSITION_SIZE - MATCH_SIZE : POSITION_SIZE] = 0
        self._layers_as_built = _describe_layers(self)

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        read = self._read(inputs)
        if self._runs_compiled and not any(tensor.requires_grad for tensor in read.tensors()):
            return NetworkOutput(*_Compiled.apply(self, read, *self.parameters()))  # type: ignore[no-untyped-call]
        return NetworkOutput(*self._in_torch(read))

    def fixed_predict(self) -> Callable[[Inputs], tuple[Float32Array, Float32Array]]:
        if not self._runs_compiled:
            return super().fixed_predict()
        compiled = self._compiled(tuple(self.parameters()))

        def predict(inputs: Inputs) -> tuple[Float32Array, Float32Array]:
            logits, values, _ = compiled.forward(self._read(inputs).as_arrays())
            return self._checked(logits), values

        return predict

    @property
    def _runs_compiled(self) -> bool:
        """Whether the compiled code may run, which knows only the layers as they were built."""
        return (
            self.use_compiled
            and not self.mixed_precision
            and not torch._C._are_functorch_transforms_active()
            and _describe_layers(self) == self._layers_as_built
            and self.logit.weight.is_cpu
            and self.logit.weight.dtype == torch.float32
        )

    def _compiled(self, parameters: Sequence[Tensor]) -> CompiledRanks:
        names = [name for name, _ in self.named_parameters()]
        arrays = [parameter.detach().numpy() for parameter in parameters]
        return CompiledRanks(dict(zip(names, arrays, strict=True)))

    def _read(self, inputs: Inputs) -> RankInputs[Tensor]:
        """Gather the features that this kind of network reads."""
        ranks, stakes, replies, lookaheads, card_ranks = inputs.rank_features
        positions = [inputs.positions, stakes, ranks.flatten(1)]
        actions = [inputs.actions, lookaheads]
        if self.spec.kind == "endgame":
            positions.append(inputs.endgame_features.positions)
            actions.append(inputs.endgame_features.actions)
        return RankInputs(positions, actions, ranks, replies, inputs.games, card_ranks)

    def _in_torch(self, read: RankInputs[Tensor]) -> tuple[Tensor, Tensor]:
        """Compute the logits, [legal], and the values, [games]."""
        ranks, games = read.ranks, read.games
        tokens = (self.token(ranks) + self.embedding.view(RANKS, -1)).relu_()
        in_hand = _weighted_sums(ranks[:, :, :1], tokens)  # a rank's first feature is `held`
        position = self.trunk(torch.cat([*read.positions, tokens.sum(1) / 4, in_hand], 1))

        weights = self.token_weights(tokens) + self.trunk_weights(position).view(-1, RANKS, HEADS)
        attended = _weighted_sums(weights.index_select(0, games), read.replies)
        card_token = tokens.flatten(0, 1).index_select(0, games * RANKS + read.card_ranks)
        action = self.action(torch.cat([*read.actions, card_token, attended], 1))
        action = self.scorer(action.add_(self.context(position).index_select(0, games)).relu_())
        return self.logit(action).squeeze(1), self.value(position).squeeze(1)


def as_endgame_weights(weights: Mapping[str, Float32Array]) -> dict[str, Float32Array]:
    """Turn the weights of a `ranks` network into those of an `endgame` network that plays alike."""
    added = {
        "trunk.0.weight": [-POOLED_SIZE] * SOLVED_POSITION_SIZE,
        "action.weight": [-ATTENDED_SIZE] * SOLVED_ACTION_SIZE,
    }
    return {
        name: np.insert(one, added[name], 0, axis=1) if name in added else one
        for name, one in weights.items()
    }


def _describe_layers(network: nn.Module) -> list[object]:
    """Return a description that changes when a layer or a parameter is replaced, or gets a hook."""
    description: list[object] = []
    for layer in network.modules():
        hooks = layer._forward_hooks or layer._forward_pre_hooks
        hooks = hooks or layer._backward_hooks or layer._backward_pre_hooks
        description.append((type(layer), bool(hooks), "forward" in vars(layer)))
        for name, one in layer._parameters.items():
            description.append(one is not None and (name, type(one), one.shape))
    return description


def _weighted_sums(weights: Tensor, rows: Tensor) -> Tensor:
    """Sum `rows`, [n, ranks, size], under `weights`, [n, ranks, heads], to [n, heads * size]."""
    return torch.bmm(weights.transpose(1, 2), rows).flatten(1) / 2


class _Compiled(torch.autograd.Function):
    """A `RankNetwork`'s compiled code, as one operation of autograd."""

    @staticmethod
    def forward(
        context: Any, network: RankNetwork, read: RankInputs[Tensor], *parameters: Tensor
    ) -> tuple[Tensor, Tensor]:
        context.compiled = network._compiled(parameters)
        logits, values, activations = context.compiled.forward(read.as_arrays())
        context.network, context.read = network, read
        # Autograd frees these after the backward pass, and refuses weights that have changed.
        context.save_for_backward(*parameters, *map(torch.from_numpy, activations.values()))
        context.names = list(activations)
        return torch.from_numpy(logits), torch.from_numpy(values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        count = len(context.saved_tensors) - len(context.names)
        parameters, saved = context.saved_tensors[:count], context.saved_tensors[count:]
        if torch.is_grad_enabled():  # the gradients are to be differentiated in turn
            outputs = context.network._in_torch(context.read)
            wanted = [one for one in parameters if one.requires_grad]
            found = iter(torch.autograd.grad(outputs, wanted, gradients, create_graph=True))
            return None, None, *(next(found) if one.requires_grad else None for one in parameters)
        activations = {name: one.numpy() for name, one in zip(context.names, saved, strict=True)}
        arrays = [gradient.contiguous().numpy() for gradient in gradients]
        by_name = context.compiled.backward(context.read.as_arrays(), activations, *arrays)
        return None, None, *map(torch.from_numpy, by_name.values())
