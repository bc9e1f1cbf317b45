"""Arithmetic, comparison, logic and activations."""

from __future__ import annotations

import functools
import math

import numpy as np

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32, moves_data, scalar
from irc.ir import Builder, DType, Op, Value, ops
from irc.ir.compositions import filled

_DIRECT: dict[str, Op] = {
    "Abs": ops.Abs(), "Neg": ops.Neg(), "Sign": ops.Sign(), "Reciprocal": ops.Reciprocal(), "Sqrt": ops.Sqrt(),
    "Exp": ops.Exp(), "Expm1": ops.Expm1(), "Log": ops.Log(), "Log1p": ops.Log1p(), "Erf": ops.Erf(),
    "Floor": ops.Floor(), "Ceil": ops.Ceil(), "Round": ops.Round(),
    "Sin": ops.Sin(), "Cos": ops.Cos(), "Tan": ops.Tan(), "Asin": ops.Asin(), "Acos": ops.Acos(), "Atan": ops.Atan(),
    "Sinh": ops.Sinh(), "Cosh": ops.Cosh(), "Tanh": ops.Tanh(),
    "Asinh": ops.Asinh(), "Acosh": ops.Acosh(), "Atanh": ops.Atanh(),
    "Add": ops.Add(), "Sub": ops.Sub(), "Mul": ops.Mul(),
    "Equal": ops.Equal(), "Less": ops.Less(), "LessOrEqual": ops.LessEqual(),
    "Greater": ops.Greater(), "GreaterOrEqual": ops.GreaterEqual(),
    "Not": ops.Not(), "And": ops.And(), "Or": ops.Or(), "Xor": ops.Xor(),
    "BitwiseNot": ops.Not(), "BitwiseAnd": ops.And(), "BitwiseOr": ops.Or(), "BitwiseXor": ops.Xor(),
    "Relu": ops.Relu(), "Sigmoid": ops.Sigmoid(), "Softplus": ops.Softplus(), "HardSwish": ops.HardSwish(),
}  # fmt: skip
_VARIADIC: dict[str, Op] = {"Sum": ops.Add(), "Mean": ops.Add(), "Min": ops.Min(), "Max": ops.Max()}


@LOWERINGS.register(*_DIRECT)
def direct(b: Builder, node: SourceNode) -> Value:
    return b.emit(_DIRECT[node.op], *node.operands)


@LOWERINGS.register(*_VARIADIC)
def variadic(b: Builder, node: SourceNode) -> Value:
    total = functools.reduce(lambda x, y: b.emit(_VARIADIC[node.op], x, y), node.operands)
    return b.div(total, len(node.inputs)) if node.op == "Mean" else total


@LOWERINGS.register("Div")
def div(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.TruncDiv() if node.input().dtype.is_integer else ops.Div(), *node.operands)


@LOWERINGS.register("Mod")
def mod(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Rem() if node.get("fmod") else ops.Mod(), *node.operands)


@LOWERINGS.register("Pow")
def power(b: Builder, node: SourceNode) -> Value:
    x, exponent = node.input(0), node.input(1)
    if x.dtype.is_integer and exponent.dtype.is_float:
        base = b.cast(x, DType.FLOAT64)
    elif _fits(exponent, x.dtype):
        base = x
    else:
        base = b.cast(x, DType.INT64) if x.dtype.is_integer else at_least_float32(b, x)

    def raised(power: Value) -> Value:
        return b.emit(ops.Pow(), base, b.cast(power, base.dtype))

    if not base.dtype.is_float or _fits(exponent, base.dtype):
        return b.cast(raised(exponent), x.dtype)
    # Rounding would make a large odd exponent even, and lose the sign. An even one stays even.
    rest = b.emit(ops.Rem(), exponent, 2)
    return b.cast(b.mul(raised(b.sub(exponent, rest)), raised(rest)), x.dtype)


def _fits(exponent: Value, dtype: DType) -> bool:
    """Whether `dtype` can hold the exponent, at worst rounding a fraction as float32 does."""
    if np.can_cast(exponent.dtype.numpy, dtype.numpy) or (array := exponent.const) is None:
        return np.can_cast(exponent.dtype.numpy, dtype.numpy)
    with np.errstate(over="ignore"):
        is_kept = array.astype(dtype.numpy) == array
    return bool((is_kept | ((dtype == DType.FLOAT32) & (np.abs(array) < 2**23))).all())


@LOWERINGS.register("BitShift")
def bit_shift(b: Builder, node: SourceNode) -> Value:
    return b.emit({"LEFT": ops.ShiftLeft(), "RIGHT": ops.ShiftRight()}[node["direction"]], *node.operands)


@moves_data("Where")
def where(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Where(), *node.operands)


def _computable(b: Builder, x: Value) -> Value:
    return at_least_float32(b, x) if x.dtype.is_carried else x


@LOWERINGS.register("IsNaN")
def is_nan(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.IsNan(), _computable(b, node.input()))


@LOWERINGS.register("IsInf")
def is_inf(b: Builder, node: SourceNode) -> Value:
    x = _computable(b, node.input())
    positive, negative = node.get("detect_positive", 1), node.get("detect_negative", 1)
    if positive and negative:
        return b.emit(ops.IsInf(), x)
    if not positive and not negative:
        return filled(b, b.shape(x), False, DType.BOOL)
    return b.emit(ops.Equal(), x, math.inf if positive else -math.inf)


@moves_data("Clip")
def clip(b: Builder, node: SourceNode) -> Value:
    """An absent bound is the dtype's last finite number, so infinities do not pass."""
    dtype, x = node.input().dtype, _computable(b, node.input())

    def bound(name: str, index: int, limit: float) -> Value | None:
        if given := node.optional(index):
            return b.cast(scalar(b, given), x.dtype)
        return b.const(node.get(name, limit), x.dtype) if dtype.is_float or name in node.attributes else None

    low, high = bound("min", 1, dtype.limits[0]), bound("max", 2, dtype.limits[1])
    first, last = (math.nan if end is None or end.const is None else end.const.item() for end in (low, high))
    if dtype.is_float and first <= last:
        return b.cast(b.emit(ops.Clip(first, last), x), dtype)
    x = b.emit(ops.Max(), x, low) if low else x
    return b.cast(b.emit(ops.Min(), x, high) if high else x, dtype)


@LOWERINGS.register("LeakyRelu")
def leaky_relu(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.LeakyRelu(node.get("alpha", 0.01)), node.input())


@LOWERINGS.register("PRelu")
def prelu(b: Builder, node: SourceNode) -> Value:
    x, slope = node.input(0), node.input(1)
    return b.emit(ops.PRelu(), x, slope) if x.dtype.is_float else b.where(b.emit(ops.Less(), x, 0), b.mul(x, slope), x)


@LOWERINGS.register("Elu")
def elu(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Elu(node.get("alpha", 1.0)), node.input())


@LOWERINGS.register("HardSigmoid")
def hard_sigmoid(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.HardSigmoid(node.get("alpha", 0.2), node.get("beta", 0.5)), node.input())


@LOWERINGS.register("Gelu")
def gelu(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Gelu({"none": False, "tanh": True}[node.get("approximate", "none")]), node.input())
