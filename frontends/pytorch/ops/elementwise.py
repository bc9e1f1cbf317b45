"""Arithmetic, rounding and complex numbers, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

from irc.frontends.guards import divisor
from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, SourceNode, as_value, promoting, view
from irc.frontends.pytorch.ops.common import where_nan
from irc.ir import DType, Op, Value, ops
from irc.ir.compositions import affine, stack

_UNARY: dict[str, Op] = {
    "neg negative": ops.Neg(), "reciprocal": ops.Reciprocal(), "sqrt": ops.Sqrt(), "rsqrt": ops.Rsqrt(),
    "expm1 special_expm1": ops.Expm1(), "log": ops.Log(), "log1p special_log1p": ops.Log1p(),
    "erf special_erf": ops.Erf(), "erfc special_erfc": ops.Erfc(), "sin": ops.Sin(), "cos": ops.Cos(),
    "tan": ops.Tan(), "asin arcsin": ops.Asin(), "acos arccos": ops.Acos(), "atan arctan": ops.Atan(),
    "sinh": ops.Sinh(), "cosh": ops.Cosh(), "tanh": ops.Tanh(), "asinh arcsinh": ops.Asinh(),
    "acosh arccosh": ops.Acosh(), "atanh arctanh": ops.Atanh(), "sigmoid special_expit": ops.Sigmoid(),
    "relu": ops.Relu(), "silu": ops.Silu(), "hardswish": ops.HardSwish(), "hardsigmoid": ops.HardSigmoid(1 / 6, 0.5),
}  # fmt: skip
_BINARY: dict[str, Op] = {
    "mul multiply": ops.Mul(), "true_divide": ops.Div(), "atan2 arctan2": ops.Atan2(),
    "maximum max.other": ops.Max(), "minimum min.other": ops.Min(),
    "bitwise_left_shift __lshift__": ops.ShiftLeft(), "bitwise_right_shift __rshift__": ops.ShiftRight(),
}  # fmt: skip
_FORMULAS: dict[str, Callable[[FormulaBuilder, Value], Value]] = {
    "square": lambda b, x: b.square(x),
    "exp2 special_exp2": lambda b, x: b.pow(2, x),
    "log2": lambda b, x: b.div(b.log(x), math.log(2)),
    "log10": lambda b, x: b.div(b.log(x), math.log(10)),
    "deg2rad": lambda b, x: b.mul(x, math.pi / 180),
    "rad2deg": lambda b, x: b.mul(x, 180 / math.pi),
    "floor": lambda b, x: b.floor(x) if x.dtype.is_float else x,
    "ceil": lambda b, x: b.ceil(x) if x.dtype.is_float else x,
    "sign sgn": lambda b, x: b.sign(where_nan(b, x, 0)),
    "sinc special_sinc": lambda b, x: b.where(b.equal(x, 0), 1, b.div(b.sin(b.mul(x, math.pi)), b.mul(x, math.pi))),
}


def _register_tables() -> None:
    def unary(op: Op) -> Callable[..., Value]:
        return lambda b, x, /: b.emit(op, x)

    def binary(op: Op) -> Callable[..., Value]:
        return lambda b, x, y, /: b.emit(op, x, y)

    def formula(build: Callable[..., Value]) -> Callable[..., Value]:
        return lambda b, x, /: build(b, x)

    for names, op in _UNARY.items():
        promoting(*names.split())(unary(op))
    for names, op in _BINARY.items():
        promoting(*names.split())(binary(op))
    for names, build in _FORMULAS.items():
        promoting(*names.split())(formula(build))


_register_tables()


def scaled(b: FormulaBuilder, x: Value, factor: Scalar) -> Value:
    return x if factor == 1 else b.mul(x, as_value(b, factor, x.dtype))


def is_complex(x: Value) -> bool:
    return x.dtype.numpy.kind == "c"


@promoting("add")
def add(b: FormulaBuilder, x: Value, y: Value, /, alpha: Scalar = 1) -> Value:
    return b.add(x, scaled(b, y, alpha))


@promoting("sub", "subtract")
def sub(b: FormulaBuilder, x: Value, y: Value, /, alpha: Scalar = 1) -> Value:
    return b.sub(x, scaled(b, y, alpha))


@promoting("rsub")
def rsub(b: FormulaBuilder, x: Value, y: Value, /, alpha: Scalar = 1) -> Value:
    return sub(b, y, x, alpha)


@promoting("addcmul")
def addcmul(b: FormulaBuilder, x: Value, first: Value, second: Value, /, value: Scalar = 1) -> Value:
    return b.add(x, b.mul(scaled(b, first, value), second))


@promoting("addcdiv")
def addcdiv(b: FormulaBuilder, x: Value, first: Value, second: Value, /, value: Scalar = 1) -> Value:
    return b.add(x, b.div(scaled(b, first, value), second))


@promoting("lerp")
def lerp(b: FormulaBuilder, start: Value, end: Value, weight: Value, /) -> Value:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    span = b.sub(end, start)
    from_end = b.sub(end, b.mul(span, b.sub(1, weight)))
    return b.where(b.less(b.abs(weight), 0.5), b.add(start, b.mul(span, weight)), from_end)


@promoting("div", "divide")
def div(b: FormulaBuilder, x: Value, y: Value, /, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return b.div(x, y)
    if rounding_mode == "floor":
        return floor_divide(b, x, y)
    return trunc(b, b.div(x, y)) if x.dtype.is_float else b.emit(ops.TruncDiv(), x, divisor(b, y))


@promoting("floor_divide")
def floor_divide(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    """Floats go by their remainder, as in Python, since `x / y` may round up to a whole number."""
    if not x.dtype.is_float:
        return b.floor_div(x, divisor(b, y))
    rest = b.emit(ops.Rem(), x, y)
    overshoots = b.less(b.mul(b.sign(rest), b.sign(y)), 0)
    quotient = b.sub(b.round(b.div(b.sub(x, rest), y)), b.cast(overshoots, x.dtype))
    return b.where(b.equal(y, 0), b.div(x, y), quotient)


@promoting("remainder")
def remainder(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return b.mod(x, divisor(b, y))


@promoting("fmod")
def fmod(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return b.emit(ops.Rem(), x, divisor(b, y))


@LOWERINGS.register("pow", "float_power")
def power(b: FormulaBuilder, x: Scalar, exponent: Scalar, /, node: SourceNode) -> Value:
    if exponent in (0.5, -0.5) and node.dtype.is_float:
        return (b.sqrt if exponent == 0.5 else b.rsqrt)(node.number(x))
    return b.pow(node.number(x), node.number(exponent))


@promoting("exp")
def exp(b: FormulaBuilder, x: Value, /) -> Value:
    return polar(b, b.exp(b.real(x)), b.imag(x)) if is_complex(x) else b.exp(x)


@promoting("ldexp")
def ldexp(b: FormulaBuilder, x: Value, exponent: Value, /) -> Value:
    return b.mul(x, b.pow(2, exponent))


@promoting("hypot")
def hypot(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    """Scaled by the larger side, so that no square overflows."""
    large, small = b.max(b.abs(x), b.abs(y)), b.min(b.abs(x), b.abs(y))
    length = b.mul(large, b.sqrt(b.add(b.square(where_nan(b, b.div(small, large), 0)), 1)))
    return b.where(b.or_(b.is_inf(x), b.is_inf(y)), math.inf, length)


@promoting("logaddexp")
def logaddexp(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    gap = b.where(b.equal(x, y), 0, b.abs(b.sub(x, y)))  # equal infinities have no difference
    return b.add(b.max(x, y), b.log1p(b.exp(b.neg(gap))))


@promoting("logaddexp2")
def logaddexp2(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return b.div(logaddexp(b, b.mul(x, math.log(2)), b.mul(y, math.log(2))), math.log(2))


def _times_logarithm(b: FormulaBuilder, x: Value, y: Value, logarithm: Value) -> Value:
    return b.where(b.and_(b.equal(x, 0), b.not_(b.is_nan(y))), 0, b.mul(x, logarithm))


@promoting("xlogy", "special_xlogy")
def xlogy(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return _times_logarithm(b, x, y, b.log(y))


@promoting("special_xlog1py")
def xlog1py(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return _times_logarithm(b, x, y, b.log1p(y))


@promoting("logit", "special_logit")
def logit(b: FormulaBuilder, x: Value, /, eps: float | None = None) -> Value:
    if eps is not None and eps >= 0:
        x = b.where(b.less(x, eps), eps, b.min(x, 1 - eps))
    return b.log(b.div(x, b.sub(1, x)))


@promoting("fmax", "fmin")
def extreme_of_numbers(b: FormulaBuilder, x: Value, y: Value, /, node: SourceNode) -> Value:
    return (b.max if node.op == "fmax" else b.min)(where_nan(b, x, y), where_nan(b, y, x))


@promoting("clamp", "clip", "clamp_min", "clamp_max")
def clamp(b: FormulaBuilder, x: Value, /, min: Scalar | None = None, max: Scalar | None = None) -> Value:
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    if x.dtype.is_float and isinstance(low, int | float) and isinstance(high, int | float) and low <= high:
        return b.emit(ops.Clip(low, high), x)
    x = x if min is None else b.max(x, as_value(b, min, x.dtype))
    return x if max is None else b.min(x, as_value(b, max, x.dtype))


@promoting("trunc", "fix")
def trunc(b: FormulaBuilder, x: Value, /) -> Value:
    return b.where(b.less(x, 0), b.ceil(x), b.floor(x)) if x.dtype.is_float else x


@promoting("frac")
def frac(b: FormulaBuilder, x: Value, /) -> Value:
    return b.sub(x, trunc(b, x))


@promoting("round", "special_round")
def round_(b: FormulaBuilder, x: Value, /, decimals: int = 0) -> Value:
    if not x.dtype.is_float or not decimals:
        return b.round(x) if x.dtype.is_float else x
    unit = 10.0 ** abs(decimals)
    return b.div(b.round(b.mul(x, unit)), unit) if decimals > 0 else b.mul(b.round(b.div(x, unit)), unit)


@LOWERINGS.register("abs", "absolute")
def absolute(b: FormulaBuilder, x: Value) -> Value:
    return b.abs(x)


@LOWERINGS.register("signbit")
def signbit(b: FormulaBuilder, x: Value) -> Value:
    if not x.dtype.is_float:
        return b.less(b.cast(x, DType.INT64), 0)
    return b.or_(b.less(x, 0), b.less(b.div(1, x), 0))  # the reciprocal tells the zeros apart


@promoting("copysign")
def copysign(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return b.where(signbit(b, y), b.neg(b.abs(x)), b.abs(x))


@promoting("heaviside")
def heaviside(b: FormulaBuilder, x: Value, at_zero: Value, /) -> Value:
    return b.where(b.equal(x, 0), at_zero, b.cast(b.greater(x, 0), x.dtype))


@LOWERINGS.register("nan_to_num")
def nan_to_num(
    b: FormulaBuilder, x: Value, node: SourceNode,
    nan: float | None = None, posinf: float | None = None, neginf: float | None = None,
) -> Value:  # fmt: skip
    if x.dtype.numpy.kind in "biu":
        return x
    lowest, highest = (node.result.dtype or x.dtype).limits
    result = b.where(b.is_nan(x), nan or 0, x)
    result = b.where(b.equal(x, math.inf), highest if posinf is None else posinf, result)
    return b.where(b.equal(x, -math.inf), lowest if neginf is None else neginf, result)


def _bits(b: FormulaBuilder, x: Value) -> Value:
    return b.emit(ops.BitCast(DType.INT32 if x.dtype == DType.FLOAT32 else DType.INT64), x)


@promoting("nextafter")
def nextafter(b: FormulaBuilder, x: Value, toward: Value, /, node: SourceNode) -> Value:
    """Neighbouring floats of one sign have neighbouring bits."""
    if node.result.dtype != x.dtype:
        raise Unsupported(f"of {node.result.dtype}")
    start = b.where(b.equal(x, 0), copysign(b, x, toward), x)
    inward = b.where(b.greater(x, 0), b.less(toward, x), b.and_(b.less(x, 0), b.greater(toward, x)))
    bits = _bits(b, start)
    moved = b.emit(ops.BitCast(x.dtype), b.where(inward, b.sub(bits, 1), b.add(bits, 1)))
    return b.where(b.or_(b.is_nan(x), b.is_nan(toward)), math.nan, b.where(b.equal(x, toward), toward, moved))


@LOWERINGS.register("frexp")
def frexp(b: FormulaBuilder, x: Value) -> list[Value]:
    """Read off the bits of a float64, in which no float32 is subnormal."""
    if x.dtype != DType.FLOAT32:
        raise Unsupported(f"of {x.dtype}")
    wide = b.cast(x, DType.FLOAT64)
    biased = b.emit(ops.ShiftRight(), _bits(b, b.abs(wide)), 52)
    exponent = b.where(b.and_(b.greater(biased, 0), b.less(biased, 2047)), b.sub(biased, 1022), 0)
    return [ldexp(b, wide, b.cast(b.neg(exponent), DType.FLOAT64)), exponent]


@LOWERINGS.register("complex")
def complex_(b: FormulaBuilder, real: Value, imaginary: Value, /) -> Value:
    return b.complex(real, imaginary)


@LOWERINGS.register("polar")
def polar(b: FormulaBuilder, length: Value, angle: Value, /) -> Value:
    return b.complex(b.mul(length, b.cos(angle)), b.mul(length, b.sin(angle)))


@LOWERINGS.register("angle")
def angle(b: FormulaBuilder, x: Value, node: SourceNode) -> Value:
    if is_complex(x):
        return b.emit(ops.Atan2(), b.imag(x), b.real(x))
    x = node.cast(x)
    return b.where(b.is_nan(x), x, affine(b, b.cast(b.less(x, 0), x.dtype), math.pi))


@view("real")
def real(b: FormulaBuilder, x: Value) -> Value:
    return b.real(x) if is_complex(x) else x


@view("imag")
def imag(b: FormulaBuilder, x: Value) -> Value:
    return b.imag(x)


@view("conj", "_conj")
@LOWERINGS.register("conj_physical", "_conj_physical")
def conj(b: FormulaBuilder, x: Value) -> Value:
    return b.complex(b.real(x), b.neg(b.imag(x))) if is_complex(x) else x


@view("view_as_real")
def view_as_real(b: FormulaBuilder, x: Value) -> Value:
    return stack(b, [b.real(x), b.imag(x)], x.rank)


@view("view_as_complex")
def view_as_complex(b: FormulaBuilder, x: Value) -> Value:
    return b.complex(b.gather(x, 0, -1), b.gather(x, 1, -1))
