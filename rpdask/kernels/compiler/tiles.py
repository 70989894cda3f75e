"""Move tiles of rows between arrays and `Lanes`. No index is bounds-checked.

An index is an integer or a tuple of them, and the axes that it leaves out start at 0. Lanes run
along an array's last axis.

The rounding of a sum over rows depends on how the rows are dealt into lanes. So a kernel that sums
over rows uses this module's functions, whose tiles have 64 bytes on every processor: 16 float32 or
8 float64. A kernel whose lanes never meet may take `Tiles` of any width.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from rpdask.kernels.compiler.lanes import INT32, INT64, Lanes, Mask, broadcast, call_llvm, intrinsic

BYTES = 64
MAX_LANES = BYTES // 4


class Tiles:
    """The functions that read tiles of `n_bytes`. All but `scratch` are for use in kernels."""

    def __init__(self, n_bytes: int) -> None:
        self.n_bytes = n_bytes
        lanes_of = self._lanes_of

        @intrinsic
        def width(_: Any, like: types.Array) -> Any:
            """Return the number of lanes, as a constant, for floats of the type of `like`."""
            return types.int64(like), lambda *_: INT64(lanes_of(like).width)

        @intrinsic
        def first(_: Any, like: types.Array, n_lanes: Any) -> Any:
            """Make a mask of the first `n_lanes` lanes, for floats of the type of `like`."""

            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                return _first(context, builder, values[1], lanes_of(like))

            return Mask(lanes_of(like))(like, types.int64), emit

        @intrinsic
        def full(_: Any, like: types.Array, value: Any) -> Any:
            """Put `value` in every lane, as a float of the type of `like`."""

            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                return broadcast(context, builder, values[1], value, lanes_of(like))

            return lanes_of(like)(like, value), emit

        @intrinsic
        def repeat(_: Any, array: types.Array, index: Any) -> Any:
            """Read the one value at `index` into every lane."""

            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                value = builder.load(address(context, builder, signature, values))
                return broadcast(context, builder, value, array.dtype, lanes_of(array))

            return lanes_of(array)(array, index), emit

        @intrinsic
        def load(_: Any, array: types.Array, index: Any) -> Any:
            """Read a whole tile, from `index` on."""

            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                vector = context.get_value_type(lanes_of(array))
                start = address(context, builder, signature, values)
                return builder.load(builder.bitcast(start, vector.as_pointer()), align=1)

            return lanes_of(array)(array, index), emit

        @intrinsic
        def load_first(_: Any, array: types.Array, index: Any, n_lanes: Any) -> Any:
            """Read at most `n_lanes` values, and leave the other lanes zero."""

            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                vector = context.get_value_type(lanes_of(array))
                start = address(context, builder, signature, values)
                start = builder.bitcast(start, vector.as_pointer())
                mask = _first(context, builder, values[2], lanes_of(array))
                zeros = vector(None)
                return call_llvm(builder, "masked.load.{}.p0", vector, start, INT32(1), mask, zeros)

            return lanes_of(array)(array, index, types.int64), emit

        self.width = width
        self.first = first
        self.full = full
        self.repeat = repeat
        self.load = load
        self.load_first = load_first

    def _lanes_of(self, array: types.Array) -> Lanes:
        return Lanes(array.dtype, self.n_bytes // np.dtype(str(array.dtype)).itemsize)

    def scratch(self, *shape: int, dtype: DTypeLike) -> NDArray[Any]:
        """Return zeros of `shape` plus a last axis of lanes, aligned to a cache line."""
        size = math.prod(shape) * self.n_bytes
        memory = np.zeros(size + BYTES, np.uint8)
        start = -memory.ctypes.data % BYTES
        n_lanes = self.n_bytes // np.dtype(dtype).itemsize
        return memory[start : start + size].view(dtype).reshape(*shape, n_lanes)


def _first(context: Any, builder: ir.IRBuilder, n_lanes: ir.Value, lanes: Lanes) -> ir.Value:
    limit = broadcast(context, builder, n_lanes, types.int64, Lanes(types.int32, lanes.width))
    return builder.icmp_signed("<", limit.type(list(range(lanes.width))), limit)


def address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    """Emit the address of a cell, for a call whose first arguments are an array and an index."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    is_tuple = isinstance(index_type, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    index += [index[0].type(0)] * (array_type.ndim - len(index))
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


@intrinsic
def store(_: Any, array: types.Array, index: Any, x: Lanes) -> Any:
    """Write all the lanes, from `index` on. The array may hold integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = context.get_value_type(Lanes(array.dtype, x.width))
        value = values[2] if array.dtype == x.dtype else builder.fptosi(values[2], vector)
        start = address(context, builder, signature, values)
        builder.store(value, builder.bitcast(start, vector.as_pointer()), align=1)

    return types.void(array, index, x), emit


FIXED = Tiles(BYTES)
first = FIXED.first
full = FIXED.full
load = FIXED.load
load_first = FIXED.load_first
repeat = FIXED.repeat
scratch = FIXED.scratch
width = FIXED.width
