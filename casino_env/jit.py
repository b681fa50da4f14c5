"""How this project compiles code with Numba, and caches the result.

`@kernel` marks a function that compiled code calls, and `@entry` one that Python calls. Neither
may allocate: that spares all reference counting, and `scratch` lends memory from the stack.
"""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, event, types
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import make_array, populate_array

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model leaves out the zero check before every division.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_OWN_IMPORT = re.compile(rb"^from (casino_\w+[\w.]*) import", re.MULTILINE)
_entries: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays a plain function."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile `function` at its first call, to run without the GIL, and cache it on disk."""
    _entries.add(function)
    folder = _cache_folder(function.__module__)
    # Numba reads CACHE_DIR as it decorates, so the setting need not outlive this call.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        return cast(Function, numba.njit(cache=bool(folder), nogil=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _source(module: str) -> bytes:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_bytes() if file else b""


def _fingerprint(module: str) -> str:
    """A hash of `module` and of every module of this project that it imports, however deep.

    Numba itself checks only the file of the cached function, and so misses a changed callee.
    """
    found = [module]
    for importer in found:
        names = dict.fromkeys(name.decode() for name in _OWN_IMPORT.findall(_source(importer)))
        found += [name for name in names if name not in found]
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for name in found:
        digest.update(_source(name))
    return digest.hexdigest()[:16]


@cache
def _cache_folder(module: str) -> Path | None:
    """The first place that can be written to, or None if the code can't be cached at all."""
    roots = [
        numba.config.CACHE_DIR or Path(__file__).parent / "__pycache__",
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111
    ]
    for root in roots:
        folder = Path(root, "casino-kernels", _fingerprint(module))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Says, once in a process, why the program has gone quiet."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func in _entries:
            self.announced = True
            print("casino: compiling to machine code; later runs will reuse it", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def _scratch(_typing: Any, size: Any) -> Any:
    """An uninitialised int64 array on the calling kernel's stack. `size` is one plain constant."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(types.int64, 1, "C")

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        array = make_array(array_type)(context, builder)
        item = context.get_data_type(types.int64)
        data = cgutils.alloca_once(builder, item, size=size.literal_value)
        length, stride = (context.get_constant(types.intp, n) for n in (size.literal_value, 8))
        populate_array(array, data, [length], [stride], stride, meminfo=None)
        return array._getvalue()

    return array_type(size), generate


def _bit_counter(instruction: str) -> Callable[[int], int]:
    """The LLVM instruction of this name, as a kernel from one int64 to another."""

    def typed(_typing: Any, _bits: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            zero_is_defined = [] if instruction == "ctpop" else [cgutils.false_bit]
            return getattr(builder, instruction)(*arguments, *zero_is_defined)

        return types.int64(types.int64), generate

    return cast(Callable[[int], int], intrinsic(typed))


scratch: Callable[[int], Any] = intrinsic(prefer_literal=True)(_scratch)
count_bits = _bit_counter("ctpop")
trailing_zeros = _bit_counter("cttz")
leading_zeros = _bit_counter("ctlz")
