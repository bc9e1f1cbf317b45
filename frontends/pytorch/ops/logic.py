"""Comparisons, logic and choices, element by element."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, SourceNode, as_value
from irc.frontends.pytorch.ops.common import at_least_vector, with_last_axis
from irc.frontends.pytorch.ops.elementwise import is_complex
from irc.ir import DType, Op, Value, ops

_COMPARISONS: dict[str, Op] = {
    "eq": ops.Equal(), "ne": ops.NotEqual(), "lt": ops.Less(), "le": ops.LessEqual(), "gt": ops.Greater(),
    "ge": ops.GreaterEqual(), "not_equal": ops.NotEqual(), "less": ops.Less(), "less_equal": ops.LessEqual(),
    "greater": ops.Greater(), "greater_equal": ops.GreaterEqual(),
}  # fmt: skip
_GATES: dict[str, Op] = {"and": ops.And(), "or": ops.Or(), "xor": ops.Xor()}


@LOWERINGS.register(*_COMPARISONS)
def compare(b: FormulaBuilder, x: Scalar, y: Scalar, /, node: SourceNode) -> Value:
    return b.emit(_COMPARISONS[node.op], *node.promoted(x, y))


@LOWERINGS.register(*(form.format(gate) for gate in _GATES for form in ("bitwise_{}", "__{}__")))
def bitwise(b: FormulaBuilder, x: Scalar, y: Scalar, /, node: SourceNode) -> Value:
    return b.emit(_GATES[node.op.removeprefix("bitwise").strip("_")], node.cast(x), node.cast(y))


@LOWERINGS.register(*(f"logical_{gate}" for gate in _GATES))
def logical(b: FormulaBuilder, x: Value, y: Value, /, node: SourceNode) -> Value:
    return b.emit(_GATES[node.op.removeprefix("logical_")], b.cast(x, DType.BOOL), b.cast(y, DType.BOOL))


@LOWERINGS.register("bitwise_not")
def bitwise_not(b: FormulaBuilder, x: Value) -> Value:
    return b.not_(x)


@LOWERINGS.register("logical_not")
def logical_not(b: FormulaBuilder, x: Value) -> Value:
    return b.not_(b.cast(x, DType.BOOL))


@LOWERINGS.register("isnan", "isinf", "isfinite", "isposinf", "isneginf")
def classify(b: FormulaBuilder, x: Value, node: SourceNode) -> Value:
    if is_complex(x):
        parts = [classify(b, part, node) for part in (b.real(x), b.imag(x))]
        return (b.and_ if node.op == "isfinite" else b.or_)(*parts)
    if not x.dtype.is_float:
        return b.expand_as(b.const(node.op == "isfinite"), x)
    if node.op in ("isposinf", "isneginf"):
        return b.equal(x, math.inf if node.op == "isposinf" else -math.inf)
    if node.op == "isfinite":
        return b.less(b.abs(x), math.inf)
    return b.is_nan(x) if node.op == "isnan" else b.is_inf(x)


@LOWERINGS.register("isreal")
def isreal(b: FormulaBuilder, x: Value) -> Value:
    return b.equal(b.imag(x), 0) if is_complex(x) else b.expand_as(b.const(True), x)


@LOWERINGS.register("isclose")
def isclose(
    b: FormulaBuilder, x: Value, y: Value, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    same = b.equal(x, y)
    if x.dtype.numpy.kind in "biu":
        x, y = b.cast(x, DType.FLOAT32), b.cast(y, DType.FLOAT32)
    if equal_nan:
        same = b.or_(same, b.and_(b.not_equal(x, x), b.not_equal(y, y)))
    error, allowed = b.abs(b.sub(x, y)), b.add(b.mul(b.abs(y), rtol), atol)
    return b.or_(same, b.and_(b.less(error, math.inf), b.less_equal(error, allowed)))


@LOWERINGS.register("isin")
def isin(
    b: FormulaBuilder,
    x: Scalar,
    members: Scalar,
    /,
    node: SourceNode,
    assume_unique: bool = False,
    invert: bool = False,
) -> Value:
    x, members = node.promoted(x, members)
    found = b.amax(b.equal(with_last_axis(b, x), b.flatten(at_least_vector(b, members))), [x.rank])
    return b.not_(found) if invert else found


@LOWERINGS.register("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")
def where(b: FormulaBuilder, condition: Value, x: Scalar, y: Scalar, /, node: SourceNode) -> Value:
    return b.where(b.cast(condition, DType.BOOL), node.cast(x), node.cast(y))


@LOWERINGS.register("masked_fill")
def masked_fill(b: FormulaBuilder, x: Value, mask: Value, value: Scalar) -> Value:
    return b.where(b.cast(mask, DType.BOOL), as_value(b, value, x.dtype), x)
