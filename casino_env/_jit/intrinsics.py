"""Vector and prefetch operations that Numba lacks, in LLVM instructions for any processor.

Only compiled code can call these. They check no index, even under NUMBA_BOUNDSCHECK.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

WORD_BITS = 64

_PLANE_SIZE = 52
_LANES = 16  # LLVM splits these where a processor has shorter vectors
_CACHE_LINE = 64
_INT32 = ir.IntType(32)


def _is_row_of(item: Any, array: Any) -> bool:
    is_row = isinstance(array, types.Array) and array.ndim == 1 and array.layout == "C"
    return is_row and array.dtype == item


def _vector_at(context: Any, builder: Any, row_type: Any, row: Any, start: Any, lanes: int) -> Any:
    """Return a pointer to `lanes` items of a row, as one vector."""
    items = context.make_array(row_type)(context, builder, row).data
    vector = ir.VectorType(context.get_data_type(row_type.dtype), lanes)
    return builder.bitcast(builder.gep(items, [start]), vector.as_pointer())


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, lanes)(None))


def _multi_hot_writer(keeps_others: bool) -> Callable[[Any, int, float], None]:
    """Return an intrinsic that spreads a set of cards over 52 floats, a vector at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        plane, cards, level = arguments
        for start in range(0, _PLANE_SIZE, _LANES):
            lanes = min(_LANES, _PLANE_SIZE - start)
            place = _vector_at(context, builder, signature.args[0], plane, _INT32(start), lanes)
            first = start % _INT32.width  # so that each half of the cards is spread only once
            half = builder.trunc(builder.lshr(cards, cards.type(start - first)), _INT32)
            own_bits = ir.VectorType(_INT32, lanes)([1 << first + lane for lane in range(lanes)])
            bits = builder.and_(broadcast(builder, half, lanes), own_bits)
            is_set = builder.icmp_unsigned("!=", bits, bits.type(None))
            levels = broadcast(builder, level, lanes)
            rest = builder.load(place, align=1) if keeps_others else levels.type(None)
            builder.store(builder.select(is_set, levels, rest), place, align=1)

    def typed(_typing: Any, plane: Any, _cards: Any, _level: Any) -> Any:
        signature = types.void(plane, types.int64, types.float32)
        return (signature, generate) if _is_row_of(types.float32, plane) else None

    return cast(Callable[[Any, int, float], None], intrinsic(typed))


def _equal_bits(_typing: Any, row: Any, _start: Any, _item: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes = _CACHE_LINE * 8 // row.dtype.bitwidth
        place = _vector_at(context, builder, row, arguments[0], arguments[1], lanes)
        wanted = broadcast(builder, arguments[2], lanes)
        is_equal = builder.icmp_unsigned("==", builder.load(place, align=1), wanted)
        return builder.zext(builder.bitcast(is_equal, ir.IntType(lanes)), ir.IntType(WORD_BITS))

    is_integer_row = _is_row_of(types.int8, row) or _is_row_of(types.int64, row)
    return (types.int64(row, types.int64, row.dtype), generate) if is_integer_row else None


def _prefetch(_typing: Any, memory: Any, first: Any, end: Any) -> Any:
    if not (isinstance(first, types.IntegerLiteral) and isinstance(end, types.IntegerLiteral)):
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        start = arguments[0]
        if isinstance(memory, types.Array):
            start = context.make_array(memory)(context, builder, start).data
        start = builder.bitcast(start, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_writing, keep_close, as_data = _INT32(1), _INT32(3), _INT32(1)
        for offset in range(first.literal_value, end.literal_value, _CACHE_LINE):
            line = builder.gep(start, [_INT32(offset)])
            builder.call(fetch, [line, for_writing, keep_close, as_data])

    return types.void(memory, first, end), generate


write_multi_hot = _multi_hot_writer(keeps_others=False)
"""`write_multi_hot(plane, cards, level)` sets `level` for each card in `cards`, and 0 elsewhere."""
add_multi_hot = _multi_hot_writer(keeps_others=True)
"""`add_multi_hot(plane, cards, level)` sets `level` for each card in `cards`, and no other."""
equal_bits: Callable[[Any, int, int], int] = intrinsic(_equal_bits)
"""Bit i of `equal_bits(row, start, item)` says whether `row[start + i] == item`.

It reads 64 bytes, which are 64 items of int8 or 8 of int64.
"""
prefetch: Callable[[Any, int, int], None] = intrinsic(prefer_literal=True)(_prefetch)
"""`prefetch(memory, first, end)` starts to load those bytes of an array or record into the cache.

Any address is safe. `first` and `end` are constants.
"""
