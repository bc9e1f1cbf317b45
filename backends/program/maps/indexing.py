"""Slicing, gathering and scattering."""

from __future__ import annotations

from irc.backends.program.maps.table import MAPS
from irc.backends.program.scalars import Element, Scalar, Size, Subscript, apply
from irc.backends.program.steps import Map, Reduction
from irc.backends.program.strided import StridedBuilder
from irc.backends.program.views import View
from irc.ir import Dim, DType, Node, Op, Value, dims, ops

_COMBINERS: dict[str, Op] = {"add": ops.Add(), "mul": ops.Mul(), "min": ops.Min(), "max": ops.Max()}


@MAPS.register(ops.Slice)
def slice_(p: StridedBuilder, node: Node[ops.Slice]) -> View:
    x, starts, stops = p[node.operands[0]], p.integers(node.operands[1]), p.integers(node.operands[2])
    for axis, start, stop, step in zip(node.op.axes, starts, stops, node.op.steps, strict=True):
        first, last = (_clamped(p, bound, x.shape[axis], step) for bound in (start, stop))
        # A longer step takes one element too, and would overflow a stride.
        step = max(-(2**31), min(step, 2**31))
        count = dims.maximum(dims.ceildiv(last - first if step > 0 else first - last, abs(step)), 0)
        x = x.sliced(axis, first, count, 1 if count == 1 else step)
    return x


def _clamped(p: StridedBuilder, bound: Scalar, size: Dim, step: int) -> Dim:
    """A bound of a slice as a position, which going backward may be -1."""
    low, high = (0, size) if step > 0 else (-1, size - 1)
    if isinstance(bound, Size) and (is_natural := dims.at_most(0, bound.dim)) is not None:
        if isinstance(bound.dim, int) and abs(bound.dim) >= ops.END // 2:
            return high if is_natural else low
        return dims.minimum(bound.dim, high) if is_natural else dims.maximum(bound.dim + size, low)
    from_end = apply(ops.Max(), apply(ops.Add(), bound, size), low)
    position = apply(ops.Where(), apply(ops.Less(), bound, 0), from_end, apply(ops.Min(), bound, high))
    return p.let(apply(ops.Sub(), position, low) if low else position, "bound") + low


def checked_starts(p: StridedBuilder, starts: View, x: View, update: View, axis: int) -> View:
    """The starts of an `update_slice`, once they are known to keep the update inside `x`."""
    last = x.shape[axis] - update.shape[axis]
    p.require_equal(starts.shape, x.shape[: starts.rank], "each row needs one start")

    def check() -> None:
        start, faults = Element(starts), p.alloc(DType.BOOL, [], "faults")
        is_outside = apply(ops.Or(), apply(ops.Less(), start, 0), apply(ops.Less(), last, start))
        p.add(Map(Element(faults), is_outside, Reduction("max", starts.shape) if starts.rank else None))
        p.check(apply(ops.Not(), Element(faults)), "a start is out of range")

    p.once((starts, last), check)
    return starts


@MAPS.register(ops.UpdateSlice)
def update_slice(p: StridedBuilder, node: Node[ops.UpdateSlice]) -> View:
    axis, (x, update, starts) = node.op.axis, (p[operand] for operand in node.operands)
    out = p.result(node.result, x.shape)
    p.assign(out, Element(x))
    place = out.sliced(axis, 0, update.shape[axis])
    p.require_equal(update.shape, place.shape, "the update does not fit")
    starts = checked_starts(p, starts, out, update, axis)
    starts = starts.repeated(starts.rank, *place.shape[starts.rank :])
    p.add(Map(Element(place, (Subscript(Element(starts), out.shape[axis], out.strides[axis]),)), Element(update)))
    return out


def _subscript(indices: View, x: View, axis: int) -> Subscript:
    return Subscript(Element(indices), x.shape[axis], x.strides[axis])


@MAPS.register(ops.Gather)
def gather(p: StridedBuilder, node: Node[ops.Gather]) -> View:
    (data, picks), axis = node.operands, node.op.axis
    x = p[data]
    if picks.const is not None and not picks.rank:
        index = int(picks.const)
        p.require_at_most(-index if index < 0 else index + 1, x.shape[axis], "an index is out of range")
        return x.at(axis, index + x.shape[axis] if index < 0 else index)
    return _gathered(p, node.result, gathered_element(p, node, x))


def gathered_element(p: StridedBuilder, node: Node[ops.Gather], x: View) -> Element:
    """The element of `x` at each index of the node's result."""
    indices, axis, batch = p[node.operands[1]], node.op.axis, node.op.batch_dims
    p.require_equal(indices.shape[:batch], x.shape[:batch])
    spread = x.at(axis, 0).repeated(axis, *indices.shape[batch:])
    indices = indices.repeated(indices.rank, *x.shape[axis + 1 :]).repeated(batch, *x.shape[batch:axis])
    return Element(spread, (_subscript(indices, x, axis),))


def _gathered(p: StridedBuilder, result: Value, source: Element) -> View:
    out = p.result(result, source.view.shape)
    p.assign(out, source)
    return out


def along_axis(p: StridedBuilder, x: View, indices: View, axis: int) -> Element:
    """The element of `x` that each index picks along an axis."""
    for other, size in enumerate(indices.shape):
        if other != axis:
            p.require_at_most(size, x.shape[other], "the indices are larger than the data")
    strides = [0 if other == axis else stride for other, stride in enumerate(x.strides)]
    return Element(x.with_axes(indices.shape, strides), (_subscript(indices, x, axis),))


def _at_coordinates(p: StridedBuilder, x: View, indices: View, batch: int) -> Element:
    """The slices of `x` that the rows of `indices` address."""
    depth = indices.shape[-1]
    assert isinstance(depth, int)
    p.require_equal(indices.shape[:batch], x.shape[:batch])
    kept = x.transposed([*range(batch), *range(batch + depth, x.rank)])
    columns = [indices.at(indices.rank - 1, column) for column in range(depth)]
    subscripts = [
        _subscript(column.repeated(column.rank, *kept.shape[batch:]), x, batch + slot)
        for slot, column in enumerate(columns)
    ]
    return Element(kept.repeated(batch, *indices.shape[batch:-1]), tuple(subscripts))


@MAPS.register(ops.GatherElements)
def gather_elements(p: StridedBuilder, node: Node[ops.GatherElements]) -> View:
    return _gathered(p, node.result, along_axis(p, p[node.operands[0]], p[node.operands[1]], node.op.axis))


@MAPS.register(ops.GatherND)
def gather_nd(p: StridedBuilder, node: Node[ops.GatherND]) -> View:
    return _gathered(p, node.result, _at_coordinates(p, p[node.operands[0]], p[node.operands[1]], node.op.batch_dims))


def is_accumulator(state: Value, loop: Node[Op] | None) -> bool:
    """Whether a loop only scatters into this state. It then works on its own copy, in place and in linear time."""
    if not loop or not isinstance(loop.op, ops.While) or len(state.uses) != 1 or state not in loop.regions[1].arguments:
        return False
    (test, body), (scatter,) = loop.regions, state.users
    index = body.arguments.index(state)
    if not isinstance(scatter.op, ops.ScatterND) or scatter.operands[0] is not state or test.arguments[index].uses:
        return False
    return scatter.block is body and list(scatter.result.uses) == [(body.terminator, index)]


def accumulates(scatter: Node[Op]) -> bool:
    return is_accumulator(scatter.operands[0], scatter.block.owner if scatter.block else None)


@MAPS.register(ops.ScatterElements, ops.ScatterND)
def scatter(p: StridedBuilder, node: Node[ops.ScatterElements | ops.ScatterND]) -> View:
    out, indices, updates = (p[operand] for operand in node.operands)
    if not accumulates(node):
        x, out = out, p.result(node.result, out.shape)
        p.assign(out, Element(x))
    if isinstance(node.op, ops.ScatterND):
        target = _at_coordinates(p, out, indices, 0)
    else:
        target = along_axis(p, out, indices, node.op.axis)
    p.require_equal(updates.shape, target.view.shape, "the updates do not match the indices")
    value: Scalar = Element(updates)
    if node.op.reduction != "none":
        value = apply(combiner(node.op.reduction, out.dtype), target, value)
    p.add(Map(target, value))
    return out


def combiner(reduction: str, dtype: DType) -> Op:
    if dtype == DType.BOOL:
        return ops.Or() if reduction in ("add", "max") else ops.And()
    return _COMBINERS[reduction]
