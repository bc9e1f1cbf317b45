"""Arithmetic and rounding, element by element. Integers wrap on overflow."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from irc.ir import checks, dims
from irc.ir.checks import COMPLEX, FLOAT, INEXACT, INTEGER, NUMBER, REAL
from irc.ir.dims import Dim
from irc.ir.graph import Value
from irc.ir.op import define_op
from irc.ir.ops.elementwise import COMMUTING, Binary, Unary
from irc.ir.types import DType, TensorType


class ComplexPart(Unary):
    """The base of unary ops that take complex numbers to floats of half their width."""

    __slots__ = ()
    kinds = COMPLEX

    def infer(self, x: Value) -> TensorType:
        return TensorType(DType.of(np.zeros((), super().infer(x).dtype.numpy).real.dtype), x.shape)


def _on_naturals(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    """Restrict a division to where rounding down and rounding toward zero agree."""
    return lambda a, b: function(a, b) if b != 0 and dims.at_most(0, a) and dims.at_most(0, b) else None


@define_op("add")
class Add(Binary):
    """`a + b`."""

    traits = COMMUTING
    symbolic = operator.add


@define_op("sub")
class Sub(Binary):
    """`a - b`."""

    symbolic = operator.sub


@define_op("mul")
class Mul(Binary):
    """`a * b`."""

    traits = COMMUTING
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

    traits = COMMUTING
    kinds = REAL
    symbolic = dims.minimum


@define_op("max")
class Max(Binary):
    """The larger operand, or NaN if either is."""

    traits = COMMUTING
    kinds = REAL
    symbolic = dims.maximum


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


@define_op("floor")
class Floor(Unary):
    """Rounds down."""


@define_op("ceil")
class Ceil(Unary):
    """Rounds up."""


@define_op("round")
class Round(Unary):
    """Rounds to the nearest integer, ties to even."""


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
