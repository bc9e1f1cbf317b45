"""Pooling, morphology and patch extraction."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from irc.frontends.lowering import Unsupported, static_ints
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops import windows
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.sizes import element_count, positions, size_of, sizes_of

INPUT_RANKS.update({op: {0: 4} for op in ("AvgPool", "MaxPool", "MaxPoolV2", "MaxPoolWithArgmax")})
INPUT_RANKS.update({op: {0: 5} for op in ("AvgPool3D", "MaxPool3D", "ExtractVolumePatches")})
INPUT_RANKS.update(Dilation2D={0: 4}, ExtractImagePatches={0: 4})


def _pool(b: Builder, node: SourceNode, x: Value, sizes: Sequence[int], steps: Sequence[int]) -> Value:
    if x.rank == 4 and len(sizes) == 4 and sizes[3] > 1 and node.text("data_format", "NHWC") == "NHWC":
        # A window over the channels, as in maxout, makes them a third spatial axis.
        return b.squeeze(_pool(b, node, b.unsqueeze(x, [4]), [*sizes, 1], [*steps, 1]), [4])
    window = windows.spatial_entries(node, "ksize", sizes, x.rank)
    strides = windows.spatial_entries(node, "strides", steps, x.rank)
    pads = windows.padding(node, x, window, strides, (1,) * len(window))
    kind = ops.AvgPool if node.op.startswith("Avg") else ops.MaxPool
    return b.emit(kind(layout=windows.data_format(node).layout, window=window, strides=strides, pads=pads), x)


@lowering("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D")
def pool(b: Builder, node: SourceNode, x: Value) -> Value:
    return _pool(b, node, x, node.integers("ksize"), node.integers("strides"))


@lowering("MaxPoolV2")
def max_pool_v2(b: Builder, node: SourceNode, x: Value, sizes: Value, strides: Value) -> Value:
    return _pool(b, node, x, static_ints(sizes, "ksize"), static_ints(strides, "strides"))


def _lowest(dtype: DType) -> float:
    return np.iinfo(dtype.numpy).min if dtype.is_integer else -math.inf


@lowering("MaxPoolWithArgmax")
def max_pool_with_argmax(b: Builder, node: SourceNode, x: Value) -> list[Value]:
    """The maxima, and where each first occurs in the flattened image or batch."""
    checks.check_rank(x, 4, "the input")
    window, strides = (windows.spatial_attribute(node, name, 4) for name in ("ksize", "strides"))
    maxima = pool(b, node, x)
    numbered = x if node.flag("include_batch_in_index", False) else b.slice(x, 0, 0, 1)
    places = b.reshape(positions(b, element_count(b, numbered)), b.shape(numbered))
    values = windows.patches(b, node, x, window, strides, (1, 1), _lowest(x.dtype))
    wins = b.emit(ops.Equal(), values, b.unsqueeze(maxima, [3, 4]))
    winners = b.where(wins, windows.patches(b, node, places, window, strides, (1, 1), ops.END), ops.END)
    return [maxima, b.cast(b.emit(ops.ReduceMin((3, 4)), winners), node.dtype("Targmax", DType.INT64))]


@lowering("Dilation2D")
def dilation(b: Builder, node: SourceNode, x: Value, filters: Value) -> Value:
    checks.check_rank(x, 4, "the input")
    checks.check_rank(filters, 3, "the filter")
    if filters.static_shape is None or not x.dtype.is_float:
        raise Unsupported("only floats, with a filter of static shape")
    strides, rates = (windows.spatial_attribute(node, name, 4) for name in ("strides", "rates"))
    values = windows.patches(b, node, x, filters.static_shape[:2], strides, rates, -math.inf)
    return b.emit(ops.ReduceMax((3, 4)), b.add(values, filters))


@lowering("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(b: Builder, node: SourceNode, x: Value) -> Value:
    window, strides = (windows.spatial_attribute(node, name, x.rank) for name in ("ksizes", "strides"))
    rates = windows.spatial_entries(node, "rates", node.integers("rates", (1,) * x.rank), x.rank)
    values = windows.patches(b, node, x, window, strides, rates)
    return b.reshape(values, [*sizes_of(b, values, 0, x.rank - 1), b.mul(size_of(b, x, -1), math.prod(window))])
