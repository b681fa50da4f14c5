"""Refusing what would spoil a run without raising an error of its own.

That is a user's network or algorithm that breaks its contract, and a run too large for the machine.
"""

import itertools
import random
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import cached_property
from numbers import Number
from types import SimpleNamespace
from typing import Any, get_args

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from casino_agents.common.user_code import OWN_PACKAGES, is_installed, one_line, users_code
from casino_agents.config import POOL, TrainConfig
from casino_agents.learning.algorithm import Algorithm
from casino_agents.networks.base import Network
from casino_agents.networks.building import seeded
from casino_agents.networks.config import ValueEstimate
from casino_agents.networks.inputs import Inputs
from casino_agents.networks.recurrent import HOW_TO_DECLARE
from casino_agents.networks.weights import arrays_of
from casino_agents.networks.wrapped import WrappedNetwork
from casino_env import CasinoError
from casino_env.arrays import Float32Array
from casino_env.errors import check_memory, require_choice, shown

_LIBRARIES = (*OWN_PACKAGES, "torch", "abc", "builtins")
_MOST_IDLE_UPDATES = 100

_MEMORY_ADVICE = "lower games, rollout, width, depth, pool_size or workers"
# From the peak memory of runs on a CPU. They err low, or a run that fits would be refused.
_PROCESS_BYTES = 4e8
_GAME_BYTES = 12_000
_STEP_BYTES = {"scoring": 1700, "ranks": 6000, "endgame": 6000}
_DENSE_STEP_BYTES = 4000
_COPIES_OF_A_WEIGHT = 4  # itself, its gradient and Adam's two moments


# The network.


def check_network(network: Network, inputs: Inputs, is_new: bool) -> None:
    """Raise unless `network` can be run on `inputs`, be saved and be copied.

    In a run that `is_new`, also refuse a user's network that would run but give wrong results.
    """
    name = f"the network {network.spec.kind!r}"
    with _advising_on_a_third_argument(network):
        outputs = _outputs_of(network.eval(), inputs)
    with users_code(f"{name} can't be saved as plain arrays"):
        safetensors.numpy.save(
            {key: np.asarray(array, order="C") for key, array in arrays_of(network).items()}
        )
    with users_code(f"{name} can't be copied by copy.deepcopy"):
        frozen = network.frozen_copy()
    if is_new and isinstance(network, WrappedNetwork):
        network.check_history_parameter()
        if not _are_close(outputs, _outputs_of(network, inputs)):
            raise CasinoError(
                f"{name} gave two answers for one position. Its forward must keep no state: a row "
                f"of one call is not the same game as that row of the next. {HOW_TO_DECLARE}"
            )
        if _shares_weights(frozen, network, inputs):
            raise CasinoError(
                f"a copy of {name} still uses the original's weights, so no snapshot of it would "
                "stay frozen. Replace each function that it keeps in an attribute, such as a "
                "lambda or a compiled method, by a method or a module"
            )
    network.train()


@contextmanager
def _advising_on_a_third_argument(network: Network) -> Iterator[None]:
    """If a module fails on a history that it may have meant for a state, say what it was given."""
    name = network.history_parameter if isinstance(network, WrappedNetwork) else None
    try:
        yield
    except Exception as error:
        if name in (None, "history"):
            raise
        raise CasinoError(
            f"its parameter {name} was given the history, and then: {one_line(error)}. "
            f"{HOW_TO_DECLARE}"
        ) from error


def check_recurrent_run(config: TrainConfig, network: Network) -> None:
    """Raise unless a run's algorithm and its game allow this recurrent network to learn."""
    name = f"the network {network.spec.kind!r}"
    if any(isinstance(layer, _BatchNorm) for layer in network.modules()):
        raise CasinoError(
            f"{name} is recurrent and has batch normalisation. Through time, a batch is all the "
            "seats' n-th moves, whose statistics are not those of play; use nn.LayerNorm"
        )
    if not config.algorithm.cls.trains_recurrent:
        raise CasinoError(
            f"{name} is recurrent, and {config.algorithm.name} can't train such a network. Use "
            "ppo, mmd or rnad, or a network without state, such as plain. An algorithm of your "
            "own needs a Memory, and trains_recurrent = True"
        )
    if config.game.rules.draw and config.game.episode == "match":
        raise CasinoError(
            f"{name} is recurrent, and under draw it can remember only a round: a view doesn't "
            "tell what its seat held in earlier ones. Train it with episode = 'round'"
        )


@torch.no_grad()
def _shares_weights(frozen: Network, network: Network, inputs: Inputs) -> bool:
    """Return whether a change to the weights of `network` changes the outputs of its copy."""
    before = _outputs_of(frozen, inputs)
    saved = {weight: weight.clone() for weight in network.parameters()}
    for weight in saved:
        weight.add_(1)
    after = _outputs_of(frozen, inputs)
    for weight, original in saved.items():
        weight.copy_(original)
    return not _are_close(before, after)


def _outputs_of(network: Network, inputs: Inputs) -> Float32Array:
    """Return the network's logits and values as one vector, with any randomness seeded."""
    with seeded(0, network.device):
        if not network.is_recurrent:
            return np.concatenate(network.predict(inputs), axis=None)
        outputs = network.predict_with_state(inputs, network.initial_state(len(inputs)))
        return np.concatenate(outputs, axis=None)


def _are_close(one: Float32Array, other: Float32Array) -> bool:
    return np.allclose(one, other, rtol=1e-3, atol=1e-6, equal_nan=True)


# The algorithm.


@contextmanager
def read_only_settings(config: TrainConfig) -> Iterator[None]:
    """Raise if the block changes the algorithm's settings, since resuming would lose the change.

    If the block looks among them for one of the run's own settings, the error says where that is.
    """
    settings = config.algorithm.settings
    before = dict(vars(settings))
    try:
        yield
    except AttributeError as error:
        if error.obj is not settings:
            raise
        message = f"{config.algorithm.cls.__name__}.Settings declares no {error.name!r}"
        if error.name in vars(config.settings):
            message += f"; the run's is trainer.settings.{error.name}"
        raise AttributeError(message).with_traceback(error.__traceback__) from None
    for name, value in vars(settings).items():
        is_cached = isinstance(getattr(type(settings), name, None), cached_property)
        if not is_cached and (name not in before or value is not before[name]):
            raise CasinoError(f"settings don't change; copy {name} to an attribute, which is saved")


def check_algorithm(algorithm: Algorithm) -> None:
    """Raise unless an algorithm's `__init__` has left it as the trainer needs it."""
    name = type(algorithm).__name__
    if not isinstance(getattr(algorithm, "network", None), Network):
        raise CasinoError(
            f"{name}.network must be one of trainer.new_network(); "
            "begin its __init__ with super().__init__(settings, trainer)"
        )
    if isinstance(algorithm.policy, str) and algorithm.policy != type(algorithm).policy:
        raise CasinoError(f"set the policy of {name} in the class, not in __init__")
    if algorithm.value_estimate is not None:
        require_choice("value_estimate", algorithm.value_estimate, get_args(ValueEstimate))


def transient_attributes(algorithm: Algorithm) -> set[str]:
    """Return the names in `transient` of an algorithm's class and its bases, or refuse them."""
    where, names = f"{type(algorithm).__name__}.transient", set[str]()
    if "transient" in vars(algorithm):
        raise CasinoError(f"set {where} in the class, not in __init__")
    for base in type(algorithm).__mro__:
        own = vars(base).get("transient", ())
        if not isinstance(own, tuple | list) or not all(isinstance(name, str) for name in own):
            raise CasinoError(f'{where} is a tuple of names, as in ("logger",), not {shown(own)}')
        names.update(own)
    if "network" in names:
        raise CasinoError(f"{where} can't have network, which is the run's result")
    if missing := names - vars(algorithm).keys():
        raise CasinoError(f"{where} has {min(missing)!r}, and __init__ sets no such attribute")
    return names


def check_idle_updates(config: TrainConfig, updates: int) -> None:
    """Raise if a run that only its steps can end has made none in too many `updates` in a row."""
    if config.steps is not None and updates > _MOST_IDLE_UPDATES:
        raise CasinoError(
            f"{config.algorithm.cls.__name__} made no step in {updates} updates in a row, so the "
            "run may never end. Step trainer.env, or count other work by trainer.add_steps(count)"
        )


def check_loss(loss: object) -> None:
    """Raise unless `loss` is a tensor with one number and a gradient."""
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        found = f"of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else shown(loss)
        raise CasinoError(f"a loss is a tensor with one number, not {found}")
    if not loss.requires_grad:
        raise CasinoError("the loss has no gradient: it was detached, or made under no_grad")


def as_one_vector(tensors: Iterable[Tensor]) -> Tensor:
    """Return a detached copy of all the numbers in `tensors`, as one flat tensor."""
    return torch.cat([tensor.flatten() for tensor in tensors]).detach()


def check_finite(tensors: list[Tensor], steps: int) -> None:
    """Raise if any loss or weight is infinite or NaN. The error names the run's `steps`."""
    if not as_one_vector(tensors).isfinite().all():
        raise CasinoError(
            f"training diverged at step {steps:,}: a loss or a weight is not finite. Lower the "
            "learning rate, or look for a fault in the loss"
        )


@contextmanager
def refusing_outside_state(algorithm: Algorithm) -> Iterator[None]:
    """Raise if the block changes a class attribute or a global number of the user's code.

    No checkpoint holds those, and they outlive the run. So one that changes would make a resumed
    run differ from an unbroken one, and a second run in the same process differ from the first.

    The user's code is the classes of the algorithm, its settings and its network, and their
    modules. A global list or dict may change, since scripts use those for logs and caches.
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
    """Return the contents of the user's class attributes and global numbers, by description."""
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
                state[f"the class attribute {owner.__name__}.{name}"] = _comparable(value, set())
        for name, value in list(getattr(sys.modules.get(owner.__module__), "__dict__", {}).items()):
            if isinstance(value, Number):
                state[f"the global variable {name} beside {owner.__name__}"] = repr(value)
    return state


def _comparable(value: Any, seen: set[int]) -> object:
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
    return [_comparable(part, seen | {id(value)}) for part in _parts(value)] or id(value)


def _parts(value: Any) -> list[Any]:
    """Return what a container holds, or nothing if `value` is no container."""
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    elif is_dataclass(value) or isinstance(value, SimpleNamespace):
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return ["mapping", *value.keys(), *value.values()]
    return ["items", *value] if isinstance(value, list | tuple | set | deque) else []


# Memory.


def check_training_memory(config: TrainConfig, workers_here: int) -> None:
    """Warn of a run that needs much memory, and refuse one that this machine can't hold."""
    game, network, opponents = config.game, config.network, config.opponents
    kind = network.architecture.kind
    weights = 0 if network.architecture.factory else network.width**2 * (network.depth - 1)
    if kind in _STEP_BYTES:
        weights += network.scorer_width**2 * (network.scorer_depth - 1)
    copies = _COPIES_OF_A_WEIGHT + (opponents.pool_size if POOL in opponents.opponent else 0)
    needed = _PROCESS_BYTES + game.games * _GAME_BYTES
    if config.hardware.device == "cpu":
        needed += game.games * game.rollout * _STEP_BYTES.get(kind, _DENSE_STEP_BYTES)
        needed += 4 * weights * copies
    check_memory(workers_here * needed, "this run", _MEMORY_ADVICE)


@contextmanager
def out_of_memory_in_one_line() -> Iterator[None]:
    """Turn a failure to allocate memory in the block into a `CasinoError` with advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # torch has no one class for it
        says_so = re.search("allocate|out of memory|bad_alloc", str(error))
        if isinstance(error, MemoryError) or says_so:
            raise CasinoError(f"the run is out of memory; {_MEMORY_ADVICE}") from error
        raise
