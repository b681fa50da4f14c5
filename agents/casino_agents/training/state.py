"""An algorithm's state as named arrays and a JSON outline, and back again, without pickling.

An object with `state_dict` and `load_state_dict` is filled in place, so no file chooses a class.
"""

import copy
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.networks.inputs import as_array
from casino_env import CasinoError
from casino_env.lowlevel import Array

_SAVED_KINDS = (
    "modules, optimizers, buffers and whatever else has a state_dict, tensors, arrays, "
    "generators, numbers and text, and plain lists, tuples, deques and dicts of those"
)


class Contents(NamedTuple):
    """What stands in a saved state for an object that is filled in place."""

    state: Any
    training: bool | None = None
    """The mode of a module."""


class Packer:
    """Makes outlines, and gathers the `arrays` that they refer to."""

    def __init__(self, device: torch.device) -> None:
        self.arrays: dict[str, Array] = {}
        self.filled_in_place: set[str] = set()
        self._device = device

    def outline(self, value: Any, path: str) -> Any:
        """`path` says where the value is, as in `self.buffers[0]`."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if _is_filled_in_place(value):
            self.filled_in_place.add(path)
            state = value.detach() if isinstance(value, Tensor) else value.state_dict()
            training = value.training if isinstance(value, nn.Module) else None
            return {"contents": self.outline(state, f"{path}.state"), "training": training}
        if isinstance(value, Tensor):
            on_device = value.device.type == self._device.type
            return {"tensor": self._keep(value, path), "on_device": on_device}
        if isinstance(value, np.ndarray | np.generic):
            return {"array": self._keep(value, path), "is_scalar": isinstance(value, np.generic)}
        if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
            return {"generator": value.bit_generator.state}
        if type(value) in (list, tuple, deque):
            items = [self.outline(one, f"{path}[{place}]") for place, one in enumerate(value)]
            return {type(value).__name__: items, "maxlen": getattr(value, "maxlen", None)}
        if isinstance(value, dict):
            pairs = [(self.outline(key, path), f"{path}[{key!r}]", value[key]) for key in value]
            return {"dict": [[key, self.outline(one, place)] for key, place, one in pairs]}
        raise CasinoError(
            f"a checkpoint can't hold {path}, a {type(value).__name__}. It holds {_SAVED_KINDS}"
        )

    def _keep(self, value: Any, path: str) -> str:
        if not (_fits_numpy(value) if isinstance(value, Tensor) else value.dtype.kind in "biuf"):
            raise CasinoError(f"a checkpoint can't hold {path}, whose type is {value.dtype}")
        name = f"{len(self.arrays)} {path}"
        self.arrays[name] = as_array(value)
        return name


def _fits_numpy(tensor: Tensor) -> bool:
    return tensor.dtype != torch.bfloat16 and not (tensor.is_complex() or tensor.is_sparse)


def _is_filled_in_place(value: Any) -> bool:
    """Parameters are too, since an optimizer holds them."""
    if isinstance(value, Tensor):
        return value.requires_grad and value.is_leaf
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def unpacked(outline: Any, arrays: Mapping[str, Array], device: torch.device) -> Any:
    """The value that was outlined, with `Contents` for what is filled in place."""

    def value_of(node: Any) -> Any:
        match node:
            case {"contents": state, "training": training}:
                return Contents(value_of(state), training)
            case {"tensor": name, "on_device": on_device}:
                return torch.tensor(arrays[name], device=device if on_device else "cpu")
            case {"array": name, "is_scalar": is_scalar}:
                return arrays[name][()] if is_scalar else arrays[name].copy()
            case {"generator": state}:
                generator = np.random.Generator(np.random.PCG64(0))
                generator.bit_generator.state = state
                return generator
            case {"dict": pairs}:
                return {value_of(key): value_of(one) for key, one in pairs}
            case {"deque": items, "maxlen": maxlen}:
                return deque(map(value_of, items), maxlen)
            case {"list": items}:
                return list(map(value_of, items))
            case {"tuple": items}:
                return tuple(map(value_of, items))
        return node

    return value_of(outline)


def restored(live: Any, saved: Any, path: str) -> Any:
    """What takes the place of `live`: itself, filled with `saved`, or else the saved value."""
    if isinstance(saved, Contents):
        _fill(live, saved, path)
        return live
    if isinstance(saved, dict):
        old = live if isinstance(live, dict) else {}
        new = {key: restored(old.get(key), one, f"{path}[{key!r}]") for key, one in saved.items()}
        made = copy.copy(old)  # a defaultdict or a Counter stays one
        made.clear()
        made.update(new)
        return made
    if isinstance(saved, list | tuple | deque):
        olds = dict(enumerate(live)) if isinstance(live, list | tuple | deque) else {}
        items = [restored(olds.get(at), one, f"{path}[{at}]") for at, one in enumerate(saved)]
        return deque(items, saved.maxlen) if isinstance(saved, deque) else type(saved)(items)
    return saved


def _fill(live: Any, saved: Contents, path: str) -> None:
    if not _is_filled_in_place(live):
        raise CasinoError(f"it has the state of {path}, which the algorithm no longer makes")
    if isinstance(live, Tensor):
        live.detach().copy_(saved.state)
    else:
        live.load_state_dict(saved.state)
    if isinstance(live, nn.Module) and saved.training not in (None, live.training):
        live.train(saved.training)
