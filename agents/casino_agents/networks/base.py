"""The base of all networks, which give a logit to each legal action and a value to each position.

A network may train in mixed precision. bfloat16 keeps eight significant bits, so near 25 it counts
in steps of 0.125. Hidden layers bear that, but logits and values don't. So the last layers stay in
float32 (`OutputLayer`), and the logits are kept near zero, where the hidden layers that feed them
are most exact (`_pull_logits_to_zero`).
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self, TypeVarTuple, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from casino_agents.networks.config import PointsRule
from casino_agents.networks.inputs import (
    Inputs,
    ObservationInputs,
    ViewInputs,
    as_array,
    download,
    upload,
)
from casino_agents.networks.legal import readable_batch
from casino_agents.networks.recurrent import Level, shapes_of
from casino_env import CasinoError
from casino_env.arrays import Float32Array, IntArray
from casino_env.encoding.decoding import VALUING
from casino_env.encoding.packed import PackedViews

_Outputs = TypeVarTuple("_Outputs")  # each is a `NetworkOutput`

DeclaredPolicy = Literal["draw", "greedy"]
"""How logits are to be played: "draw" samples from their softmax, "greedy" takes the highest."""

# Rounding changes a gradient by at most 2**-8 of its size, so against a pull of this strength it
# can hold the mean logit no further than about 4 from zero.
_PULL = 1e-3
# Gradients count as cancelling if their sum is below this share of the sum of their sizes.
_CANCELLING = 1e-4
# From this size on, even a small batch costs a core more than a GPU and the wait for it would.
_MOST_WEIGHTS_FOR_THE_CPU = 2_000_000


@dataclass(frozen=True)
class NetworkSpec:
    """All that is needed to build a network again and play it as it was trained."""

    kind: str
    """A built-in name such as `endgame`, or a user's `module:Class` or `file.py:Class`."""
    width: int
    depth: int
    scorer_width: int
    scorer_depth: int
    picks: bool
    """Whether it chooses among the moves of one opening. If not, the richest is played."""
    sees_score: bool
    """False for a network that learned from single rounds, to which match scores are noise."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that a user's class is made with."""
    belief: bool = False
    """Whether it predicts the other seat's cards, and plays no moves."""
    face_down: bool = False
    """Whether it learned with the piles face down, and so is always shown them so."""


@dataclass(frozen=True)
class NetworkOutput:
    """What a network gives for a batch of positions.

    Args:
        logits: [legal], one for each legal action, game by game and by action id.
        values: [games], one for each position.
        extras: Any further tensors that a user's network returned, by name.
        state: [games, state size], what a recurrent network is to get at each seat's next
            decision. It is None for any other network, and after a run through time.
    """

    logits: Tensor
    values: Tensor
    extras: Mapping[str, Tensor] = field(default_factory=dict)
    state: Tensor | None = None


def to_cpu(inputs: Inputs, *outputs: *_Outputs) -> tuple[Inputs, *_Outputs]:
    """Bring what networks gave to the CPU, to choose actions by it, with one wait for a GPU.

    Args:
        inputs: The positions.
        *outputs: What any number of networks gave for them.

    Returns:
        The inputs, and then each output's logits and values, all on the CPU and without gradients.
    """
    given = cast(tuple[NetworkOutput, ...], outputs)
    tensors = download(*(tensor for one in given for tensor in (one.logits, one.values)))
    moved = inputs.cpu(), *map(NetworkOutput, tensors[::2], tensors[1::2])
    return cast(tuple[Inputs, *_Outputs], moved)


class Network(nn.Module):
    """A torch module from `Inputs` to a `NetworkOutput`.

    Get one from `load_network` or `Trainer.new_network`. A subclass implements `_compute`, and a
    recurrent one `_initial_state` too.

    Args:
        spec: The network's kind and shape.

    Attributes:
        declared_policy: How the algorithm that trained the network means it to be played.
        points: How the network's value converts to points, or None if it doesn't.
        learned: The rules and the number of players that the network's weights file names.
        reads_history: Whether the network needs the round's moves so far.
        mixed_precision: Whether the hidden layers multiply in bfloat16. Outputs are always float32.
        use_compiled: Whether `ranks` and `endgame` may run as compiled code, in place of torch's.
        value_reads_actions: False if a position's value is the same when it has no legal action.
        state_size: How many numbers one seat's recurrent state has, which is 0 without one.
        reads: The properties of `Inputs` that it reads, which threads make ahead for a GPU.
    """

    value_reads_actions = True
    state_size = 0
    reads: tuple[str, ...] = ()

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.declared_policy: DeclaredPolicy = "draw"
        self.points: PointsRule | None = None
        self.learned: tuple[str, int] | None = None
        self.reads_history = False
        self.mixed_precision = False
        self.use_compiled = True

    def forward(self, inputs: Inputs, state: Float32Array | Tensor | None = None) -> NetworkOutput:
        """Compute the logits and the values for a batch of positions.

        Args:
            inputs: The positions, from `Network.inputs`, `GameBatch.inputs` or `Memory.inputs`.
            state: For a recurrent network, [games, state size]: the `state` of the output at each
                seat's last decision, or else `initial_state`. A `Memory`'s inputs need none.

        Returns:
            Logits [legal] and values [games], both float32, and any new state.

        Raises:
            CasinoError: If a recurrent network gets no state, since it would play without memory.
        """
        if state is None and self.is_recurrent and inputs.run_recurrent:
            output: NetworkOutput = inputs.run_recurrent(self, inputs)
            return output
        given = self._checked_state(state, len(inputs))
        with autocast(self.mixed_precision, self):
            output = self._stage_and_compute(inputs, given)
        if given is not None and output.state is not None:
            # Several series of picks make the same move, and the history doesn't say which one was
            # taken. So picks leave the state as it is, and it depends on the history alone.
            kept = torch.where(inputs.picking[:, None], given, output.state.float())
            output = replace(output, state=kept)
        return self._in_float32(output, inputs)

    def _stage_and_compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        """Run the layers on inputs that threads have made, and if possible while they make more."""
        if not isinstance(inputs, ViewInputs):
            return self._compute(inputs, state)
        if torch.is_grad_enabled() or state is not None or not self._is_built_in:
            inputs.stage(self.reads)
            return self._compute(inputs, state)
        first, *others = parts = [self._compute(part, None) for part in inputs.staged(self.reads)]
        if not others:
            return first
        logits, values = [one.logits for one in parts], [one.values for one in parts]
        extras = {name: torch.cat([one.extras[name] for one in parts]) for name in first.extras}
        return NetworkOutput(torch.cat(logits), torch.cat(values), extras)

    def _compute(self, inputs: Inputs, state: Tensor | None) -> NetworkOutput:
        """Run the network's own layers. `forward` takes care of the precision."""
        raise NotImplementedError

    def _in_float32(self, output: NetworkOutput, inputs: Inputs) -> NetworkOutput:
        """Convert what the layers gave to float32, and in mixed precision keep the logits small."""
        extras = {
            name: extra.float() if extra.dtype == torch.bfloat16 else extra
            for name, extra in output.extras.items()
        }
        logits = output.logits.float()
        if self.mixed_precision and logits.requires_grad:
            pull = partial(_pull_logits_to_zero, logits.detach(), inputs)
            logits.register_hook(pull)  # type: ignore[no-untyped-call]
        return NetworkOutput(logits, output.values.float(), extras, output.state)

    @property
    def is_recurrent(self) -> bool:
        """Whether the network has a state, which each seat carries from move to move."""
        return self.state_size > 0

    @property
    def _is_built_in(self) -> bool:
        """Whether it is none of a user's, and so is known to treat each position by itself."""
        return ":" not in self.spec.kind

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads may play with it at once: it is built in, and on the CPU."""
        return self._is_built_in and self.device.type == "cpu"

    @property
    def face_down(self) -> bool:
        """Whether the network learned with the piles face down, and so is always shown them so."""
        return self.spec.face_down

    def initial_state(self, games: int = 1) -> Tensor:
        """Give the state with which a seat begins an episode.

        Args:
            games: How many copies of it.

        Returns:
            float32 [games, state size], in which the parts of a module's state lie side by side.
        """
        return self._initial_state().repeat(games, 1)

    def _initial_state(self) -> Tensor:
        return torch.zeros(self.state_size, device=self.device)

    def _checked_state(self, state: Float32Array | Tensor | None, games: int) -> Tensor | None:
        """Return a given state as a tensor on the device, and refuse a missing or misshapen one."""
        if state is None and not self.is_recurrent:
            return None
        name = f"the network {self.spec.kind!r}"
        if not self.is_recurrent:
            raise CasinoError(f"{name} is not recurrent, so it takes no state")
        if state is None:
            raise CasinoError(
                f"{name} is recurrent, and these inputs lack its state. Ask its agent about a "
                "view, call network(inputs, state), or in an algorithm take inputs from a Memory"
            )
        given = upload(state, self.device) if isinstance(state, Tensor | np.ndarray) else state
        if not isinstance(given, Tensor) or given.shape != (games, self.state_size):
            raise CasinoError(
                f"{name} needs its state as one tensor of shape {(games, self.state_size)}, as "
                f"initial_state gives it, not {shapes_of(given)}"
            )
        return given.float()

    def unroll(self, inputs: Inputs, starts: Tensor, levels: Sequence[Level]) -> NetworkOutput:
        """Run a recurrent network through time. `Memory.inputs` is the way to have this done.

        Args:
            inputs: The decisions of a rollout, from packed views.
            starts: [any, state size], the states that the first level's decisions choose from.
            levels: Every decision once, each with the one whose state it gets.

        Returns:
            The output for `inputs`, in their order.
        """
        assert isinstance(inputs, ViewInputs), "a rollout is stored as packed views"
        outputs, rows_of_actions, states = [], [], starts
        for rows, parents in levels:
            own = inputs.of_rows(rows)
            outputs.append(self(own, states.index_select(0, upload(parents, self.device))))
            rows_of_actions.append(rows[own.legal.games])
            states = outputs[-1].state
        rows_of_decisions = [level.rows for level in levels]

        def joined(name: str, parts: list[Tensor], *layouts: list[IntArray]) -> Tensor:
            """Join the levels' tensors, which have the rows of one of `layouts`, in row order."""
            for rows in layouts:
                if [part.shape[:1] for part in parts] == [one.shape for one in rows]:
                    order = upload(np.concatenate(rows).argsort(kind="stable"), self.device)
                    return torch.cat(parts).index_select(0, order)
            raise CasinoError(
                f"the output {name!r} of a recurrent network needs a row for each game or for each "
                "legal action, so that its steps can be joined"
            )

        either = rows_of_decisions, rows_of_actions
        extras = {
            name: joined(name, [one.extras[name] for one in outputs], *either)
            for name in outputs[0].extras
        }
        logits = joined("logits", [one.logits for one in outputs], rows_of_actions)
        values = joined("values", [one.values for one in outputs], rows_of_decisions)
        return NetworkOutput(logits, values, extras)

    @property
    def device(self) -> torch.device:
        """The device that the weights are on."""
        return next(self.parameters()).device

    def inputs(
        self,
        observations: ArrayLike,
        masks: ArrayLike,
        history: ArrayLike | None = None,
        *,
        purpose: int = VALUING,
    ) -> Inputs:
        """Make the network's inputs from the environment's arrays, or from tensors of them.

        Args:
            observations: [games, 790].
            masks: [games, 574], nonzero for each legal action.
            history: [games, 48, 177], for a network that reads the history.
            purpose: How strictly the arrays are checked. Agents pass `CHOOSING`, which also
                refuses a mask that allows an illegal action.

        Returns:
            What `forward` takes, on the network's device.

        Raises:
            CasinoError: If an array has the wrong shape, or numbers that aren't finite.
        """
        shown = self.spec.sees_score, self.face_down
        return ObservationInputs(observations, masks, history, purpose, *shown, self.device)

    def inputs_of_views(self, views: PackedViews) -> Inputs:
        """Make the network's inputs from packed views, which is quicker than from observations.

        Args:
            views: What the mover of each game sees.

        Returns:
            What `forward` takes, on the network's device.
        """
        assert views.face_down == self.face_down, "a network sees what it saw in training"
        return ViewInputs(views, self.spec.sees_score, self.device)

    @torch.no_grad()
    def predict(
        self, inputs: Inputs, state: Float32Array | Tensor | None = None
    ) -> tuple[Float32Array, Float32Array]:
        """Run the network without gradients, and give its outputs as NumPy arrays.

        Args:
            inputs: The positions.
            state: [games, state size], for a recurrent network.

        Returns:
            Logits [legal] and values [games].

        Raises:
            CasinoError: If the logit of a legal action is NaN.
        """
        output = self(inputs, state)
        logits, values = self._as_arrays(output.logits, output.values)
        return logits, values

    def fixed_predict(self) -> Callable[[Inputs], tuple[Float32Array, Float32Array]]:
        """Prepare for many calls of `predict`, between which the weights don't change.

        Returns:
            A function that does what `predict` does, and may be quicker on small batches.
        """
        return self.predict

    @torch.no_grad()
    def predict_with_state(
        self, inputs: Inputs, state: Float32Array | Tensor
    ) -> tuple[Float32Array, Float32Array, Float32Array]:
        """Run a recurrent network as `predict` does, and give its new state too.

        Args:
            inputs: The positions.
            state: [games, state size].

        Returns:
            Logits [legal], values [games] and the states [games, state size].
        """
        output = self(inputs, state)
        logits, values, states = self._as_arrays(output.logits, output.values, output.state)
        return logits, values, states

    def _as_arrays(self, logits: Tensor, *others: Tensor) -> list[Float32Array]:
        arrays = [tensor.numpy() for tensor in download(logits, *others)]
        self._checked(arrays[0])
        return arrays

    def _checked(self, logits: Float32Array) -> Float32Array:
        if np.isnan(logits).any():
            raise CasinoError(f"the network {self.spec.kind!r} gave NaN for a legal action")
        return logits

    def outputs(
        self, observations: ArrayLike, masks: ArrayLike, history: ArrayLike | None = None
    ) -> tuple[Float32Array, Float32Array]:
        """Compute a logit for every action id, and the values, from the environment's arrays.

        Args:
            observations: [games, 790].
            masks: [games, 574], nonzero for each legal action.
            history: [games, 48, 177], for a network that reads the history.

        Returns:
            Logits [games, 574], which are -inf where the mask forbids, and values [games].
        """
        inputs = self.inputs(observations, masks, history)
        logits, values = self.predict(inputs)
        return inputs.legal.to_dense(logits, -torch.inf), values

    def margins(
        self, observations: ArrayLike, masks: ArrayLike, history: ArrayLike | None = None
    ) -> Float32Array:
        """Estimate the points by which each mover will lead when the round ends.

        Args:
            observations: [games, 790].
            masks: [games, 574], nonzero for each legal action.
            history: [games, 48, 177], for a network that reads the history.

        Returns:
            The expected margins, [games].

        Raises:
            CasinoError: If `points` is None, since the value then isn't in points.
        """
        if self.points is None:
            raise CasinoError("the weights don't say that this network's value converts to points")
        if self.face_down:
            raise CasinoError("a margin counts the piles, which a face-down observation lacks")
        checked, masks = readable_batch(as_array(observations), as_array(masks), VALUING)
        logits, values = self.outputs(checked, masks, history)
        return self.points.margins(logits, values, checked)

    def frozen_copy(self) -> Self:
        """Copy the network for playing.

        Returns:
            A copy with weights of its own, in evaluation mode and in float32.
        """
        frozen = copy.deepcopy(self).eval()
        frozen.mixed_precision = False
        return frozen

    def for_small_batches(self) -> Self:
        """Give the network for many small calls, each of which would have to wait for a GPU.

        Returns:
            For a built-in network of up to two million weights on a GPU, a frozen copy on the CPU,
            which takes one wait. Any other network is returned itself.
        """
        is_small = sum(weight.numel() for weight in self.parameters()) <= _MOST_WEIGHTS_FOR_THE_CPU
        if self.device.type == "cpu" or not (self._is_built_in and is_small):
            return self
        frozen = self.frozen_copy()
        tensors = [*frozen.parameters(), *frozen.buffers()]
        for tensor, on_cpu in zip(tensors, download(*tensors), strict=True):
            tensor.data = on_cpu.clone()  # as `Module.cpu` does, which waits for each of them
        return frozen

    @torch.no_grad()
    def blend(self, other: "Network", kept: float) -> None:
        """Move the weights towards another network's, as one step of a moving average.

        Args:
            other: A network of the same shape.
            kept: The share of its own weights that this network keeps, from 0 to 1.
        """
        if not 0 <= kept <= 1:
            raise CasinoError(f"kept must be a share from 0 to 1, not {kept}")
        own, others = self.state_dict(), other.state_dict()
        # All are worked out before any is changed, since a tied weight has several names.
        blended = {
            name: others[name].lerp(old, kept) if old.is_floating_point() else others[name]
            for name, old in own.items()
        }
        for name, new in blended.items():
            own[name].copy_(new)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        with _CopyingComputedTensors():
            duplicate.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[no-untyped-call]
        return duplicate


class _CopyingComputedTensors(TorchFunctionMode):
    """A mode in which `deepcopy` takes the value of a tensor that was computed from weights.

    Torch refuses to copy such a tensor, and a module may keep one, as the older `weight_norm` does.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


# Mixed precision


def autocast(bfloat16: bool, module: nn.Module) -> AbstractContextManager[object]:
    """Return a context in which `module` multiplies matrices in bfloat16, if `bfloat16` is true."""
    if not bfloat16:
        return nullcontext()
    return torch.autocast(next(module.parameters()).device.type, torch.bfloat16)


class OutputLayer(nn.Linear):
    """An `nn.Linear` that computes in float32 even when the rest of its network uses bfloat16.

    Use it for the layers that give logits and values. It takes the arguments of `nn.Linear`.
    """

    def forward(self, hidden: Tensor) -> Tensor:
        """Apply the layer in float32.

        Args:
            hidden: [..., in_features], of any floating type.

        Returns:
            float32 [..., out_features].
        """
        if not torch.is_autocast_enabled(hidden.device.type):
            return super().forward(hidden)
        with torch.autocast(hidden.device.type, enabled=False):
            return super().forward(hidden.float())


def _pull_logits_to_zero(logits: Tensor, inputs: Inputs, grad: Tensor) -> Tensor:
    """Add to the logits' gradient a pull of each position's mean logit towards zero.

    A softmax is the same when one number is added to all of a position's logits, so their true
    gradients add up to zero. Rounded ones don't, Adam scales what is left up to full steps, and
    nothing in the loss pushes back. Where the loss does depend on that number, as it does for
    action values, the gradient is left alone. `logits` and `grad` are [legal].
    """
    with torch.no_grad():
        # The pull is in proportion to the gradient, so that it suits a loss of any scale.
        size = inputs.sum_by_game(grad.abs())
        count = inputs.sum_by_game(torch.ones_like(logits))
        loss_ignores_mean = inputs.sum_by_game(grad).abs() < _CANCELLING * size
        pulls = loss_ignores_mean * size * inputs.sum_by_game(logits) / count.square()
    return grad.add(pulls.index_select(0, inputs.games), alpha=_PULL)


# Layers with orthogonal initialisation


def orthogonal(layer: nn.Linear, gain: float) -> nn.Linear:
    """Give `layer` orthogonal weights, scaled by `gain`, and a bias of zero. Return the layer."""
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    """Make a hidden layer with orthogonal weights."""
    return orthogonal(nn.Linear(inputs, outputs), gain)


def output_layer(inputs: int, outputs: int, gain: float) -> nn.Linear:
    """Make an `OutputLayer` with orthogonal weights."""
    return orthogonal(OutputLayer(inputs, outputs), gain)


def mlp(inputs: int, width: int, depth: int) -> nn.Sequential:
    """Make a multilayer perceptron of `depth` layers, each with `width` units and a ReLU."""
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *[width] * depth]):
        layers += [linear(before, after, gain=2**0.5), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
