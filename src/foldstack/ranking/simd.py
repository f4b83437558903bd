"""SIMD operations for numba, on vectors of 32 floats. Each float of a vector is a lane.

numba vectorises loops for long rows, and spends most of a short row on setting up. LLVM splits
these vectors into whatever registers the processor has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_item_pointer, get_or_insert_function, voidptr_t
from numba.extending import models, register_model

LANES = 32
CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)
# numba's own annotation makes callers pass the typing context, which they must not.
intrinsic: Callable[[Any], Any] = extending.intrinsic


def pad_rows(table: np.ndarray) -> np.ndarray:
    """Return a float32 copy that starts on a cache line, with rows padded to whole vectors."""
    rows, width = len(table), -(-table.shape[1] // LANES) * LANES
    memory = np.zeros(4 * rows * width + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    copy = memory[start : start + 4 * rows * width].view(np.float32).reshape(rows, width)
    copy[:, : table.shape[1]] = table
    return copy


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_vector = _Vector("simd_vector")
_table = types.Array(types.float32, 2, "C")


def _get_pointer(context: Any, builder: Any, table: Any, *indices: Any) -> Any:
    array = context.make_array(_table)(context, builder, table)
    first = get_item_pointer(context, builder, _table, array, indices)
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def zeros(_: Any) -> Any:
    return _vector(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Return `table[row, column : column + LANES]` of a padded table."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_get_pointer(context, builder, *args), align=4)

    return _vector(_table, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at an address, without waiting for it."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, int32, int32, int32])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [voidptr_t], kind)
        # The three flags ask for a read, into the nearest cache, of data.
        builder.call(fetch, [builder.inttoptr(args[0], voidptr_t), int32(0), int32(3), int32(1)])

    return types.void(types.uintp), emit


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _get_pointer(context, builder, *args[:3]), align=4)

    return types.void(_table, types.intp, types.intp, _vector), emit


@intrinsic
def add_scaled(_: Any, values: Any, scale: Any, others: Any) -> Any:
    """Return `values + scale * others`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[1], _INDICES.element(0))
        scales = builder.shuffle_vector(first, first, ir.Constant(_INDICES, None))
        scaled = builder.fmul(scales, args[2], flags=["contract"])
        return builder.fadd(args[0], scaled, flags=["contract"])

    return _vector(_vector, types.float32, _vector), emit


@intrinsic
def dot(_: Any, values: Any, others: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        number = ir.FloatType()
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        kind = ir.FunctionType(number, [number, _VECTOR])
        total = get_or_insert_function(builder.module, kind, name)
        products = builder.fmul(*args, flags=["contract"])
        return builder.call(total, [number(-0.0), products], fastmath=["reassoc", "contract"])

    return types.float32(_vector, _vector), emit
