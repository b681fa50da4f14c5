"""Reading a user's object, class or function for all that decides what it does."""

import dis
import hashlib
import inspect
import logging
import random
import re
import sys
import textwrap
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from casino_agents.common.source_files import (
    code_digest,
    file_of,
    is_installed,
    is_own,
    module_of,
    source_files,
)

_PLAIN = (str, bytes, Number, range, Enum, PurePath, re.Pattern, np.generic, np.dtype)
# `reset(seed)` replaces a generator's state, and the others decide no move.
_WITHOUT_EFFECT = (
    random.Random,
    np.random.Generator,
    np.random.RandomState,
    logging.Logger,
    type(threading.Lock()),
    type(threading.RLock()),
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
        self._data, self._script = hashlib.sha256(), b""
        self._seen: dict[int, object] = {}  # holding each object keeps its id from being reused
        self._definitions: set[object] = set()
        self._reads_data = True

    @property
    def data_digest(self) -> str:
        """A digest of the attributes, arrays and weights that were read."""
        return self._data.hexdigest()[:16]

    @property
    def script_digest(self) -> str | None:
        """A digest of the code that was defined in a script or a notebook, if any was."""
        return hashlib.sha256(self._script).hexdigest()[:16] if self._script else None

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
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._note(f"{value.dtype} {value.shape}")
            self._data.update(value.tobytes())
        elif isinstance(value, Set):  # the order of a set differs from process to process
            self._read_all(sorted(value, key=repr))
        elif isinstance(value, tuple):
            self._read_all(value)
        elif not self._is_first_visit(value):
            pass
        elif isinstance(value, list | deque):
            self._read_all(value)
        elif isinstance(value, Mapping):
            self._read_all(value.items())
        elif torch and isinstance(value, torch.nn.Module):
            self._read_network(value)
        elif inspect.isroutine(_unwrapped(value)) or isinstance(value, type | ModuleType | partial):
            self._read_held_code(value)
        else:
            self._read_instance(value)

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

    def _read_network(self, network: Any) -> None:
        self._read_all(network.state_dict().items())
        for layer in network.modules():
            self._note(type(layer).__name__)
            self.read_definition(type(layer))
            if not _is_of_a_library(type(layer)):
                self._read_all(item for item in vars(layer).items() if item[0][0] != "_")

    def _read_held_code(self, held: Any) -> None:
        if isinstance(held, partial):
            self._read_all((held.func, held.args, held.keywords))
        elif isinstance(held, MethodType) and id(held.__self__) in self._seen:
            self._note(held.__name__)
        elif isinstance(held, MethodType):
            self._read_opaque(type(held.__self__), f"the method {held.__name__}")
        elif isinstance(function := _unwrapped(held), FunctionType) and _is_users(function):
            self._read_opaque(function, f"the function {function.__name__}")
        else:
            self._note(held.__name__)
            self._read_global(held)

    def _read_opaque(self, definition: Any, description: str) -> None:
        """Read only the code of something whose data may be a model, a key or a count of calls."""
        self.unreadable.append(description)
        before, self._reads_data = self._reads_data, False
        self.read_definition(definition)
        self._reads_data = before

    def _read_instance(self, instance: Any) -> None:
        kind, is_agent = type(instance), hasattr(type(instance), "choose")
        is_data = kind is SimpleNamespace or not (_is_of_a_library(kind) or callable(instance))
        if not (is_agent or is_data or is_own(kind.__module__)):
            self._read_opaque(kind, f"an object of the class {kind.__name__}")
            return
        self._note(kind.__name__)
        known = len(self.unreadable)
        self.read_definition(kind, even_if_installed=is_agent)
        self._read_all(_attributes_of(instance))
        if is_agent and hasattr(instance, "version"):
            del self.unreadable[known:]
            self.read(instance.version)
            if instance.version is None:
                self.unreadable.append(f"a {kind.__name__}")

    def read_definition(self, definition: Any, even_if_installed: bool = False) -> None:
        """Read the code of a class or a function, and the objects that this code refers to."""
        if even_if_installed and not is_own(definition.__module__):
            self.read_module(module_of(definition))
        if not _is_users(definition) or definition in self._definitions:
            return
        self._definitions.add(definition)
        self.read_module(module := module_of(definition))
        # A script or a notebook is known definition by definition, as the rest of it may change.
        is_in_a_file = module is not None and _has_file(module)
        if isinstance(definition, type):
            for base in definition.__bases__:
                self.read_definition(base)
            referred = [item for item in vars(definition).items() if _is_a_member(item[0])]
        else:
            referred = list(_globals_of(definition))
            if not is_in_a_file:
                self._script += _source_of(definition)
            for cell in definition.__closure__ or ():
                with suppress(ValueError):  # the variable has no value yet
                    self._read_global(cell.cell_contents)
        for _, value in referred:
            if not (is_in_a_file and _is_literal(value)):  # the file's digest covers those
                self._read_global(value)

    def _read_global(self, value: Any) -> None:
        """Read what code refers to by name, where a function is just more code."""
        if isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        if isinstance(value, ModuleType):
            if not (is_installed(value) or is_own(value.__name__)):
                self.read_module(value)
        elif isinstance(value, type):
            self.read_definition(value)
        elif isinstance(function := _unwrapped(value), FunctionType):
            self.read_definition(function)
        elif self._reads_data and (isinstance(value, MethodType) or not _is_library_code(value)):
            self.read(value)


def _has_file(module: ModuleType) -> bool:
    is_script = module.__name__ in ("__main__", "__mp_main__")
    return file_of(module) is not None and not is_script


def _is_of_a_library(definition: Any) -> bool:
    name = getattr(definition, "__module__", None) or ""
    is_standard = name.partition(".")[0] in sys.stdlib_module_names and name != "__main__"
    return not is_own(name) and (is_standard or is_installed(module_of(definition)))


def _is_users(definition: Any) -> bool:
    return not (_is_of_a_library(definition) or is_own(definition.__module__ or ""))


def _is_library_code(value: object) -> bool:
    """Return whether it is a compiled function, a descriptor or a type annotation."""
    is_annotation = type(value).__module__ in ("typing", "types", "_abc")
    is_compiled = inspect.isroutine(value) or isinstance(value, np.ufunc)
    is_code = is_annotation or is_compiled or inspect.isdatadescriptor(value)
    return is_code and not isinstance(value, SimpleNamespace)


def _unwrapped(value: Any) -> object:
    """Return the function under a decorator, such as `staticmethod`, `cache` or Numba's."""
    is_decorated = not isinstance(value, MethodType) and "__wrapped__" in dir(value)
    return inspect.unwrap(value) if is_decorated else value


def _is_a_member(name: str) -> bool:
    return not name.startswith("__") or name in ("__init__", "__post_init__", "__call__")


def _is_literal(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple | Set):
        return all(map(_is_literal, value))
    return value is None or isinstance(value, _PLAIN)


def _attributes_of(instance: object) -> list[tuple[str, object]]:
    """Return its attributes in order, less an agent's seed and this project's own caches."""
    kind, state = type(instance), object.__getstate__(instance)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    is_ours = any(is_own(base.__module__) for base in kind.__mro__)
    return [
        (name, value)
        for name, value in sorted({**(in_dict or {}), **(in_slots or {})}.items())
        if not isinstance(getattr(kind, name, None), cached_property)
        and not (name == "seed" and hasattr(kind, "reset"))  # each match gives it another
        and not (is_ours and name.startswith("_") and not _is_set_by_user(kind, name))
    ]


def _is_set_by_user(kind: type, attribute: str) -> bool:
    methods = (one for base in kind.__mro__ if _is_users(base) for one in vars(base).values())
    return any(attribute in one.__code__.co_names for one in methods if inspect.isfunction(one))


def _globals_of(function: FunctionType) -> Iterator[tuple[str, object]]:
    """Yield the global variables that a function uses, and its default arguments."""
    for name in dict.fromkeys(_names_in(function.__code__)):
        if name in function.__globals__ and not name.startswith("__"):
            yield name, function.__globals__[name]
    yield from (("a default", value) for value in function.__defaults__ or ())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _source_of(function: FunctionType) -> bytes:
    try:
        return code_digest(textwrap.dedent(inspect.getsource(function)).encode()).encode()
    except OSError:  # it was typed at a prompt, which keeps no text
        return _bytecode(function.__code__)


def _bytecode(code: CodeType) -> bytes:
    constants = [_bytecode(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return ascii((code.co_code, code.co_names, constants)).encode()
