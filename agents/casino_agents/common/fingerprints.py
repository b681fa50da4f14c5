"""How anything that resumes or reuses results knows that code or weights have changed."""

import ast
import dis
import hashlib
import inspect
import logging
import operator
import random
import re
import sys
import textwrap
import threading
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeGuard

import numpy as np

from casino_agents.common.user_code import (
    bytes_of,
    code_digest,
    file_of,
    files_imported_in,
    is_installed,
    is_own,
    load_module,
    load_object,
    module_of,
    one_line,
    source_files,
)
from casino_env import BatchEnv, CasinoError, Game, View
from casino_env.errors import warn

# What can be read off a function without calling it: its instructions, and the names it uses.


_MUTATORS = ("append", "appendleft", "add", "extend", "update", "setdefault", "pop", "clear")
# Where these stand depends on how the source is laid out in lines.
_PADDING = ("NOP", "EXTENDED_ARG")


def source_of(function: FunctionType) -> bytes:
    """Return a function's source, which is empty if it was typed at a prompt."""
    try:
        return textwrap.dedent(inspect.getsource(function)).encode()
    except (OSError, SyntaxError):
        return b""


def instructions_of(code: CodeType) -> list[object]:
    """Return what compiled code does, without its line numbers and its docstring."""
    instructions: list[object] = []
    for one in dis.get_instructions(code):
        if isinstance(argument := one.argval, CodeType):
            argument = instructions_of(argument)
        elif isinstance(argument, frozenset):  # whose order differs from process to process
            argument = sorted(map(repr, argument))
        if one.opname not in _PADDING:
            instructions.append((one.opname, None if one.opcode in dis.hasjrel else argument))
    return instructions


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


def globals_used_by(function: FunctionType) -> dict[str, object]:
    """Return the global variables that a function reads, by name."""
    steps = (one for code in _with_inner_code(function.__code__) for one in dis.Bytecode(code))
    names = (one.argval for one in steps if one.opname == "LOAD_GLOBAL")
    known = function.__globals__
    return {name: known[name] for name in names if name in known and not name.startswith("__")}


def names_used_by(function: FunctionType) -> list[str]:
    """Return every global name and attribute name that occurs in a function."""
    return [name for code in _with_inner_code(function.__code__) for name in code.co_names]


def names_changed_by(function: FunctionType) -> set[str]:
    """Return the variables and attributes that a function counts in or adds to, as to a cache."""
    try:
        tree = ast.parse(source_of(function))
    except SyntaxError:  # the line of a lambda need not be a whole statement
        return set()
    targets: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign(target=target) | ast.Subscript(value=target, ctx=ast.Store()):
                targets.append(target)
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                targets.append(target)
    return {ast.unparse(target).rpartition(".")[2] for target in targets}


# Reading a user's object, class or function for all that decides what it does.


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


# How anything that resumes or reuses results knows that code or weights have changed.
#
# A fingerprint is a digest for each part of a thing, by the words that name that part to a user.
# Folders store the fingerprints of what made their results, and `changes_between` compares them.


Fingerprint = dict[str, str]
Fingerprints = dict[str, Fingerprint]
"""By the words that name each thing, such as "opponent 'runs/a'"."""

# The names of parts are stored, so a change to one needs a migration.
CODE = "the code in "
"""How the name of each part that is source code begins."""
LOADED = "its code as Python had loaded it"
"""This differs while the files are the same, if one was edited after it had been imported."""
VALUES = "the values that its code uses"
ATTRIBUTES = "its attributes, or the values that its code uses"
UNREADABLE = "unreadable"
"""A part that says what the thing holds that can't be read, so that a change would not show."""

ALLOW_CHANGES = "--allow-changes (allow_changes=True)"
VERSION_ADVICE = (
    "give it an attribute `version`, as in TextAgent(ask, version='my-model-1'), and change that "
    "whenever the model does"
)


def fingerprint_of_code(reference: str) -> Fingerprint:
    """Return the fingerprint of the user's class that `module:Name` or `file.py:Name` names."""
    reader, found = ObjectReader(), load_object(reference)
    _read_place(reader, reference)
    with suppress(Exception):  # its code may refer to anything, and its files are known already
        reader.read_definition(found if isinstance(found, type | FunctionType) else type(found))
    return _code_read_by(reader) | {VALUES: reader.data_digest}


def fingerprint_of_object(thing: object, reference: str | None = None) -> Fingerprint:
    """Return the fingerprint of an object's code, attributes and weights.

    Args:
        thing: Any object, such as an agent.
        reference: The `module:Name` or `file.py:Name` that made it, if any.
    """
    reader = ObjectReader()
    try:
        reader.read(thing)
    except Exception as error:  # an object may hold anything
        reader.unreadable.append(f"something that can't be read ({one_line(error)})")
    if reference:
        _read_place(reader, reference)
    parts = _code_read_by(reader) | {ATTRIBUTES: reader.data_digest}
    return parts | ({UNREADABLE: reader.unreadable[0]} if reader.unreadable else {})


def _read_place(reader: ObjectReader, reference: str) -> None:
    place, _, name = reference.rpartition(":")
    if name.isidentifier() and not is_own(place):
        reader.read_module(load_module(place))


def _code_read_by(reader: ObjectReader) -> Fingerprint:
    """Return a part for each file, by its name alone, so that a project may move."""
    parts: Fingerprint = {}
    for file in reader.files:
        name = f"{CODE}{file.name}"
        while name in parts:
            name += "'"
        parts[name] = code_digest(bytes_of(file))
    if reader.script_digest:
        parts[f"{CODE}your script"] = reader.script_digest
    if reader.loaded_digest:
        parts[LOADED] = f"{sys.implementation.cache_tag} {reader.loaded_digest}"
    return parts


def is_fingerprints(stored: object) -> TypeGuard[Fingerprints]:
    """Return whether what was read from a file has the form of `Fingerprints`."""
    return isinstance(stored, dict) and all(
        isinstance(parts, dict) and all(isinstance(digest, str) for digest in parts.values())
        for parts in stored.values()
    )


def changed_parts(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Return the names of the parts that differ. A source file may be renamed."""

    def contents(parts: Fingerprint) -> dict[tuple[str, str], str]:
        return {(CODE if CODE in name else name, parts[name]): name for name in parts}

    old, new = contents(before), contents(now)
    differing = [name for key, name in (new | old).items() if (key in old) != (key in new)]
    # Bytecode differs between Pythons, and says nothing new beside another change.
    loaded = [name for name in differing if LOADED in name and _is_of_one_python(name, before, now)]
    return [name for name in differing if name != UNREADABLE and LOADED not in name] or loaded


def _is_of_one_python(name: str, *fingerprints: Fingerprint) -> bool:
    return len({parts.get(name, "").partition(" ")[0] for parts in fingerprints}) == 1


def is_code(part: str) -> bool:
    """Return whether the part of this name is a user's code, or follows from that code alone."""
    return CODE in part or LOADED in part or (VALUES in part and ATTRIBUTES not in part)


def changes_between(before: Fingerprints, now: Fingerprints) -> list[str]:
    """Return a sentence for each thing that both have, and that has or may have changed."""
    changes = []
    for thing in [thing for thing in now if thing in before]:
        if parts := changed_parts(before[thing], now[thing]):
            changes.append(described(thing, parts))
        elif held := now[thing].get(UNREADABLE):
            changes.append(f"{thing} may have changed, as it holds {held} and has no version")
    return changes


def described(thing: str, parts: Iterable[str]) -> str:
    """Return the sentence that tells of a change in these parts of a thing."""
    names = dict.fromkeys(part.rstrip("'") for part in parts)  # primes keep alike names apart
    return f"{thing} has changed ({', '.join(names)})"


def require_allowed(place: str, changes: Sequence[str], allow_changes: bool) -> None:
    """Refuse to combine results from before and after `changes`, unless the user allows it."""
    if changes and not allow_changes:
        raise CasinoError(
            f"{place} holds results from before a change: {'; '.join(changes)}. Begin anew in "
            f"another folder, or combine the old and the new results with {ALLOW_CHANGES}"
        )


def warn_of_adoption(place: str, things: Iterable[str]) -> None:
    """Say that a folder of an earlier release takes these things to be what they were then."""
    if listed := ", ".join(things):
        warn(
            f"{place} is from an earlier release, and has no fingerprint of {listed}; it adopts "
            "the present one"
        )


def note_on(changes: Sequence[str]) -> str:
    """Return the sentence that tables carry if they combine results across `changes`."""
    return f"Combined across a change: {'; '.join(changes)}." if changes else ""
