"""What every network does: give a logit to each legal action, and a value to each position."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from casino_agents.networks.arrays import readable_batch
from casino_agents.networks.inputs import Inputs, ObservationInputs, ViewInputs
from casino_agents.networks.points import PointsRule
from casino_agents.networks.precision import OutputLayer, anchor, products_in
from casino_agents.networks.transfers import as_array
from casino_env import CasinoError
from casino_env.lowlevel import VALUING, Array, PackedViews

DeclaredPolicy = Literal["draw", "greedy"]


@dataclass(frozen=True)
class NetworkSpec:
    """All that is needed to build a network again and play it as it was trained."""

    kind: str
    """"scoring", "ranks", "plain", or a user's class as `module:Class` or `file.py:Class`."""
    width: int
    depth: int
    scorer_width: int
    scorer_depth: int
    picks: bool
    sees_score: bool
    """False for a network that learned from single rounds, to which match scores are noise."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that a user's class is made with."""


@dataclass(frozen=True)
class NetworkOutput:
    logits: Tensor
    """[legal]: one for each legal action, game by game."""
    values: Tensor
    """[games]."""
    extras: Mapping[str, Tensor] = field(default_factory=dict)
    """Whatever else a user's network returned, by name."""


class Network(nn.Module):
    """A torch module from `Inputs` to a `NetworkOutput`."""

    value_reads_actions = True
    """False if its value is the same when it is offered no action."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.declared_policy: DeclaredPolicy = "draw"
        """How the algorithm that trained it means its logits to be played."""
        self.points: PointsRule | None = None
        """How its value converts to points, if it does."""
        self.learned: tuple[str, int] | None = None
        """The rules and the number of players that its weights file names."""
        self.reads_history = False
        self.mixed_precision = False
        """Whether its hidden layers multiply in bfloat16. Its outputs are always float32."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def inputs(
        self, observations: Any, masks: Any, history: Any = None, *, purpose: int = VALUING
    ) -> Inputs:
        """What `forward` takes, from a batch of observations, action masks and histories."""
        arrays = observations, masks, history
        return ObservationInputs(arrays, purpose, self.spec.sees_score, self.device)

    def inputs_of_views(self, views: PackedViews) -> Inputs:
        return ViewInputs(views, self.spec.sees_score, self.device)

    def forward(self, inputs: Inputs) -> NetworkOutput:
        with products_in(self.mixed_precision, self):
            output = self._compute(inputs)
        extras = {
            name: extra.float() if extra.dtype == torch.bfloat16 else extra
            for name, extra in output.extras.items()
        }
        logits = output.logits.float()
        if self.mixed_precision:
            anchor(logits, inputs.games, len(inputs))
        return NetworkOutput(logits, output.values.float(), extras)

    def _compute(self, inputs: Inputs) -> NetworkOutput:
        raise NotImplementedError

    @torch.no_grad()
    def predict(self, inputs: Inputs) -> tuple[Array, Array]:
        """The legal actions' logits and the values, as arrays."""
        output = self(inputs)
        if output.logits.isnan().any():
            raise CasinoError(f"the network {self.spec.kind!r} gave NaN for a legal action")
        return as_array(output.logits), as_array(output.values)

    def outputs(self, observations: Any, masks: Any, history: Any = None) -> tuple[Array, Array]:
        """Logits [games, 574], which are -inf where the mask forbids, and values [games]."""
        logits, values = self.predict(inputs := self.inputs(observations, masks, history))
        return inputs.legal.spread(logits, -torch.inf), values

    def margins(self, observations: Any, masks: Any, history: Any = None) -> Array:
        """[games]: the points by which each mover is expected to lead when the round ends."""
        if self.points is None:
            raise CasinoError("the weights don't say that this network's value converts to points")
        observations, masks = readable_batch(as_array(observations), as_array(masks), VALUING)
        return self.points.margins(*self.outputs(observations, masks, history), observations)

    def frozen_copy(self) -> Self:
        """A copy for playing: in evaluation mode, and in float32."""
        frozen = copy.deepcopy(self).eval()
        frozen.mixed_precision = False
        return frozen

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        with _CopyingComputedTensors():
            twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[no-untyped-call]
        return twin


class _CopyingComputedTensors(TorchFunctionMode):
    """Lets `deepcopy` take the value of a tensor that was computed from weights.

    Torch refuses those, and a module may keep one, as the older `weight_norm` does.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    return orthogonal(nn.Linear(inputs, outputs), gain)


def output_layer(inputs: int, outputs: int, gain: float) -> nn.Linear:
    return orthogonal(OutputLayer(inputs, outputs), gain)


def orthogonal(layer: nn.Linear, gain: float) -> nn.Linear:
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def perceptron(inputs: int, width: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *[width] * depth]):
        layers += [linear(before, after, gain=2**0.5), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
