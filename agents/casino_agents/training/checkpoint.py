"""Checkpoints: all that a run needs to go on as if it had never stopped, in one file.

An algorithm has no code for saving. Its attributes are packed as named arrays and a JSON *outline*
of how they are nested, and nothing is pickled. An object that `__init__` made is an *original*, and
resuming fills it in place. So no file chooses a class, and optimizers, closures and views that
refer to an original still do afterwards.
"""

import copy
import inspect
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from casino_agents.common.settings import Layer
from casino_agents.learning.games import Experience
from casino_agents.migrations import migrate_checkpoint
from casino_agents.networks.base import Network
from casino_agents.networks.inputs import as_array
from casino_agents.networks.tensor_files import Attachments, TensorFormat
from casino_agents.networks.weights import INPUT_VERSIONS, check_input_versions
from casino_agents.parallel.local import cause_of
from casino_agents.training.flat_config import require_same_run, stored_settings
from casino_agents.training.guards import transient_attributes
from casino_agents.training.trainer import LocalTrainer
from casino_env import CasinoError
from casino_env.arrays import AnyArray

CHECKPOINT = TensorFormat("casino-checkpoint", 4)
"""Version 3 lacks the copy steps, the added steps and `finished_early`, which then are 0 and False.
Version 2 also names no dict's kind, so its dicts come back as plain ones."""

Outline = Any
"""A value as JSON: itself if it is a number or text, and otherwise a dict that describes it."""
Originals = Mapping[str, Any]
"""The originals, by where each first stood, as in `self.buffers[0]`."""

_TRAINER_STATE = ("updates", "networks_made", "added_steps", "env", "opponents", "average")
_CONSTANTS = (type, partial, PurePath, torch.device, torch.dtype)
_SAVED_KINDS = (
    "whatever has a state_dict, tensors, arrays, NumPy generators, Experiences, numbers and text, "
    "and plain lists, tuples, deques and dicts of those"
)
_DICT_KINDS: dict[str, Callable[[], dict[Any, Any]]] = {
    "dict": dict,
    "Counter": Counter,
    "OrderedDict": OrderedDict,
    **{
        f"defaultdict({factory.__name__})": partial(defaultdict, factory)
        for factory in (bool, int, float, str, list, tuple, dict, deque, Counter)
    },
}


@dataclass
class History:
    """The loop's own state: the seconds trained, and the learning curve so far."""

    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)
    evaluations: int = 0
    """How many of the learning curve's points have come due."""
    finished_early: bool = False
    """Whether a callback has finished the run before its steps or seconds were used up."""


class Checkpoints:
    """The saving and loading of a trainer with its algorithm. Make it before the first update."""

    def __init__(self, trainer: LocalTrainer) -> None:
        self._trainer = trainer
        self._owners = {"trainer": trainer, "self": trainer.algorithm}
        self._transient = {("self", name) for name in transient_attributes(trainer.algorithm)}
        self._originals: Originals | None = None
        _, packer = self._pack(self._owners)
        self._originals = packer.seen

    def check(self) -> None:
        """Raise if `save` would, so that the fault shows before more time is spent."""
        self._pack(["self"])

    def save(self, path: Path, history: History, attachments: Attachments | None = None) -> None:
        """Write a checkpoint. The `attachments` are the states of any other workers."""
        arrays, outline = self._contents()
        settings = self._trainer.settings.to_dict()
        facts = {"settings": settings, "history": asdict(history), "state": outline}
        CHECKPOINT.save(path, arrays, facts | INPUT_VERSIONS, attachments or Attachments())

    def load(self, path: Path) -> History:
        """Restore the trainer and the algorithm from a checkpoint, and refuse another run's."""
        name = f"the checkpoint {str(path)!r}"
        arrays, facts = CHECKPOINT.load(path)
        check_input_versions(path, facts)
        facts = migrate_checkpoint(facts, arrays.keys())
        saved = stored_settings(Layer(facts["settings"], name))
        require_same_run(saved, self._trainer.settings, name)
        self._restore(arrays, facts, name)
        return History(**facts["history"])

    def _contents(self) -> tuple[dict[str, AnyArray], list[Any]]:
        """Return this worker's state, as its arrays and its outline."""
        outline, packer = self._pack(self._owners)
        return {name: as_array(array) for name, array in packer.arrays.items()}, outline

    def _restore(self, arrays: Mapping[str, AnyArray], facts: Mapping[str, Any], name: str) -> None:
        """Set this worker's state from what `_contents` gave. An error calls the source `name`."""
        unpacker = Unpacker(arrays, self._originals or {}, self._trainer.network)
        try:
            for owner, attribute, outline in facts["state"]:
                if (owner, attribute) not in self._transient:  # it may have become so since
                    vars(self._owners[owner])[attribute] = unpacker.value(outline)
        except (KeyError, RuntimeError, ValueError) as error:
            raise CasinoError(f"{name} doesn't fit this run: {cause_of(error)}") from None

    def _pack(self, owners: Iterable[str]) -> tuple[list[Any], "Packer"]:
        """Outline the attributes of "trainer", of "self", which is the algorithm, or of both."""
        trainer, algorithm = self._trainer, self._trainer.algorithm
        given = [trainer, trainer.settings, trainer.env.settings, algorithm, algorithm.settings]
        packer = Packer(trainer.device, self._originals, given)
        attributes = {
            "trainer": {name: getattr(trainer, name) for name in _TRAINER_STATE},
            "self": vars(algorithm),
        }
        outline = [
            (owner, name, _outline_of_attribute(packer, owner, name, value))
            for owner in owners
            for name, value in attributes[owner].items()
            if (owner, name) not in self._transient
        ]
        return outline, packer


def _outline_of_attribute(packer: "Packer", owner: str, name: str, value: Any) -> Outline:
    """Outline an attribute. A refusal of one of the algorithm's says how to leave it out."""
    try:
        return packer.outline(value, f"{owner}.{name}")
    except CasinoError as error:
        if owner != "self" or name == "network":
            raise
        raise CasinoError(
            f"{error}. If resuming needs no more of self.{name} than __init__ sets, leave it out "
            f'of checkpoints by the class attribute transient = ("{name}",)'
        ) from None


class Packer:
    """The maker of outlines, which gathers the arrays and tensors that they refer to in `arrays`.

    Args:
        device: The run's device.
        originals: What `__init__` made. With None everything counts as an original, and `seen`
            then has them all.
        given: The objects that the trainer makes anew for a resumed run, and that are not saved.
    """

    def __init__(self, device: torch.device, originals: Originals | None, given: list[Any]) -> None:
        self.arrays: dict[str, AnyArray | Tensor] = {}
        self.seen: dict[str, Any] = {}
        self._device, self._originals, self._given = device, originals, given
        self._original_paths = {id(value): name for name, value in (originals or {}).items()}
        self._paths: dict[int, str] = {}

    def outline(self, value: Any, path: str) -> Outline:
        """Return the outline of the value that stands at `path`, or refuse what can't be saved."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._paths:
            return {"same_as": self._paths[id(value)]}
        self._paths[id(value)], self.seen[path] = path, value
        original = path if self._originals is None else self._original_paths.get(id(value))
        return {"path": path, "original": original, **self._contents(value, path, bool(original))}

    def _contents(self, value: Any, path: str, is_original: bool) -> dict[str, Any]:
        """Return the part of an outline that depends on the value's type."""
        is_constant = inspect.isroutine(value) or isinstance(value, _CONSTANTS)
        if is_constant or any(value is one for one in self._given):
            _require_original(is_original, path)
            return {"constant": True}
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            return self._with_state_dict(value, path, is_original)
        if isinstance(value, Tensor):
            _require_original(is_original or not (value.requires_grad and value.is_leaf), path)
            on_device = value.device.type == self._device.type
            return {"tensor": self._add_array(value, path), "on_device": on_device}
        if isinstance(value, np.ndarray | np.generic):
            return {
                "array": self._add_array(value, path),
                "is_scalar": isinstance(value, np.generic),
            }
        if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
            return {"generator": value.bit_generator.state}
        if type(value) is Experience:
            return {"experience": self.outline(vars(value), path + ".__dict__")}
        if type(value) in (list, tuple, deque):
            items = [self.outline(one, f"{path}[{place}]") for place, one in enumerate(value)]
            return {type(value).__name__: items, "maxlen": getattr(value, "maxlen", None)}
        if isinstance(value, dict):
            places = {key: f"{path}[{key!r}]" for key in value}
            keys = [self.outline(key, f"the key of {place}") for key, place in places.items()]
            items = [self.outline(value[key], places[key]) for key in value]
            kind = _kind_of_dict(value)
            _require_original(is_original or kind is not None, path)
            return {"dict": items, "keys": keys, "kind": kind}
        raise CasinoError(
            f"a checkpoint can't hold {path}, a {type(value).__name__}. It holds {_SAVED_KINDS}"
        )

    def _with_state_dict(self, value: Any, path: str, is_original: bool) -> dict[str, Any]:
        """Outline a module, an optimizer or the like.

        Unless it is an original, it must be a network, or stand where an original of its type did.
        """
        replaced = (self._originals or {}).get(path)
        _require_original(
            is_original or isinstance(value, Network) or type(replaced) is type(value), path
        )
        contents: dict[str, Any] = {"is_network": isinstance(value, Network)}
        if isinstance(value, nn.Module):
            contents["modes"] = [module.training for module in value.modules()]
            contents["mixed_precision"] = getattr(value, "mixed_precision", None)
            contents["trained"] = [tensor.requires_grad for tensor in value.parameters()]
            for name, tensor in (*value.named_parameters(), *value.named_buffers()):
                self.seen[f"{path}.{name}"] = tensor
        if isinstance(value, torch.optim.Optimizer) and self._originals is not None:
            tensors = (tensor for group in value.param_groups for tensor in group["params"])
            if not all(id(tensor) in self._original_paths for tensor in tensors):
                raise CasinoError(
                    f"a resumed run can't rebuild the parameters of {path}, so make those in "
                    "__init__, in an attribute that is not transient"
                )
        # Its state is plain data, which shares nothing with the attributes.
        inner = Packer(self._device, {}, [])
        contents["state"] = inner.outline(value.state_dict(), f"{path}.state_dict()")
        self.arrays |= inner.arrays
        return contents

    def _add_array(self, value: Any, path: str) -> str:
        """Add an array or a tensor to `arrays`, and return its name there."""
        if not (_fits_numpy(value) if isinstance(value, Tensor) else value.dtype.kind in "biuf"):
            raise CasinoError(f"a checkpoint can't hold {path}, whose type is {value.dtype}")
        self.arrays[path] = value
        return path


def _kind_of_dict(value: dict[Any, Any]) -> str | None:
    """Return a dict's kind as a key of `_DICT_KINDS`, or None if it is of no such kind."""
    for name, make in _DICT_KINDS.items():
        factories = [getattr(one, "default_factory", None) for one in (value, make())]
        if type(value) is type(make()) and factories[0] is factories[1]:
            return name
    return None


def _fits_numpy(tensor: Tensor) -> bool:
    return tensor.dtype != torch.bfloat16 and not (tensor.is_complex() or tensor.is_sparse)


def _require_original(is_original: bool, path: str) -> None:
    if not is_original:
        raise CasinoError(f"a resumed run can't rebuild {path}, so make that in __init__")


class Unpacker:
    """The reader of outlines, which must get them in the order in which they were made."""

    def __init__(
        self, arrays: Mapping[str, AnyArray], originals: Originals, network: Network
    ) -> None:
        self._arrays, self._originals, self._network = arrays, originals, network
        self._made: dict[str, Any] = {}

    def value(self, outline: Outline) -> Any:
        """Return the value that was outlined: its original filled in place, or a new object."""
        if not isinstance(outline, dict):
            return outline
        if "same_as" in outline:
            return self._made[outline["same_as"]]
        made = self._made[outline["path"]] = self._filled(outline)
        return made

    def _filled(self, outline: Outline) -> Any:
        """Return the value of an outline that is read for the first time."""
        live = self._originals.get(outline["original"])
        match outline:
            case {"constant": _}:
                return live
            case {"state": _}:
                return self._with_state_dict(outline, live)
            case {"tensor": name, "on_device": on_device}:
                device = self._network.device if on_device else "cpu"
                tensor = torch.tensor(self._arrays[name], device=device)
                if not isinstance(live, Tensor):
                    return tensor
                live.detach().copy_(tensor)
                return live
            case {"array": name, "is_scalar": is_scalar}:
                if not isinstance(live, np.ndarray):
                    return self._arrays[name][()] if is_scalar else self._arrays[name].copy()
                if live.flags.writeable:
                    live[...] = self._arrays[name]
                return live
            case {"generator": state}:
                generator = live or np.random.Generator(np.random.PCG64(0))
                generator.bit_generator.state = state
                return generator
            case {"experience": fields}:
                return Experience(**self.value(fields))
            case {"tuple": items}:
                return tuple(map(self.value, items))
            case {"dict": items, "keys": keys}:
                keys, items = list(map(self.value, keys)), list(map(self.value, items))
                make = _DICT_KINDS.get(outline.get("kind", "dict"), dict)
                table = live if isinstance(live, dict) else make()
                table.clear()
                for key, item in zip(keys, items, strict=True):  # a Counter's update would count
                    table[key] = item
                return table
        values = list(map(self.value, outline.get("list", outline.get("deque"))))
        fresh: Any = [] if "list" in outline else deque(maxlen=outline["maxlen"])
        sequence: Any = live if type(live) is type(fresh) else fresh
        sequence.clear()
        sequence.extend(values)
        return sequence

    def _with_state_dict(self, outline: Outline, live: Any) -> Any:
        """Load a module, an optimizer or the like into its original `live`, or else into a copy."""
        if live is None and outline["original"] is None:
            live = self._network if outline["is_network"] else self._originals.get(outline["path"])
            live = copy.deepcopy(live) if isinstance(live, nn.Module) else live
        if not hasattr(live, "load_state_dict"):
            raise CasinoError(f"it has {outline['path']}, which the algorithm no longer makes")
        state = self.value(outline["state"])
        if isinstance(live, torch.optim.Optimizer):
            state = live.state_dict() | state  # version 1 stored no param_groups
        live.load_state_dict(state)
        if isinstance(live, Network) and outline["original"] is None:
            live.mixed_precision &= outline["mixed_precision"]
        if isinstance(live, nn.Module) and "modes" in outline:
            for module, mode in zip(live.modules(), outline["modes"], strict=True):
                module.training = mode
            for tensor, is_trained in zip(live.parameters(), outline["trained"], strict=True):
                tensor.requires_grad_(is_trained)
        return live
