"""Sums, statistics, running totals and differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, as_value, promoting
from irc.frontends.pytorch.ops.common import (
    Dims,
    along,
    as_float,
    axes_of,
    count_true,
    position_of_extreme,
    where_nan,
)
from irc.frontends.pytorch.ops.elementwise import is_complex, logaddexp
from irc.ir import DType, Value, ops
from irc.ir.compositions import aligned
from irc.ir.sizes import positions, size_of

_MAX_DIFFERENCES = 1024  # each order is a few nodes
_PLAIN = {"sum": ops.ReduceSum, "mean": ops.ReduceMean, "prod": ops.ReduceProd}
_PLAIN |= {"amax": ops.ReduceMax, "amin": ops.ReduceMin}


@promoting(*_PLAIN)
def reduce(b: FormulaBuilder, x: Value, /, node: SourceNode, dim: Dims = None, keepdim: bool = False) -> Value:
    return b.reduce(_PLAIN[node.op], x, axes_of(x, dim), keepdim)


@LOWERINGS.register("any", "all")
def any_or_all(b: FormulaBuilder, x: Value, node: SourceNode, dim: Dims = None, keepdim: bool = False) -> Value:
    """Here alone, an empty list means no axes."""
    axes = [] if dim == [] else axes_of(x, dim)
    return (b.amax if node.op == "any" else b.amin)(b.cast(x, DType.BOOL), axes, keepdim)


@LOWERINGS.register("count_nonzero")
def count_nonzero(b: FormulaBuilder, x: Value, dim: Dims = None) -> Value:
    return count_true(b, b.cast(x, DType.BOOL), axes_of(x, dim))


@promoting("nansum", "nanmean")
def reduce_numbers(b: FormulaBuilder, x: Value, /, node: SourceNode, dim: Dims = None, keepdim: bool = False) -> Value:
    axes = axes_of(x, dim)
    total = b.sum(where_nan(b, x, 0), axes, keepdim)
    return total if node.op == "nansum" else b.div(total, node.cast(count_true(b, b.equal(x, x), axes, keepdim)))


@promoting("sum_to_size")
def sum_to_size(b: FormulaBuilder, x: Value, /, size: Sequence[Size]) -> Value:
    x = b.sum(x, range(x.rank - len(size)))
    return b.sum(x, [axis for axis, count in enumerate(size) if count == 1], keepdims=True)


@LOWERINGS.register("argmax", "argmin")
def position(b: FormulaBuilder, x: Value, node: SourceNode, dim: int | None = None, keepdim: bool = False) -> Value:
    rows, axis = along(b, x, dim)
    found = position_of_extreme(b, rows, axis, "max" in node.op, keepdim)
    return b.reshape(found, [1] * x.rank) if dim is None and keepdim else found


@LOWERINGS.register("max", "min")
def extreme(
    b: FormulaBuilder, x: Value, node: SourceNode, dim: int | None = None, keepdim: bool = False
) -> list[Value]:
    value = (b.amax if node.op == "max" else b.amin)(x, axes_of(x, dim), keepdim)
    return [value] if dim is None else [value, position(b, x, node, dim, keepdim)]


@LOWERINGS.register("aminmax")
def aminmax(b: FormulaBuilder, x: Value, dim: int | None = None, keepdim: bool = False) -> list[Value]:
    return [b.amin(x, axes_of(x, dim), keepdim), b.amax(x, axes_of(x, dim), keepdim)]


@promoting("logsumexp", "special_logsumexp")
def logsumexp(b: FormulaBuilder, x: Value, /, dim: Dims, keepdim: bool = False) -> Value:
    axes = axes_of(x, dim)
    peak = b.amax(x, axes, keepdims=True)
    shift = b.where(b.is_inf(peak), 0, peak)
    result = b.add(b.log(b.sum(b.exp(b.sub(x, shift)), axes, keepdims=True)), shift)
    return result if keepdim else b.squeeze(result, axes)


@LOWERINGS.register("var", "std", "var_mean", "std_mean")
def spread(
    b: FormulaBuilder, x: Value, node: SourceNode,
    dim: Dims = None, unbiased: bool = True, correction: float | None = None, keepdim: bool = False,
) -> list[Value]:  # fmt: skip
    axes = axes_of(x, dim)
    mean = b.mean(x, axes, keepdims=True)
    centred = b.sub(x, mean)
    squares = b.square(b.abs(centred) if is_complex(x) else centred)
    lost = int(unbiased) if correction is None else correction
    if lost:
        freedom = b.max(b.sub(as_float(b, size_of(b, x, *axes), squares), lost), 0)
        variance = b.div(b.sum(squares, axes, keepdim), freedom)
    else:
        variance = b.mean(squares, axes, keepdim)
    return [b.sqrt(variance) if node.op.startswith("std") else variance, mean if keepdim else b.squeeze(mean, axes)]


@promoting("cumsum", "cumprod")
def cumulative(b: FormulaBuilder, x: Value, /, dim: int, node: SourceNode) -> Value:
    x, axis = along(b, x, dim)
    return b.emit(ops.CumSum(axis) if node.op == "cumsum" else ops.CumProd(axis), x)


def _prefixes(
    b: FormulaBuilder, state: Sequence[Value], axis: int, combine: Callable[[list[Value], list[Value]], list[Value]]
) -> list[Value]:
    """A running `combine(earlier, later)`. Each round doubles the reach, so there are few."""
    size, rank = size_of(b, state[0], axis), state[0].rank

    def body(reach: Value, *later: Value) -> list[Value]:
        sources = b.sub(positions(b, size), reach)
        merged = combine([b.gather(x, b.max(sources, 0), axis) for x in later], list(later))
        exists = aligned(b, b.greater_equal(sources, 0), axis, rank)
        return [b.mul(reach, 2), *(b.where(exists, new, old) for new, old in zip(merged, later, strict=True))]

    return b.while_([b.const(1), *state], lambda reach, *_: b.less(reach, size), body)[1:]


@LOWERINGS.register("logcumsumexp")
def logcumsumexp(b: FormulaBuilder, x: Value, dim: int) -> list[Value]:
    x, axis = along(b, x, dim)
    return _prefixes(b, [x], axis, lambda earlier, later: [logaddexp(b, earlier[0], later[0])])


@LOWERINGS.register("cummax", "cummin")
def running_extreme(b: FormulaBuilder, x: Value, dim: int, node: SourceNode) -> list[Value]:
    """Of equals the later wins, and NaN beats all."""
    x, axis = along(b, b.cast(x, DType.INT32) if x.dtype == DType.BOOL else x, dim)
    beats = b.greater_equal if node.op == "cummax" else b.less_equal

    def combine(earlier: list[Value], later: list[Value]) -> list[Value]:
        wins = b.or_(beats(later[0], earlier[0]), b.not_equal(later[0], later[0]))
        return [b.where(wins, new, old) for new, old in zip(later, earlier, strict=True)]

    return _prefixes(b, [x, b.expand_as(positions(b, b.size(x, axis), axis, x.rank), x)], axis, combine)


def _neighbours(b: FormulaBuilder, x: Value, axis: int) -> tuple[Value, Value]:
    return b.slice(x, axis, 1), b.slice(x, axis, 0, -1)


@promoting("diff")
def diff(
    b: FormulaBuilder, x: Value, /, node: SourceNode,
    n: int = 1, dim: int = -1, prepend: Value | None = None, append: Value | None = None,
) -> Value:  # fmt: skip
    x, axis = along(b, x, dim)
    if n > _MAX_DIFFERENCES:
        raise Unsupported(f"of an order over {_MAX_DIFFERENCES}")
    x = b.concat([node.number(part) for part in (prepend, x, append) if part], axis) if n else x
    for _ in range(n):
        x = node.number(b.sub(*_neighbours(b, x, axis)))
    return x


@promoting("trapezoid", "trapz", "cumulative_trapezoid")
def trapezoid(
    b: FormulaBuilder, y: Value, /, node: SourceNode, x: Value | None = None, dx: Scalar = 1, dim: int = -1
) -> Value:
    y, axis = along(b, y, dim)
    widths = node.cast(dx)
    if x:
        x = aligned(b, x, axis, y.rank) if x.rank == 1 else x
        widths = b.sub(*_neighbours(b, b.unsqueeze(node.cast(x), range(y.rank - x.rank)), axis))
    areas = b.mul(b.add(*_neighbours(b, y, axis)), b.div(widths, 2))
    return b.emit(ops.CumSum(axis), areas) if node.op == "cumulative_trapezoid" else b.sum(areas, [axis])


@promoting("gradient")
def gradient(
    b: FormulaBuilder, x: Value, /, spacing: Scalar | list[Scalar] | None = None, dim: Dims = None, edge_order: int = 1
) -> list[Value]:
    axes = axes_of(x, dim)
    spacings = spacing if isinstance(spacing, list) else [1 if spacing is None else spacing] * len(axes)
    pairs = zip(axes, spacings, strict=True)
    return [_slopes(b, x, axis, as_value(b, step, x.dtype), edge_order) for axis, step in pairs]


def _slopes(b: FormulaBuilder, x: Value, axis: int, spacing: Value, edge_order: int) -> Value:
    """The derivative of the parabola through each three neighbours. `spacing` is a step, or the coordinates."""
    places = spacing if spacing.rank else b.mul(b.cast(positions(b, b.size(x, axis)), x.dtype), spacing)
    widths = b.sub(*_neighbours(b, b.unsqueeze(places, set(range(x.rank)) - {axis}), axis))
    secants = b.div(b.sub(*_neighbours(b, x, axis)), widths)
    bends = b.div(b.sub(*_neighbours(b, secants, axis)), b.add(*_neighbours(b, widths, axis)))
    inner = b.add(b.slice(secants, axis, 0, -1), b.mul(bends, b.slice(widths, axis, 0, -1)))
    first, last = b.slice(secants, axis, 0, 1), b.slice(secants, axis, -1)
    if edge_order == 2:
        first = b.sub(first, b.mul(b.slice(bends, axis, 0, 1), b.slice(widths, axis, 0, 1)))
        last = b.add(last, b.mul(b.slice(bends, axis, -1), b.slice(widths, axis, -1)))
    return b.concat([first, inner, last], axis)
