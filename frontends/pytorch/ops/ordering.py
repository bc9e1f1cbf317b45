"""Sorting, order statistics and sets. Of equal elements, the earlier sorts first."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode
from irc.frontends.pytorch.ops.common import along, as_index, count_true, with_last_axis
from irc.frontends.pytorch.ops.elementwise import lerp
from irc.ir import DType, Value, ops
from irc.ir.compositions import merge_axes, move_axis
from irc.ir.sizes import as_size, sizes_of


@LOWERINGS.register("topk")
def topk(b: FormulaBuilder, x: Value, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Value]:
    if not x.rank:
        return [x, as_size(b, 0)]
    x, axis = along(b, b.cast(x, DType.INT32) if x.dtype == DType.BOOL else x, dim)
    return b.emit_all(ops.TopK(axis, largest), x, as_size(b, k))


@LOWERINGS.register("sort")
def sort(b: FormulaBuilder, x: Value, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Value]:
    return topk(b, x, b.size(x, dim) if x.rank else 1, dim, descending)


@LOWERINGS.register("argsort")
def argsort(b: FormulaBuilder, x: Value, dim: int = -1, descending: bool = False, stable: bool = False) -> Value:
    return sort(b, x, dim, descending)[1]


@LOWERINGS.register("msort")
def msort(b: FormulaBuilder, x: Value) -> Value:
    return sort(b, x, 0)[0]


def _ranked(b: FormulaBuilder, x: Value, axis: int, ranks: Value, keepdim: bool) -> list[Value]:
    """The elements at these places of the sorted rows, and where they were."""
    sizes = [1 if other == axis else size for other, size in enumerate(sizes_of(b, x))]
    picked = [b.take_along(part, b.expand(ranks, sizes), axis) for part in sort(b, x, axis)]
    return picked if keepdim else [b.squeeze(part, [axis]) for part in picked]


def _count_numbers(b: FormulaBuilder, x: Value, axis: int) -> Value:
    return count_true(b, b.equal(x, x), [axis], keepdims=True)


@LOWERINGS.register("kthvalue")
def kthvalue(b: FormulaBuilder, x: Value, k: Size, dim: int = -1, keepdim: bool = False) -> list[Value]:
    return _ranked(b, *along(b, x, dim), b.sub(k, 1), keepdim)


@LOWERINGS.register("median", "nanmedian")
def median(b: FormulaBuilder, x: Value, node: SourceNode, dim: int | None = None, keepdim: bool = False) -> list[Value]:
    """The lower of two middles. For `median`, a row's first NaN wins, which sorts right after its numbers."""
    x, axis = along(b, x, dim)
    if x.shape[axis] == 0:
        return [node.cast(math.nan)]
    numbers = _count_numbers(b, x, axis)
    middle = b.floor_div(b.max(b.sub(numbers, 1), 0), 2)
    if node.op == "median":
        middle = b.where(b.less(numbers, b.size(x, axis)), numbers, middle)
    return _ranked(b, x, axis, middle, keepdim)


@LOWERINGS.register("mode")
def mode(b: FormulaBuilder, x: Value, dim: int = -1, keepdim: bool = False) -> list[Value]:
    """The smallest of the commonest values, at its last place."""
    x, axis = along(b, x, dim)
    ordered = sort(b, x, axis)[0]
    same = b.equal(b.unsqueeze(ordered, [axis]), b.unsqueeze(ordered, [axis + 1]))
    counts = count_true(b, same, [axis])
    first = b.emit(ops.ArgMax(axis, keepdims=True), counts)
    return _ranked(b, x, axis, b.add(first, b.max(b.sub(b.amax(counts, [axis], True), 1), 0)), keepdim)


@LOWERINGS.register("quantile", "nanquantile")
def quantile(
    b: FormulaBuilder, x: Value, q: Scalar, node: SourceNode,
    dim: int | None = None, keepdim: bool = False, interpolation: str = "linear",
) -> Value:  # fmt: skip
    rows, axis = along(b, x, dim)
    rows, shares = sort(b, move_axis(b, rows, axis, rows.rank - 1))[0], node.cast(q)
    last = rows.rank - 1
    numbers, size = _count_numbers(b, rows, last), b.size(rows, last)
    ranks = b.mul(b.flatten(shares), node.cast(b.max(b.sub(numbers, 1), 0)))
    if node.op == "quantile":  # NaN sorts last, and spoils its row
        ranks = b.where(b.less(numbers, size), node.cast(b.sub(size, 1)), ranks)

    def at(places: Value) -> Value:
        return b.take_along(rows, as_index(b, places), last)

    if rounding := {"lower": b.floor, "higher": b.ceil, "nearest": b.round}.get(interpolation):
        result = at(rounding(ranks))
    else:
        weights = node.cast(0.5) if interpolation == "midpoint" else b.sub(ranks, b.floor(ranks))
        result = lerp(b, at(b.floor(ranks)), at(b.ceil(ranks)), weights)
    result = move_axis(b, result, last, 0)
    if keepdim:
        result = b.unsqueeze(result, range(1, x.rank + 1) if dim is None or not x.rank else [axis + 1])
    return result if shares.rank else b.squeeze(result, [0])


@LOWERINGS.register("_unique", "_unique2", "unique_dim")
def unique(
    b: FormulaBuilder, x: Value, dim: int | None = None,
    sorted: bool = True, return_inverse: bool = False, return_counts: bool = False,
) -> list[Value | None]:  # fmt: skip
    rows, axis = along(b, x, dim)
    values, _, inverse, counts = b.emit_all(ops.Unique(axis), rows)
    inverse = b.reshape_as(inverse, x) if dim is None else inverse
    return [values, inverse if return_inverse else None, counts if return_counts else None]


@LOWERINGS.register("unique_consecutive", "unique_dim_consecutive")
def unique_consecutive(
    b: FormulaBuilder, x: Value, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> list[Value | None]:
    rows, axis = along(b, x, dim)
    size = b.size(rows, axis)
    flat = merge_axes(b, with_last_axis(b, move_axis(b, rows, axis, 0)), 1)
    changes = b.amax(b.not_equal(b.slice(flat, 0, 1), b.slice(flat, 0, 0, -1)), [1])
    opens = b.slice(b.pad(changes, [(1, 0)], True), 0, 0, size)
    starts = b.flatten(b.emit(ops.NonZero(), opens))
    inverse = b.sub(b.emit(ops.CumSum(0), as_index(b, opens)), 1)
    counts = b.sub(b.slice(b.concat([starts, b.sizes([size])], 0), 0, 1), starts)
    inverse = b.reshape_as(inverse, x) if dim is None else inverse
    return [b.gather(rows, starts, axis), inverse if return_inverse else None, counts if return_counts else None]
