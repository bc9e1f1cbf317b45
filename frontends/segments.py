"""Reductions over the rows that share a segment id."""

from __future__ import annotations

import numpy as np

from irc.frontends.guards import checked_indices
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import filled
from irc.ir.sizes import as_indices, as_size, count_above, sizes_of

SEGMENT_REDUCTIONS = {
    "Sum": ops.ScatterND("add"),
    "Prod": ops.ScatterND("mul"),
    "Max": ops.ScatterND("max"),
    "Min": ops.ScatterND("min"),
}


def _neutral(kind: str, dtype: DType) -> float:
    if kind in ("Sum", "Prod"):
        return int(kind == "Prod")
    if dtype.is_integer:
        return np.iinfo(dtype.numpy).min if kind == "Max" else np.iinfo(dtype.numpy).max
    return -np.inf if kind == "Max" else np.inf


def _combine(b: Builder, kind: str, x: Value, ids: Value, count: Value) -> Value:
    checks.common_dtype(x, kinds=checks.NUMBER)
    start = filled(b, [count, *sizes_of(b, x, ids.rank)], _neutral(kind, x.dtype), x.dtype)
    return b.emit(SEGMENT_REDUCTIONS[kind], start, b.unsqueeze(as_indices(b, ids), [ids.rank]), x)


def reduce_unsorted_segments(b: Builder, kind: str, x: Value, ids: Value, count: Value) -> Value:
    """Rows with a negative id are dropped, by way of one more segment before the first."""
    ids, count = b.add(b.emit(ops.Max(), b.cast(ids, DType.INT64), -1), 1), as_size(b, count)
    totals = b.slice(_combine(b, kind, x, ids, b.add(count, 1)), 0, 1)
    if kind in ("Max", "Min") and x.dtype.is_float:
        # These start from the last finite number, not from infinity.
        largest = float(np.finfo(x.dtype.numpy).max)
        return b.emit(ops.Clip(-largest, np.inf) if kind == "Max" else ops.Clip(-np.inf, largest), totals)
    return totals


def reduce_sorted_segments(b: Builder, kind: str, x: Value, ids: Value, count: Value | None) -> Value:
    """An empty segment gives 0, or 1 for a product."""
    checks.check_rank(ids, 1, "the segment ids")
    ids = checked_indices(b, ids)
    count = count or count_above(b, ids)
    totals = _combine(b, kind if kind in SEGMENT_REDUCTIONS else "Sum", x, ids, count)
    if kind in ("Sum", "Prod"):
        return totals
    members = _combine(b, "Sum", filled(b, b.shape(ids), 1, DType.INT64), ids, count)
    members = b.unsqueeze(members, range(1, x.rank))
    if kind in ("Max", "Min"):
        return b.where(b.emit(ops.Equal(), members, 0), 0, totals)
    divisor = b.cast(b.emit(ops.Max(), members, 1), x.dtype)
    divisor = b.emit(ops.Sqrt(), divisor) if kind == "SqrtN" else divisor
    return b.emit(ops.TruncDiv() if x.dtype.is_integer else ops.Div(), totals, divisor)
