"""Roots, exponentials, logarithms and trigonometry, element by element. Angles are in radians."""

from __future__ import annotations

from irc.ir.checks import FLOAT, INEXACT
from irc.ir.op import define_op
from irc.ir.ops.elementwise import Binary, Unary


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


@define_op("erfc")
class Erfc(Unary):
    """`1 - erf(x)`, accurate however small it gets."""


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


@define_op("atan2")
class Atan2(Binary):
    """The angle of the point with ordinate `a` and abscissa `b`."""

    kinds = FLOAT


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
