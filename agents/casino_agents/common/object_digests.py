"""Reading a user's object, class or function for all that decides what it does."""

import hashlib
import inspect
import logging
import operator
import random
import re
import sys
import threading
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from numbers import Number
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from casino_agents.common.code_objects import (
    globals_used_by,
    instructions_of,
    names_changed_by,
    names_used_by,
    source_of,
)
from casino_agents.common.source_files import (
    code_digest,
    file_of,
    files_imported_in,
    is_installed,
    is_own,
    module_of,
    source_files,
)
from casino_env import BatchEnv, Game, View

_PLAIN = (
    *(str, bytes, Number, range, slice, Enum, PurePath, re.Pattern, np.generic, np.dtype),
    *(operator.attrgetter, operator.itemgetter),
)
_NAMESPACES = (Namespace, SimpleNamespace)
# A match sets the state of generators and games anew, and the others decide no move.
_WITHOUT_EFFECT = (
    *(random.Random, np.random.Generator, np.random.RandomState, Game, View, BatchEnv),
    *(logging.Logger, type(threading.Lock()), type(threading.RLock())),
)


class ObjectReader:
    """Walks through objects, and gathers their data and their code. It calls none of that code.

    Attributes:
        files: The user's source files that define what was read.
        unreadable: What was met that can't be read, such as a connection or a function that is
            held as a value. Either may have a model behind it. Nothing is listed of an agent that
            has a `version`, since its user then answers for that.
    """

    def __init__(self) -> None:
        self.files: dict[Path, None] = {}
        self.unreadable: list[str] = []
        self._data, self._script, self._loaded = hashlib.sha256(), b"", b""
        self._seen: dict[int, object] = {}  # holding each object keeps its id from being reused
        self._definitions: set[object] = set()
        self._reads_data = True

    @property
    def data_digest(self) -> str:
        """A digest of the attributes, variables, arrays and weights that were read."""
        return self._data.hexdigest()[:16]

    @property
    def script_digest(self) -> str | None:
        """A digest of the source that was defined in a script or a notebook, if any was."""
        return _digest(self._script)

    @property
    def loaded_digest(self) -> str | None:
        """A digest of the user's functions as they are in memory, which their files may not be."""
        return _digest(self._loaded)

    def read_module(self, module: ModuleType | None) -> None:
        """Note a module's file, with those of the user's modules that it imports."""
        if module and _has_file(module) and file_of(module) not in self.files:
            self.files |= dict.fromkeys(source_files(module))

    def read(self, value: Any) -> None:
        """Read any value, and all that it holds."""
        torch = sys.modules.get("torch")
        if value is None or isinstance(value, _PLAIN):
            self._note(repr(value))
        elif isinstance(value, _WITHOUT_EFFECT) or (torch and isinstance(value, torch.Generator)):
            pass
        elif torch and isinstance(value, torch.dtype | torch.device):
            self._note(str(value))
        elif torch and isinstance(value, torch.Tensor):
            self._note(f"{value.dtype} {tuple(value.shape)}")
            self._data.update(value.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
        elif isinstance(value, np.ndarray) and value.dtype.hasobject:
            self.read(value.tolist())
        elif isinstance(value, np.ndarray):
            self._note(f"{value.dtype} {value.shape}")
            self._data.update(value.tobytes())
        elif hasattr(type(value), "choose"):  # after arrays, which have a method of that name
            self._read_agent(value)
        elif isinstance(value, tuple | frozenset) or self._is_first_visit(value):
            self._read_contents(value)

    def _note(self, text: str) -> None:
        self._data.update(f"{len(text)} {text}".encode(errors="backslashreplace"))

    def _is_first_visit(self, value: object) -> bool:
        is_first = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_first

    def _read_all(self, values: Iterable[object]) -> None:
        self._note("[")
        for value in values:
            self.read(value)
        self._note("]")

    def _read_agent(self, agent: Any) -> None:
        if not self._is_first_visit(agent):
            return
        kind, known = type(agent), len(self.unreadable)
        if not is_own(kind.__module__):
            self.read_module(module_of(kind))  # even if it is installed
        self.read_definition(kind)
        self._read_contents(agent, is_agent=True)
        if hasattr(agent, "version"):
            del self.unreadable[known:]
            self.read(agent.version)
            if agent.version is None:
                self.unreadable.append(f"a {kind.__name__}")

    def _read_contents(self, value: Any, is_agent: bool = False) -> None:
        kind, torch = type(value), sys.modules.get("torch")
        is_data = kind in _NAMESPACES or not (_is_of_a_library(kind) or callable(value))
        if (items := _items_of(value)) is not None:
            self._read_all(items)
        elif torch and isinstance(value, torch.nn.Module):
            self._read_network(value, bookkeeping=vars(torch.nn.Module()))
        elif inspect.isroutine(_unwrapped(value)) or isinstance(value, type | ModuleType | partial):
            self._read_held_code(value)
        elif is_agent or is_data or is_own(kind.__module__):
            self._note(kind.__name__)
            self.read_definition(kind)
            self._read_all(_attributes_of(value))
        else:
            self._read_opaque(kind, f"an object of the class {kind.__name__}")

    def _read_network(self, network: Any, bookkeeping: Collection[str]) -> None:
        self._read_all(network.state_dict().items())
        for layer in network.modules():
            self._note(type(layer).__name__)
            self.read_definition(type(layer))
            if not _is_of_a_library(type(layer)):
                self._read_all(one for one in _attributes_of(layer) if one[0] not in bookkeeping)

    def _read_held_code(self, held: Any) -> None:
        if isinstance(held, partial):
            self._read_all((held.func, held.args, held.keywords))
        elif isinstance(held, MethodType):
            self._note(held.__name__)
            if not (id(held.__self__) in self._seen or isinstance(held.__self__, _WITHOUT_EFFECT)):
                self._read_opaque(type(held.__self__), f"the method {held.__name__}")
        elif isinstance(function := _unwrapped(held), FunctionType) and _is_users(function):
            self._read_opaque(function, f"the function {function.__name__}")
        else:
            self._note(held.__name__)
            self._read_referred(held)

    def _read_opaque(self, definition: Any, description: str) -> None:
        """Read only the code of something whose data may be a model, a key or a count of calls."""
        self.unreadable.append(description)
        before, self._reads_data = self._reads_data, False
        self.read_definition(definition)
        self._reads_data = before

    def read_definition(self, definition: Any) -> None:
        """Read the code of a user's class or function, and the values that this code uses.

        A number or a container that the code itself adds to, such as a cache, is left out.
        """
        if not _is_users(definition) or definition in self._definitions:
            return
        self._definitions.add(definition)
        self.read_module(module_of(definition))
        if isinstance(definition, type):
            self._read_class(definition)
        else:
            self._read_function(definition)

    def _read_class(self, kind: type) -> None:
        for base in kind.__bases__:
            self.read_definition(base)
        members = {name: value for name, value in vars(kind).items() if _is_a_member(name)}
        methods = filter(inspect.isfunction, map(_unwrapped, members.values()))
        changed = {name for method in methods for name in names_changed_by(method)}
        for name, value in members.items():
            if not (name in changed and _is_working(value)):
                self._read_referred(value)

    def _read_function(self, function: FunctionType) -> None:
        self._loaded += ascii(instructions_of(function.__code__)).encode()
        if (module := module_of(function)) is None or not _has_file(module):
            # A script or a notebook is known function by function, as the rest of it may change.
            source, folder = source_of(function), (file_of(module) or Path("notebook")).parent
            self._script += code_digest(source).encode()
            self.files |= dict.fromkeys(files_imported_in(source, folder))
        used = globals_used_by(function) | (function.__kwdefaults__ or {})
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # the variable has no value yet
                used[name] = cell.cell_contents
        changed = names_changed_by(function)
        values = [used[name] for name in used if not (name in changed and _is_working(used[name]))]
        attributes = [name for name in names_used_by(function) if name not in changed]
        for value in *values, *(function.__defaults__ or ()):
            self._read_referred(value, attributes)

    def _read_referred(self, value: Any, attributes: Collection[str] = ()) -> None:
        """Read what code refers to by name, where a function is just more code.

        Of a module or a namespace, only those of the `attributes` are read that it has.
        """
        if isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        if isinstance(value, ModuleType) and (_is_library(value) or is_own(value.__name__)):
            return
        if isinstance(value, (ModuleType, *_NAMESPACES)):
            self.read_module(value if isinstance(value, ModuleType) else None)
            for name in [name for name in dict.fromkeys(attributes) if name in vars(value)]:
                self._read_referred(vars(value)[name], [one for one in attributes if one != name])
        elif isinstance(value, type) or inspect.isfunction(_unwrapped(value)):
            self.read_definition(value if isinstance(value, type) else _unwrapped(value))
        elif type(value) in (list, tuple, dict) and not _is_literal(value):
            self._read_table(value)
        elif self._reads_data and not (isinstance(value, PurePath) or _is_library_code(value)):
            self.read(value)

    def _read_table(self, table: Any) -> None:
        """Read a list or a dict that code refers to, which may be one of its own functions."""
        if self._is_first_visit(table):
            for item in _items_of(table) or ():
                self._read_referred(item)


def _digest(content: bytes) -> str | None:
    return hashlib.sha256(content).hexdigest()[:16] if content else None


def _has_file(module: ModuleType) -> bool:
    is_script = module.__name__ in ("__main__", "__mp_main__")
    return file_of(module) is not None and not is_script


def _is_standard(module_name: str) -> bool:
    return module_name.partition(".")[0] in sys.stdlib_module_names - {"__main__"}


def _is_library(module: ModuleType) -> bool:
    return is_installed(module) or (file_of(module) is None and _is_standard(module.__name__))


def _is_of_a_library(definition: Any) -> bool:
    name = getattr(definition, "__module__", None) or ""
    return not is_own(name) and (_is_standard(name) or is_installed(module_of(definition)))


def _is_users(definition: Any) -> bool:
    return not (_is_of_a_library(definition) or is_own(definition.__module__ or ""))


def _is_library_code(value: object) -> bool:
    """Return whether it is a compiled function, a descriptor, or some of Python's machinery."""
    is_machinery = type(value).__module__ in ("typing", "types", "_abc", "dataclasses")
    is_compiled = inspect.isroutine(value) or isinstance(value, np.ufunc)
    is_code = is_machinery or is_compiled or inspect.isdatadescriptor(value)
    return is_code and not isinstance(value, MethodType)


def _unwrapped(value: Any) -> Any:
    """Return the function under a decorator, such as `staticmethod`, `cache` or Numba's."""
    is_decorated = not isinstance(value, MethodType) and "__wrapped__" in dir(value)
    return inspect.unwrap(value) if is_decorated else value


def _is_a_member(name: str) -> bool:
    return not name.startswith("__") or name in ("__init__", "__post_init__", "__call__")


def _items_of(value: object) -> Iterable[object] | None:
    """Return a container's items in an order that every process agrees on, or else None."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Set):
        return sorted(value, key=repr)
    return value if isinstance(value, list | tuple | deque) else None


def _is_literal(value: object) -> bool:
    if (items := _items_of(value)) is not None:
        return all(map(_is_literal, items))
    return value is None or isinstance(value, _PLAIN)


def _is_working(value: object) -> bool:
    """Return whether code that adds to this value uses it as a counter, a log or a cache."""
    return isinstance(value, Number) or _items_of(value) is not None


def _attributes_of(instance: object) -> list[tuple[str, object]]:
    """Return its attributes in order, less an agent's seeds and this project's own caches."""
    kind, state = type(instance), object.__getstate__(instance)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    is_ours = any(is_own(base.__module__) for base in kind.__mro__)
    return [
        (name, value)
        for name, value in sorted({**(in_dict or {}), **(in_slots or {})}.items())
        if not isinstance(getattr(kind, name, None), cached_property)
        and not (name.strip("_") == "seed" and hasattr(kind, "reset"))  # each match gives another
        and not (is_ours and name.startswith("_") and not _is_set_by_user(kind, name))
    ]


def _is_set_by_user(kind: type, attribute: str) -> bool:
    methods = (one for base in kind.__mro__ if _is_users(base) for one in vars(base).values())
    return any(attribute in names_used_by(one) for one in methods if inspect.isfunction(one))
