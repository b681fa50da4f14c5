"""Compiled code: this package holds all that touches Numba's internals.

`@kernel` marks a function that compiled code calls, and `@entry` one that Python calls. Neither
may allocate: that spares all reference counting, and `scratch` lends memory from the stack.
"""

import functools
import math
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core import cgutils, event, types
from numba.extending import intrinsic
from numba.np.arrayobj import make_array, populate_array

from casino_env._jit.cache import DiskCache
from casino_env._jit.compiler import OPTIONS, EntryCompiler, register_kernel
from casino_env.errors import CasinoError

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays a plain function."""
    register_kernel(function)
    return function


def entry(function: Function) -> Function:
    """Compile `function` at its first call, to run without the GIL, and cache it on disk."""
    return _make_entry(function, nogil=True)


def atomic_entry(function: Function) -> Function:
    """Make an entry that keeps the GIL, so that no other thread sees a game half changed."""
    return _make_entry(function, nogil=False)


def _make_entry(function: Function, nogil: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse)
    dispatcher = numba.njit(nogil=nogil, pipeline_class=EntryCompiler, **OPTIONS)(function)
    dispatcher._cache = DiskCache(dispatcher)
    return cast(Function, dispatcher)


def _refuse(*_arguments: object) -> NoReturn:
    raise CasinoError("the rules run only as compiled code; unset NUMBA_DISABLE_JIT")


# Watching the compiler, which can hold up a program for seconds.


def seconds_since_compiling() -> float:
    """Return how long Numba has been idle: 0 while any thread compiles or loads compiled code."""
    return 0.0 if _activity.under_way else time.perf_counter() - _activity.last_ended


def on_compile(callback: Callable[[], object]) -> AbstractContextManager[object]:
    """Within a `with` block, call `callback` whenever Numba starts to compile a function."""
    listener = _CompileListener(lambda _dispatcher: callback())
    return cast(AbstractContextManager[object], event.install_listener("numba:compile", listener))


class _CompileListener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[Any], object]) -> None:
        self._callback = callback

    def on_start(self, compilation: Any) -> None:
        self._callback(compilation.data["dispatcher"])

    def on_end(self, _compilation: Any) -> None:
        pass


class _Activity(event.Listener):  # type: ignore[misc]
    """A record of the use of Numba's global lock, which is held to compile and to load code."""

    def __init__(self) -> None:
        self.under_way: list[None] = []  # a counter that threads can share without a lock
        self.last_ended = -math.inf

    def on_start(self, _event: object) -> None:
        self.under_way.append(None)

    def on_end(self, _event: object) -> None:
        self.last_ended = time.perf_counter()
        del self.under_way[-1:]  # empty if the lock was taken before this module was imported


def _announce_entry(dispatcher: Any) -> None:
    if isinstance(getattr(dispatcher, "_cache", None), DiskCache):
        _announce_once()


@functools.cache
def _announce_once() -> None:
    """Say why the program has gone quiet, in one write, so that processes' lines don't mix."""
    print("casino: compiling to machine code; later runs will reuse it\n", end="", file=sys.stderr)


_activity = _Activity()
event.register("numba:compiler_lock", _activity)
event.register("numba:compile", _CompileListener(_announce_entry))


# The intrinsics that most kernels use. The rarer ones are in intrinsics.py.


def _scratch(_typing: Any, size: Any) -> Any:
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
    """Return the LLVM instruction of this name, as a kernel from one int64 to another."""

    def typed(_typing: Any, _bits: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            zero_is_defined = [] if instruction == "ctpop" else [cgutils.false_bit]
            return getattr(builder, instruction)(*arguments, *zero_is_defined)

        return types.int64(types.int64), generate

    return cast(Callable[[int], int], intrinsic(typed))


scratch: Callable[[int], Any] = intrinsic(prefer_literal=True)(_scratch)
"""`scratch(size)` is an uninitialised int64 array on a kernel's stack. `size` is one constant."""
count_bits = _bit_counter("ctpop")
trailing_zeros = _bit_counter("cttz")
leading_zeros = _bit_counter("ctlz")
