"""Layers that sum or rank the elements along axes."""

from __future__ import annotations

import numpy as np

from irc.frontends.caffe.layers.common import label, require_batch
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import normalise_axis
from irc.ir import Builder, DType, Value, ops
from irc.ir.checks import require
from irc.ir.compositions import affine, flipped, merge_axes


@LOWERINGS.register("Reduction")
def reduction(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.reduction_param
    operation, axes = label(p, "operation"), tuple(range(normalise_axis(p.axis, x.rank), x.rank))
    if operation == "ASUM":
        x = b.emit(ops.Abs(), x)
    elif operation == "SUMSQ":
        x = b.mul(x, x)
    return affine(b, b.emit(ops.ReduceMean(axes) if operation == "MEAN" else ops.ReduceSum(axes), x), p.coeff)


@LOWERINGS.register("ArgMax")
def argmax(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.argmax_param
    require(p.top_k >= 1, "top_k must be positive")
    if p.HasField("axis"):
        indices, values = _largest(b, x, normalise_axis(p.axis, x.rank), p.top_k)
        return values if p.out_max_val else indices
    require_batch(x)
    indices, values = _largest(b, b.unsqueeze(merge_axes(b, x, 1), [1]), 2, p.top_k)
    return b.unsqueeze(b.concat([indices, values], 1) if p.out_max_val else indices, range(3, x.rank))


def _largest(b: Builder, x: Value, axis: int, count: int) -> tuple[Value, Value]:
    """The indices, as floats, and the values. Of equal elements Caffe puts the later first."""
    if count == 1:
        indices = b.emit(ops.ArgMax(axis, keepdims=True, last=True), x)
        values = b.emit(ops.ReduceMax((axis,), keepdims=True), x)
    else:
        values, from_end = b.emit_all(ops.TopK(axis), flipped(b, x, axis), np.int64(count))
        indices = b.sub(b.sub(b.size(x, axis), from_end), 1)
    return b.cast(indices, DType.FLOAT32), values
