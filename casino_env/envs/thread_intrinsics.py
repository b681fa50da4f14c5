"""What compiled code needs to hand work to other threads: tasks, atomic updates and yielding."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

Task: TypeAlias = tuple[int, int]
"""The addresses of a loop and of its arguments, which lie on the stack of the task's maker."""

FAILED = 2**63 - 1

_INT64 = ir.IntType(64)


def _task_type(context: Any) -> Any:
    """From the address of the arguments, `first` and `end`, to the loop's result."""
    return context.call_conv.get_function_type(types.int64, [types.int64] * 3)


def _task_of(typing: Any, loop: Any, arguments: Any) -> Any:
    """A task that calls the kernel `loop(first, end, *arguments)`, until its maker returns."""
    call = typing.resolve_function_type(loop, (types.int64, types.int64, *arguments), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = cgutils.alloca_once_value(builder, values[1])
        name = builder.module.get_unique_name(f"{builder.function.name}.task")
        task = ir.Function(builder.module, _task_type(context), name)
        body = ir.IRBuilder(task.append_basic_block())
        address, first, end = context.call_conv.get_arguments(task)
        body.assume(body.icmp_signed(">=", first, _INT64(0)))  # spares each index its wraparound
        loaded = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, stored.type)))
        result = context.get_function(loop, call)(body, [first, end, *loaded])
        context.call_conv.return_value(body, result)
        addresses = [builder.ptrtoint(pointer, _INT64) for pointer in (task, stored)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.containers.UniTuple(types.int64, 2)(loop, arguments), generate


def _run_task(_typing: Any, _loop: Any, _arguments: Any, _first: Any, _end: Any) -> Any:
    """The result of a task from `first` up to `end`, or FAILED if it raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        task = builder.inttoptr(values[0], _task_type(context).as_pointer())
        status, result = context.call_conv.call_function(
            builder, task, types.int64, signature.args[1:], values[1:]
        )
        return builder.select(status.is_error, _INT64(FAILED), result)

    return types.int64(*[types.int64] * 4), generate


def _atomic(operation: str) -> Callable[[Any, str, int], int]:
    """`(record, field, number)` updates an int64 field at one stroke, and returns what it held."""

    def typed(_typing: Any, record: Any, field: Any, _number: Any) -> Any:
        if not isinstance(field, types.misc.StringLiteral):
            return None

        def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            offset = record.offset(field.literal_value)
            place = cgutils.get_record_member(builder, values[0], offset, _INT64)
            return builder.atomic_rmw(operation, place, values[2], "seq_cst")

        return types.int64(record, field, types.int64), generate

    return cast(Callable[[Any, str, int], int], intrinsic(prefer_literal=True)(typed))


def _system_yield() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


task_of: Callable[[Callable[..., int], tuple[Any, ...]], Task] = intrinsic(_task_of)
run_task: Callable[[int, int, int, int], int] = intrinsic(_run_task)
atomic_add, atomic_max, atomic_swap = map(_atomic, ("add", "max", "xchg"))

llvm.add_symbol("casino_give_way", ctypes.cast(_system_yield(), ctypes.c_void_p).value)
give_way: Callable[[], int] = types.ExternalFunction("casino_give_way", types.int32())
"""Let any thread that is waiting for this core have it."""
