"""Comparisons, and logic on bools and on the bits of integers, element by element."""

from __future__ import annotations

from irc.ir import dims
from irc.ir.checks import ANY, BOOL, INTEGER, REAL
from irc.ir.graph import Value
from irc.ir.op import define_op
from irc.ir.ops.elementwise import COMMUTING, Binary, Unary
from irc.ir.types import DType, TensorType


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


@define_op("equal")
class Equal(Comparison):
    """`a == b`. NaN equals nothing."""

    traits = COMMUTING
    kinds = ANY
    symbolic = dims.equal


@define_op("not_equal")
class NotEqual(Comparison):
    """`a != b`."""

    traits = COMMUTING
    kinds = ANY
    symbolic = dims.differ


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


@define_op("is_nan")
class IsNan(Predicate):
    """Whether `x` is NaN."""


@define_op("is_inf")
class IsInf(Predicate):
    """Whether `x` is infinite, of either sign."""


@define_op("not")
class Not(Unary):
    """Logical not of bools, bitwise not of integers."""

    kinds = BOOL + INTEGER
    symbolic = staticmethod(lambda x: not x if isinstance(x, bool) else -x - 1)


@define_op("and")
class And(Binary):
    """Logical and of bools, bitwise and of integers."""

    traits = COMMUTING
    kinds = BOOL + INTEGER
    symbolic = staticmethod(lambda a, b: a & b if isinstance(a, int) and isinstance(b, int) else None)


@define_op("or")
class Or(Binary):
    """Logical or of bools, bitwise or of integers."""

    traits = COMMUTING
    kinds = BOOL + INTEGER
    symbolic = staticmethod(lambda a, b: a | b if isinstance(a, int) and isinstance(b, int) else None)


@define_op("xor")
class Xor(Binary):
    """Exclusive or of bools, or of the bits of integers."""

    traits = COMMUTING
    kinds = BOOL + INTEGER


@define_op("shift_left")
class ShiftLeft(Binary):
    """`a << b`."""

    kinds = INTEGER


@define_op("shift_right")
class ShiftRight(Binary):
    """`a >> b`; signed integers keep their sign."""

    kinds = INTEGER
