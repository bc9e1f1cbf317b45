"""Tensors that several frameworks make from indices: one-hot rows, and the dense form of a sparse tensor."""

from __future__ import annotations

from irc.frontends.guards import checked_indices
from irc.frontends.lowering import normalise_axis
from irc.ir import Builder, DType, Value, ops
from irc.ir.sizes import positions


def mark_classes(b: Builder, indices: Value, depth: Value, on: Value, off: Value, axis: int) -> Value:
    """One-hot encoding. An index out of range, negative ones included, turns nothing on."""
    rank = indices.rank + 1
    axis = normalise_axis(axis, rank)
    classes = positions(b, depth, 0, rank - axis)
    return b.where(b.emit(ops.Equal(), b.unsqueeze(b.cast(indices, DType.INT64), [axis]), classes), on, off)


def densify(b: Builder, indices: Value, sizes: Value, values: Value, default: Value) -> Value:
    """A tensor of `sizes` that holds `values` at `indices`, and `default` elsewhere."""
    rows = b.unsqueeze(checked_indices(b, indices), range(indices.rank, 2))
    return b.emit(ops.ScatterND(), b.expand(default, sizes), rows, b.expand(values, [b.size(rows, 0)]))
