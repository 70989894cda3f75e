"""A Numba type for 64 bytes of floats, worked on side by side: 16 float32 or 8 float64.

Numba vectorises only the innermost loop, which in our kernels runs over a handful of
coordinates. With `Lanes`, a kernel is written for one row and runs on a tile of them.
Operators work as in NumPy, and a scalar operand is broadcast. No index is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

BYTES = 64
MAX_LANES = BYTES // 4
_INT32 = ir.IntType(32)
intrinsic: Callable[[Any], Any] = extending.intrinsic  # Its own hints misdescribe the calls.


def scratch(*shape: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros of `shape` plus a last axis of lanes, aligned to a cache line."""
    size = math.prod(shape) * BYTES
    memory = np.zeros(size + BYTES, np.uint8)
    start = -memory.ctypes.data % BYTES
    return memory[start : start + size].view(dtype).reshape(*shape, -1)


class Lanes(types.Type):
    """Floats side by side, or the booleans that comparing them gives."""

    def __init__(self, dtype: Any, width: int | None = None) -> None:
        self.dtype = dtype
        self.width = width or 8 * BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype} x {self.width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _widen(context: Any, builder: Any, value: Any, source: Any, lanes: Lanes) -> Any:
    if isinstance(source, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, source, lanes.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, lanes.width)(None))


def _llvm(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    full_name = name.format(f"v{returns.count}{returns.element.intrinsic_name}")
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{full_name}"), arguments
    )


# Arithmetic


def _define_binary(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Lanes | None:
        lanes = left if isinstance(left, Lanes) else right
        if not isinstance(lanes, Lanes):
            return None
        return Lanes(types.boolean, lanes.width) if compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *operand, lanes) for operand in operands))

    type_callable(function)(lambda context: typer)
    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(lower)


def _define_arithmetic(name: str, instruction: str, **options: Any) -> None:
    for function in getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__"):
        _define_binary(function, lambda b, x, y: getattr(b, instruction)(x, y, **options))


def _define_comparison(function: Any, symbol: str) -> None:
    _define_binary(function, lambda b, x, y: b.fcmp_ordered(symbol, x, y), compares=True)


# "contract" allows fused multiply-adds and nothing else: infinities and NaN keep their meaning.
_define_arithmetic("add", "fadd", flags=["contract"])
_define_arithmetic("sub", "fsub", flags=["contract"])
_define_arithmetic("mul", "fmul", flags=["contract"])
_define_arithmetic("truediv", "fdiv")
_define_arithmetic("and", "and_")
_define_arithmetic("or", "or_")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Take `chosen` in the lanes where `mask` holds, and `otherwise` in the rest."""
    lanes = Lanes(types.float32 if mask.width == MAX_LANES else types.float64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_widen(context, builder, *x, lanes) for x in sides))

    return lanes(mask, chosen, otherwise), emit


def _extreme(symbol: str, nonnegative: bool) -> Any:
    def choose(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            x, y = values[0], _widen(context, builder, values[1], right, left)
            if nonnegative and left.dtype == types.float32:
                bits = ir.VectorType(_INT32, left.width)
                x, y = builder.bitcast(x, bits), builder.bitcast(y, bits)
                best = builder.select(builder.icmp_signed(symbol, x, y), x, y)
                return builder.bitcast(best, values[0].type)
            return builder.select(builder.fcmp_ordered(symbol, x, y), x, y)

        return left(left, right), emit

    return intrinsic(choose)


minimum, maximum = _extreme("<", nonnegative=False), _extreme(">", nonnegative=False)
# Distances order as their bits do, and processors have more units for comparing integers.
nearer, farther = _extreme("<", nonnegative=True), _extreme(">", nonnegative=True)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """Take the square root of each lane."""
    return x(x), lambda _, builder, __, values: _llvm(builder, "sqrt.{}", values[0].type, *values)


@intrinsic
def log(_: Any, x: Any) -> Any:
    """Take the logarithm of each lane, which must be positive, finite and not subnormal."""
    dtype = np.dtype(str(x.dtype))
    root_half = int(np.array(math.sqrt(0.5), dtype).view(f"i{dtype.itemsize}"))
    n_terms = 5 if dtype == np.float32 else 10

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(x.dtype.bitwidth), x.width)
        # x = m 2^e with m within a factor sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)).
        bits, shift = b.bitcast(values[0], integers), integers(np.finfo(dtype).nmant)
        exponent = b.ashr(b.sub(bits, integers(root_half)), shift)
        m = b.bitcast(b.sub(bits, b.shl(exponent, shift)), floats)
        ratio = b.fdiv(b.fsub(m, floats(1.0)), b.fadd(m, floats(1.0)))
        square, series = b.fmul(ratio, ratio), floats(2 / (2 * n_terms - 1))
        for power in range(2 * n_terms - 3, 0, -2):
            series = _llvm(b, "fmuladd.{}", floats, series, square, floats(2 / power))
        whole = b.fmul(b.sitofp(exponent, floats), floats(math.log(2)))
        return _llvm(b, "fmuladd.{}", floats, series, ratio, whole)

    return x(x), emit


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Raise e to each lane, which must be float64 and not positive. Below -700 counts as -700."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(64), x.width)
        power = b.select(b.fcmp_ordered(">", values[0], floats(-700.0)), values[0], floats(-700.0))
        # e^x = 2^k e^r with r small. Adding 2^52 rounds k, and leaves it in the lowest bits.
        magic = floats(2.0**52 + 1023)
        biased = _llvm(b, "fmuladd.{}", floats, power, floats(1 / math.log(2)), magic)
        r = _llvm(b, "fmuladd.{}", floats, b.fsub(biased, magic), floats(-math.log(2)), power)
        series = floats(1 / math.factorial(12))
        for n in range(11, -1, -1):
            series = _llvm(b, "fmuladd.{}", floats, series, r, floats(1 / math.factorial(n)))
        return b.fmul(series, b.bitcast(b.shl(b.bitcast(biased, integers), integers(52)), floats))

    return x(x), emit


# Across lanes


@intrinsic
def total(_: Any, x: Any) -> Any:
    """Add the lanes up, in the same order on every processor."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while (half := sums.type.count // 2) > 0:
            picks = (ir.VectorType(_INT32, half)(list(range(i, i + half))) for i in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, pick) for pick in picks))
        return builder.extract_element(sums, _INT32(0))

    return x.dtype(x), emit


@intrinsic
def count(_: Any, mask: Any) -> Any:
    """Count the lanes where `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.width))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(mask), emit


def _first(context: Any, builder: Any, n_lanes: Any, width: int) -> Any:
    limit = _widen(context, builder, n_lanes, types.int64, Lanes(types.int32, width))
    return builder.icmp_signed("<", limit.type(list(range(width))), limit)


@intrinsic
def first(_: Any, like: Any, n_lanes: Any) -> Any:
    """Make a mask of the first `n_lanes` lanes, for floats of the type of `like`."""
    width = Lanes(like.dtype).width

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _first(context, builder, values[1], width)

    return Lanes(types.boolean, width)(like, types.int64), emit


@intrinsic
def width(_: Any, like: Any) -> Any:
    """Give the number of lanes, as a constant, for floats of the type of `like`."""
    return types.int64(like), lambda *_: ir.IntType(64)(Lanes(like.dtype).width)


@intrinsic
def full(_: Any, like: Any, value: Any) -> Any:
    """Put `value` in every lane, as a float of the type of `like`."""
    lanes = Lanes(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[1], value, lanes)

    return lanes(like, value), emit


# Memory. An index is an integer or a tuple of them; axes that it leaves out start at 0.


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    many = isinstance(index_type, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, values[1]) if many else [values[1]]
    index += [index[0].type(0)] * (array_type.ndim - len(index))
    element = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(element, vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read lanes along the last axis of `array`, from `index` on."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(lanes)
        return builder.load(_address(context, builder, signature, values, vector), align=1)

    return lanes(array, index), emit


@intrinsic
def load_first(_: Any, array: Any, index: Any, n_lanes: Any) -> Any:
    """Read at most `n_lanes` values, and leave the other lanes zero."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(lanes)
        address = _address(context, builder, signature, values, vector)
        mask = _first(context, builder, values[2], lanes.width)
        return _llvm(builder, "masked.load.{}.p0", vector, address, _INT32(1), mask, vector(None))

    return lanes(array, index, types.int64), emit


@intrinsic
def repeat(_: Any, array: Any, index: Any) -> Any:
    """Read the one value at `index` into every lane."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(array.dtype)
        value = builder.load(_address(context, builder, signature, values, element))
        return _widen(context, builder, value, array.dtype, lanes)

    return lanes(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Write all the lanes along the last axis of `array`, which may hold integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = context.get_value_type(Lanes(array.dtype, x.width))
        value = values[2] if array.dtype == x.dtype else builder.fptosi(values[2], vector)
        builder.store(value, _address(context, builder, signature, values, vector), align=1)

    return types.void(array, index, x), emit
