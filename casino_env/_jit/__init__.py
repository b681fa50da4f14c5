"""How this project compiles code with Numba.

`@kernel` marks a function that compiled code calls, and `@entry` one that Python calls. Neither
may allocate: that spares all reference counting, and `scratch` lends memory from the stack.
"""

import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core import cgutils, event, types
from numba.extending import intrinsic
from numba.np.arrayobj import make_array, populate_array

from casino_env._jit.cache import keep_on_disk
from casino_env._jit.compiler import OPTIONS, EntryCompiler, register_kernel
from casino_env.errors import CasinoError

Function = TypeVar("Function", bound=Callable[..., Any])

_ANNOUNCEMENT = "casino: compiling to machine code; later runs will reuse it\n"
_entries: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays a plain function."""
    register_kernel(function)
    return function


def entry(function: Function) -> Function:
    """Compile `function` at its first call, to run without the GIL, and cache it on disk."""
    return _compiled(function, nogil=True)


def atomic_entry(function: Function) -> Function:
    """An entry that keeps the GIL, so that no other thread sees its one game half changed."""
    return _compiled(function, nogil=False)


def _compiled(function: Function, nogil: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse)
    _entries.add(function)
    dispatcher = numba.njit(nogil=nogil, pipeline_class=EntryCompiler, **OPTIONS)(function)
    keep_on_disk(dispatcher)
    return cast(Function, dispatcher)


def _refuse(*_arguments: object) -> NoReturn:
    raise CasinoError("the rules run only as compiled code; unset NUMBA_DISABLE_JIT")


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Says, once in a process, why the program has gone quiet."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func in _entries:
            self.announced = True
            # One write, or the lines of several processes would interleave.
            print(_ANNOUNCEMENT, end="", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


_first_compilation = _FirstCompilation()
event.register("numba:compile", _first_compilation)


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
