"""Special functions. They are computed in float64, whose spare digits let one simple method serve a wide range."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, SourceNode, promoting
from irc.frontends.pytorch.ops.common import as_index, iterate, with_last_axis
from irc.frontends.pytorch.ops.elementwise import trunc, xlogy
from irc.ir import DType, Value
from irc.ir.sizes import positions

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # those of even index, from 2
_SHIFT = 10  # from here on, the asymptotic series of the gamma family are accurate to 1e-16
_ERFC_UNDERFLOW = 25  # a little further, erfc is too small for a float64
# Each step about doubles the correct digits, and adds its nodes to the graph.
_NEWTON_STEPS = 6
_BESSEL_SERIES = 20, 40  # up to which argument the power series serves, and with how many terms


def _wide(b: FormulaBuilder, x: Value) -> Value:
    return b.cast(x, DType.FLOAT64)


def _polynomial(b: FormulaBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    """The constant comes first."""
    total = b.const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = b.add(b.mul(total, x), coefficient)
    return total


def _steps_up(b: FormulaBuilder, x: Value) -> Value:
    """`x`, `x + 1` and so on up to the shift, on a new last axis."""
    return b.add(with_last_axis(b, x), _wide(b, positions(b, _SHIFT)))


def _is_pole(b: FormulaBuilder, x: Value) -> Value:
    return b.and_(b.less_equal(x, 0), b.equal(x, b.floor(x)))


def _half_turns(b: FormulaBuilder, x: Value) -> Value:
    """`pi * x`, less whole multiples of pi."""
    return b.mul(b.sub(x, b.round(x)), math.pi)


@promoting("lgamma", "special_gammaln")
def lgamma(b: FormulaBuilder, x: Value, /) -> Value:
    """Stirling's series, after reflecting what is negative."""
    x = _wide(b, x)
    positive = b.where(b.less(x, 0), b.sub(1, x), x)
    z = b.add(positive, _SHIFT)
    series = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1)]
    tail = b.add(b.div(_polynomial(b, b.div(1, b.square(z)), series), z), math.log(2 * math.pi) / 2)
    shifted = b.add(b.sub(b.mul(b.sub(z, 0.5), b.log(z)), z), tail)
    direct = b.sub(shifted, b.sum(b.log(_steps_up(b, positive)), [x.rank]))
    reflected = b.sub(b.log(b.div(math.pi, b.abs(b.sin(_half_turns(b, x))))), direct)
    return b.where(b.is_inf(x), math.inf, b.where(b.less(x, 0), reflected, direct))


@promoting("mvlgamma", "special_multigammaln")
def mvlgamma(b: FormulaBuilder, x: Value, /, p: int) -> Value:
    terms = lgamma(b, b.sub(with_last_axis(b, x), b.div(b.cast(positions(b, p), x.dtype), 2)))
    return b.add(b.sum(terms, [x.rank]), p * (p - 1) * math.log(math.pi) / 4)


@promoting("digamma", "special_digamma", "special_psi")
def digamma(b: FormulaBuilder, x: Value, /) -> Value:
    x = _wide(b, x)
    positive = b.where(b.less(x, 0), b.sub(1, x), x)
    z = b.add(positive, _SHIFT)
    series = [0, *(number / (2 * k) for k, number in enumerate(_BERNOULLI, 1))]
    shifted = b.sub(b.sub(b.log(z), b.div(0.5, z)), _polynomial(b, b.div(1, b.square(z)), series))
    direct = b.sub(shifted, b.sum(b.div(1, _steps_up(b, positive)), [x.rank]))
    reflected = b.where(_is_pole(b, x), math.nan, b.sub(direct, b.div(math.pi, b.tan(_half_turns(b, x)))))
    return b.where(b.equal(x, 0), b.div(-1, x), b.where(b.less(x, 0), reflected, direct))


@promoting("special_zeta")
def zeta(b: FormulaBuilder, s: Value, q: Value, /) -> Value:
    """Hurwitz's sum of `(q + k) ** -s`: term by term until `q` is past the shift, then by Euler and Maclaurin."""
    s, q = _wide(b, s), _wide(b, q)
    is_defined = b.not_(b.or_(_is_pole(b, q), b.and_(b.less(q, 0), b.not_equal(s, b.floor(s)))))
    lowest = b.where(b.and_(is_defined, b.less(q, 0)), q, 0)
    count = as_index(b, b.sub(_SHIFT + 1, b.min(b.amin(lowest, range(lowest.rank)), 0)))

    def add_term(index: Value, total: Value) -> list[Value]:
        return [b.add(total, b.pow(b.add(q, _wide(b, index)), b.neg(s)))]

    (total,) = iterate(b, count, [b.full_like(lowest, 0)], add_term)
    z = b.add(q, _wide(b, count))
    tail, rising = b.add(b.div(z, b.sub(s, 1)), 0.5), b.div(s, z)
    for k, number in enumerate(_BERNOULLI, 1):
        tail = b.add(tail, b.mul(rising, number / math.factorial(2 * k)))
        rising = b.div(b.mul(rising, b.mul(b.add(s, 2 * k - 1), b.add(s, 2 * k))), b.square(z))
    total = b.where(is_defined, b.add(total, b.mul(tail, b.pow(z, b.neg(s)))), math.nan)
    return b.where(b.less(s, 1), math.nan, b.where(b.or_(b.equal(s, 1), _is_pole(b, q)), math.inf, total))


@LOWERINGS.register("polygamma", "special_polygamma")
def polygamma(b: FormulaBuilder, n: int, x: Value, node: SourceNode) -> Value:
    if n == 0:
        return digamma(b, node.cast(x))
    return b.mul(zeta(b, node.cast(n + 1), node.cast(x)), (-1) ** (n + 1) * math.gamma(n + 1))


@promoting("special_erfcx")
def erfcx(b: FormulaBuilder, x: Value, /) -> Value:
    x = _wide(b, x)
    series = [(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(7)]
    far = b.div(_polynomial(b, b.div(0.5, b.square(x)), series), b.mul(x, math.sqrt(math.pi)))
    return b.where(b.greater(x, _ERFC_UNDERFLOW), far, b.mul(b.exp(b.square(x)), b.erfc(x)))


@promoting("special_ndtr")
def ndtr(b: FormulaBuilder, x: Value, /) -> Value:
    return b.div(b.erfc(b.mul(x, -math.sqrt(0.5))), 2)


@promoting("special_log_ndtr")
def log_ndtr(b: FormulaBuilder, x: Value, /) -> Value:
    t = b.mul(_wide(b, x), math.sqrt(0.5))
    left = b.sub(b.log(b.div(erfcx(b, b.neg(t)), 2)), b.square(t))
    return b.where(b.less(t, 0), left, b.log1p(b.div(b.erfc(t), -2)))


def _invert_erfc(b: FormulaBuilder, logarithm: Value) -> Value:
    """The `x` whose `log(erfc(x))` is given. That is concave, so Newton's method descends to it from above."""
    x = b.sqrt(b.neg(logarithm))
    for _ in range(_NEWTON_STEPS):
        scaled = erfcx(b, x)
        excess = b.sub(b.sub(b.log(scaled), b.square(x)), logarithm)
        x = b.add(x, b.mul(b.mul(excess, scaled), math.sqrt(math.pi) / 2))
    return b.where(b.equal(logarithm, -math.inf), math.inf, x)


@promoting("erfinv", "special_erfinv")
def erfinv(b: FormulaBuilder, x: Value, /) -> Value:
    x = _wide(b, x)
    far = b.mul(b.sign(x), _invert_erfc(b, b.log1p(b.neg(b.abs(x)))))
    near = b.mul(x, _polynomial(b, b.square(x), [math.sqrt(math.pi) / 2, math.pi**1.5 / 24]))
    return b.where(b.less(b.abs(x), 1e-4), near, far)  # where the logarithm would lose digits


@promoting("special_ndtri")
def ndtri(b: FormulaBuilder, p: Value, /) -> Value:
    p = _wide(b, p)
    distance = _invert_erfc(b, b.log(b.mul(b.min(p, b.sub(1, p)), 2)))
    return b.mul(b.mul(b.sign(b.sub(p, 0.5)), distance), math.sqrt(2))


@promoting("special_entr")
def entr(b: FormulaBuilder, x: Value, /) -> Value:
    return b.where(b.less(x, 0), -math.inf, b.neg(xlogy(b, x, x)))


@promoting("special_spherical_bessel_j0")
def spherical_bessel_j0(b: FormulaBuilder, x: Value, /) -> Value:
    return b.where(b.is_inf(x), 0, b.where(b.equal(x, 0), 1, b.div(b.sin(x), x)))


@promoting(
    "i0", "special_i0", "special_i0e", "special_i1", "special_i1e",
    "special_modified_bessel_i0", "special_modified_bessel_i1",
)  # fmt: skip
def modified_bessel(b: FormulaBuilder, x: Value, /, node: SourceNode) -> Value:
    """Of the first kind, by its power series or its asymptotic one. The forms with `e` divide by `exp(abs(x))`."""
    order, (limit, terms) = int("1" in node.op), _BESSEL_SERIES
    size = b.abs(_wide(b, x))
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(terms)]
    near = b.mul(_polynomial(b, b.square(b.div(size, 2)), powers), b.exp(b.neg(size)))
    series = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(limit)]
    far = b.div(_polynomial(b, b.div(1, size), series), b.sqrt(b.mul(size, 2 * math.pi)))
    result = b.where(b.greater(size, limit), far, b.mul(near, b.div(size, 2)) if order else near)
    result = b.mul(result, b.sign(_wide(b, x))) if order else result
    return result if node.op.endswith("e") else b.mul(result, b.cast(b.exp(b.abs(x)), DType.FLOAT64))


Step = Callable[[FormulaBuilder, Value, Value, Value, Value], Value]


def _chebyshev(b: FormulaBuilder, x: Value, k: Value, last: Value, before: Value) -> Value:
    return b.sub(b.mul(b.mul(x, 2), last), before)


def _hermite(b: FormulaBuilder, x: Value, k: Value, last: Value, before: Value) -> Value:
    return b.sub(b.mul(x, last), b.mul(k, before))


def _legendre(b: FormulaBuilder, x: Value, k: Value, last: Value, before: Value) -> Value:
    return b.div(_hermite(b, b.mul(b.add(b.mul(k, 2), 1), x), k, last, before), b.add(k, 1))


def _laguerre(b: FormulaBuilder, x: Value, k: Value, last: Value, before: Value) -> Value:
    return b.div(_hermite(b, b.sub(b.add(b.mul(k, 2), 1), x), k, last, before), b.add(k, 1))


# Each family's member of degree 1, constant first, and how degree k + 1 follows from the two before.
_FAMILIES: dict[str, tuple[Sequence[float], Step]] = {
    "chebyshev_polynomial_t": ((0, 1), _chebyshev),
    "chebyshev_polynomial_u": ((0, 2), _chebyshev),
    "chebyshev_polynomial_v": ((-1, 2), _chebyshev),
    "chebyshev_polynomial_w": ((1, 2), _chebyshev),
    "hermite_polynomial_h": ((0, 2), lambda b, *operands: b.mul(_hermite(b, *operands), 2)),
    "hermite_polynomial_he": ((0, 1), _hermite),
    "legendre_polynomial_p": ((0, 1), _legendre),
    "laguerre_polynomial_l": ((1, -1), _laguerre),
}


@promoting(*(f"special_{name}" for name in _FAMILIES), *(f"special_shifted_chebyshev_polynomial_{k}" for k in "tuvw"))
def orthogonal_polynomial(b: FormulaBuilder, x: Value, n: Value, /, node: SourceNode) -> Value:
    """Those of negative degree are zero."""
    first, step = _FAMILIES[node.op.removeprefix("special_").removeprefix("shifted_")]
    x = b.expand_as(b.sub(b.mul(x, 2), 1) if "shifted" in node.op else x, n)
    degree = as_index(b, trunc(b, n))

    def advance(index: Value, last: Value, before: Value) -> list[Value]:
        is_due = b.less(index, degree)
        following = step(b, x, b.cast(b.add(index, 1), x.dtype), last, before)
        return [b.where(is_due, following, last), b.where(is_due, last, before)]

    start = [_polynomial(b, x, first), b.full_like(x, 1)]
    result = iterate(b, b.amax(degree, range(degree.rank)), start, advance)[1]
    return b.where(b.less(degree, 0), 0, result)
