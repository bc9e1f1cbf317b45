"""Layers that work element by element."""

from __future__ import annotations

import functools
import math
from typing import Any

from irc.frontends.caffe.layers.common import label, require_channels
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.ir import Builder, Dim, DType, Value, ops
from irc.ir.checks import check_broadcasts_to, require
from irc.ir.compositions import affine, aligned

_PLAIN = {"AbsVal": ops.Abs(), "BNLL": ops.Softplus(), "Sigmoid": ops.Sigmoid(), "TanH": ops.Tanh()}
_COMBINATIONS = {"PROD": ops.Mul(), "SUM": ops.Add(), "MAX": ops.Max()}


@LOWERINGS.register(*_PLAIN)
def plain(b: Builder, layer: Layer, x: Value) -> Value:
    return b.emit(_PLAIN[layer.spec.type], x)


@LOWERINGS.register("ReLU")
def relu(b: Builder, layer: Layer, x: Value) -> Value:
    slope = layer.spec.relu_param.negative_slope
    return b.emit(ops.LeakyRelu(slope) if slope else ops.Relu(), x)


@LOWERINGS.register("ReLU6")
def relu6(b: Builder, layer: Layer, x: Value) -> Value:
    slope = layer.spec.relu6_param.negative_slope or layer.spec.relu_param.negative_slope
    if slope:
        return b.emit(ops.Clip(-math.inf, 6.0), b.emit(ops.LeakyRelu(slope), x))
    return b.emit(ops.Clip(0.0, 6.0), x)


@LOWERINGS.register("PReLU")
def prelu(b: Builder, layer: Layer, x: Value) -> Value:
    require_channels(x)
    (slopes,) = layer.weights(() if layer.spec.prelu_param.channel_shared else x.shape[1:2])
    return b.emit(ops.PRelu(), x, aligned(b, b.const(slopes), 1, x.rank))


@LOWERINGS.register("ELU")
def elu(b: Builder, layer: Layer, x: Value) -> Value:
    return b.emit(ops.Elu(layer.spec.elu_param.alpha), x)


@LOWERINGS.register("Swish")
def swish(b: Builder, layer: Layer, x: Value) -> Value:
    beta = layer.spec.swish_param.beta
    return b.emit(ops.Silu(), x) if beta == 1 else b.mul(x, b.emit(ops.Sigmoid(), b.mul(x, beta)))


@LOWERINGS.register("Clip")
def clip(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.clip_param
    require(p.HasField("min") and p.HasField("max"), "clip_param needs min and max")
    return b.emit(ops.Clip(p.min, p.max), x)


@LOWERINGS.register("Threshold")
def threshold(b: Builder, layer: Layer, x: Value) -> Value:
    return b.cast(b.emit(ops.Greater(), x, layer.spec.threshold_param.threshold), DType.FLOAT32)


@LOWERINGS.register("Power")
def power(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.power_param
    base = affine(b, x, p.scale, p.shift)
    return base if p.power == 1 else b.emit(ops.Pow(), base, p.power)


def _log_of_base(base: float) -> float:
    require(base > 0 or base == -1, "base must be positive, or -1 for e")
    return 1.0 if base == -1 else math.log(base)


@LOWERINGS.register("Exp")
def exp(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.exp_param
    factor = _log_of_base(p.base)
    return b.emit(ops.Exp(), affine(b, x, p.scale * factor, p.shift * factor))


@LOWERINGS.register("Log")
def log(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.log_param
    require(p.base != 1, "base must not be 1")
    return affine(b, b.emit(ops.Log(), affine(b, x, p.scale, p.shift)), 1 / _log_of_base(p.base))


@LOWERINGS.register("Dropout")
def dropout(b: Builder, layer: Layer, x: Value) -> Value:
    if label(layer.spec, "phase") == "TRAIN":
        raise Unsupported("`phase: TRAIN` keeps it random; delete that line")
    p = layer.spec.dropout_param
    return x if p.scale_train else affine(b, x, 1 - p.dropout_ratio)


@LOWERINGS.register("Eltwise")
def eltwise(b: Builder, layer: Layer, first: Value, second: Value, *rest: Value) -> Value:
    p, terms = layer.spec.eltwise_param, [first, second, *rest]
    operation = label(p, "operation")
    require(all(term.rank == first.rank for term in terms), "the bottoms must have equally many axes")
    require(len(p.coeff) in (0, len(terms)), "needs one coeff per bottom")
    require(operation != "PROD" or not p.coeff, "a product takes no coeff")
    if operation == "SUM" and p.coeff:
        terms = [affine(b, term, coeff) for term, coeff in zip(terms, p.coeff, strict=True)]
    return functools.reduce(functools.partial(b.emit, _COMBINATIONS[operation]), terms)


def _learned_shape(p: Any, x: Value) -> tuple[Dim, ...]:
    if p.num_axes == 0:
        return ()
    axis = normalise_axis(p.axis, x.rank)
    require(-1 <= p.num_axes <= x.rank - axis, f"num_axes of {p.num_axes} does not fit {x.type}")
    return x.shape[axis:] if p.num_axes == -1 else x.shape[axis : axis + p.num_axes]


def _from_axis(b: Builder, operand: Value, x: Value, axis: int) -> Value:
    """The operand of Scale or Bias, whose axes are those of `x` from `axis` on."""
    if operand.rank == 0:
        return operand
    axis = normalise_axis(axis, x.rank)
    require(axis + operand.rank <= x.rank, f"{operand.type} does not fit {x.type} from axis {axis}")
    operand = aligned(b, operand, axis, x.rank)
    check_broadcasts_to(operand, x.shape, "the scale or bias")
    return operand


@LOWERINGS.register("Scale")
def scale(b: Builder, layer: Layer, x: Value, factor: Value | None = None) -> Value:
    p = layer.spec.scale_param
    shape = _learned_shape(p, x) if factor is None else factor.shape
    learned = [b.const(blob) for blob in layer.weights(*[shape] * ((factor is None) + p.bias_term))]
    scaled = b.mul(x, _from_axis(b, factor or learned[0], x, p.axis))
    return b.add(scaled, _from_axis(b, learned[-1], x, p.axis)) if p.bias_term else scaled


@LOWERINGS.register("Bias")
def bias(b: Builder, layer: Layer, x: Value, offset: Value | None = None) -> Value:
    p = layer.spec.bias_param
    return b.add(x, _from_axis(b, offset or b.const(layer.weights(_learned_shape(p, x))[0]), x, p.axis))


@LOWERINGS.register("Axpy")
def axpy(b: Builder, layer: Layer, factor: Value, x: Value, y: Value) -> Value:
    return b.add(b.mul(x, _from_axis(b, factor, x, 0)), y)
