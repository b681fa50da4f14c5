"""Fingerprints, by which a folder notices that the code or weights behind its results changed.

A fingerprint is a dictionary with a digest for each *part* of an agent, an algorithm or a network:

    {"the code in my_bot.py": "5f0c…", "its attributes, or the values that its code uses": "9a1e…"}

Each key is a phrase, so that a refusal can tell the user which part has changed. A folder stores
the fingerprints of what made its results, and compares them with the present ones before it goes
on.

A hash of a pickle won't do: a pickle holds classes by name, so it misses an edited method, and it
includes caches and random states, which change while the agent stays the same. `ObjectHasher`
instead walks through two things, and never calls the user's code:

- Data: an object's attributes, containers, arrays and weights, however deep.
- Code: the user's classes and functions that it meets, and the globals, closures and defaults that
  those refer to, which are data again. Libraries and this project are left out.

The keys and the digests are stored, and are the same in every process. So changing a key, what is
hashed or the order of hashing needs a migration. See docs/folders.md.
"""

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
from functools import cached_property, lru_cache, partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeGuard

import numpy as np

from casino_agents.common.user_code import (
    bytes_of,
    file_of,
    files_imported_in,
    is_installed,
    is_own,
    load_module,
    load_object,
    one_line,
    source_files,
    syntax_tree,
)
from casino_env import BatchEnv, CasinoError, Game, View
from casino_env.errors import warn

Fingerprint = dict[str, str]
"""The digest of each part of one thing, by the part's name."""
Fingerprints = dict[str, Fingerprint]
"""The fingerprints of several things, by phrases that name them, such as "opponent 'runs/a'"."""

# The names of the parts.
CODE = "the code in "
"""The start of the name of each part that is source code. A file's name follows."""
LOADED = "its code as Python had loaded it"
"""The bytecode in memory. It reveals a file that was edited after it had been imported."""
VALUES = "the values that its code uses"
"""The globals, closures and default arguments that a class's code refers to."""
ATTRIBUTES = "its attributes, or the values that its code uses"
"""An object's attributes and weights, together with what `VALUES` covers."""
NAME, OPTIONS, VERSION, WEIGHTS = "its name", "its options", "its version", "its weights"
"""The parts of an agent that was given by name."""
UNREADABLE = "unreadable"
"""Not a digest: it describes something that can't be hashed, so that a change would not show."""

VERSION_ADVICE = (
    "give it an attribute `version`, as in TextAgent(ask, version='my-model-1'), and change that "
    "whenever the model does"
)

_HASHED_BY_REPR = (
    *(str, bytes, Number, range, slice, Enum, PurePath, re.Pattern, np.generic, np.dtype),
    *(operator.attrgetter, operator.itemgetter),
)
# Each match sets the state of generators and games anew, and loggers and locks decide no move.
_IGNORED = (
    *(random.Random, np.random.Generator, np.random.RandomState, Game, View, BatchEnv),
    *(logging.Logger, type(threading.Lock()), type(threading.RLock())),
)
_NAMESPACES = (Namespace, SimpleNamespace)
_HASHED_SPECIAL_METHODS = ("__init__", "__post_init__", "__call__")
_MUTATORS = ("append", "appendleft", "add", "extend", "update", "setdefault", "pop", "clear")
# Where these instructions stand depends on how the source is laid out in lines.
_PADDING = ("NOP", "EXTENDED_ARG")


# Taking fingerprints.


def team_fingerprint(*members: Fingerprint) -> Fingerprint:
    """Return the fingerprint of two partners, from their own."""
    return {
        part if part == UNREADABLE else f"in partner {number}, {part}": digest
        for number, parts in enumerate(members, 1)
        for part, digest in parts.items()
    }


def fingerprint_of_code(reference: str) -> Fingerprint:
    """Return the fingerprint of the user's class that `module:Name` or `file.py:Name` names."""
    found = load_object(reference)
    hasher = ObjectHasher()
    hasher.add_module_of(reference)
    with suppress(Exception):  # its code may refer to anything, and its files are known already
        hasher.add_definition(found if isinstance(found, type | FunctionType) else type(found))
    return hasher.fingerprint(VALUES)


def fingerprint_of_object(thing: object, reference: str | None = None) -> Fingerprint:
    """Return the fingerprint of an object's code, attributes and weights.

    Args:
        thing: Any object, such as an agent.
        reference: The `module:Name` or `file.py:Name` that made it, if any.
    """
    hasher = ObjectHasher()
    try:
        hasher.add(thing)
    except Exception as error:  # an object may hold anything
        hasher.unreadable.append(f"something that can't be read ({one_line(error)})")
    if reference:
        hasher.add_module_of(reference)
    parts = hasher.fingerprint(ATTRIBUTES)
    if hasher.unreadable:
        parts[UNREADABLE] = hasher.unreadable[0]
    return parts


# Comparing fingerprints, and telling the user.


def is_fingerprints(stored: object) -> TypeGuard[Fingerprints]:
    """Return whether what was read from a file has the form of `Fingerprints`."""
    return isinstance(stored, dict) and all(
        isinstance(parts, dict) and all(isinstance(digest, str) for digest in parts.values())
        for parts in stored.values()
    )


def changes_between(before: Fingerprints, now: Fingerprints) -> list[str]:
    """Return a sentence for each thing in both that has changed, or may have."""
    changes = []
    for thing, fingerprint in now.items():
        if thing not in before:
            continue
        if parts := changed_parts(before[thing], fingerprint):
            changes.append(described(thing, parts))
        elif held := fingerprint.get(UNREADABLE):
            changes.append(f"{thing} may have changed, as it holds {held} and has no version")
    return changes


def changed_parts(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Return the names of the parts that differ. Renaming a source file is no change."""

    def by_content(parts: Fingerprint) -> dict[tuple[str, str], str]:
        """Return each part's name under a key that ignores the names of files."""
        return {(CODE if CODE in name else name, digest): name for name, digest in parts.items()}

    def python_version(parts: Fingerprint, name: str) -> str:
        return parts.get(name, "").partition(" ")[0]

    old, new = by_content(before), by_content(now)
    differing = [name for key, name in (new | old).items() if (key in old) != (key in new)]
    if changed := [name for name in differing if name != UNREADABLE and LOADED not in name]:
        return changed
    # Bytecode says nothing new beside another change, and is comparable only within one Python.
    bytecode = [name for name in differing if LOADED in name]
    return [name for name in bytecode if python_version(before, name) == python_version(now, name)]


def is_code(part: str) -> bool:
    """Return whether the part of this name is a user's code, or follows from that code alone."""
    return CODE in part or LOADED in part or (VALUES in part and ATTRIBUTES not in part)


def described(thing: str, parts: Iterable[str]) -> str:
    """Return a sentence such as "opponent 'a' has changed (its weights)"."""
    names = dict.fromkeys(part.rstrip("'") for part in parts)
    return f"{thing} has changed ({', '.join(names)})"


def require_allowed(place: str, changes: Sequence[str], allow_changes: bool) -> None:
    """Refuse to combine results from before and after `changes`, unless the user allows it."""
    if changes and not allow_changes:
        raise CasinoError(
            f"{place} holds results from before a change: {'; '.join(changes)}. Begin anew in "
            "another folder, or combine the old and the new results with --allow-changes "
            "(allow_changes=True)"
        )


def warn_of_adoption(place: str, things: Iterable[str]) -> None:
    """Warn that a folder has no fingerprints of these things, and assumes they are unchanged."""
    if listed := ", ".join(things):
        warn(
            f"{place} is from an earlier release, and has no fingerprint of {listed}; it adopts "
            "the present one"
        )


def note_on(changes: Sequence[str]) -> str:
    """Return the sentence that tables carry if they combine results across `changes`."""
    return f"Combined across a change: {'; '.join(changes)}." if changes else ""


# Hashing a user's objects and code.


class ObjectHasher:
    """A hash of objects, to which they are added with all the data and code that they refer to.

    Attributes:
        unreadable: Descriptions of what can't be hashed, such as a connection or a function that is
            held as a value. Either may have a model behind it. Nothing is listed of an agent that
            has a `version`, since its user then answers for that.
    """

    def __init__(self) -> None:
        self.unreadable: list[str] = []
        self._data = hashlib.sha256()
        self._files: dict[Path, None] = {}  # the user's source files, as an ordered set
        self._script = b""  # the digests of the functions that a script or a notebook defines
        self._bytecode = b""  # of the user's functions, as they are in memory
        self._seen: dict[int, object] = {}  # holding each object keeps its id from being reused
        self._definitions: set[object] = set()
        self._follows_code_to_data = True

    def fingerprint(self, data_part: str) -> Fingerprint:
        """Return the parts for the code that was added, and one named `data_part` for the data."""
        parts: Fingerprint = {}
        for file in self._files:
            name = f"{CODE}{file.name}"  # without its folder, so that a project may move
            while name in parts:  # files of the same name are told apart by primes
                name += "'"
            parts[name] = _code_digest(bytes_of(file))
        if self._script:
            parts[f"{CODE}your script"] = _digest(self._script)
        if self._bytecode:
            parts[LOADED] = f"{sys.implementation.cache_tag} {_digest(self._bytecode)}"
        return parts | {data_part: self._data.hexdigest()[:16]}

    # The walk through data.

    def add(self, value: Any) -> None:
        """Hash any value, and all that it holds."""
        torch = sys.modules.get("torch")  # there are no tensors unless someone has imported it
        if value is None or isinstance(value, _HASHED_BY_REPR):
            self._add_text(repr(value))
        elif isinstance(value, _IGNORED) or (torch and isinstance(value, torch.Generator)):
            pass
        elif torch and isinstance(value, torch.dtype | torch.device):
            self._add_text(str(value))
        elif torch and isinstance(value, torch.Tensor):
            self._add_text(f"{value.dtype} {tuple(value.shape)}")
            self._data.update(value.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
        elif isinstance(value, np.ndarray) and value.dtype.hasobject:
            self.add(value.tolist())
        elif isinstance(value, np.ndarray):
            self._add_text(f"{value.dtype} {value.shape}")
            self._data.update(value.tobytes())
        elif hasattr(type(value), "choose"):  # after arrays, which have a method of that name
            self._add_agent(value)
        elif isinstance(value, tuple | frozenset) or self._visit(value):
            # Whether two equal tuples are one object is an accident, so each is hashed every time.
            self._add_contents(value)

    def _add_text(self, text: str) -> None:
        self._data.update(f"{len(text)} {text}".encode(errors="backslashreplace"))

    def _add_all(self, values: Iterable[object]) -> None:
        self._add_text("[")
        for value in values:
            self.add(value)
        self._add_text("]")

    def _visit(self, value: object) -> bool:
        """Mark an object as seen, and return whether it is new. This ends cycles."""
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _add_agent(self, agent: Any) -> None:
        """Hash an agent. A `version` stands in for whatever in it can't be hashed."""
        if not self._visit(agent):
            return
        cls = type(agent)
        unreadable_before = len(self.unreadable)
        if not is_own(cls.__module__):
            self._add_module(_module_of(cls))  # even if it is installed
        self.add_definition(cls)
        self._add_contents(agent, is_agent=True)
        if hasattr(agent, "version"):
            del self.unreadable[unreadable_before:]
            self.add(agent.version)
            if agent.version is None:
                self.unreadable.append(f"a {cls.__name__}")

    def _add_contents(self, value: Any, is_agent: bool = False) -> None:
        """Hash what is inside a container, a network, a callable or an instance."""
        cls = type(value)
        torch = sys.modules.get("torch")
        is_plain_instance = cls in _NAMESPACES or not (_is_from_library(cls) or callable(value))
        if (items := _items_of(value)) is not None:
            self._add_all(items)
        elif torch and isinstance(value, torch.nn.Module):
            self._add_network(value, torch_attributes=vars(torch.nn.Module()))
        elif inspect.isroutine(_unwrapped(value)) or isinstance(value, type | ModuleType | partial):
            self._add_held_code(value)
        elif is_agent or is_plain_instance or is_own(cls.__module__):
            self._add_text(cls.__name__)
            self.add_definition(cls)
            self._add_all(_attributes_of(value))
        else:
            self._add_unreadable(cls, f"an object of the class {cls.__name__}")

    def _add_network(self, network: Any, torch_attributes: Collection[str]) -> None:
        """Hash a torch module's weights and layers, less the attributes that every module has."""
        self._add_all(network.state_dict().items())
        for layer in network.modules():
            self._add_text(type(layer).__name__)
            self.add_definition(type(layer))
            if not _is_from_library(type(layer)):
                attributes = _attributes_of(layer)
                self._add_all(item for item in attributes if item[0] not in torch_attributes)

    def _add_held_code(self, held: Any) -> None:
        """Hash a function, a class or a module that is held as a value, such as a callback."""
        if isinstance(held, partial):
            self._add_all((held.func, held.args, held.keywords))
        elif isinstance(held, MethodType):
            self._add_text(held.__name__)
            owner = held.__self__
            if not (id(owner) in self._seen or isinstance(owner, _IGNORED)):
                self._add_unreadable(type(owner), f"the method {held.__name__}")
        elif isinstance(function := _unwrapped(held), FunctionType) and _is_from_user(function):
            self._add_unreadable(function, f"the function {function.__name__}")
        else:
            self._add_text(held.__name__)
            self._add_referent(held)

    def _add_unreadable(self, definition: Any, description: str) -> None:
        """Hash only the code of something whose data may be a model, a key or a count of calls."""
        self.unreadable.append(description)
        before = self._follows_code_to_data
        self._follows_code_to_data = False
        self.add_definition(definition)
        self._follows_code_to_data = before

    # The walk through code.

    def add_module_of(self, reference: str) -> None:
        """Add the user's module or file that `module:Name` or `file.py:Name` points into."""
        module, _, name = reference.rpartition(":")
        if name.isidentifier() and not is_own(module):
            self._add_module(load_module(module))

    def _add_module(self, module: ModuleType | None) -> None:
        """Add a module's file, and the files of the user's modules that it imports."""
        if module and _is_source_file(module) and file_of(module) not in self._files:
            self._files |= dict.fromkeys(source_files(module))

    def add_definition(self, definition: Any) -> None:
        """Hash the code of a user's class or function, and the values that this code uses.

        A number or a container that the code itself adds to, such as a cache, is left out.
        """
        if not _is_from_user(definition) or definition in self._definitions:
            return
        self._definitions.add(definition)
        self._add_module(_module_of(definition))
        if isinstance(definition, type):
            self._add_class(definition)
        else:
            self._add_function(definition)

    def _add_class(self, cls: type) -> None:
        for base in cls.__bases__:
            self.add_definition(base)
        members = {
            name: value
            for name, value in vars(cls).items()
            if not name.startswith("__") or name in _HASHED_SPECIAL_METHODS
        }
        methods = filter(inspect.isfunction, map(_unwrapped, members.values()))
        mutated = {name for method in methods for name in _names_mutated_by(method)}
        for value in _without_caches(members, mutated):
            self._add_referent(value)

    def _add_function(self, function: FunctionType) -> None:
        self._bytecode += ascii(_instructions_of(function.__code__)).encode()
        module = _module_of(function)
        if module is None or not _is_source_file(module):
            # A script or a notebook is hashed function by function, as the rest of it may change.
            source = _source_of(function)
            folder = (file_of(module) or Path("notebook")).parent
            self._script += _code_digest(source).encode()
            self._files |= dict.fromkeys(files_imported_in(source, folder))
        mutated = _names_mutated_by(function)
        values = list(_without_caches(_variables_of(function), mutated))
        attributes = [name for name in _names_in(function) if name not in mutated]
        for value in *values, *(function.__defaults__ or ()):
            self._add_referent(value, attributes)

    def _add_referent(self, value: Any, attributes: Collection[str] = ()) -> None:
        """Hash a value that code refers to by name. Here a function is just more code.

        Args:
            value: A global, a closure's variable, a default argument or a member of a class.
            attributes: The names that occur in the code. Of a module or a namespace, only the
                members with these names are hashed.
        """
        if isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        if isinstance(value, ModuleType):
            if _is_library_module(value) or is_own(value.__name__):
                return
            self._add_module(value)
        if isinstance(value, (ModuleType, *_NAMESPACES)):
            members = vars(value)
            for name in [name for name in dict.fromkeys(attributes) if name in members]:
                self._add_referent(members[name], [other for other in attributes if other != name])
        elif isinstance(value, type):
            self.add_definition(value)
        elif inspect.isfunction(_unwrapped(value)):
            self.add_definition(_unwrapped(value))
        elif type(value) in (list, tuple, dict) and not _is_literal(value):
            if self._visit(value):  # it may be a dispatch table, whose functions are code too
                for item in _items_of(value) or ():
                    self._add_referent(item)
        elif self._follows_code_to_data and not (
            isinstance(value, PurePath) or _is_machinery(value)
        ):
            self.add(value)


@lru_cache(maxsize=1024)
def _code_digest(source: bytes) -> str:
    """Return a digest of Python source that ignores its comments, docstrings and layout."""
    tree = syntax_tree(source)
    return _digest(ascii(_plain_syntax(tree)).encode() if tree else source)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


# Whose code something is: the user's, a library's or this project's.


def _module_of(definition: object) -> ModuleType | None:
    return sys.modules.get(getattr(definition, "__module__", None) or "")


def _is_source_file(module: ModuleType) -> bool:
    """Return whether a module is hashed as a whole file, as a script or a notebook is not."""
    return file_of(module) is not None and module.__name__ not in ("__main__", "__mp_main__")


def _is_standard(module_name: str) -> bool:
    return module_name.partition(".")[0] in sys.stdlib_module_names - {"__main__"}


def _is_library_module(module: ModuleType) -> bool:
    return is_installed(module) or (file_of(module) is None and _is_standard(module.__name__))


def _is_from_library(definition: Any) -> bool:
    name = getattr(definition, "__module__", None) or ""
    return not is_own(name) and (_is_standard(name) or is_installed(_module_of(definition)))


def _is_from_user(definition: Any) -> bool:
    return not (_is_from_library(definition) or is_own(definition.__module__ or ""))


def _is_machinery(value: object) -> bool:
    """Return whether a value is a compiled function, a descriptor, a type hint or the like."""
    if isinstance(value, MethodType):
        return False
    return (
        type(value).__module__ in ("typing", "types", "_abc", "dataclasses")
        or inspect.isroutine(value)
        or isinstance(value, np.ufunc)
        or inspect.isdatadescriptor(value)
    )


# What an object holds.


def _items_of(value: object) -> Iterable[object] | None:
    """Return a container's items in an order that every process agrees on, or else None."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Set):
        return sorted(value, key=repr)
    return value if isinstance(value, list | tuple | deque) else None


def _is_literal(value: object) -> bool:
    """Return whether a value is only numbers, text and the like, in containers of any depth."""
    if (items := _items_of(value)) is not None:
        return all(map(_is_literal, items))
    return value is None or isinstance(value, _HASHED_BY_REPR)


def _attributes_of(instance: object) -> list[tuple[str, object]]:
    """Return an object's attributes in sorted order, less its caches and an agent's seed."""
    cls = type(instance)
    state = object.__getstate__(instance)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    derives_from_ours = any(is_own(base.__module__) for base in cls.__mro__)

    def is_left_out(name: str) -> bool:
        return (
            isinstance(getattr(cls, name, None), cached_property)
            or (name.strip("_") == "seed" and hasattr(cls, "reset"))  # each match gives another
            # The private attributes of this project's classes are caches and working state.
            or (derives_from_ours and name.startswith("_") and not _occurs_in_user_code(cls, name))
        )

    attributes = {**(in_dict or {}), **(in_slots or {})}
    return [(name, value) for name, value in sorted(attributes.items()) if not is_left_out(name)]


def _occurs_in_user_code(cls: type, attribute: str) -> bool:
    members = (one for base in cls.__mro__ if _is_from_user(base) for one in vars(base).values())
    return any(attribute in _names_in(one) for one in members if inspect.isfunction(one))


def _without_caches(values: Mapping[str, Any], mutated: Collection[str]) -> Iterator[Any]:
    """Yield the values, less each counter, log or cache: a number or container that is mutated."""
    for name, value in values.items():
        if not (name in mutated and (isinstance(value, Number) or _items_of(value) is not None)):
            yield value


# What can be read off a function without calling it.


def _unwrapped(value: Any) -> Any:
    """Return the function under a decorator, such as `staticmethod`, `cache` or Numba's."""
    is_decorated = not isinstance(value, MethodType) and "__wrapped__" in dir(value)
    return inspect.unwrap(value) if is_decorated else value


def _source_of(function: FunctionType) -> bytes:
    """Return a function's source, which is empty if it was typed at a prompt."""
    try:
        return textwrap.dedent(inspect.getsource(function)).encode()
    except (OSError, SyntaxError):
        return b""


def _instructions_of(code: CodeType) -> list[object]:
    """Return bytecode as plain data, without line numbers, jump targets or the docstring."""
    instructions: list[object] = []
    for one in dis.get_instructions(code):
        argument = one.argval
        if isinstance(argument, CodeType):
            argument = _instructions_of(argument)
        elif isinstance(argument, frozenset):  # whose order differs from process to process
            argument = sorted(map(repr, argument))
        if one.opname not in _PADDING:
            instructions.append((one.opname, None if one.opcode in dis.hasjrel else argument))
    return instructions


def _with_nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested_code(constant)


def _variables_of(function: FunctionType) -> dict[str, object]:
    """Return the globals that a function reads, its keyword defaults and its closure, by name."""
    variables = {}
    for code in _with_nested_code(function.__code__):
        for name in (one.argval for one in dis.Bytecode(code) if one.opname == "LOAD_GLOBAL"):
            if name in function.__globals__ and not name.startswith("__"):
                variables[name] = function.__globals__[name]
    variables |= function.__kwdefaults__ or {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            variables[name] = cell.cell_contents
    return variables


def _names_in(function: FunctionType) -> list[str]:
    """Return every global name and attribute name that occurs in a function."""
    return [name for code in _with_nested_code(function.__code__) for name in code.co_names]


def _names_mutated_by(function: FunctionType) -> set[str]:
    """Return each variable or attribute `x` that occurs as `x += 1`, `x[k] = v` or `x.add(v)`."""
    try:
        tree = ast.parse(_source_of(function))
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


def _plain_syntax(node: object) -> object:
    """Return a syntax tree as plain data. `ast.dump` won't do, as it differs between Pythons."""
    if not isinstance(node, ast.AST):
        return node
    children = [
        (name, _plain_syntax(child))
        for name, value in ast.iter_fields(node)
        for child in (value if isinstance(value, list) else [value])
        if child is not None and not _has_no_effect(child, node)
    ]
    return type(node).__name__, children


def _has_no_effect(node: object, parent: ast.AST) -> bool:
    """Return whether a node is a docstring, or an empty text that some Pythons put in f-strings."""
    if isinstance(parent, ast.JoinedStr):
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
