"""Gathering, scattering and searching."""

from __future__ import annotations

import numpy as np

from irc.frontends.encodings import densify, mark_classes
from irc.frontends.guards import checked_indices
from irc.frontends.lowering import normalise_axis, static_array
from irc.frontends.tables import look_up
from irc.frontends.tflite.lowering import SourceNode, lowering, on_quantized
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import aligned, clamp, filled, find_buckets, fit_axis
from irc.ir.sizes import as_size, elements, positions, size_of, sizes_of

_COMBINERS = {"Sum": 0, "Mean": 1, "SqrtN": 2}


@on_quantized("GATHER")
def gather(b: Builder, node: SourceNode, x: Value, indices: Value) -> Value:
    batch_dims = node["batch_dims"] + (indices.rank if node["batch_dims"] < 0 else 0)
    return b.emit(ops.Gather(normalise_axis(node["axis"], x.rank), batch_dims), x, checked_indices(b, indices))


@on_quantized("GATHER_ND")
def gather_nd(b: Builder, node: SourceNode, x: Value, indices: Value) -> Value:
    return b.emit(ops.GatherND(), x, checked_indices(b, indices))


@lowering("EMBEDDING_LOOKUP")
def embedding_lookup(b: Builder, node: SourceNode, indices: Value, table: Value) -> Value:
    return b.emit(ops.Gather(), table, checked_indices(b, indices))


@lowering("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    b: Builder, node: SourceNode, ids: Value, places: Value, sizes: Value, weights: Value, table: Value
) -> Value:
    """Sums the weighted rows of the `ids` whose `places` agree in all but the last coordinate."""
    checks.check_rank(weights, 1, "the weights")
    checks.check_rank(places, 2, "the indices")
    outer = elements(b, sizes, "the dense shape")[:-1]
    zeros, cells = filled(b, outer, 0, weights.dtype), checked_indices(b, b.slice(places, 1, 0, -1))
    rows = b.mul(embedding_lookup(b, node, ids, table), aligned(b, weights, 0, table.rank))
    totals = b.emit(ops.ScatterND("add"), filled(b, [*outer, *sizes_of(b, table, 1)], 0, table.dtype), cells, rows)
    if (combiner := node.choice("combiner", _COMBINERS)) == "Sum":
        return totals
    norms = b.emit(ops.ScatterND("add"), zeros, cells, weights if combiner == "Mean" else b.mul(weights, weights))
    norms = norms if combiner == "Mean" else b.emit(ops.Sqrt(), norms)
    is_filled = b.emit(ops.ScatterND("add"), zeros, cells, filled(b, b.shape(weights), 1, weights.dtype))
    return b.div(totals, aligned(b, b.where(b.emit(ops.Greater(), is_filled, 0), norms, 1), 0, totals.rank))


@on_quantized("HASHTABLE_LOOKUP")
def hashtable_lookup(b: Builder, node: SourceNode, queries: Value, keys: Value, values: Value) -> list[Value]:
    """The row of each query, or zeros, and whether it was found."""
    checks.check_indices(queries, keys)
    checks.require(keys.rank == 1 and keys.shape == values.shape[:1], "needs one row for each key")
    known = static_array(keys, "the keys")
    rows = look_up(b, known, static_array(values, "the values"), queries, b.const(0, values.dtype))
    return [rows, look_up(b, known, np.ones(len(known), np.uint8), queries, b.const(0, DType.UINT8))]


@on_quantized("SCATTER_ND")
def scatter_nd(b: Builder, node: SourceNode, indices: Value, updates: Value, sizes: Value) -> Value:
    op = ops.ScatterND("max" if updates.dtype == DType.BOOL else "add")
    return b.emit(op, filled(b, sizes, 0, updates.dtype), checked_indices(b, indices), updates)


@on_quantized("SPARSE_TO_DENSE")
def sparse_to_dense(b: Builder, node: SourceNode, indices: Value, sizes: Value, values: Value, default: Value) -> Value:
    return densify(b, indices, sizes, values, b.reshape(default, []))


@on_quantized("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Builder, node: SourceNode, x: Value, update: Value, starts: Value) -> Value:
    """`x` with `update` written at `starts`, which are first moved so that it fits."""
    checks.check_rank(update, x.rank, "the update")
    margins = []
    inner = x
    for axis, wanted in enumerate(elements(b, starts, "the start indices", x.rank)):
        if x.shape[axis] != update.shape[axis]:
            length = size_of(b, update, axis)
            start = clamp(b, as_size(b, wanted), 0, b.sub(size_of(b, x, axis), length))
            stop = b.add(start, length)
            margins.append((axis, b.slice(inner, axis, 0, start), b.slice(inner, axis, stop)))
            inner = b.slice(inner, axis, start, stop)
    for axis, before, after in reversed(margins):
        update = b.concat([before, update, after], axis)
    return b.reshape(update, sizes_of(b, x))


@on_quantized("ONE_HOT")
def one_hot(b: Builder, node: SourceNode, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return mark_classes(b, indices, depth, b.reshape(on, []), b.reshape(off, []), node["axis"])


@on_quantized("WHERE")
def where(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.NonZero(), x)


@on_quantized("UNIQUE")
def unique(b: Builder, node: SourceNode, x: Value) -> list[Value]:
    values, _, inverse, _ = b.emit_all(ops.Unique(0, sort=False), x)
    return [values, b.cast(inverse, node.output_dtype(1))]


@lowering("BUCKETIZE")
def bucketize(b: Builder, node: SourceNode, x: Value) -> Value:
    return find_buckets(b, x, node["boundaries"])


@on_quantized("MATRIX_SET_DIAG")
def matrix_set_diag(b: Builder, node: SourceNode, x: Value, diagonal: Value) -> Value:
    checks.require(x.rank >= 2, f"needs matrices, got {x.type}")
    checks.check_rank(diagonal, x.rank - 1, "the diagonal")
    rows, columns = size_of(b, x, x.rank - 2), size_of(b, x, x.rank - 1)
    is_diagonal = b.emit(ops.Equal(), positions(b, rows, 0, 2), positions(b, columns))
    return b.where(is_diagonal, b.unsqueeze(fit_axis(b, diagonal, x.rank - 2, columns), [x.rank - 2]), x)


@on_quantized("MATRIX_DIAG")
def matrix_diag(b: Builder, node: SourceNode, diagonal: Value) -> Value:
    zeros = filled(b, [*sizes_of(b, diagonal), *sizes_of(b, diagonal, -1)], 0, diagonal.dtype)
    return matrix_set_diag(b, node, zeros, diagonal)
