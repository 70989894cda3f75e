"""A Numba type for floats that are worked on side by side, each in its own lane of a vector.

Numba vectorises only the innermost loop, which in our kernels runs over a handful of
coordinates. With `Lanes`, a kernel is written for one row and runs on a tile of rows.
Operators work as in NumPy, and a scalar operand is broadcast. `tiles.py` reads lanes from arrays.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
intrinsic: Callable[[Any], Any] = extending.intrinsic  # Its own hints misdescribe the calls.


class Lanes(types.Type):
    """`width` numbers side by side."""

    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Lanes({dtype} x {width})")


class Mask(Lanes):
    """The booleans that comparing some lanes gives."""

    def __init__(self, compared: Lanes) -> None:
        super().__init__(types.boolean, compared.width)
        self.compared = compared
        self.name = f"Mask({compared})"


@register_model(Lanes)
@register_model(Mask)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def broadcast(
    context: Any, builder: ir.IRBuilder, value: ir.Value, source: types.Type, lanes: Lanes
) -> ir.Value:
    """Emit code that puts a scalar in every lane. Lanes pass through unchanged."""
    if isinstance(source, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    scalar = context.cast(builder, value, source, lanes.dtype)
    first = builder.insert_element(empty, scalar, INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, lanes.width)(None))


def call_llvm(
    builder: ir.IRBuilder, name: str, returns: ir.VectorType, *arguments: ir.Value
) -> ir.Value:
    """Emit a call of one of LLVM's functions. The braces in `name` take the vector's type."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    full_name = "llvm." + name.format(f"v{returns.count}{returns.element.intrinsic_name}")
    return builder.call(builder.module.declare_intrinsic(full_name, fnty=signature), arguments)


# Arithmetic


def _define_binary(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Lanes | None:
        lanes = left if isinstance(left, Lanes) else right
        if not isinstance(lanes, Lanes):
            return None
        return Mask(lanes) if compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, *each, lanes) for each in operands))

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
def where(_: Any, mask: Mask, chosen: Any, otherwise: Any) -> Any:
    """Take `chosen` in the lanes where `mask` holds, and `otherwise` in the rest."""
    lanes = mask.compared

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(broadcast(context, builder, *x, lanes) for x in sides))

    return lanes(mask, chosen, otherwise), emit


def _extreme(symbol: str, nonnegative: bool) -> Any:
    def choose(_: Any, left: Lanes, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            x = values[0]
            y = broadcast(context, builder, values[1], right, left)
            if nonnegative and left.dtype == types.float32:
                bits = ir.VectorType(INT32, left.width)
                x, y = builder.bitcast(x, bits), builder.bitcast(y, bits)
                best = builder.select(builder.icmp_signed(symbol, x, y), x, y)
                return builder.bitcast(best, values[0].type)
            return builder.select(builder.fcmp_ordered(symbol, x, y), x, y)

        return left(left, right), emit

    return intrinsic(choose)


minimum = _extreme("<", nonnegative=False)
maximum = _extreme(">", nonnegative=False)
# Distances order as their bits do, and processors have more units for comparing integers.
nearer = _extreme("<", nonnegative=True)
farther = _extreme(">", nonnegative=True)


@intrinsic
def unfused(_: Any, product: Lanes) -> Any:
    """Round a product before anything is added to it, as arithmetic on single numbers does."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "arithmetic.fence.{}", values[0].type, *values)

    return product(product), emit


@intrinsic
def sqrt(_: Any, x: Lanes) -> Any:
    """Take the square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "sqrt.{}", values[0].type, *values)

    return x(x), emit


@intrinsic
def log(_: Any, x: Lanes) -> Any:
    """Take the logarithm of each lane, which must be positive, finite and not subnormal."""
    dtype = np.dtype(str(x.dtype))
    root_half = int(np.array(math.sqrt(0.5), dtype).view(f"i{dtype.itemsize}"))
    n_terms = 5 if dtype == np.float32 else 10

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        floats = values[0].type
        integers = ir.VectorType(ir.IntType(8 * dtype.itemsize), x.width)
        # x = m 2^e with m within a factor sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)).
        bits = b.bitcast(values[0], integers)
        shift = integers(np.finfo(dtype).nmant)
        exponent = b.ashr(b.sub(bits, integers(root_half)), shift)
        m = b.bitcast(b.sub(bits, b.shl(exponent, shift)), floats)
        ratio = b.fdiv(b.fsub(m, floats(1.0)), b.fadd(m, floats(1.0)))
        square = b.fmul(ratio, ratio)
        series = floats(2 / (2 * n_terms - 1))
        for power in range(2 * n_terms - 3, 0, -2):
            series = call_llvm(b, "fmuladd.{}", floats, series, square, floats(2 / power))
        whole = b.fmul(b.sitofp(exponent, floats), floats(math.log(2)))
        return call_llvm(b, "fmuladd.{}", floats, series, ratio, whole)

    return x(x), emit


@intrinsic
def exp(_: Any, x: Lanes) -> Any:
    """Raise e to each lane, which must be float64 and not positive. Below -700 counts as -700."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        floats = values[0].type
        integers = ir.VectorType(INT64, x.width)
        power = b.select(b.fcmp_ordered(">", values[0], floats(-700.0)), values[0], floats(-700.0))
        # e^x = 2^k e^r with r small. Adding 2^52 rounds k, and leaves it in the lowest bits.
        magic = floats(2.0**52 + 1023)
        biased = call_llvm(b, "fmuladd.{}", floats, power, floats(1 / math.log(2)), magic)
        r = call_llvm(b, "fmuladd.{}", floats, b.fsub(biased, magic), floats(-math.log(2)), power)
        series = floats(1 / math.factorial(12))
        for n in range(11, -1, -1):
            series = call_llvm(b, "fmuladd.{}", floats, series, r, floats(1 / math.factorial(n)))
        return b.fmul(series, b.bitcast(b.shl(b.bitcast(biased, integers), integers(52)), floats))

    return x(x), emit


# Across lanes


@intrinsic
def total(_: Any, x: Lanes) -> Any:
    """Add the lanes up, in the same order on every processor."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while (half := sums.type.count // 2) > 0:
            picks = (ir.VectorType(INT32, half)(list(range(i, i + half))) for i in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, pick) for pick in picks))
        return builder.extract_element(sums, INT32(0))

    return x.dtype(x), emit


@intrinsic
def count(_: Any, mask: Mask) -> Any:
    """Count the lanes where `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.width))
        return builder.ctpop(builder.zext(bits, INT64))

    return types.int64(mask), emit
