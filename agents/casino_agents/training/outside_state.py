"""Refusing an algorithm that keeps state where no checkpoint can hold it.

Class attributes and global variables outlive a run, so one that changes would make a resumed run
differ from an unbroken one, and a second run in the same process differ from the first.
"""

import itertools
import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from casino_agents.common.source_files import OWN_PACKAGES, is_installed
from casino_agents.learning.contract import Algorithm
from casino_env import CasinoError

_LIBRARIES = (*OWN_PACKAGES, "torch", "abc", "builtins")


@contextmanager
def refusing_outside_state(algorithm: Algorithm) -> Iterator[None]:
    """Raise if the block changes a class attribute or a global number of the user's code.

    That code is the classes of the algorithm, its settings and its network, and their modules. A
    global list or dict may change, since scripts use those for logs and caches.
    """
    before = _outside_state(algorithm)
    yield
    after = _outside_state(algorithm)
    for name in before | after:
        if before.get(name) != after.get(name):
            raise CasinoError(
                f"{name} changed during an update. No checkpoint holds it, so the run could not be "
                "resumed or repeated exactly; keep it in an attribute of the algorithm, which "
                "__init__ sets on self"
            )


def _outside_state(algorithm: Algorithm) -> dict[str, object]:
    layers = dict.fromkeys(map(type, algorithm.network.modules()))
    # A library's layers may keep caches in their classes, which the user can't move.
    own_layers = [kind for kind in layers if not is_installed(sys.modules.get(kind.__module__))]
    kinds = [type(algorithm), algorithm.Settings, *own_layers]
    state = {}
    for owner in dict.fromkeys(base for kind in kinds for base in kind.__mro__):
        if owner.__module__.partition(".")[0] in _LIBRARIES:
            continue
        for name, value in vars(owner).items():
            if not name.startswith("__"):  # Python keeps caches of its own under such names
                state[f"the class attribute {owner.__name__}.{name}"] = _contents(value, set())
        for name, value in list(getattr(sys.modules.get(owner.__module__), "__dict__", {}).items()):
            if isinstance(value, Number):
                state[f"the global variable {name} beside {owner.__name__}"] = repr(value)
    return state


def _contents(value: Any, seen: set[int]) -> object:
    """Return something that compares equal to an earlier result only if `value` is unchanged."""
    if isinstance(value, Number | str | bytes | itertools.count):
        return repr(value)
    if isinstance(value, Tensor):
        return value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, random.Random):
        return value.getstate()
    if id(value) in seen or isinstance(value, type):
        return id(value)
    return [_contents(part, seen | {id(value)}) for part in _parts(value)] or id(value)


def _parts(value: Any) -> list[Any]:
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    elif is_dataclass(value) or isinstance(value, SimpleNamespace):
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return ["mapping", *value.keys(), *value.values()]
    return ["items", *value] if isinstance(value, list | tuple | set | deque) else []
