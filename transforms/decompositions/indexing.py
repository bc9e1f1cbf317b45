"""Gathers, scatters and slices in their plainest forms: rows of a tensor, picked by position."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.ir.compositions import merge_axes
from irc.ir.sizes import from_start, positions, size_of
from irc.transforms.decompositions.registry import decomposition


def _row_numbers(b: Builder, x: Value, coordinates: Sequence[Value]) -> Value:
    """Where coordinates on the leading axes of `x` lie once those axes are one."""
    number = coordinates[0]
    for axis, coordinate in enumerate(coordinates[1:], 1):
        number = b.add(b.mul(number, size_of(b, x, axis)), coordinate)
    return number


def _element_numbers(b: Builder, x: Value, indices: Value, axis: int) -> Value:
    given = from_start(b, indices, size_of(b, x, axis))
    return _row_numbers(
        b, x, [given if a == axis else positions(b, b.size(indices, a), a, x.rank) for a in range(x.rank)]
    )


def _addressed_rows(b: Builder, x: Value, indices: Value, batch_dims: int = 0) -> tuple[Value, Value] | None:
    """`x` as rows, and the row that each vector of coordinates names."""
    last, depth = indices.rank - 1, indices.shape[-1]
    if not isinstance(depth, int) or not depth:
        return None
    coordinates = [positions(b, b.size(indices, axis), axis, last) for axis in range(batch_dims)]
    for slot in range(depth):
        column = b.emit(ops.Gather(last), indices, np.int64(slot))
        coordinates.append(from_start(b, column, size_of(b, x, batch_dims + slot)))
    return merge_axes(b, x, 0, len(coordinates)), _row_numbers(b, x, coordinates)


@decomposition(ops.GatherElements)
def gather_elements(node: Node[ops.GatherElements], b: Builder) -> Value:
    """gather_elements(x, i) = gather(flatten(x), the flat position of each element)"""
    x, indices = node.operands
    return b.emit(ops.Gather(), merge_axes(b, x, 0, x.rank), _element_numbers(b, x, indices, node.op.axis))


@decomposition(ops.GatherND)
def gather_nd(node: Node[ops.GatherND], b: Builder) -> Value | None:
    """gather_nd(x, i) = gather(x with the addressed axes as one, the row of each i)"""
    x, indices = node.operands
    addressed = _addressed_rows(b, x, indices, node.op.batch_dims)
    return addressed and b.emit(ops.Gather(), *addressed)


@decomposition(ops.Gather)
def batched_gather(node: Node[ops.Gather], b: Builder) -> Value | None:
    """gather(x, i, batch_dims=n) = gather(x with the axes up to `axis` as one, the row of each i)"""
    op, (x, indices) = node.op, node.operands
    if not op.batch_dims:
        return None
    given = b.unsqueeze(from_start(b, indices, size_of(b, x, op.axis)), range(op.batch_dims, op.axis))
    coordinates = [*(positions(b, b.size(x, axis), axis, given.rank) for axis in range(op.axis)), given]
    return b.emit(ops.Gather(), merge_axes(b, x, 0, op.axis + 1), _row_numbers(b, x, coordinates))


def scatters_rows(node: Node[ops.ScatterND]) -> bool:
    """Whether the indices are a list of positions on the first axis."""
    return node.operands[1].shape[1:] == (1,)


def _scatter_rows(b: Builder, node: Node[ops.ScatterND | ops.ScatterElements], rows: Value, numbers: Value) -> Value:
    x, _, updates = node.operands
    listed = b.unsqueeze(merge_axes(b, numbers, 0, numbers.rank), [1])
    result = b.emit(ops.ScatterND(node.op.reduction), rows, listed, merge_axes(b, updates, 0, numbers.rank))
    return result if rows is x else b.reshape(result, b.shape(x))


@decomposition(ops.ScatterElements)
def scatter_elements(node: Node[ops.ScatterElements], b: Builder) -> Value:
    """scatter_elements(x, i, u) = reshape(scatter_nd(flatten(x), flat positions, flatten(u)))"""
    x, indices, _ = node.operands
    return _scatter_rows(b, node, merge_axes(b, x, 0, x.rank), _element_numbers(b, x, indices, node.op.axis))


@decomposition(ops.ScatterND)
def scatter_nd(node: Node[ops.ScatterND], b: Builder) -> Value | None:
    """scatter_nd(x, i, u) = reshape(scatter_nd(x with the addressed axes as one, the row of each i, u))"""
    x, indices, _ = node.operands
    addressed = None if scatters_rows(node) else _addressed_rows(b, x, indices)
    return addressed and _scatter_rows(b, node, *addressed)


@decomposition(ops.TopK)
def top_k(node: Node[ops.TopK], b: Builder) -> list[Value] | None:
    """top_k(x, axis) = transpose(top_k(transpose(x))), and the smallest of x are the largest of -x."""
    op, (x, k) = node.op, node.operands
    if op.axis != x.rank - 1:
        swap = [{op.axis: x.rank - 1, x.rank - 1: op.axis}.get(axis, axis) for axis in range(x.rank)]
        results = b.emit_all(op.replace(axis=x.rank - 1), b.transpose(x, swap), k)
        return [b.transpose(result, swap) for result in results]
    if op.largest:
        return None
    # Integers are mirrored about -1/2, or the middle of an unsigned range, which cannot overflow.
    mirror = b.const(-0.0 if x.dtype.is_float else np.invert(np.zeros((), x.dtype.numpy)), x.dtype)
    values, indices = b.emit_all(ops.TopK(op.axis), b.sub(mirror, x), k)
    return [b.sub(mirror, values), indices]


def _clamped_bound(b: Builder, bounds: Value, slot: int, size: Value, step: int) -> Value:
    low, high = (b.const(0, DType.INT64), size) if step > 0 else (b.const(-1, DType.INT64), b.sub(size, 1))
    known = None if bounds.contents is None else bounds.contents[slot]
    if isinstance(known, int) and abs(known) >= np.iinfo(np.int32).max:
        return high if known > 0 else low
    bound = from_start(b, b.emit(ops.Gather(), bounds, np.int64(slot)), size)
    return b.emit(ops.Min(), b.emit(ops.Max(), bound, low), high)


def slice_by_gather(node: Node[ops.Slice], b: Builder) -> Value:
    """slice(x, start, stop, step) = gather(x, range(start, stop, step)), for targets whose own slice falls short"""
    x, *bounds = node.operands
    for slot, (axis, step) in enumerate(zip(node.op.axes, node.op.steps, strict=True)):
        start, stop = (_clamped_bound(b, bound, slot, size_of(b, x, axis), step) for bound in bounds)
        stop = b.emit(ops.Max() if step > 0 else ops.Min(), start, stop)
        x = b.emit(ops.Gather(axis), x, b.emit(ops.Range(), start, stop, step))
    return x


@decomposition(ops.Range)
def float_range(node: Node[ops.Range], b: Builder) -> Value | None:
    """range(a, b, s) = a + range(ceil((b - a) / s)) * s, for floats"""
    start, stop, step = node.operands
    if not start.dtype.is_float:
        return None
    count = b.cast(b.emit(ops.Ceil(), b.div(b.sub(stop, start), step)), DType.INT32)
    wide = DType.FLOAT32 if start.dtype == DType.FLOAT16 else start.dtype  # float16 cannot count past 2048
    offsets = b.mul(b.cast(b.emit(ops.Range(), 0, count, 1), wide), b.cast(step, wide))
    return b.cast(b.add(offsets, b.cast(start, wide)), start.dtype)
