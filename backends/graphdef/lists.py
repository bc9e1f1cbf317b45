"""A tensor list changes only at its end. These rules do the rest by building a new list in a loop."""

from __future__ import annotations

from collections.abc import Callable

from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms import Rule


def _extended(b: Builder, sequence: Value, start: Value | int, stop: Value, item: Callable[[Value], Value]) -> Value:
    """The sequence, and after it `item(i)` for each `i` from `start` up to `stop`."""
    return b.while_(
        [start if isinstance(start, Value) else b.const(start, DType.INT64), sequence],
        lambda i, _: b.emit(ops.Less(), i, stop),
        lambda i, items: [b.add(i, 1), b.emit(ops.SequenceInsert(), items, item(i))],
    )[1]


def _empty(b: Builder, like: Value) -> Value:
    return b.emit(ops.SequenceEmpty(like.dtype))


def edit_by_copying(node: Node[ops.SequenceInsert | ops.SequenceErase], b: Builder) -> Value | None:
    """insert(s, x, i) = s[:i] + [x] + s[i:], and erase(s, i) = s[:i] + s[i + 1:]."""
    sequence, *inserted, position = node.operands
    if sequence.type.shape is None:
        return b.emit(ops.SequenceOf(), *inserted) if inserted else None

    def item(index: Value) -> Value:
        return b.emit(ops.SequenceAt(), sequence, index)

    length, position = b.emit(ops.SequenceLength(), sequence), b.cast(position, DType.INT64)
    position = b.where(b.emit(ops.Less(), position, 0), b.add(position, length), position)
    front = _extended(b, _empty(b, sequence), 0, position, item)
    if inserted:
        return _extended(b, b.emit(ops.SequenceInsert(), front, *inserted), position, length, item)
    return _extended(b, front, b.add(position, 1), length, item)


def split_by_slicing(node: Node[ops.SequenceSplit], b: Builder) -> Value:
    """split(x, sizes) = [x[a:b] for the running sums a and b of sizes]"""
    x, sizes = node.operands
    ends = [b.emit(ops.CumSum(0, exclusive), b.cast(sizes, DType.INT64)) for exclusive in (True, False)]

    def piece(index: Value) -> Value:
        start, stop = (b.emit(ops.Gather(), end, index) for end in ends)
        return b.slice(x, node.op.axis, start, stop)

    return _extended(b, _empty(b, x), 0, b.squeeze(b.shape(sizes), [0]), piece)


def concat_along_first(node: Node[ops.SequenceConcat], b: Builder) -> Value:
    """concat(s, axis) = swap(concat([swap(x) for x in s])), where swap exchanges that axis and the first"""
    (sequence,), order = node.operands, list(range(node.result.rank))
    order[0], order[node.op.axis] = node.op.axis, 0
    length = b.emit(ops.SequenceLength(), sequence)
    swapped = _extended(
        b, _empty(b, sequence), 0, length, lambda i: b.transpose(b.emit(ops.SequenceAt(), sequence, i), order)
    )
    return b.transpose(b.emit(ops.SequenceConcat(), swapped), order)


RULES = (
    Rule((ops.SequenceInsert, ops.SequenceErase), edit_by_copying),
    Rule((ops.SequenceSplit,), split_by_slicing),
    Rule((ops.SequenceConcat,), concat_along_first),
)
