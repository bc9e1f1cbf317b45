"""Looking integers up in a table, and counting them into bins, in ops that every target has."""

from __future__ import annotations

import numpy as np

from irc.ir import Array, Builder, DType, Value, checks, ops
from irc.ir.compositions import clamp, filled
from irc.ir.sizes import as_size, size_of, sizes_of

# Keys this close together are found by one gather, through an index of at most this many int32 slots per key.
_SLOTS_PER_KEY = 8


def look_up(b: Builder, keys: Array, values: Array, queries: Value, default: Value) -> Value:
    """For each of the integer `queries`, `values[i]` where `keys[i]` equals it, or else `default`.

    The keys are distinct, in any order. Values may be tensors, whose axes then follow those of the queries.
    """
    checks.common_dtype(queries, kinds=checks.INTEGER)
    if not len(keys):
        return b.expand(default, [*sizes_of(b, queries), *values.shape[1:]])
    order = np.argsort(keys)
    sorted_keys = b.const(keys[order], queries.dtype)
    places = _search(b, sorted_keys, keys[order], queries)
    is_found = b.emit(ops.Equal(), b.emit(ops.Gather(), sorted_keys, places), queries)
    found = b.emit(ops.Gather(), b.const(values[order], default.dtype), places)
    return b.where(b.unsqueeze(is_found, range(queries.rank, found.rank)), found, default)


def _search(b: Builder, keys: Value, array: Array, queries: Value) -> Value:
    """The place of each query among the sorted keys, whose elements are `array`, or any place if it is absent."""
    count, lowest, highest = len(array), int(array[0]), int(array[-1])
    if highest - lowest < _SLOTS_PER_KEY * count:
        slots = np.zeros(highest - lowest + 1, np.int32)
        slots[array.astype(np.int64) - lowest] = np.arange(count)
        offsets = b.sub(b.cast(clamp(b, queries, lowest, highest), DType.INT64), lowest)
        return b.emit(ops.Gather(), b.const(slots), offsets)
    # A binary search, unrolled, in which all queries take their steps together.
    places = b.const(0, DType.INT32)
    while half := count // 2:
        middles = b.add(places, half)
        places = b.where(b.emit(ops.Less(), queries, b.emit(ops.Gather(), keys, middles)), places, middles)
        count -= half
    return places


def count_in_bins(
    b: Builder, rows: Value, bins: Value, weights: Value, shape: tuple[int | Value, int | Value]
) -> Value:
    """A matrix of `shape` that holds the sum of the `weights` that fall on each (row, bin).

    `rows` and `weights` broadcast to the shape of `bins`. A bin out of range, on either side, counts nowhere.
    """
    height, width = (as_size(b, size) for size in shape)
    bins, spare = b.cast(bins, DType.INT64), b.mul(height, width)
    is_inside = b.emit(ops.And(), b.emit(ops.GreaterEqual(), bins, 0), b.emit(ops.Less(), bins, width))
    cells = b.where(is_inside, b.add(b.mul(b.cast(rows, DType.INT64), width), bins), spare)
    count = size_of(b, bins, *range(bins.rank))
    addends = b.reshape(b.expand(weights, b.shape(bins)), [count])
    zeros = filled(b, [b.add(spare, 1)], 0, weights.dtype)
    totals = b.emit(ops.ScatterND("add"), zeros, b.reshape(cells, [count, 1]), addends)
    return b.reshape(b.slice(totals, 0, 0, -1), [height, width])
