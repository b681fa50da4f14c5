"""Networks that are a plain torch module inside: `plain`, and users' own."""

from typing import Any

from torch import Tensor, nn

from casino_agents.networks.arrays import asks_for_history, needs_third_argument
from casino_agents.networks.base import (
    Network,
    NetworkOutput,
    NetworkSpec,
    output_layer,
    perceptron,
)
from casino_agents.networks.inputs import INPUT_NAMES, Inputs
from casino_env import CasinoError
from casino_env.lowlevel import ACTION_COUNT, OBSERVATION_SIZE, require_choice

COMPILED_MODULE = "_orig_mod"
"""The attribute in which the wrapper that `torch.compile` returns keeps the module."""


class PlainModule(nn.Module):
    """A perceptron on the observation as it is, with one output for each of the 574 actions."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.trunk = perceptron(OBSERVATION_SIZE, width, depth)
        self.logits = output_layer(width, ACTION_COUNT, gain=0.01)
        self.value = output_layer(width, 1, gain=1)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(observations)
        return self.logits(hidden), self.value(hidden)


class WrappedNetwork(Network):
    """Gives a module the inputs that its `reads` names, and keeps the legal ones of its logits."""

    def __init__(self, spec: NetworkSpec, module: nn.Module) -> None:
        super().__init__(spec)
        self.module = module
        reads = getattr(module, "reads", None)
        reads = [reads] if isinstance(reads, str) else reads
        self._reads = tuple(reads) if isinstance(reads, tuple | list) else None
        for name in self._reads or ():
            require_choice(f"input of the network {spec.kind!r}:", name, INPUT_NAMES)
        self.reads_history = (
            needs_third_argument(self.uncompiled.forward)
            if self._reads is None
            else "history" in self._reads
        )

    @property
    def uncompiled(self) -> nn.Module:
        """The module as its class made it, without the wrapper that `torch.compile` adds."""
        return getattr(self.module, COMPILED_MODULE, self.module)

    def check_history_parameter(self) -> None:
        """Raise if the module's `forward` has a parameter `history` that is never given."""
        if self._reads is None:
            asks_for_history(self.uncompiled.forward)

    def _compute(self, inputs: Inputs) -> NetworkOutput:
        if self._reads is None:
            history = [inputs.history] if self.reads_history else []
            returned = self.module(inputs.observations, inputs.masks, *history)
        else:
            returned = self.module(**{name: getattr(inputs, name) for name in self._reads})
        games, legal = len(inputs), len(inputs.ids)
        match returned:
            case (Tensor() as logits, Tensor() as values, *more) if _are_extras(more):
                if logits.shape == (games, ACTION_COUNT):
                    logits = logits[inputs.games, inputs.ids]
                if logits.shape in ((legal,), (legal, 1)) and values.numel() == games:
                    return NetworkOutput(logits.flatten(), values.flatten(), *more)
        raise CasinoError(
            f"the network {self.spec.kind!r} must return two tensors, logits of shape "
            f"({games}, {ACTION_COUNT}) or ({legal},) and values of shape ({games},), and then "
            f"perhaps a dict of further tensors; not {_shapes(returned)}"
        )


def _are_extras(more: list[Any]) -> bool:
    match more:
        case [dict(extras)]:
            return all(isinstance(extra, Tensor) for extra in extras.values())
    return not more


def _shapes(returned: object) -> str:
    if isinstance(returned, tuple | list):
        return " and ".join(map(_shapes, returned))
    return str(tuple(returned.shape)) if isinstance(returned, Tensor) else type(returned).__name__
