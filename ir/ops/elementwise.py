"""Arithmetic, comparison and logic, element by element.

Operands broadcast as in NumPy and share one dtype; nothing is promoted. Integers wrap on overflow.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from irc.ir import checks, dims
from irc.ir.checks import ANY, BOOL, COMPLEX, FLOAT, INEXACT, INTEGER, NUMBER, REAL, broadcast_shapes, common_dtype
from irc.ir.dims import Dim
from irc.ir.graph import Value
from irc.ir.op import Op, Trait, define_op
from irc.ir.types import Array, DType, TensorType

_COMMUTATIVE = Trait.ELEMENTWISE | Trait.COMMUTATIVE


def _map_contents(function: Callable[..., Any] | None, *operands: Value) -> Array | None:
    arrays = [operand.contents for operand in operands]
    if function is None or any(array is None for array in arrays):
        return None
    limits = np.iinfo(np.int32 if operands[0].dtype == DType.INT32 else np.int64)

    def apply(*elements: Any) -> Any:
        result = None if None in elements else function(*elements)
        # Python's ints do not wrap as the tensor's would.
        overflows = isinstance(result, int) and not limits.min <= result <= limits.max
        return None if overflows or dims.is_unknown(result) else result

    return np.asarray(np.frompyfunc(apply, len(arrays), 1)(*arrays), object)


class Unary(Op):
    """The base of ops with one operand and a result of its type."""

    __slots__ = ()
    traits = Trait.ELEMENTWISE
    kinds: ClassVar[str] = FLOAT
    symbolic: ClassVar[Callable[..., Any] | None] = None
    """The op on one element of symbolic contents."""

    def infer(self, x: Value) -> TensorType:
        return TensorType(common_dtype(x, kinds=self.kinds), x.shape)

    def contents(self, x: Value) -> Array | None:
        return _map_contents(type(self).symbolic, x)


class Binary(Op):
    """The base of ops with two broadcast operands and a result of their dtype."""

    __slots__ = ()
    traits = Trait.ELEMENTWISE
    kinds: ClassVar[str] = NUMBER
    symbolic: ClassVar[Callable[..., Any] | None] = None
    """The op on one pair of elements of symbolic contents."""

    def infer(self, a: Value, b: Value) -> TensorType:
        return TensorType(common_dtype(a, b, kinds=self.kinds), broadcast_shapes(a.shape, b.shape))

    def contents(self, a: Value, b: Value) -> Array | None:
        return _map_contents(type(self).symbolic, a, b)


class Comparison(Binary):
    """The base of binary ops with a bool result."""

    __slots__ = ()
    kinds = REAL

    def infer(self, a: Value, b: Value) -> TensorType:
        return TensorType(DType.BOOL, super().infer(a, b).shape)


class Predicate(Unary):
    """The base of unary ops with a bool result."""

    __slots__ = ()

    def infer(self, x: Value) -> TensorType:
        return TensorType(DType.BOOL, super().infer(x).shape)


class ComplexPart(Unary):
    """The base of unary ops that take complex numbers to floats of half their width."""

    __slots__ = ()
    kinds = COMPLEX

    def infer(self, x: Value) -> TensorType:
        return TensorType(DType.of(np.zeros((), super().infer(x).dtype.numpy).real.dtype), x.shape)


def _on_naturals(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    """Restrict a division to where rounding down and rounding toward zero agree."""
    return lambda a, b: function(a, b) if b != 0 and dims.at_most(0, a) and dims.at_most(0, b) else None


def _negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


@define_op("add")
class Add(Binary):
    """`a + b`."""

    traits = _COMMUTATIVE
    symbolic = operator.add


@define_op("sub")
class Sub(Binary):
    """`a - b`."""

    symbolic = operator.sub


@define_op("mul")
class Mul(Binary):
    """`a * b`."""

    traits = _COMMUTATIVE
    symbolic = operator.mul


@define_op("div")
class Div(Binary):
    """`a / b`, for floats and complex numbers."""

    kinds = INEXACT


@define_op("floor_div")
class FloorDiv(Binary):
    """The integer quotient rounded down. Division by zero gives 0."""

    kinds = INTEGER
    symbolic = staticmethod(lambda a, b: None if b == 0 else a // b)


@define_op("trunc_div")
class TruncDiv(Binary):
    """The integer quotient rounded toward zero. Division by zero gives 0."""

    kinds = INTEGER
    symbolic = _on_naturals(dims.floordiv)


@define_op("mod")
class Mod(Binary):
    """The remainder with the sign of `b`, as in Python."""

    kinds = REAL
    symbolic = staticmethod(lambda a, b: None if b == 0 else a % b)


@define_op("rem")
class Rem(Binary):
    """The remainder with the sign of `a`, as in C."""

    kinds = REAL
    symbolic = _on_naturals(dims.mod)


@define_op("pow")
class Pow(Binary):
    """`a ** b`. A negative integer power is rounded toward zero."""


@define_op("min")
class Min(Binary):
    """The smaller operand, or NaN if either is."""

    traits = _COMMUTATIVE
    kinds = REAL
    symbolic = dims.minimum


@define_op("max")
class Max(Binary):
    """The larger operand, or NaN if either is."""

    traits = _COMMUTATIVE
    kinds = REAL
    symbolic = dims.maximum


@define_op("atan2")
class Atan2(Binary):
    """The angle of the point with ordinate `a` and abscissa `b`."""

    kinds = FLOAT


@define_op("and")
class And(Binary):
    """Logical and of bools, bitwise and of integers."""

    traits = _COMMUTATIVE
    kinds = BOOL + INTEGER
    symbolic = staticmethod(lambda a, b: a & b if isinstance(a, int) and isinstance(b, int) else None)


@define_op("or")
class Or(Binary):
    """Logical or of bools, bitwise or of integers."""

    traits = _COMMUTATIVE
    kinds = BOOL + INTEGER
    symbolic = staticmethod(lambda a, b: a | b if isinstance(a, int) and isinstance(b, int) else None)


@define_op("xor")
class Xor(Binary):
    """Exclusive or of bools, or of the bits of integers."""

    traits = _COMMUTATIVE
    kinds = BOOL + INTEGER


@define_op("shift_left")
class ShiftLeft(Binary):
    """`a << b`."""

    kinds = INTEGER


@define_op("shift_right")
class ShiftRight(Binary):
    """`a >> b`; signed integers keep their sign."""

    kinds = INTEGER


@define_op("equal")
class Equal(Comparison):
    """`a == b`. NaN equals nothing."""

    traits = _COMMUTATIVE
    kinds = ANY
    symbolic = dims.equal


@define_op("not_equal")
class NotEqual(Comparison):
    """`a != b`."""

    traits = _COMMUTATIVE
    kinds = ANY
    symbolic = staticmethod(lambda a, b: _negated(dims.equal(a, b)))


@define_op("less")
class Less(Comparison):
    """`a < b`."""

    symbolic = staticmethod(lambda a, b: dims.at_most(a + 1, b))


@define_op("less_equal")
class LessEqual(Comparison):
    """`a <= b`."""

    symbolic = dims.at_most


@define_op("greater")
class Greater(Comparison):
    """`a > b`."""

    symbolic = staticmethod(lambda a, b: dims.at_most(b + 1, a))


@define_op("greater_equal")
class GreaterEqual(Comparison):
    """`a >= b`."""

    symbolic = staticmethod(lambda a, b: dims.at_most(b, a))


@define_op("not")
class Not(Unary):
    """Logical not of bools, bitwise not of integers."""

    kinds = BOOL + INTEGER
    symbolic = staticmethod(lambda x: not x if isinstance(x, bool) else -x - 1)


@define_op("neg")
class Neg(Unary):
    """`-x`."""

    kinds = NUMBER
    symbolic = operator.neg


@define_op("abs")
class Abs(ComplexPart):
    """The magnitude: a float for a complex number, else of the operand's dtype."""

    kinds = NUMBER


@define_op("sign")
class Sign(Unary):
    """-1, 0 or 1; NaN stays NaN."""

    kinds = REAL


@define_op("reciprocal")
class Reciprocal(Unary):
    """`1 / x`."""

    kinds = INEXACT


@define_op("sqrt")
class Sqrt(Unary):
    """The square root; NaN below zero."""

    kinds = INEXACT


@define_op("rsqrt")
class Rsqrt(Unary):
    """`1 / sqrt(x)`."""


@define_op("exp")
class Exp(Unary):
    """`e ** x`."""

    kinds = INEXACT


@define_op("expm1")
class Expm1(Unary):
    """`exp(x) - 1`, accurate near zero."""


@define_op("log")
class Log(Unary):
    """The natural logarithm."""

    kinds = INEXACT


@define_op("log1p")
class Log1p(Unary):
    """`log(1 + x)`, accurate near zero."""


@define_op("erf")
class Erf(Unary):
    """The error function."""


@define_op("floor")
class Floor(Unary):
    """Rounds down."""


@define_op("ceil")
class Ceil(Unary):
    """Rounds up."""


@define_op("round")
class Round(Unary):
    """Rounds to the nearest integer, ties to even."""


@define_op("sin")
class Sin(Unary):
    """The sine."""


@define_op("cos")
class Cos(Unary):
    """The cosine."""


@define_op("tan")
class Tan(Unary):
    """The tangent."""


@define_op("asin")
class Asin(Unary):
    """The inverse sine."""


@define_op("acos")
class Acos(Unary):
    """The inverse cosine."""


@define_op("atan")
class Atan(Unary):
    """The inverse tangent."""


@define_op("sinh")
class Sinh(Unary):
    """The hyperbolic sine."""


@define_op("cosh")
class Cosh(Unary):
    """The hyperbolic cosine."""


@define_op("tanh")
class Tanh(Unary):
    """The hyperbolic tangent."""


@define_op("asinh")
class Asinh(Unary):
    """The inverse hyperbolic sine."""


@define_op("acosh")
class Acosh(Unary):
    """The inverse hyperbolic cosine."""


@define_op("atanh")
class Atanh(Unary):
    """The inverse hyperbolic tangent."""


@define_op("is_nan")
class IsNan(Predicate):
    """Whether `x` is NaN."""


@define_op("is_inf")
class IsInf(Predicate):
    """Whether `x` is infinite, of either sign."""


@define_op("real")
class Real(ComplexPart):
    """The real part."""


@define_op("imag")
class Imag(ComplexPart):
    """The imaginary part."""


@define_op("complex")
class Complex(Binary):
    """`a + b*i`, from two float32 or two float64 tensors."""

    kinds = FLOAT

    def infer(self, a: Value, b: Value) -> TensorType:
        parts = super().infer(a, b)
        checks.require(parts.dtype != DType.FLOAT16, "there is no complex type of float16")
        return TensorType(DType.COMPLEX64 if parts.dtype == DType.FLOAT32 else DType.COMPLEX128, parts.shape)


@define_op("where")
class Where(Op):
    """`a` where the bool `condition` holds, else `b`."""

    traits = Trait.ELEMENTWISE

    def infer(self, condition: Value, a: Value, b: Value) -> TensorType:
        common_dtype(condition, kinds=BOOL)
        return TensorType(common_dtype(a, b), broadcast_shapes(condition.shape, a.shape, b.shape))

    def contents(self, condition: Value, a: Value, b: Value) -> Array | None:
        def choose(holds: bool | None, x: Dim | None, y: Dim | None) -> Dim | None:
            return x if holds or x == y else None if holds is None else y

        arrays = [x.contents for x in (condition, a, b) if x.contents is not None]
        return np.asarray(np.frompyfunc(choose, 3, 1)(*arrays), object) if len(arrays) == 3 else None


@define_op("cast")
class Cast(Op):
    """Converts to `dtype`.

    Floats round to the nearest float, and toward zero to integers. Integers wrap. Anything but zero is true.
    A complex number loses its imaginary part.
    """

    traits = Trait.ELEMENTWISE
    dtype: DType

    def infer(self, x: Value) -> TensorType:
        return TensorType(self.dtype, x.shape)

    def contents(self, x: Value) -> Array | None:
        def convert(element: Dim) -> Dim | None:
            if self.dtype == DType.BOOL:
                return _negated(dims.equal(element, 0))
            if isinstance(element, int):
                return int(np.int64(element).astype(self.dtype.numpy))
            return element  # a model that holds its sizes in int32 relies on their fitting

        return _map_contents(convert, x)
