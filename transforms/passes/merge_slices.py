"""Merging of slices, splits and concatenations."""

from __future__ import annotations

import math

from irc.ir import Builder, Dim, Node, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import constant_slices
from irc.transforms.rewrite import RewritePass

# No machine holds a tensor of more elements, which bounds a dynamic axis by the static ones beside it.
_MAX_ELEMENTS = 2**44
# Merging copies the list of operands, so a long chain of concatenations would take quadratic time.
_MAX_PARTS = 64


@define_pass("merge-slices")
class MergeSlices(RewritePass):
    """Merges chains of slices and of concatenations, and cancels the one against the other."""

    group = "simplify"
    after = ("canonicalize",)
    before = ("rebuild-sizes",)


def _emit(b: Builder, x: Value, cuts: dict[int, slice]) -> Value:
    if not cuts:
        return x
    starts, stops, steps = zip(*((cut.start, cut.stop, cut.step) for _, cut in sorted(cuts.items())), strict=True)
    return b.emit(ops.Slice(tuple(sorted(cuts)), steps), x, b.sizes(starts), b.sizes(stops))


def _is_whole(x: Value, axis: int, cut: slice) -> bool:
    size = x.shape[axis]
    if isinstance(size, int):
        return range(size)[cut] == range(size)
    row = math.prod(other for other in x.shape if isinstance(other, int))
    return bool(cut.start == 0 and cut.step == 1 and cut.stop * row >= _MAX_ELEMENTS)


def _compose(size: Dim, first: slice, second: slice) -> slice | None:
    if isinstance(size, int):
        taken = range(size)[first][second]
        if len(taken) < 2:
            return slice(taken.start, taken.start + 1, 1) if taken else slice(0, 0, 1)
        return slice(taken.start, taken.stop if taken.stop >= 0 else -ops.END, taken.step)
    if first.step != 1 or second.step < 0 or min(first.start, second.start) < 0:
        return None
    start = min(first.start + second.start, ops.END)
    if second.stop >= ops.END:
        return slice(start, first.stop, second.step)
    if first.stop >= 0 and second.stop >= 0:
        return slice(start, min(first.stop, first.start + second.stop), second.step)
    if second.stop < 0 and not 0 <= first.stop < ops.END:
        return slice(start, max(min(first.stop, 0) + second.stop, -ops.END), second.step)
    return None


@MergeSlices.rule(ops.Slice)
def drop_whole_axes(node: Node[ops.Slice], b: Builder) -> Value | None:
    """x[0:1000000000, 1:] = x[:, 1:], if the first axis cannot be that long."""
    x, cuts = node.operands[0], constant_slices(node) or {}
    needed = {axis: cut for axis, cut in cuts.items() if not _is_whole(x, axis, cut)}
    return _emit(b, x, needed) if len(needed) < len(cuts) else None


@MergeSlices.rule(ops.Slice)
def merge_slices(node: Node[ops.Slice], b: Builder) -> Value | None:
    """x[1:][:, :3][2:] = x[3:, :3]"""
    inner = node.operands[0].producer(ops.Slice)
    if not inner or (cuts := constant_slices(inner)) is None or (outer := constant_slices(node)) is None:
        return None
    x = inner.operands[0]
    for axis, cut in outer.items():
        if (merged := _compose(x.shape[axis], cuts[axis], cut) if axis in cuts else cut) is None:
            return None
        cuts[axis] = merged
    return _emit(b, x, cuts)


@MergeSlices.rule(ops.Slice)
def slice_of_concat(node: Node[ops.Slice], b: Builder) -> Value | None:
    """concat(x, y)[i:j] = y[i - n : j - n], if the range lies within one part."""
    concat, cuts = node.operands[0].producer(ops.Concat), constant_slices(node)
    if not concat or not cuts or (axis := concat.op.axis) not in cuts or len(concat.operands) > _MAX_PARTS:
        return None
    total = concat.result.shape[axis]
    if not isinstance(total, int) or not (taken := range(total)[cuts[axis]]) or taken.step < 0:
        return None
    start, last = taken[0], taken[-1]
    for part in concat.operands:
        size = part.shape[axis]
        if not isinstance(size, int) or start < 0:
            return None
        if last < size:
            return _emit(b, part, cuts | {axis: slice(start, last + 1, taken.step)})
        start, last = start - size, last - size
    return None


@MergeSlices.rule(ops.Concat)
def merge_concats(node: Node[ops.Concat], b: Builder) -> Value | None:
    """concat(concat(x, y), z) = concat(x, y, z)"""
    parts = []
    for part in node.operands:
        inner = part.private_producer(ops.Concat)
        parts += inner.operands if inner and inner.op == node.op else [part]
    return b.concat(parts, node.op.axis) if len(node.operands) < len(parts) <= _MAX_PARTS else None


@MergeSlices.rule(ops.Concat)
def concat_of_split(node: Node[ops.Concat], b: Builder) -> Value | None:
    """concat(split(x)) = x"""
    split = node.operands[0].producer(ops.Split)
    whole = split and split.op.axis == node.op.axis and tuple(node.operands) == split.results
    return split.operands[0] if split and whole else None


@MergeSlices.rule(ops.Split)
def split_of_concat(node: Node[ops.Split], b: Builder) -> list[Value] | None:
    """split(concat(x, y)) = x, y, if it cuts where they were joined."""
    concat = node.operands[0].producer(ops.Concat)
    if not concat or concat.op.axis != node.op.axis:
        return None
    return list(concat.operands) if [x.type for x in concat.operands] == [y.type for y in node.results] else None
