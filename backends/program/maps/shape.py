"""Ops that read a shape or rearrange a tensor. Most are views."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.program.maps.table import MAPS
from irc.backends.program.scalars import Count, Element, Number, Position, Scalar, Size, apply
from irc.backends.program.strided import StridedBuilder, broadcast_shape
from irc.backends.program.views import View
from irc.ir import Dim, DType, Node, Op, Value, dims, ops


@MAPS.register(ops.Identity)
def identity(p: StridedBuilder, node: Node[Op]) -> View:
    return p[node.operands[0]]


@MAPS.register(ops.Shape)
def shape_of(p: StridedBuilder, node: Node[Op]) -> View:
    shape = p.shape(node.operands[0])
    out = p.result(node.result, [len(shape)])
    for axis, size in enumerate(shape):
        p.assign(out.at(0, axis), Size(size))
    return out


@MAPS.register(ops.Reshape)
def reshape(p: StridedBuilder, node: Node[Op]) -> View:
    x = p[node.operands[0]]
    total = dims.product(x.shape)
    shape = [size for size in map(p.size, node.result.shape) if size is not None]
    if len(shape) < node.result.rank:
        shape = list(p.fit(node.result, _resolved_sizes(p, p.integers(node.operands[1]), total)))
    if dims.product(shape) != total or not all(dims.at_most(0, size) for size in shape):
        p.check(apply(ops.Equal(), Count(tuple(shape)), total), "the new shape has another number of elements")
    return p.reshaped(x, shape)


def _resolved_sizes(p: StridedBuilder, given: Sequence[Scalar], total: Dim) -> list[Dim]:
    """The sizes, with a -1 worked out."""

    def replacing_open(size: Scalar, stand_in: Dim) -> Dim:
        is_open = dims.equal(size.dim, -1) if isinstance(size, Size) else None
        if is_open is None:
            return p.let(apply(ops.Where(), apply(ops.Equal(), size, -1), stand_in, size))
        return stand_in if is_open else p.let(size)

    rest = dims.product(replacing_open(size, 1) for size in given)
    return [replacing_open(size, 0 if rest == 0 else total // rest) for size in given]


@MAPS.register(ops.Squeeze)
def squeeze(p: StridedBuilder, node: Node[ops.Squeeze]) -> View:
    x = p[node.operands[0]]
    for axis in node.op.axes:
        p.require_equal([x.shape[axis]], [1], "an axis to drop is not of size 1")
    return x.transposed([axis for axis in range(x.rank) if axis not in node.op.axes])


@MAPS.register(ops.Unsqueeze)
def unsqueeze(p: StridedBuilder, node: Node[ops.Unsqueeze]) -> View:
    x = p[node.operands[0]]
    for axis in sorted(node.op.axes):
        x = x.repeated(axis, 1)
    return x


@MAPS.register(ops.Transpose)
def transpose(p: StridedBuilder, node: Node[ops.Transpose]) -> View:
    return p[node.operands[0]].transposed(node.op.perm)


def sizes_from(p: StridedBuilder, vector: Value) -> tuple[Dim, ...]:
    return tuple(map(p.let, p.integers(vector)))


@MAPS.register(ops.Expand)
def expand(p: StridedBuilder, node: Node[Op]) -> View:
    x, sizes = p[node.operands[0]], sizes_from(p, node.operands[1])
    shape = p.fit(node.result, broadcast_shape(x.shape, sizes))
    p.broadcast(x.with_axes(sizes, [0] * len(sizes)), shape)
    p.require_valid(shape)
    return p.broadcast(x, shape)


@MAPS.register(ops.Tile)
def tile(p: StridedBuilder, node: Node[Op]) -> View:
    x, repeats = p[node.operands[0]], sizes_from(p, node.operands[1])
    out = p.result(node.result, [size * count for size, count in zip(x.shape, repeats, strict=True)])
    for axis, count in enumerate(repeats):
        x = x.repeated(2 * axis, count)
    p.assign(p.reshaped(out, x.shape), Element(x))
    return out


@MAPS.register(ops.Concat)
def concat(p: StridedBuilder, node: Node[ops.Concat]) -> View:
    axis, parts = node.op.axis, [p[part] for part in node.operands]
    if node.operands[0] in p.growing:
        state, *parts = parts
        out = p.grow(node.operands[0], dims.total(part.shape[0] for part in parts))
    else:
        shape = list(parts[0].shape)
        shape[axis] = dims.total(part.shape[axis] for part in parts)
        state = out = p.result(node.result, shape)
    start: Dim = 0
    for part in parts:
        place = out.sliced(axis, start, part.shape[axis])
        p.require_equal(part.shape, place.shape, "the parts differ in shape")
        p.assign(place, Element(part))
        start += part.shape[axis]
    return state


@MAPS.register(ops.Split)
def split(p: StridedBuilder, node: Node[ops.Split]) -> list[View]:
    x, lengths, parts = p[node.operands[0]], sizes_from(p, node.operands[1]), []
    p.require_equal([dims.total(lengths)], [x.shape[node.op.axis]], "the parts do not add up to the axis")
    start: Dim = 0
    for length in lengths:
        parts.append(x.sliced(node.op.axis, start, length))
        start += length
    return parts


@MAPS.register(ops.Pad, when=lambda node: node.op.mode == "constant" and not node.op.may_crop(node.operands[1]))
def pad(p: StridedBuilder, node: Node[ops.Pad]) -> View:
    x, amounts = p[node.operands[0]], sizes_from(p, node.operands[1])
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    out = inner = p.result(node.result, [size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)])
    for axis, (before, after) in enumerate(pairs):
        for start, count in ((0, before), (before + x.shape[axis], after)):
            if count != 0:
                margin = inner.sliced(axis, start, count)
                has_fill = len(node.operands) > 2
                p.assign(margin, p.element(node.operands[2], margin.shape) if has_fill else Number(0, x.dtype))
        inner = inner.sliced(axis, before, x.shape[axis])
    p.assign(inner, Element(x))
    return out


@MAPS.register(ops.Range, when=lambda node: node.result.dtype in (DType.INT16, DType.INT32, DType.INT64))
def integer_range(p: StridedBuilder, node: Node[Op]) -> View:
    start, stop, step = (p.integers(operand)[0] for operand in node.operands)
    if isinstance(start, Size) and isinstance(stop, Size) and isinstance(step, Size) and isinstance(step.dim, int):
        span = stop.dim - start.dim if step.dim > 0 else start.dim - stop.dim
        count = dims.maximum(dims.ceildiv(span, abs(step.dim)), 0)
    else:
        p.check(apply(ops.NotEqual(), step, 0), "the step is zero")
        steps_back = apply(ops.FloorDiv(), apply(ops.Sub(), start, stop), step)
        count = p.let(apply(ops.Max(), apply(ops.Neg(), steps_back), 0))
    out = p.result(node.result, [count])
    start, _, step = (p.element(operand, out.shape) for operand in node.operands)
    index = Position((1,)) if out.dtype == DType.INT64 else apply(ops.Cast(out.dtype), Position((1,)))
    p.assign(out, apply(ops.Add(), start, apply(ops.Mul(), index, step)))
    return out
