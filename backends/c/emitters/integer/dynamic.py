"""Dynamic quantisation, and the exact sums that follow it."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import attrs
import numpy as np

from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.products import Product, has_kernel, product
from irc.backends.c.functions import is_activation
from irc.backends.program.fusion import Layer, layer_from, sole_reader
from irc.backends.program.scalars import Element, Number, Scalar, apply
from irc.backends.program.views import View
from irc.backends.program.weights import array_of, is_filled_weight
from irc.ir import Dim, DType, Node, Op, Value, dims, ops

_SIGN_OFFSET = 128


@EMITTERS.register(ops.DynamicQuantize)
def dynamic_quantize(p: CBuilder, node: Node[Op]) -> list[View]:
    x = p[node.operands[0]]
    flat = p.laid_out(p.reshaped(x, [dims.product(x.shape)]), "contiguous")
    qvalues, scale, zero_point = (p.result(value, x.shape[: value.rank]) for value in node.results)
    p.call(kernels.QUANTIZE_DYNAMICALLY, flat, out=[p.reshaped(qvalues, flat.shape), scale, zero_point])
    return [qvalues, scale, zero_point]


def _has_byte_weights(node: Node[Op]) -> bool:
    _, weights, *zero_points = node.operands
    has_one_zero_point = all(size == 1 for point in zero_points[:1] for size in point.shape)
    return has_kernel(node) and has_one_zero_point and all(map(is_filled_weight, (weights, *zero_points[1:])))


def _unsigned(qvalue: Scalar) -> Scalar:
    """Signed values move up by 128, which keeps their distance from a zero point."""
    if qvalue.dtype == DType.UINT8:
        return qvalue
    return apply(ops.Xor(), apply(ops.BitCast(DType.UINT8), qvalue), Number(_SIGN_OFFSET, DType.UINT8))


def _product(p: CBuilder, node: Node[Op]) -> Product:
    data, weights, *zero_points = node.operands
    x = p[data]
    x_zero: Dim = 0
    if data.dtype == DType.INT8:
        x, x_zero = p.alloc(DType.UINT8, x.shape, "unsigned"), _SIGN_OFFSET
        p.assign(x, _unsigned(p.element(data, x.shape)))
    if zero_points:
        qvalue = _unsigned(Element(p.reshaped(p[zero_points[0]], ())))
        x_zero = p.let(apply(ops.Cast(DType.INT64), qvalue), "zero_point")
    has_zeros = len(zero_points) > 1
    weight_zeros = array_of(p.weights.of(zero_points[1]).buffer) if has_zeros else np.zeros((), weights.dtype.numpy)
    return product(p, node.op, x, x_zero, p.weights.of(weights), weight_zeros)


@attrs.frozen(kw_only=True)
class _Scaled(Layer):
    """`activation(cast(sums) * scales + bias + residual)`, as quantisers write a dynamic layer."""

    scales: Value
    bias: Value | None


def _with_vector(kind: type[Op], x: Value, free: Container[Node[Op]]) -> tuple[Node[Op], Value] | None:
    """The only reader of `x`, and its other operand, if that varies along the last axis alone."""
    reader = sole_reader(x, free)
    if not reader or not isinstance(reader.op, kind) or reader.result.type != x.type:
        return None
    (other,) = (operand for operand in reader.operands if operand is not x)
    return (reader, other) if all(size == 1 for size in other.shape[:-1]) else None


def _scaled_layer(node: Node[Any], free: Container[Node[Op]]) -> _Scaled | None:
    cast = sole_reader(node.result, free)
    if not cast or cast.op != ops.Cast(DType.FLOAT32) or not (scaling := _with_vector(ops.Mul, cast.result, free)):
        return None
    nodes, bias = [node, cast, scaling[0]], None
    if biasing := _with_vector(ops.Add, nodes[-1].result, free):
        nodes.append(biasing[0])
        bias = biasing[1]
    rest = layer_from(nodes.pop(), free, is_activation)
    return _Scaled((*nodes, *rest.nodes), rest.residual, rest.activation, scales=scaling[1], bias=bias)


@EMITTERS.register(ops.MatMulInteger, ops.ConvInteger, when=_has_byte_weights, fusion=_scaled_layer)
def scaled_sums(p: CBuilder, layer: _Scaled) -> View:
    sums = _product(p, layer.node)

    def by_channel(value: Value) -> View:
        view = p[value]
        return p.broadcast(view.transposed(range(view.rank)[-1:]), sums.shape[-1:])

    out = p.result(layer.result, sums.shape)
    fields = {"bias": layer.bias and by_channel(layer.bias), "residual": layer.residual and p[layer.residual]}
    sums.call(p, kernels.SCALE_SUMS, by_channel(layer.scales), out=out, activation=layer.activation, **fields)
    return out


@EMITTERS.register(ops.MatMulInteger, ops.ConvInteger, when=_has_byte_weights)
def exact_sums(p: CBuilder, node: Node[Op]) -> View:
    sums = _product(p, node)
    out = p.result(node.result, sums.shape)
    sums.call(p, kernels.SUM_QUANTIZED, out=out)
    return out
