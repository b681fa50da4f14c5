"""What every network does: give a logit to each legal action, and a value to each position."""

import copy
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from casino_agents.networks.config import PointsRule
from casino_agents.networks.inputs import Inputs, ObservationInputs, ViewInputs, as_array
from casino_agents.networks.legal import readable_batch
from casino_env import CasinoError
from casino_env.arrays import Array
from casino_env.encoding.decoding import VALUING
from casino_env.encoding.packed import PackedViews

# Training in bfloat16 without losing the policy.
#
# bfloat16 keeps eight significant bits, so near 25 it counts in steps of 0.125. Hidden layers bear
# that, but logits and values don't. So the last layers stay in float32, and the logits are kept
# near
# zero, where the hidden layers that feed them are most exact.


# Rounding changes a gradient by at most 2**-8 of its size, so at this strength it can hold the mean
# logit no further than about 4 from zero.
_PULL = 1e-3
# Gradients count as cancelling if their sum is below this share of the sum of their sizes.
_CANCELLING = 1e-4


def products_in(bfloat16: bool, module: nn.Module) -> AbstractContextManager[object]:
    """Return a context in which `module` multiplies matrices in bfloat16, if `bfloat16` is true."""
    if not bfloat16:
        return nullcontext()
    return torch.autocast(next(module.parameters()).device.type, torch.bfloat16)


class OutputLayer(nn.Linear):
    """An `nn.Linear` that computes in float32 even when the rest of its network uses bfloat16.

    Use it for the layers that give logits and values.
    """

    def forward(self, hidden: Tensor) -> Tensor:
        """Map [..., in_features] of any floating type to float32 [..., out_features]."""
        if not torch.is_autocast_enabled(hidden.device.type):
            return super().forward(hidden)
        with torch.autocast(hidden.device.type, enabled=False):
            return super().forward(hidden.float())


def anchor(logits: Tensor, games: Tensor, game_count: int) -> None:
    """Make the backward pass pull each position's mean logit towards zero, if the loss ignores it.

    A softmax is the same when one number is added to all of a position's logits, so their true
    gradients add up to zero. Rounded ones don't, Adam scales what is left up to full steps, and
    nothing in the loss pushes back. Where the loss does depend on that number, as it does for
    action values, the gradient is left alone.

    Args:
        logits: [legal], in float32.
        games: [legal], the position that each logit belongs to.
        game_count: The number of positions.
    """
    if logits.requires_grad:
        logits.register_hook(partial(_with_pull, logits.detach(), games, game_count))  # type: ignore[no-untyped-call]


def _with_pull(logits: Tensor, games: Tensor, game_count: int, gradient: Tensor) -> Tensor:
    def by_position(numbers: Tensor) -> Tensor:
        return numbers.new_zeros(game_count).index_add_(0, games, numbers)

    with torch.no_grad():
        # In proportion to the gradient, so that the pull suits a loss of any scale.
        size, count = by_position(gradient.abs()), by_position(torch.ones_like(logits))
        is_ignored = by_position(gradient).abs() < _CANCELLING * size
        pulls = is_ignored * size * by_position(logits) / count.square()
    return gradient.add(pulls.index_select(0, games), alpha=_PULL)


# What every network does: give a logit to each legal action, and a value to each position.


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
