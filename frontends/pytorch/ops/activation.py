"""Activations with settings, and the softmax. Those that are one op of the IR are in `elementwise`."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, SourceNode, as_value
from irc.frontends.pytorch.ops.common import along
from irc.frontends.pytorch.ops.elementwise import clamp
from irc.ir import Value, ops
from irc.ir.compositions import affine, aligned

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# From here on, log(1 + exp(x)) is x in float32.
_LINEAR_SOFTPLUS = 17


@LOWERINGS.register("hardtanh")
def hardtanh(b: FormulaBuilder, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return clamp(b, x, min_val, max_val)


@LOWERINGS.register("relu6")
def relu6(b: FormulaBuilder, x: Value) -> Value:
    return clamp(b, x, 0, 6)


@LOWERINGS.register("leaky_relu")
def leaky_relu(b: FormulaBuilder, x: Value, negative_slope: float = 0.01) -> Value:
    return b.emit(ops.LeakyRelu(negative_slope), x)


@LOWERINGS.register("prelu")
def prelu(b: FormulaBuilder, x: Value, weight: Value) -> Value:
    slopes = b.reshape(weight, []) if weight.shape in ((), (1,)) else aligned(b, weight, 1, x.rank)
    return b.emit(ops.PRelu(), x, slopes)


@LOWERINGS.register("_prelu_kernel")
def prelu_kernel(b: FormulaBuilder, x: Value, weight: Value) -> Value:
    return b.emit(ops.PRelu(), x, weight)


@LOWERINGS.register("elu")
def elu(b: FormulaBuilder, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if input_scale == 1:
        return affine(b, b.emit(ops.Elu(alpha), x), scale)
    return affine(b, b.where(b.greater(x, 0), x, b.mul(b.expm1(b.mul(x, input_scale)), alpha)), scale)


@LOWERINGS.register("celu")
def celu(b: FormulaBuilder, x: Value, alpha: float = 1) -> Value:
    return elu(b, x, alpha, input_scale=1 / alpha)


@LOWERINGS.register("selu")
def selu(b: FormulaBuilder, x: Value) -> Value:
    return elu(b, x, _SELU_ALPHA, _SELU_SCALE)


@LOWERINGS.register("gelu")
def gelu(b: FormulaBuilder, x: Value, approximate: str = "none") -> Value:
    return b.emit(ops.Gelu(approximate == "tanh"), x)


@LOWERINGS.register("softplus")
def softplus(b: FormulaBuilder, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    steep = affine(b, x, beta)
    smooth = b.softplus(steep) if beta == 1 else b.div(b.softplus(steep), beta)
    is_unnoticed = threshold >= _LINEAR_SOFTPLUS and x.dtype.numpy.itemsize == 4
    return smooth if is_unnoticed else b.where(b.greater(steep, threshold), x, smooth)


@LOWERINGS.register("mish")
def mish(b: FormulaBuilder, x: Value) -> Value:
    return b.mul(x, b.tanh(b.softplus(x)))


@LOWERINGS.register("log_sigmoid", "log_sigmoid_forward")
def log_sigmoid(b: FormulaBuilder, x: Value) -> Value:
    return b.neg(b.softplus(b.neg(x)))


@LOWERINGS.register("hardshrink")
def hardshrink(b: FormulaBuilder, x: Value, lambd: float = 0.5) -> Value:
    return b.where(b.less_equal(b.abs(x), lambd), 0, x)


@LOWERINGS.register("softshrink")
def softshrink(b: FormulaBuilder, x: Value, lambd: float = 0.5) -> Value:
    return b.sub(x, clamp(b, x, -lambd, lambd))


@LOWERINGS.register("threshold")
def threshold(b: FormulaBuilder, x: Value, threshold: Scalar, value: Scalar) -> Value:
    return b.where(b.less_equal(x, as_value(b, threshold, x.dtype)), as_value(b, value, x.dtype), x)


@LOWERINGS.register("glu")
def glu(b: FormulaBuilder, x: Value, dim: int = -1) -> Value:
    x, axis = along(b, x, dim)
    half = b.floor_div(b.size(x, axis), 2)
    values, gates = b.emit_all(ops.Split(axis), x, b.sizes([half, half]))
    return b.mul(values, b.sigmoid(gates))


@LOWERINGS.register("softmax", "_softmax", "special_softmax", "log_softmax", "_log_softmax", "special_log_softmax")
def softmax(b: FormulaBuilder, x: Value, dim: int, node: SourceNode, half_to_float: bool = False) -> Value:
    x, axis = along(b, node.cast(x), dim)
    return b.emit(ops.LogSoftmax(axis) if "log" in node.op else ops.Softmax(axis), x)


@LOWERINGS.register("_safe_softmax")
def safe_softmax(b: FormulaBuilder, x: Value, dim: int, node: SourceNode) -> Value:
    x, axis = along(b, node.cast(x), dim)
    return b.where(b.equal(b.amax(x, [axis], True), -math.inf), 0, b.emit(ops.Softmax(axis), x))
