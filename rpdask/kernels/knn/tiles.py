"""Tiles of queries, as wide as suits the processor.

Each query has a lane to itself, so its distances and its vote are the same at every width.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from rpdask.kernels.compiler.lanes import INT64, Lanes, broadcast, intrinsic
from rpdask.kernels.compiler.processor import TUNING
from rpdask.kernels.compiler.tiles import Tiles, address
from rpdask.kernels.scoring import tile_filler

N_ACCUMULATORS = TUNING.n_accumulators

_TILES = Tiles(TUNING.tile_bytes)
fill_tile = tile_filler(_TILES)
first = _TILES.first
full = _TILES.full
load = _TILES.load
repeat = _TILES.repeat
scratch = _TILES.scratch
width = _TILES.width


@intrinsic
def accumulators(_: Any, start: Lanes) -> Any:
    """Make a tuple of `N_ACCUMULATORS` sums, which all begin at `start`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, [values[0]] * N_ACCUMULATORS)

    return types.UniTuple(start, N_ACCUMULATORS)(start), emit


@intrinsic
def add_squared_gaps(_: Any, points: types.Array, index: Any, query: Lanes, sums: Any) -> Any:
    """Add ``(query - x) ** 2`` to each sum, where x runs along `points` from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = address(context, builder, signature, values)
        results = []
        for offset, old in enumerate(cgutils.unpack_tuple(builder, values[3])):
            x = builder.load(builder.gep(start, [INT64(offset)]))
            x = broadcast(context, builder, x, points.dtype, query)
            gap = builder.fsub(values[2], x, flags=["contract"])
            square = builder.fmul(gap, gap, flags=["contract"])
            results.append(builder.fadd(old, square, flags=["contract"]))
        return context.make_tuple(builder, sums, results)

    return sums(points, index, query, sums), emit


@intrinsic
def store_each(_: Any, tiles: types.Array, index: Any, sums: Any) -> Any:
    """Write a tuple of lanes to as many tiles, from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = context.get_value_type(sums.dtype)
        start = builder.bitcast(address(context, builder, signature, values), vector.as_pointer())
        for offset, x in enumerate(cgutils.unpack_tuple(builder, values[2])):
            builder.store(x, builder.gep(start, [INT64(offset)]), align=1)

    return types.void(tiles, index, sums), emit
