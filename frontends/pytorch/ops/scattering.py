"""Writing parts of a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, as_value
from irc.frontends.pytorch.ops.common import along, as_index, at_least_vector, checked
from irc.frontends.pytorch.ops.elementwise import scaled
from irc.frontends.pytorch.ops.indexing import (
    Indices,
    Subscript,
    checked_index,
    clamped_indices,
    is_mask,
    scatter_rows,
)
from irc.frontends.pytorch.ops.shape import broadcast_together
from irc.ir import DType, Value, ops
from irc.ir.compositions import aligned
from irc.ir.ops.indexing import Reduction
from irc.ir.sizes import as_size, sizes_of

_REDUCTIONS: dict[str | None, Reduction] = {
    None: "none", "add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul",
    "amax": "max", "amin": "min",
}  # fmt: skip


def _neutral(reduction: Reduction, dtype: DType) -> float:
    lowest, highest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return {"mul": 1, "max": lowest, "min": highest}.get(reduction, 0)


def _combined(
    b: FormulaBuilder, x: Value, new: Value, reduce: str | None, include_self: bool,
    write: Callable[[Value, Value, Reduction], Value],
) -> Value:  # fmt: skip
    """`write(target, updates, reduction)` scatters to the node's places."""
    reduction = _REDUCTIONS[reduce]
    if x.dtype == DType.BOOL and reduce:
        x, new = b.cast(x, DType.INT32), b.cast(new, DType.INT32)
    start = x if include_self else write(x, b.full_like(new, _neutral(reduction, x.dtype)), "none")
    result = write(start, new, reduction)
    if reduce != "mean":
        return result
    counts = b.max(write(b.full_like(x, int(include_self)), b.full_like(new, 1), "add"), 1)
    return b.div(result, counts) if x.dtype.is_float else b.floor_div(result, counts)


@LOWERINGS.register("scatter", "scatter_reduce")
def scatter(
    b: FormulaBuilder, x: Value, dim: int, index: Value, src: Scalar, /,
    reduce: str | None = None, include_self: bool = True,
) -> Value:  # fmt: skip
    if 0 in index.shape:
        return x
    (x, axis), index = along(b, x, dim), at_least_vector(b, checked_index(b, index))
    new = as_value(b, src, x.dtype)
    if new.rank and new.shape != index.shape:  # the source may be larger
        new = b.emit(ops.Slice(tuple(range(x.rank)), (1,) * x.rank), new, b.sizes([0] * x.rank), b.shape(index))

    def write(target: Value, updates: Value, reduction: Reduction) -> Value:
        return b.emit(ops.ScatterElements(axis, reduction), target, index, updates)

    return _combined(b, x, b.expand_as(new, index), reduce, include_self, write)


@LOWERINGS.register("scatter_add")
def scatter_add(b: FormulaBuilder, x: Value, dim: int, index: Value, src: Value) -> Value:
    return scatter(b, x, dim, index, src, "add")


@LOWERINGS.register("index_reduce", "index_copy")
def index_reduce(
    b: FormulaBuilder, x: Value, dim: int, index: Value, source: Value,
    reduce: str | None = None, include_self: bool = True,
) -> Value:  # fmt: skip
    (x, axis), rows = along(b, x, dim), at_least_vector(b, checked_index(b, index))

    def write(target: Value, updates: Value, reduction: Reduction) -> Value:
        return scatter_rows(b, target, axis, rows, updates, reduction)

    return _combined(b, x, at_least_vector(b, source), reduce, include_self, write)


@LOWERINGS.register("index_add")
def index_add(b: FormulaBuilder, x: Value, dim: int, index: Value, source: Value, alpha: Scalar = 1) -> Value:
    return index_reduce(b, x, dim, index, scaled(b, source, alpha), "add")


@LOWERINGS.register("index_fill")
def index_fill(b: FormulaBuilder, x: Value, dim: int, index: Value, value: Scalar) -> Value:
    x, axis = along(b, x, dim)
    return index_put(b, x, [*[None] * axis, at_least_vector(b, index)], as_value(b, value, x.dtype))


@LOWERINGS.register("index_put", "_unsafe_index_put", "_index_put_impl")
def index_put(
    b: FormulaBuilder, x: Value, indices: Indices, values: Value, accumulate: bool = False, unsafe: bool = False
) -> Value:
    values, given = b.cast(values, x.dtype), [index for index in indices if index]
    if len(given) == 1 and is_mask(given[0]) and set(values.shape) <= {1} and not accumulate:
        mask = aligned(b, b.cast(given[0], DType.BOOL), indices.index(given[0]), x.rank)
        return b.where(mask, b.reshape(values, []), x)
    subscript = Subscript.of(b, x, indices)
    front, coordinates = b.transpose(x, subscript.order.perm), subscript.coordinates(b)
    sizes = [*sizes_of(b, coordinates, 0, -1), *sizes_of(b, front, len(subscript.by_axis))]
    values = b.squeeze(values, range(values.rank - len(sizes)))
    values = b.transpose(b.unsqueeze(values, range(len(sizes) - values.rank)), subscript.placement.inverse)

    def write(target: Value, updates: Value, reduction: Reduction) -> Value:
        return b.emit(ops.ScatterND(reduction), target, coordinates, updates)

    written = _combined(b, front, b.expand(values, sizes), "add" if accumulate else None, True, write)
    return b.transpose(written, subscript.order.inverse)


@LOWERINGS.register("_unsafe_masked_index_put_accumulate")
def masked_accumulate(b: FormulaBuilder, x: Value, mask: Value, indices: Indices, values: Value) -> Value:
    if 0 in x.shape:
        return x
    return index_put(b, x, clamped_indices(b, x, indices), b.where(mask, values, 0), accumulate=True)


@LOWERINGS.register("put")
def put(b: FormulaBuilder, x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    return b.reshape_as(index_put(b, b.flatten(x), [b.flatten(index)], b.flatten(source), accumulate), x)


@LOWERINGS.register("masked_scatter")
def masked_scatter(b: FormulaBuilder, x: Value, mask: Value, source: Value) -> Value:
    """The nth true place takes the nth element. Places before the first read a zero that is put in front."""
    x, mask = broadcast_together(b, [x, mask])
    seen = b.emit(ops.CumSum(0), b.cast(b.flatten(mask), DType.INT64))
    return b.where(mask, b.reshape_as(b.gather(b.pad(b.flatten(source), [(1, 0)]), seen), x), x)


@LOWERINGS.register("bincount")
def bincount(b: FormulaBuilder, x: Value, node: SourceNode, weights: Value | None = None, minlength: Size = 0) -> Value:
    bins = checked_index(b, x)
    zeros = b.expand(node.cast(0), [b.max(b.add(b.amax(bins, [0]), 1), minlength)])
    return b.emit(ops.ScatterElements(0, "add"), zeros, bins, b.expand_as(node.cast(weights or 1), bins))


@LOWERINGS.register("histc")
def histc(b: FormulaBuilder, x: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    """Equal bounds stand for the range of the data, which is widened by 1 if it is a point."""
    x = b.flatten(x)
    low, high = b.const(min, x.dtype), b.const(max, x.dtype)
    if min == max:
        low, high = b.amin(x, [0]), b.amax(x, [0])
        margin = b.cast(b.equal(low, high), x.dtype)
        low, high = b.sub(low, margin), b.add(high, margin)
    inside = b.and_(b.greater_equal(x, low), b.less_equal(x, high))
    places = b.where(inside, b.div(b.mul(b.sub(x, low), bins), b.sub(high, low)), 0)
    chosen = b.min(as_index(b, places), bins - 1)
    return b.emit(ops.ScatterElements(0, "add"), b.expand(b.const(0, x.dtype), [bins]), chosen, b.cast(inside, x.dtype))


@LOWERINGS.register("one_hot")
def one_hot(b: FormulaBuilder, x: Value, num_classes: Size = -1) -> Value:
    count = b.add(b.amax(x, range(x.rank)), 1) if num_classes == -1 else as_size(b, num_classes)
    x = checked(b, x, b.and_(b.greater_equal(x, 0), b.less(x, count)), "a class is out of range")
    return b.equal(b.unsqueeze(x, [x.rank]), b.emit(ops.Range(), 0, count, 1))
