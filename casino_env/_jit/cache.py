"""The cache of compiled entries on disk.

Numba's own cache checks only the file of the cached function, and so misses a change to a callee
or a constant in another file. Here the name of an entry's file is a hash of all that goes into its
machine code: its bytecode, the value of every global that it names, and the same for each function
among those, however deep. Imports play no part, so an edit recompiles the entries that reach what
was edited, and no others.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from contextlib import suppress
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from casino_env.errors import CasinoError
from casino_env.files import write_atomically

if not Path(__file__).is_file():
    raise ImportError("casino-env can't run from a zip file: unpack it, or install it with pip")

# The code of these is not hashed: their versions stand for it.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_VERSIONS = llvmlite.__version__, numba.__version__, np.__version__, sys.version
# These decide how everything is compiled and stored.
_COMPILER_SOURCES = (
    Path(__file__).read_bytes(),
    Path(__file__).with_name("compiler.py").read_bytes(),
)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class DiskCache(NullCache):  # type: ignore[misc]
    """The compiled forms of one entry, in a file for each signature.

    A file starts with a checksum and counts as missing without it, since Numba would run whatever
    a damaged file holds.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored `CompileResult` for these argument types, or None."""
        context.refresh()
        try:
            stored = self._path(signature).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        if _hash(content) != checksum:
            return None
        return CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store a `CompileResult`, unless it holds addresses that only this process can use."""
        if compiled.library.has_dynamic_globals:
            return
        content = serialize.dumps(compiled._reduce())
        with suppress(OSError, CasinoError):  # with nowhere to write, the code still runs
            write_atomically(self._path(signature), _hash(content) + content)

    def _path(self, signature: Any) -> Path:
        processor = self._dispatcher.targetctx.codegen().magic_tuple()
        setup = _VERSIONS, _COMPILER_SOURCES, processor, numba.config.BOUNDSCHECK
        description = _describe((setup, signature, self._dispatcher), names=(), seen={})
        key = _hash(repr(description).encode()).hex()[:24]
        return _cache_folder() / f"{self._dispatcher.__name__}-{key}.bin"


def _describe(value: Any, names: tuple[str, ...], seen: dict[Any, int]) -> Any:
    """Return all that compiled code can depend on in `value`, as data with a repeatable `repr`.

    Args:
        value: Anything that compiled code names, or the Numba type of an argument.
        names: The names in the function at hand, by which it may read a module's attributes.
        seen: The functions and modules described so far, each with a number to refer to it by.
    """

    def each(*values: Any) -> list[Any]:
        return [_describe(one, names, seen) for one in values]

    match value:
        case np.ndarray() | np.generic():
            return value.dtype, value.shape, value.strides, _hash(value.tobytes())
        case None | int() | float() | str():
            return value
        case bytes():
            return _hash(value)
        case tuple() | list():
            return getattr(value, "_fields", None), each(*value)
        case frozenset() | set():
            return sorted(map(repr, value))
        case dict():
            return each(*value.items())
        case types.containers.BaseTuple():  # a named tuple's type has no fields in its `repr`
            return value, getattr(value, "fields", None), each(*value.types)
        case Dispatcher():
            return sorted(value.targetoptions.items()), each(value.py_func)
        case _Intrinsic():
            return value._prefer_literal, each(value._defn)
        case CodeType():
            body = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
            return value.co_argcount, body, each(*value.co_consts)
        case FunctionType():
            return value.__module__, value.__qualname__, _describe_function(value, seen)
        case ModuleType():
            return value.__name__, _describe_module(value, names, seen)
        case EnumType():
            return value, list(value)
        case type() if hasattr(value, "_field_defaults"):  # a named tuple's class
            return value, each(getattr(value, "_fields", ()), value._field_defaults)
        case type() if not _is_library(value.__module__):
            return value, each(dict(vars(value)), value.__bases__)
        case _:  # such as a dtype. A `repr` with an address in it can only cause a recompilation.
            return value


def _describe_function(function: FunctionType, seen: dict[Any, int]) -> Any:
    if _is_library(function.__module__):
        return None
    if function in seen:
        return seen[function]
    seen[function] = len(seen)
    names = _names_in(function.__code__)
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return _describe((function.__code__, named, closure, defaults), names, seen)


def _describe_module(module: ModuleType, names: tuple[str, ...], seen: dict[Any, int]) -> Any:
    if _is_library(module.__name__):
        return None
    if (module, names) in seen:
        return seen[module, names]
    seen[module, names] = len(seen)
    named = {name: getattr(module, name) for name in names if hasattr(module, name)}
    return _describe(named, names, seen)


def _names_in(code: CodeType) -> tuple[str, ...]:
    """Return the names of globals and attributes in `code`, and in the functions inside it."""
    names = code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names_in(constant)
    return names


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@cache
def _cache_folder() -> Path:
    """Return the first folder that can be written to, or raise `OSError` if there is none."""
    roots = [
        numba.config.CACHE_DIR or Path(__file__).parent / "__pycache__",
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111
    ]
    for root in roots:
        folder = Path(root, "casino-kernels")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    raise OSError("no folder for compiled code can be written to")
