"""Bin counts and histograms."""

from __future__ import annotations

from irc.frontends.guards import natural
from irc.frontends.tables import count_in_bins
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import fit_axis
from irc.ir.sizes import as_size, elements, positions, size_of


def _count(
    b: Builder, node: SourceNode, x: Value, size: Value, weights: Value, rows: Value, height: int | Value
) -> Value:
    """A matrix of counts. No weights at all stand for ones."""
    is_binary, dtype = node.flag("binary_output", False), weights.dtype
    if is_binary or 0 in weights.shape:
        weights = b.const(1, DType.INT32)  # which every target can scatter
    elif weights.shape != x.shape:
        flat = b.reshape(weights, [size_of(b, weights, *range(weights.rank))])
        weights = b.reshape(fit_axis(b, flat, 0, size_of(b, x, *range(x.rank)), 1), b.shape(x))
    counts = count_in_bins(b, rows, natural(b, x, "a value"), weights, (height, size))
    return b.cast(b.emit(ops.Min(), counts, 1) if is_binary else counts, dtype)


def _count_all(b: Builder, node: SourceNode, x: Value, size: Value, weights: Value) -> Value:
    return b.squeeze(_count(b, node, x, size, weights, b.const(0), 1), [0])


@lowering("Bincount", "DenseBincount")
def bincount(b: Builder, node: SourceNode, x: Value, size: Value, weights: Value) -> Value:
    if node.op == "Bincount" or x.rank < 2:
        return _count_all(b, node, x, size, weights)
    checks.check_rank(x, 2, "the input")
    height = b.size(x, 0)
    return _count(b, node, x, size, weights, positions(b, height, 0, 2), height)


@lowering("SparseBincount")
def sparse_bincount(
    b: Builder, node: SourceNode, indices: Value, x: Value, shape: Value, size: Value, weights: Value
) -> Value:
    height, *others = elements(b, shape, "the dense shape")
    if not others:
        return _count_all(b, node, x, size, weights)
    return _count(b, node, x, size, weights, b.emit(ops.Gather(1), indices, b.const(0)), height)


@lowering("RaggedBincount")
def ragged_bincount(b: Builder, node: SourceNode, splits: Value, x: Value, size: Value, weights: Value) -> Value:
    """An element's row is the number of rows that end at or before it."""
    checks.check_rank(x, 1, "the values")
    ends = b.slice(splits, 0, 1)
    endings = count_in_bins(b, b.const(0), ends, b.const(1, DType.INT32), (1, b.size(x, 0)))
    rows = b.emit(ops.CumSum(0), b.squeeze(endings, [0]))
    return _count(b, node, x, size, weights, rows, b.size(ends, 0))


@lowering("HistogramFixedWidth")
def histogram(b: Builder, node: SourceNode, x: Value, limits: Value, count: Value) -> Value:
    """Values beyond the limits count in the first or the last bin. Its roundings are TensorFlow's, step for step."""
    count = as_size(b, count)
    x, limits = b.cast(x, DType.FLOAT64), b.cast(limits, DType.FLOAT64)
    low, high = (b.emit(ops.Gather(), limits, b.const(index)) for index in (0, 1))
    wide_count = b.cast(count, DType.FLOAT64)
    step = b.sub(b.div(high, wide_count), b.div(low, wide_count))
    offsets = b.sub(b.emit(ops.Max(), x, low), low)
    bins = b.cast(b.emit(ops.Min(), b.div(offsets, step), b.sub(wide_count, 1)), DType.INT64)
    one = b.const(1, node.dtype("dtype", DType.INT32))
    return b.squeeze(count_in_bins(b, b.const(0), bins, one, (1, count)), [0])
