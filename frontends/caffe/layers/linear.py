"""Convolutions, and other layers that are linear in their weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.frontends.caffe.layers.common import patches, per_axis, static_sizes
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.ir import Array, Builder, Dim, DType, Value, dims, ops
from irc.ir.checks import require
from irc.ir.compositions import merge_axes
from irc.ir.sizes import sizes_of

_DEPTHWISE = ("ConvolutionDepthwise", "DepthwiseConvolution")


def _weights_and_bias(layer: Layer, p: Any, shape: Sequence[Dim], outputs: int) -> list[Array]:
    require(outputs > 0, "num_output must be positive")
    return layer.weights(shape, *[(outputs,)] * p.bias_term)


def _geometry(p: Any, rank: int) -> tuple[tuple[int, ...], dict[str, Any]]:
    """The window, and the attributes that slide it."""
    require(rank > 0, "needs a spatial axis after the channels")
    return per_axis(p, "kernel_size", rank), {
        "layout": "channels_first",
        "strides": per_axis(p, "stride", rank, 1),
        "dilations": per_axis(p, "dilation", rank, 1),
        "pads": tuple((pad, pad) for pad in per_axis(p, "pad", rank, 0)),
    }


def _with_batch_of(b: Builder, y: Value, x: Value, axis: int) -> Value:
    """Undo the merging of the axes of `x` before its channels."""
    return y if axis == 1 else b.reshape(y, [*sizes_of(b, x, 0, axis), *sizes_of(b, y, 1)])


@LOWERINGS.register("Convolution", "Deconvolution", *_DEPTHWISE)
def convolution(b: Builder, layer: Layer, first: Value, *rest: Value) -> list[Value]:
    p = layer.spec.convolution_param
    axis = normalise_axis(p.axis, first.rank)
    window, sliding = _geometry(p, first.rank - axis - 1)
    channels, outputs, groups = first.shape[axis], p.num_output, p.group
    if layer.spec.type in _DEPTHWISE and not p.HasField("group"):
        if not isinstance(channels, int):
            raise Unsupported("its channels must be known when compiling; fix them with --input-shape")
        groups, outputs = channels, outputs or channels
    divides = groups > 0 and outputs % groups == 0 and dims.equal(channels % groups, 0) is not False
    require(divides, f"{groups} groups do not divide {channels} input and {outputs} output channels")
    transposed = layer.spec.type == "Deconvolution"
    shape = (channels, outputs // groups) if transposed else (outputs, channels // groups)
    weights = [b.const(blob) for blob in _weights_and_bias(layer, p, (*shape, *window), outputs)]
    op = (ops.ConvTranspose if transposed else ops.Conv)(groups=groups, **sliding)
    require(all(x.rank == first.rank for x in rest), "the bottoms must have equally many axes")
    return [_with_batch_of(b, b.emit(op, merge_axes(b, x, 0, axis), *weights), x, axis) for x in (first, *rest)]


@LOWERINGS.register("Im2col")
def im2col(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.convolution_param
    axis = normalise_axis(p.axis, x.rank)
    window, sliding = _geometry(p, x.rank - axis - 1)
    op = ops.Conv(**sliding)
    counts = np.array(op.output_sizes(static_sizes(x, axis + 1), window)).tolist()
    padded = b.pad(merge_axes(b, x, 0, axis), [(0, 0), (0, 0), *sliding["pads"]])
    return _with_batch_of(b, merge_axes(b, patches(b, padded, op, window, counts), 1, 3), x, axis)


@LOWERINGS.register("InnerProduct")
def inner_product(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.inner_product_param
    rows = merge_axes(b, x, normalise_axis(p.axis, x.rank))
    shape = (rows.shape[-1], p.num_output)
    matrix, *bias = _weights_and_bias(layer, p, shape if p.transpose else shape[::-1], p.num_output)
    return b.emit(ops.Dense(), rows, matrix if p.transpose else matrix.T, *bias)


@LOWERINGS.register("Embed")
def embed(b: Builder, layer: Layer, indices: Value) -> Value:
    p = layer.spec.embed_param
    table, *bias = _weights_and_bias(layer, p, (p.input_dim, p.num_output), p.num_output)
    rows = b.emit(ops.Gather(), table, b.cast(indices, DType.INT64))
    return b.add(rows, *bias) if bias else rows


@LOWERINGS.register("Parameter")
def parameter(b: Builder, layer: Layer) -> Value:
    return b.const(layer.weights(layer.spec.parameter_param.shape.dim)[0])
