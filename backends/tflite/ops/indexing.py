"""Slicing, gathering, scattering and selecting."""

from __future__ import annotations

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.queries import is_natural
from irc.backends.refusals import not_largest_of_last_axis, rank_above, scalar_operand
from irc.backends.tflite.blocks import block_matrix
from irc.backends.tflite.model import EMITTERS, Subgraph, int32
from irc.backends.tflite.operators import Operand
from irc.backends.tflite.ops.kernels import MOVABLE, NUMBERS, QUANTIZED
from irc.ir import Array, DType, Node, TensorType, Value, dims, ops
from irc.transforms.compressed import CompressedMatrix
from irc.transforms.decompositions.indexing import scatters_rows

_INDEX = TensorType(DType.INT32, ())
_BOUND = 2**30
"""Past any size, yet far enough from the end of int32 for the runtime's arithmetic."""
_COMBINERS = {"add": ("SUM", "ADD"), "mul": ("PROD", "MUL"), "min": ("MIN", "MINIMUM"), "max": ("MAX", "MAXIMUM")}


def _bounds(g: Subgraph, bounds: Value, slots: list[int]) -> Operand:
    """One bound per axis. Those of axes that are not sliced are masked, so any will do."""
    if bounds.const is not None:
        return int32(bounds.const.clip(-_BOUND, _BOUND)[slots])
    for operator, limit in (("MINIMUM", _BOUND), ("MAXIMUM", -_BOUND)):
        bounds = g.op(operator, bounds, np.asarray(limit, bounds.dtype.numpy), out=bounds)
    return g.op("GATHER", g.sizes(bounds), int32(slots), out=TensorType(DType.INT32, [len(slots)]))


@EMITTERS.register(ops.Slice, dtypes=MOVABLE, unless=rank_above(5))
def slice_(g: Subgraph, node: Node[ops.Slice]) -> Value:
    (x, starts, stops), axes = node.operands, node.op.axes
    if not axes:
        return x
    slots = [axes.index(axis) if axis in axes else 0 for axis in range(x.rank)]
    steps = [node.op.steps[slot] if axis in axes else 1 for axis, slot in enumerate(slots)]
    whole = sum(1 << axis for axis in range(x.rank) if axis not in axes)
    strides = int32(np.clip(steps, -_BOUND, _BOUND))
    firsts, lasts = _bounds(g, starts, slots), _bounds(g, stops, slots)
    if isinstance(lasts, np.ndarray):
        lasts = int32(np.where((lasts == 0) & (strides > 0), -_BOUND, lasts))  # XNNPACK reads a stop of 0 as the end
    return g.op("STRIDED_SLICE", x, firsts, lasts, strides, begin_mask=whole, end_mask=whole)


def size_of(g: Subgraph, x: Value, axis: int) -> Value | Array:
    size = x.shape[axis]
    return int32(size) if isinstance(size, int) else g.op("GATHER", g.shape(x), int32(axis), out=_INDEX)


def _from_start(g: Subgraph, indices: Value, x: Value, axis: int) -> Value | Array:
    """Indices as int32 that are never negative, which the runtime would reject."""
    known, size = indices.const, x.shape[axis]
    if known is not None and isinstance(size, int):
        return int32(np.where(known < 0, known + size, known))
    if is_natural(indices):
        return g.cast(indices, DType.INT32) if known is None else int32(known)
    indices = g.cast(indices, DType.INT32)
    negative = g.op("LESS", indices, int32(0), out=TensorType(DType.BOOL, indices.shape))
    return g.op("SELECT_V2", negative, g.op("ADD", indices, size_of(g, x, axis), out=indices), indices, out=indices)


def _look_up_blocks(g: Subgraph, matrix: CompressedMatrix, positions: Value | Array, indices: Value) -> Value:
    """The operator takes only a vector of indices."""
    count, sizes, depth = dims.product(indices.shape), g.shape(indices), int32([matrix.depth])
    flat = g.op("RESHAPE", positions, int32([-1]), out=TensorType(DType.INT32, [count]))
    rows = g.op("EMBEDDING_LOOKUP", flat, g.block_weights(matrix), out=TensorType(DType.FLOAT32, [count, matrix.depth]))
    if not isinstance(sizes, Value):
        return g.op("RESHAPE", rows, np.concatenate([sizes, depth]))
    shape = g.op("CONCATENATION", sizes, depth, axis=0, out=TensorType(DType.INT32, [indices.rank + 1]))
    return g.op("RESHAPE", rows, shape)


@EMITTERS.register(ops.Gather, dtypes=MOVABLE)
def gather(g: Subgraph, node: Node[ops.Gather]) -> Value:
    (x, indices), op = node.operands, node.op
    positions = _from_start(g, indices, x, op.axis)
    if matrix := block_matrix(node):
        return _look_up_blocks(g, matrix, positions, indices)
    return g.op("GATHER", x, positions, axis=op.axis, batch_dims=op.batch_dims)


def _unfit_scatter(node: Node[ops.ScatterND]) -> str | None:
    """Segments are reduced in float32 or int32. Their minima and maxima lose infinities and NaNs."""
    reduction, dtype = node.op.reduction, node.result.dtype
    has_kernel = reduction == "none" or dtype == DType.INT32 or (dtype == DType.FLOAT32 and reduction in ("add", "mul"))
    return None if has_kernel and scatters_rows(node) else ""


@EMITTERS.register(ops.ScatterND, dtypes=MOVABLE, unless=_unfit_scatter)
def scatter_rows(g: Subgraph, node: Node[ops.ScatterND]) -> Value:
    """TFLite's own scatter only adds onto zeros. A segment reduction gathers the updates of each row instead."""
    x, indices, updates = node.operands
    listed = TensorType(DType.INT32, indices.shape[:1])
    rows, count = g.op("RESHAPE", _from_start(g, indices, x, 0), int32([-1]), out=listed), size_of(g, x, 0)
    if node.op.reduction != "none":
        segments, combine = _COMBINERS[node.op.reduction]
        return g.op(combine, x, g.op(f"UNSORTED_SEGMENT_{segments}", updates, rows, count))
    # With the updates stacked under `x`, each row is read from the last place that holds it.
    own = g.op("RANGE", int32(0), count, int32(1), out=TensorType(DType.INT32, x.shape[:1]))
    stacked = g.op("CONCATENATION", x, updates, axis=0, out=ops.Concat(0).infer(x, updates))
    places = g.op("RANGE", count, size_of(g, stacked, 0), int32(1), out=listed)
    latest = g.op("MAXIMUM", own, g.op("UNSORTED_SEGMENT_MAX", places, rows, count, out=own), out=own)
    return g.op("GATHER", stacked, latest)


@EMITTERS.register(ops.NonZero, dtypes=dtypes("bool float32 int32 int64"), unless=scalar_operand)
def nonzero(g: Subgraph, node: Node[ops.NonZero]) -> Value:
    return g.op("WHERE", *node.operands)


@EMITTERS.register(ops.TopK, dtypes=NUMBERS | QUANTIZED, unless=not_largest_of_last_axis)
def top_k(g: Subgraph, node: Node[ops.TopK]) -> list[Value]:
    (x, k), (like, _) = node.operands, node.results
    values, indices = g.op_all("TOPK_V2", x, g.sizes(k), out=[like.type, TensorType(DType.INT32, like.shape)])
    return [values, g.cast(indices, DType.INT64)]
