"""The state of a recurrent network, and the order in which its decisions depend on one another.

Inside the package a state is one row of numbers for each seat, whatever its parts. `StateLayout`
converts between that row and the tensors that a user's module declares.
"""

import inspect
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from casino_env import CasinoError
from casino_env.arrays import IntArray

STATE_PARAMETER, DECLARATION = "state", "initial_state"
HOW_TO_DECLARE = (
    f"A recurrent module has a method {DECLARATION}(), which returns one seat's state, and its "
    f"forward takes a parameter named {STATE_PARAMETER} and returns (logits, values, state)"
)


class Level(NamedTuple):
    """The decisions of a rollout that have equally many of their own seat's moves before them.

    A network runs through time level by level, and so on all the seats' sequences side by side.
    """

    rows: IntArray
    """[decisions]: their rows in the inputs."""
    parents: IntArray
    """[decisions]: where each one's state comes from, as an index into the level before. For the
    first level it is an index into the starting states."""


class StateLayout(NamedTuple):
    """The shapes of the tensors that make up one seat's state in a user's module."""

    shapes: tuple[torch.Size, ...]
    is_one_tensor: bool
    """Whether the module takes and returns a tensor, and not a tuple of them."""

    @staticmethod
    def declared_by(module: nn.Module, name: str) -> "StateLayout | None":
        """Return the layout of a module's state, or None if it has none. Errors call it `name`."""
        takes_state = STATE_PARAMETER in inspect.signature(module.forward).parameters
        if takes_state != hasattr(module, DECLARATION):
            fault = "takes a state" if takes_state else f"has {DECLARATION}"
            lack = "declares none" if takes_state else "takes no state"
            raise CasinoError(f"the network {name!r} {fault}, and {lack}. {HOW_TO_DECLARE}")
        if not takes_state:
            return None
        state = _declared_state(module)
        parts = _parts_of(state)
        if not parts or not all(part.is_floating_point() and part.numel() for part in parts):
            raise CasinoError(
                f"{DECLARATION} of the network {name!r} must give a tensor of floats or a tuple of "
                f"them, with no dimension for the games; not {shapes_of(state)}"
            )
        if not all(map(torch.equal, parts, _parts_of(_declared_state(module)))):
            raise CasinoError(
                f"{DECLARATION} of the network {name!r} must give the same state each time, so "
                "that its policy follows from what it has seen"
            )
        return StateLayout(tuple(part.shape for part in parts), isinstance(state, Tensor))

    @property
    def size(self) -> int:
        """How many numbers one seat's state has."""
        return sum(map(math.prod, self.shapes))

    def initial(self, module: nn.Module, device: torch.device) -> Tensor:
        """Return the module's initial state as one row, [size], through which gradients flow."""
        parts = _parts_of(_declared_state(module))
        return torch.cat([part.flatten().to(device, non_blocking=True) for part in parts]).float()

    def split(self, rows: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Turn rows [games, size] into what the module takes: each part as [games, *shape]."""
        columns = rows.split(list(map(math.prod, self.shapes)), dim=1)  # type: ignore[no-untyped-call]
        # The parts are copies, so that a module may change them in place.
        parts = tuple(
            part.clone(memory_format=torch.contiguous_format).view(len(rows), *shape)
            for part, shape in zip(columns, self.shapes, strict=True)
        )
        return parts[0] if self.is_one_tensor else parts

    def join(self, state: object, games: int, name: str) -> Tensor:
        """Turn the state that a module returned into rows [games, size], or refuse its shape."""
        parts, expected = _parts_of(state), [(games, *shape) for shape in self.shapes]
        if [part.shape for part in parts] != expected:
            raise CasinoError(
                f"the network {name!r} must return its new state after the logits and values, of "
                f"shape {' and '.join(map(str, expected))}; not {shapes_of(state)}"
            )
        return torch.cat([part.reshape(games, -1).float() for part in parts], dim=1)


def shapes_of(returned: object) -> str:
    """Describe the shapes of what a module returned, for a message."""
    if isinstance(returned, tuple | list):
        return " and ".join(map(shapes_of, returned))
    return str(tuple(returned.shape)) if isinstance(returned, Tensor) else type(returned).__name__


def _declared_state(module: nn.Module) -> Any:
    declaration = getattr(module, DECLARATION)
    return declaration() if callable(declaration) else declaration


def _parts_of(state: object) -> list[Tensor]:
    """Return the tensors of a state, or none if it is neither a tensor nor a tuple of tensors."""
    parts: list[Any] = list(state) if isinstance(state, tuple | list) else [state]
    return parts if all(isinstance(part, Tensor) for part in parts) else []
