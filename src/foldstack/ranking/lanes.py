"""Thirty-two floats as one value in numba, held in the processor's vector registers.

numba's own loops are vectorised for long rows, and spend most of a short one on setting up.
LLVM splits these values into whatever registers the processor has.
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


def padded(table: np.ndarray) -> np.ndarray:
    """A float32 copy that starts on a cache line, its rows filled with zeros to whole lanes."""
    rows, width = len(table), -(-table.shape[1] // LANES) * LANES
    memory = np.zeros(4 * rows * width + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    copy = memory[start : start + 4 * rows * width].view(np.float32).reshape(rows, width)
    copy[:, : table.shape[1]] = table
    return copy


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes("lanes")
_table = types.Array(types.float32, 2, "C")


def _pointer(context: Any, builder: Any, table: Any, *indices: Any) -> Any:
    array = context.make_array(_table)(context, builder, table)
    first = get_item_pointer(context, builder, _table, array, indices)
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + LANES]`, of a padded table."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_pointer(context, builder, *given), align=4, typ=_VECTOR)

    return _lanes(_table, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch that cache line, and carry on meanwhile."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> None:
        whole = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, whole, whole, whole])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # To read, into the nearest cache, as data.
        builder.call(fetch, [builder.inttoptr(given[0], voidptr_t), whole(0), whole(3), whole(1)])

    return types.void(types.uintp), emit


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[3], _pointer(context, builder, *given[:3]), align=4)

    return types.void(_table, types.intp, types.intp, _lanes), emit


@intrinsic
def add_scaled(_: Any, values: Any, scale: Any, others: Any) -> Any:
    """`values + scale * others`."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        one = builder.insert_element(ir.Constant(_VECTOR, None), given[1], _INDICES.element(0))
        scales = builder.shuffle_vector(one, one, ir.Constant(_INDICES, None))
        scaled = builder.fmul(scales, given[2], flags=["contract"])
        return builder.fadd(given[0], scaled, flags=["contract"])

    return _lanes(_lanes, types.float32, _lanes), emit


@intrinsic
def dot(_: Any, values: Any, others: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        number = ir.FloatType()
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        total = get_or_insert_function(
            builder.module, ir.FunctionType(number, [number, _VECTOR]), name
        )
        products = builder.fmul(*given, flags=["contract"])
        return builder.call(total, [number(-0.0), products], fastmath=["reassoc", "contract"])

    return types.float32(_lanes, _lanes), emit
