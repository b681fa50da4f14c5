"""All that a run needs to go on as if it had never stopped, in one file."""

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
from casino_agents.networks.base import Network
from casino_agents.networks.inputs import as_array
from casino_agents.networks.tensor_files import Attachments, TensorFormat
from casino_agents.networks.weights import INPUT_VERSIONS, check_input_versions
from casino_agents.parallel.local import cause_of
from casino_agents.training.config import values_of
from casino_agents.training.flat_config import require_same_run, stored_settings
from casino_agents.training.trainer import LocalTrainer
from casino_env import CasinoError
from casino_env.arrays import Array

# An object's attributes as named arrays and a JSON outline, and back again, without pickling.
#
# What `__init__` made, which is called an original here, is filled in place. So no file chooses a
# class, and optimizers, closures and views that refer to an original still do after resuming.


Outline = Any
Originals = Mapping[str, Any]
"""By where each first stood, as in `self.buffers[0]`."""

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


class Packer:
    """Makes outlines, and gathers the `arrays` and tensors that they refer to.

    Without `originals` everything counts as one, and `seen` then has them all. What is `given`
    belongs to the trainer, and is not saved here.
    """

    def __init__(self, device: torch.device, originals: Originals | None, given: list[Any]) -> None:
        self.arrays: dict[str, Array | Tensor] = {}
        self.seen: dict[str, Any] = {}
        self._device, self._originals, self._given = device, originals, given
        self._names = {id(value): name for name, value in (originals or {}).items()}
        self._paths: dict[int, str] = {}

    def outline(self, value: Any, path: str) -> Outline:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._paths:
            return {"same_as": self._paths[id(value)]}
        self._paths[id(value)], self.seen[path] = path, value
        original = path if self._originals is None else self._names.get(id(value))
        return {"path": path, "original": original, **self._contents(value, path, bool(original))}

    def _contents(self, value: Any, path: str, is_original: bool) -> dict[str, Any]:
        is_constant = inspect.isroutine(value) or isinstance(value, _CONSTANTS)
        if is_constant or any(value is one for one in self._given):
            _require_original(is_original, path)
            return {"constant": True}
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            return self._with_state_dict(value, path, is_original)
        if isinstance(value, Tensor):
            _require_original(is_original or not (value.requires_grad and value.is_leaf), path)
            on_device = value.device.type == self._device.type
            return {"tensor": self._keep(value, path), "on_device": on_device}
        if isinstance(value, np.ndarray | np.generic):
            return {"array": self._keep(value, path), "is_scalar": isinstance(value, np.generic)}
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
        """A later one is rebuilt from a copy of the run's network, or of what it replaced."""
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
            are_original = all(id(tensor) in self._names for tensor in tensors)
            _require_original(are_original, f"the parameters of {path}")
        # Its state is plain data, which shares nothing with the attributes.
        inner = Packer(self._device, {}, [])
        contents["state"] = inner.outline(value.state_dict(), f"{path}.state_dict()")
        self.arrays |= inner.arrays
        return contents

    def _keep(self, value: Any, path: str) -> str:
        if not (_fits_numpy(value) if isinstance(value, Tensor) else value.dtype.kind in "biuf"):
            raise CasinoError(f"a checkpoint can't hold {path}, whose type is {value.dtype}")
        self.arrays[path] = value
        return path


def _kind_of_dict(value: dict[Any, Any]) -> str | None:
    """Return its name in `_DICT_KINDS`, or None if no such dict can be made from a name."""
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
    """Gives the values that were outlined, in the order in which they were."""

    def __init__(self, arrays: Mapping[str, Array], originals: Originals, network: Network) -> None:
        self._arrays, self._originals, self._network = arrays, originals, network
        self._made: dict[str, Any] = {}

    def value(self, outline: Outline) -> Any:
        if not isinstance(outline, dict):
            return outline
        if "same_as" in outline:
            return self._made[outline["same_as"]]
        made = self._made[outline["path"]] = self._filled(outline)
        return made

    def _filled(self, outline: Outline) -> Any:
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
                pairs = list(zip(list(map(self.value, keys)), map(self.value, items), strict=True))
                make = _DICT_KINDS.get(outline.get("kind", "dict"), dict)
                (table := live if isinstance(live, dict) else make()).clear()
                for key, item in pairs:
                    table[key] = item
                return table
        values = list(map(self.value, outline.get("list", outline.get("deque"))))
        fresh: Any = [] if "list" in outline else deque(maxlen=outline["maxlen"])
        sequence: Any = live if type(live) is type(fresh) else fresh
        sequence.clear()
        sequence.extend(values)
        return sequence

    def _with_state_dict(self, outline: Outline, live: Any) -> Any:
        if live is None and outline["original"] is None:
            live = self._network if outline["is_network"] else self._originals.get(outline["path"])
            live = copy.deepcopy(live) if isinstance(live, nn.Module) else live
        if not hasattr(live, "load_state_dict"):
            raise CasinoError(f"it has {outline['path']}, which the algorithm no longer makes")
        live.load_state_dict(self.value(outline["state"]))
        if isinstance(live, Network) and outline["original"] is None:
            live.mixed_precision &= outline["mixed_precision"]
        if isinstance(live, nn.Module):
            for module, mode in zip(live.modules(), outline["modes"], strict=True):
                module.training = mode
            for tensor, is_trained in zip(live.parameters(), outline["trained"], strict=True):
                tensor.requires_grad_(is_trained)
        return live


# Reading a checkpoint of version 1, which only PPO wrote.


def load_version_1(
    trainer: LocalTrainer, arrays: Mapping[str, Array], facts: Mapping[str, Any]
) -> None:
    def under(prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

    def tensors(prefix: str) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(array) for key, array in under(prefix).items()}

    def numbered(prefix: str) -> range:
        return range(len({key.partition(".")[0] for key in under(prefix)}))

    ppo: Any = trainer.algorithm
    modules = {"trained.network": ppo.network, "trained.critic": ppo.critic}
    for name, module in (modules | {"average": trainer.average}).items():
        if module is not None:
            module.load_state_dict(tensors(f"modules/{name}."))
    optimizer = ppo.optimizer.state_dict()
    for index in optimizer["param_groups"][0]["params"]:
        if moments := tensors(f"adam.{index}/"):
            optimizer["state"][index] = moments
    ppo.optimizer.load_state_dict(optimizer)
    env = {
        "batch": under("tables/batch."),
        "steps": facts["updates"] * facts["settings"]["rollout"] * facts["settings"]["games"],
        "streams": arrays["streams"],
        "returns": arrays["tables/returns"],
        "seat_owners": arrays["tables/sitters"],
        "opponents_streams": [arrays[f"tables/streams.{n}"] for n in numbered("tables/streams.")],
    }
    opponents = {
        "pool": [tensors(f"modules/pool.{place}.") for place in numbered("modules/pool.")],
        "strengths": arrays["strengths"],
        "snapshots": facts["snapshots"],
    }
    trainer.env.load_state_dict(env)
    trainer.opponents.load_state_dict(opponents)
    trainer.updates = facts["updates"]


# All that a run needs to go on as if it had never stopped, in one file.
#
# The file is the first worker's state. That of each other worker is attached to it.


CHECKPOINT = TensorFormat("casino-checkpoint", 3)
"""Version 2 differs only in naming no dict's kind, so its dicts come back as plain ones."""

_OF_THE_TRAINER = ("updates", "networks_made", "env", "opponents", "average")


@dataclass
class History:
    """What the run has been through, apart from learning."""

    seconds: float = 0.0
    curve: list[dict[str, Any]] = field(default_factory=list)
    evaluations: int = 0


class Checkpoints:
    """Saves and loads a trainer with its algorithm. It must be made before the first update."""

    def __init__(self, trainer: LocalTrainer) -> None:
        self._trainer = trainer
        self._owners = {"trainer": trainer, "self": trainer.algorithm}
        self._originals: Originals | None = None
        self._originals = self._pack(self._owners)[1].seen

    def check(self) -> None:
        """Raise if `save` would, so that the fault shows before more time is spent."""
        self._pack(["self"])

    def save(self, path: Path, history: History, attachments: Attachments | None = None) -> None:
        arrays, outline = self._contents()
        settings = values_of(self._trainer.settings)
        facts = {"settings": settings, "history": asdict(history), "state": outline}
        CHECKPOINT.save(path, arrays, facts | INPUT_VERSIONS, attachments or Attachments())

    def load(self, path: Path) -> History:
        name = f"the checkpoint {str(path)!r}"
        arrays, facts = CHECKPOINT.load(path)
        check_input_versions(path, facts)
        # Only settings from before version 4 leave anything out, and those mean it as then.
        saved = stored_settings(Layer(facts["settings"], name, version=3))
        require_same_run(saved, self._trainer.settings, name)
        self._restore(arrays, facts, name)
        return History(**facts["history"])

    def _contents(self) -> tuple[dict[str, Array], list[Any]]:
        outline, packer = self._pack(self._owners)
        return {name: as_array(array) for name, array in packer.arrays.items()}, outline

    def _restore(self, arrays: Mapping[str, Array], facts: Mapping[str, Any], name: str) -> None:
        trainer = self._trainer
        try:
            if "state" not in facts:
                load_version_1(trainer, arrays, facts)
            unpacker = Unpacker(arrays, self._originals or {}, trainer.network)
            for label, key, outline in facts.get("state", ()):
                vars(self._owners[label])[key] = unpacker.value(outline)
        except (RuntimeError, ValueError) as error:
            raise CasinoError(f"{name} doesn't fit this run: {cause_of(error)}") from None

    def _pack(self, labels: Iterable[str]) -> tuple[list[Any], Packer]:
        trainer = self._trainer
        given = [trainer, trainer.settings, trainer.algorithm, trainer.algorithm.settings]
        packer = Packer(trainer.device, self._originals, given)
        attributes = {
            "trainer": {key: getattr(trainer, key) for key in _OF_THE_TRAINER},
            "self": vars(trainer.algorithm),
        }
        outline = [
            (label, key, packer.outline(value, f"{label}.{key}"))
            for label in labels
            for key, value in attributes[label].items()
        ]
        return outline, packer
