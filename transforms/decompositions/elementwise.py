"""Elementwise ops in terms of more common ones."""

from __future__ import annotations

import math

from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms.decompositions.registry import decomposition
from irc.transforms.decompositions.signal import complex_parts


def _is_nonzero(b: Builder, x: Value) -> Value:
    return b.emit(ops.NotEqual(), x, 0)


@decomposition(ops.FloorDiv)
def floor_div(node: Node[ops.FloorDiv], b: Builder) -> Value:
    """floor_div(x, y) = trunc_div(x, y), less 1 where the remainder and y have opposite signs"""
    x, y = node.operands
    quotient = b.emit(ops.TruncDiv(), x, y)
    product = b.mul(quotient, y)
    rounded_up = b.emit(ops.Less(), x, product)
    if y.const is None or (y.const < 0).any():
        rounded_up = b.emit(ops.Less(), b.mul(b.sub(x, product), b.emit(ops.Sign(), y)), 0)
    return b.sub(quotient, b.cast(rounded_up, x.dtype))


@decomposition(ops.Rem)
def integer_rem(node: Node[ops.Rem], b: Builder) -> Value | None:
    """rem(x, y) = x - trunc_div(x, y) * y"""
    x, y = node.operands
    return b.sub(x, b.mul(b.emit(ops.TruncDiv(), x, y), y)) if x.dtype.is_integer else None


@decomposition(ops.Mod)
def mod(node: Node[ops.Mod], b: Builder) -> Value:
    """mod(x, y) = rem(x, y), plus y where the two have opposite signs"""
    x, y = node.operands
    rest = b.emit(ops.Rem(), x, y)
    opposite = b.emit(ops.Less(), b.mul(rest, b.emit(ops.Sign(), y)), 0)
    return b.where(opposite, b.add(rest, y), rest)


@decomposition(ops.Pow)
def integer_pow(node: Node[ops.Pow], b: Builder) -> Value | None:
    """pow(x, n) = the product of x, x * x, and so on by squaring, where the bits of n are set"""
    x, exponent = node.operands
    if not x.dtype.is_integer:
        return None
    if exponent.const is not None and exponent.rank == 0 and exponent.const > 0:
        result = x
        for bit in f"{int(exponent.const):b}"[1:]:
            square = b.mul(result, result)
            result = b.mul(square, x) if bit == "1" else square
        return result

    def take_bit(result: Value, square: Value, rest: Value) -> list[Value]:
        half = b.emit(ops.TruncDiv(), rest, 2)
        is_odd = b.emit(ops.NotEqual(), b.add(half, half), rest)
        return [b.where(is_odd, b.mul(result, square), result), b.mul(square, square), half]

    def has_bits(_result: Value, _square: Value, rest: Value) -> Value:
        return b.emit(ops.ReduceMax(tuple(range(rest.rank))), _is_nonzero(b, rest))

    ones = b.add(b.mul(b.mul(x, exponent), 0), 1)
    result, _, _ = b.while_([ones, x, exponent], has_bits, take_bit)
    # A negative power is a fraction, and so 0, unless the base is 1 or -1.
    is_unit = b.emit(ops.Equal(), b.emit(ops.Abs(), x), 1)
    return b.where(b.emit(ops.Or(), b.emit(ops.GreaterEqual(), exponent, 0), is_unit), result, 0)


@decomposition(ops.NotEqual)
def not_equal(node: Node[ops.NotEqual], b: Builder) -> Value:
    """not_equal(x, y) = not(equal(x, y))"""
    return b.emit(ops.Not(), b.emit(ops.Equal(), *node.operands))


@decomposition(ops.Xor)
def logical_xor(node: Node[ops.Xor], b: Builder) -> Value | None:
    """xor(x, y) = not_equal(x, y), for bools"""
    return b.emit(ops.NotEqual(), *node.operands) if node.result.dtype == DType.BOOL else None


@decomposition(ops.Not)
def bitwise_not(node: Node[ops.Not], b: Builder) -> Value | None:
    """not(x) = all ones - x, for integers"""
    (x,) = node.operands
    return b.sub(~x.dtype.numpy.type(0), x) if x.dtype.is_integer else None


@decomposition(ops.Neg)
def neg(node: Node[ops.Neg], b: Builder) -> Value | None:
    """neg(x) = x * -1, or 0 - x for integers"""
    (x,) = node.operands
    return b.sub(0, x) if x.dtype.is_integer else b.mul(x, -1) if x.dtype.is_float else None


@decomposition(ops.Reciprocal)
def reciprocal(node: Node[ops.Reciprocal], b: Builder) -> Value:
    """reciprocal(x) = 1 / x"""
    return b.div(1, node.operands[0])


@decomposition(ops.Rsqrt)
def rsqrt(node: Node[ops.Rsqrt], b: Builder) -> Value:
    """rsqrt(x) = reciprocal(sqrt(x))"""
    return b.emit(ops.Reciprocal(), b.emit(ops.Sqrt(), node.operands[0]))


@decomposition(ops.Exp)
def complex_exp(node: Node[ops.Exp], b: Builder) -> Value | None:
    """exp(complex(a, b)) = complex(exp(a) * cos(b), exp(a) * sin(b))"""
    parts = complex_parts(b, node.operands[0])
    if parts is None:
        return None
    radius = b.emit(ops.Exp(), parts[0])
    return b.emit(ops.Complex(), *(b.mul(radius, b.emit(op, parts[1])) for op in (ops.Cos(), ops.Sin())))


@decomposition(ops.Expm1)
def expm1(node: Node[ops.Expm1], b: Builder) -> Value:
    """expm1(x) = exp(x) - 1, which near zero cancels, and there is tanh(x / 2) * (exp(x) + 1)"""
    (x,) = node.operands
    power = b.emit(ops.Exp(), x)
    near_zero = b.mul(b.emit(ops.Tanh(), b.mul(x, 0.5)), b.add(power, 1))
    return b.where(b.emit(ops.Less(), b.emit(ops.Abs(), x), 0.5), near_zero, b.sub(power, 1))


@decomposition(ops.Log1p)
def log1p(node: Node[ops.Log1p], b: Builder) -> Value:
    """log1p(x) = log(u) * x / (u - 1) with u = 1 + x, where the quotient undoes the rounding of u"""
    (x,) = node.operands
    total = b.add(x, 1)
    logarithm, kept = b.emit(ops.Log(), total), b.sub(total, 1)
    corrected = b.where(_is_nonzero(b, kept), b.mul(logarithm, b.div(x, kept)), x)
    return b.where(b.emit(ops.Less(), x, 1), corrected, logarithm)


@decomposition(ops.Atan2)
def atan2(node: Node[ops.Atan2], b: Builder) -> Value:
    """atan2(y, x) = atan(y / x), plus or minus pi where x is negative"""
    y, x = node.operands

    def is_negative(value: Value) -> Value:  # -0.0 and -inf included
        return b.emit(ops.Less(), b.add(value, b.div(1, value)), 0)

    rise, run = b.emit(ops.Abs(), y), b.emit(ops.Abs(), x)
    # 0 / 0 and inf / inf have angles all the same.
    slope = b.where(b.emit(ops.Equal(), rise, run), b.emit(ops.Sign(), rise), b.div(rise, run))
    acute = b.emit(ops.Atan(), slope)
    angle = b.where(is_negative(x), b.sub(math.pi, acute), acute)
    return b.where(is_negative(y), b.emit(ops.Neg(), angle), angle)


@decomposition(ops.IsNan)
def is_nan(node: Node[ops.IsNan], b: Builder) -> Value:
    """is_nan(x) = not_equal(x, x)"""
    return b.emit(ops.NotEqual(), node.operands[0], node.operands[0])


@decomposition(ops.IsInf)
def is_inf(node: Node[ops.IsInf], b: Builder) -> Value:
    """is_inf(x) = equal(abs(x), inf)"""
    return b.emit(ops.Equal(), b.emit(ops.Abs(), node.operands[0]), math.inf)


@decomposition(ops.Ceil)
def ceil(node: Node[ops.Ceil], b: Builder) -> Value:
    """ceil(x) = -floor(-x)"""
    return b.emit(ops.Neg(), b.emit(ops.Floor(), b.emit(ops.Neg(), node.operands[0])))


@decomposition(ops.Tan)
def tan(node: Node[ops.Tan], b: Builder) -> Value:
    """tan(x) = sin(x) / cos(x)"""
    (x,) = node.operands
    return b.div(b.emit(ops.Sin(), x), b.emit(ops.Cos(), x))


@decomposition(ops.Sinh, ops.Cosh)
def hyperbolic(node: Node[ops.Sinh | ops.Cosh], b: Builder) -> Value:
    """cosh(x) = (exp(x) + exp(-x)) / 2, and sinh(x) = tanh(x) * cosh(x)."""
    (x,) = node.operands
    # Halved before it is squared, since exp(x) overflows a little sooner than cosh(x).
    roots = [b.emit(ops.Exp(), b.mul(x, half)) for half in (0.5, -0.5)]
    cosh = b.add(*(b.mul(b.mul(root, 0.5), root) for root in roots))
    return cosh if isinstance(node.op, ops.Cosh) else b.mul(b.emit(ops.Tanh(), x), cosh)


@decomposition(ops.Atanh)
def atanh(node: Node[ops.Atanh], b: Builder) -> Value:
    """atanh(x) = (log1p(x) - log1p(-x)) / 2"""
    (x,) = node.operands
    return b.mul(b.sub(b.emit(ops.Log1p(), x), b.emit(ops.Log1p(), b.emit(ops.Neg(), x))), 0.5)


@decomposition(ops.Asin, ops.Acos)
def inverse_sine(node: Node[ops.Asin | ops.Acos], b: Builder) -> Value:
    """asin(x) = atan2(x, s), and acos(x) = atan2(s, x), with s = sqrt((1 - x) * (1 + x))."""
    (x,) = node.operands
    other_side = b.emit(ops.Sqrt(), b.mul(b.sub(1, x), b.add(1, x)))
    return b.emit(ops.Atan2(), *((x, other_side) if isinstance(node.op, ops.Asin) else (other_side, x)))


@decomposition(ops.Asinh)
def asinh(node: Node[ops.Asinh], b: Builder) -> Value:
    """asinh(x) = sign(x) * log1p(|x| + |x| / (r + sqrt(1 + r * r))) with r = 1 / |x|, so that x is never squared"""
    (x,) = node.operands
    size = b.emit(ops.Abs(), x)
    inverse = b.div(1, size)
    excess = b.div(size, b.add(inverse, b.emit(ops.Sqrt(), b.add(b.mul(inverse, inverse), 1))))
    return b.mul(b.emit(ops.Sign(), x), b.emit(ops.Log1p(), b.add(size, excess)))


@decomposition(ops.Acosh)
def acosh(node: Node[ops.Acosh], b: Builder) -> Value:
    """acosh(x) = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))"""
    (x,) = node.operands
    above = b.sub(x, 1)
    return b.emit(ops.Log1p(), b.add(above, b.mul(b.emit(ops.Sqrt(), above), b.emit(ops.Sqrt(), b.add(x, 1)))))


@decomposition(ops.Abs)
def real_abs(node: Node[ops.Abs], b: Builder) -> Value | None:
    """abs(x) = max(x, -x)"""
    (x,) = node.operands
    kind = x.dtype.numpy.kind
    return None if kind == "c" else x if kind == "u" else b.emit(ops.Max(), x, b.emit(ops.Neg(), x))


@decomposition(ops.Sign)
def sign(node: Node[ops.Sign], b: Builder) -> Value:
    """sign(x) = 1 above zero, -1 below, else x"""
    (x,) = node.operands
    rest = x if x.dtype.numpy.kind == "u" else b.where(b.emit(ops.Less(), x, 0), -1, x)
    return b.where(b.emit(ops.Greater(), x, 0), 1, rest)


@decomposition(ops.Round)
def round_(node: Node[ops.Round], b: Builder) -> Value:
    """round(x) = floor(x), plus 1 above the half, and at the half where the floor is odd"""
    (x,) = node.operands
    floor = b.emit(ops.Floor(), x)
    fraction, half = b.sub(x, floor), b.mul(floor, 0.5)
    at_tie = b.where(b.emit(ops.Equal(), b.emit(ops.Floor(), half), half), floor, b.add(floor, 1))
    untied = b.where(b.emit(ops.Greater(), fraction, 0.5), b.add(floor, 1), floor)
    return b.where(b.emit(ops.Equal(), fraction, 0.5), at_tie, untied)
