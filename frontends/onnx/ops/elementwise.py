"""Arithmetic, comparison, logic and activations."""

from __future__ import annotations

import functools
import math

from irc.frontends.compositions import filled
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32, moves_data, scalar
from irc.ir import Builder, DType, Op, Value, ops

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
    base = at_least_float32(b, x) if x.dtype.is_integer and exponent.dtype.is_float else x
    return b.cast(b.emit(ops.Pow(), base, b.cast(exponent, base.dtype)), x.dtype)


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


@LOWERINGS.register("Clip")
def clip(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    low, high = (
        b.const(node[name], x.dtype) if name in node.attributes else node.optional(index)
        for name, index in (("min", 1), ("max", 2))
    )
    if x.dtype.is_float and all(bound is None or bound.const is not None for bound in (low, high)):
        first = low.const.item() if low and low.const is not None else -math.inf
        last = high.const.item() if high and high.const is not None else math.inf
        if first <= last:
            return b.emit(ops.Clip(first, last), x)
    x = b.emit(ops.Max(), x, scalar(b, low)) if low else x
    return b.emit(ops.Min(), x, scalar(b, high)) if high else x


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
