"""Products of float32 matrices whose left factor is mostly zeros, as features and ReLUs give.

A row of the product is a weighted sum of those rows of the right factor that its nonzero entries
select, and is added up in vector registers. The right factor is taken a tile at a time, which fits
in the processor's first cache. A row's result doesn't depend on the rest of its batch.

These kernels check no shape, and their intrinsics no index, even under NUMBA_BOUNDSCHECK.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from casino_env._jit import entry, kernel, scratch
from casino_env._jit.intrinsics import broadcast
from casino_env.arrays import Float32Array

_TILE = 64  # its rows and columns. One word has a bit for each row.
_BAND = 256  # rows of the product that share the work of copying a tile
_TILE_WORDS, _BAND_WORDS = _TILE * _TILE // 2 + 8, _BAND * _TILE // 2  # two floats to a word
_WORD = ir.IntType(64)


@entry
def add_product(left: Float32Array, right: Float32Array, out: Float32Array, relu: bool) -> None:
    """Add `left @ right` to `out`, and with `relu` then raise its negative entries to zero.

    The shapes are [n, k], [k, m] and [n, m], and all three are C-contiguous.
    """
    for first in range(0, len(left), _BAND):
        band = out[first : first + _BAND]
        for term in range(0, len(right), _TILE):
            _add_band(left[first : first + _BAND], term, right[term : term + _TILE], band)
        for row in range(len(band) if relu else 0):
            sums = band[row]
            for column in range(len(sums)):
                sums[column] = np.float32(0) if sums[column] < 0 else sums[column]  # NaN stays


@entry
def add_transposed_product(left: Float32Array, right: Float32Array, out: Float32Array) -> None:
    """Add `left.T @ right` to `out`, which is how a layer's weights get their gradient.

    The shapes are [n, k], [n, m] and [k, m], and all three are C-contiguous.
    """
    transposed = scratch(_BAND_WORDS).view(np.float32).reshape(_BAND, _TILE)
    for first in range(0, len(out), _BAND):
        band = out[first : first + _BAND]
        for term in range(0, len(right), _TILE):
            terms = right[term : term + _TILE]
            for row in range(len(band)):
                for column in range(len(terms)):
                    transposed[row, column] = left[np.uint64(term + column), np.uint64(first + row)]
            _add_band(transposed, 0, terms, band)


@kernel
def _add_band(left: Float32Array, term: int, right: Float32Array, out: Float32Array) -> None:
    """Add `left[: len(out), term : term + len(right)] @ right` to `out`."""
    selected, memory = scratch(_BAND), scratch(_TILE_WORDS)
    tile = memory[-np.int64(memory.ctypes.data) // 8 % 8 :].view(np.float32)  # at a cache line
    for row in range(len(out)):
        weights = left[row]
        if len(right) == _TILE:
            bits = _nonzero_bits(weights, term, _TILE)
        else:
            bits = 0
            for start in range(0, len(right) - 7, 8):
                bits |= _nonzero_bits(weights, term + start, 8) << start
            for start in range(len(right) & ~7, len(right)):
                bits |= (weights[term + start] != 0) << start
        selected[row] = bits
    column, width = 0, out.shape[1]
    factors = left, term, selected, right
    while width - column >= 64:
        _add_block(factors, tile, out, column, 64)
        column += 64
    if width - column >= 32:
        _add_block(factors, tile, out, column, 32)
        column += 32
    while width - column >= 8:
        _add_block(factors, tile, out, column, 8)
        column += 8
    if width - column >= 4:
        _add_block(factors, tile, out, column, 4)
        column += 4
    if width - column >= 2:
        _add_block(factors, tile, out, column, 2)
        column += 2
    if width - column:
        _add_block(factors, tile, out, column, 1)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, indices: Any, lanes: int) -> Any:
    """Return a pointer to `lanes` floats of an array, from the one at `indices` on."""
    item = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array), indices
    )
    return builder.bitcast(item, ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _typed_nonzero_bits(_typing: Any, row: Any, _start: Any, size: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    lanes = size.literal_value

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        place = _pointer(context, builder, row, arguments[0], arguments[1:2], lanes)
        items = builder.load(place, align=4)
        is_set = builder.fcmp_unordered("!=", items, items.type(None))
        return builder.zext(builder.bitcast(is_set, ir.IntType(lanes)), _WORD)

    return types.int64(row, types.int64, size), generate


def _multiply_add(builder: Any, scale: Any, items: Any, sums: Any) -> Any:
    """Return `scale * items + sums`, for one float and two vectors."""
    vector = items.type
    name, kind = f"llvm.fmuladd.v{vector.count}f32", ir.FunctionType(vector, [vector] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [broadcast(builder, scale, vector.count), items, sums])


def _typed_add_scaled(
    _typing: Any, out: Any, _to: Any, row: Any, _start: Any, _scale: Any, size: Any
) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        sums = _pointer(context, builder, out, arguments[0], arguments[1:2], size.literal_value)
        items = _pointer(context, builder, row, arguments[2], arguments[3:4], size.literal_value)
        loaded = builder.load(items, align=4), builder.load(sums, align=4)
        builder.store(_multiply_add(builder, arguments[4], *loaded), sums, align=4)

    return types.void(out, types.int64, row, types.int64, types.float32, size), generate


def _typed_add_block(
    _typing: Any, factors: Any, tile: Any, out: Any, _column: Any, size: Any
) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    lanes = size.literal_value
    vector = ir.VectorType(ir.FloatType(), lanes)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        left, term, selected, right = cgutils.unpack_tuple(builder, arguments[0])
        _, tile_array, out_array, column, _ = arguments

        def rows_of(kind: Any, array: Any) -> Any:
            return builder.extract_value(context.make_array(kind)(context, builder, array).shape, 0)

        def tile_row(row: Any) -> Any:
            start = builder.mul(row, _WORD(lanes))
            return _pointer(context, builder, tile, tile_array, [start], lanes)

        with cgutils.for_range(builder, rows_of(factors[3], right)) as loop:
            source = _pointer(context, builder, factors[3], right, [loop.index, column], lanes)
            builder.store(builder.load(source, align=4), tile_row(loop.index), align=4)

        total, bits = cgutils.alloca_once(builder, vector), cgutils.alloca_once(builder, _WORD)
        words = context.make_array(factors[2])(context, builder, selected).data
        with cgutils.for_range(builder, rows_of(out, out_array)) as loop:
            sums = _pointer(context, builder, out, out_array, [loop.index, column], lanes)
            builder.store(builder.load(sums, align=4), total)
            builder.store(builder.load(builder.gep(words, [loop.index])), bits)
            with cgutils.for_range(builder, builder.ctpop(builder.load(bits))):
                left_over = builder.load(bits)
                row = builder.cttz(left_over, cgutils.true_bit)
                builder.store(builder.and_(left_over, builder.sub(left_over, _WORD(1))), bits)
                place = [loop.index, builder.add(term, row)]
                weight = builder.load(_pointer(context, builder, factors[0], left, place, 1))
                scale = builder.extract_element(weight, _WORD(0))
                loaded = builder.load(tile_row(row), align=4), builder.load(total)
                builder.store(_multiply_add(builder, scale, *loaded), total)
            builder.store(builder.load(total), sums, align=4)

    return types.void(factors, tile, out, types.int64, size), generate


_nonzero_bits = cast(Callable[..., int], intrinsic(prefer_literal=True)(_typed_nonzero_bits))
"""Bit i of `_nonzero_bits(row, start, size)` says whether `row[start + i]` is not zero."""
_add_block = cast(Callable[..., None], intrinsic(prefer_literal=True)(_typed_add_block))
"""`_add_block(factors, tile, out, column, size)` does a band's work for `size` columns."""
add_scaled = cast(Callable[..., None], intrinsic(prefer_literal=True)(_typed_add_scaled))
"""`add_scaled(out, to, row, start, scale, size)` adds `scale * row[start : start + size]` to the
`size` floats from `out[to]` on. Only compiled code can call it, and `size` is a constant.
"""
