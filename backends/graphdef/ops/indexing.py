"""Slicing, gathering and scattering."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.backends.graphdef.graph import EMITTERS, Graph, Tensor
from irc.backends.graphdef.signatures import BOOL, NUMBERS, REALS
from irc.backends.queries import is_natural
from irc.backends.refusals import batch_axes, not_largest_of_last_axis, scalar_operand
from irc.ir import DType, Node, Value, dims, ops

_FAR = 2**62
"""Past the end of any axis, yet safe from overflow in TensorFlow's arithmetic."""


@EMITTERS.register(ops.Slice)
def slice_(g: Graph, node: Node[ops.Slice]) -> Tensor:
    (x, *bounds), axes = node.operands, node.op.axes
    if not axes:
        return g.tensor(x)
    # Each axis up to the last sliced one needs an entry. Those that are not sliced copy the first, and are masked.
    sources = [axes.index(axis) if axis in axes else 0 for axis in range(max(axes) + 1)]
    whole = sum(1 << axis for axis in range(len(sources)) if axis not in axes)
    steps = [node.op.steps[source] if axis in axes else 1 for axis, source in enumerate(sources)]

    def spread(vector: Value) -> Tensor:
        if vector.const is not None:
            return g.const(vector.const.astype(np.int64).clip(-_FAR, _FAR)[sources])
        wide = g.cast(vector, DType.INT64)
        return wide if sources == list(range(len(axes))) else g.add("GatherV2", wide, sources, 0)

    return g.add("StridedSlice", x, *map(spread, bounds), g.const(steps, DType.INT64), begin_mask=whole, end_mask=whole)


def _from_start(g: Graph, indices: Value, x: Value, axes: int | Sequence[int]) -> Tensor:
    """TensorFlow takes no negative index."""
    if is_natural(indices):
        return g.integers(indices)
    known = np.array(x.shape, object)[axes if isinstance(axes, int) else list(axes)]
    if all(isinstance(size, int) for size in np.ravel(known)):
        if indices.const is not None:
            return g.const(indices.const + np.asarray(known, np.int64) * (indices.const < 0), DType.INT64)
        sizes = g.const(known, DType.INT64)
    else:
        sizes = g.add("GatherV2", g.shape(x), axes, 0)
    wide = g.cast(indices, DType.INT64)
    return g.add("SelectV2", g.add("Less", wide, g.const(0, DType.INT64)), g.add("AddV2", wide, sizes), wide)


@EMITTERS.register(ops.Gather)
def gather(g: Graph, node: Node[ops.Gather]) -> Tensor:
    (x, indices), op = node.operands, node.op
    return g.add("GatherV2", x, _from_start(g, indices, x, op.axis), op.axis, batch_dims=op.batch_dims)


def _coordinates(g: Graph, indices: Value, x: Value) -> Tensor:
    depth = indices.shape[-1]
    assert isinstance(depth, int)
    return _from_start(g, indices, x, range(depth))


def _unusual_gather_nd(node: Node[ops.GatherND]) -> str | None:
    """The kernel fails on slices that are empty."""
    x, indices = node.operands
    sliced = node.result.shape[indices.rank - 1 :]
    is_full = len(sliced) == x.rank or all(dims.at_most(1, size) for size in sliced)
    return batch_axes(node) if is_full else ""


@EMITTERS.register(ops.GatherND, unless=_unusual_gather_nd)
def gather_nd(g: Graph, node: Node[ops.GatherND]) -> Tensor:
    x, indices = node.operands
    return g.add("GatherNd", x, _coordinates(g, indices, x))


def _unusual_reduction(node: Node[ops.ScatterND]) -> str | None:
    reduction = node.op.reduction
    is_known = reduction == "none" or (reduction != "mul" and node.result.dtype != DType.BOOL)
    return None if is_known else f"with the reduction {reduction}"


@EMITTERS.register(ops.ScatterND, dtypes=NUMBERS | BOOL, unless=_unusual_reduction)
def scatter_nd(g: Graph, node: Node[ops.ScatterND]) -> Tensor:
    x, indices, updates = node.operands
    rows = [_coordinates(g, indices, x), g.tensor(updates)]
    if indices.rank == 1:
        rows = [g.add("ExpandDims", tensor, 0) for tensor in rows]
    action = "Update" if node.op.reduction == "none" else node.op.reduction.title()
    return g.add(f"TensorScatter{action}", x, *rows)


@EMITTERS.register(ops.NonZero, unless=scalar_operand)
def nonzero(g: Graph, node: Node[ops.NonZero]) -> Tensor:
    return g.add("Where", g.cast(node.operands[0], DType.BOOL))


@EMITTERS.register(ops.TopK, dtypes=REALS, unless=not_largest_of_last_axis)
def top_k(g: Graph, node: Node[ops.TopK]) -> list[Tensor]:
    x, k = node.operands
    values, indices = g.add_all("TopKV2", x, g.cast(k, DType.INT32))
    return [values, g.cast(indices, DType.INT64)]


@EMITTERS.register(ops.Unique, unless=lambda node: None if node.operands[0].rank == 1 else "of slices")
def unique(g: Graph, node: Node[ops.Unique]) -> list[Tensor]:
    (x,) = node.operands
    values, inverse, counts = g.add_all("UniqueWithCounts", x, out_idx=DType.INT64)
    zero, one = g.const(0, DType.INT64), g.const(1, DType.INT64)
    size, distinct = (g.add("GatherV2", g.shape(vector), 0, 0) for vector in (x, values))
    first = g.add("UnsortedSegmentMin", g.add("Range", zero, size, one), inverse, distinct)
    if not node.op.sort:
        return [values, first, inverse, counts]
    keys = g.cast(values, DType.UINT8) if x.dtype == DType.BOOL else values
    count = g.cast(distinct, DType.INT32)
    descending = g.add_all("TopKV2", keys, count)[1]
    order = g.add("StridedSlice", descending, [0], [0], [-1], begin_mask=1, end_mask=1)
    ranks = g.add("UnsortedSegmentMin", g.add("Range", zero, distinct, one), order, distinct)
    pairs = [(values, order), (first, order), (ranks, inverse), (counts, order)]
    return [g.add("GatherV2", vector, positions, 0) for vector, positions in pairs]
