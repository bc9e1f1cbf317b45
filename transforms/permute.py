"""How ops run on transposed operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irc.ir import Builder, Node, Op, TensorType, Trait, Value, ops
from irc.ir.types import Shape

Perm = tuple[int, ...]

# Ops whose only tie to axis order is an `axis` or `axes` attribute, with the data as first operand.
_BY_AXIS = (ops.Split, ops.Slice, ops.AlongAxis, ops.BatchNorm, ops.Cumulative, ops.Reduce, ops.Resize)


def compose(first: Perm, second: Perm) -> Perm:
    """The one transpose that does both."""
    return tuple(first[axis] for axis in second)


def matrix_transpose(rank: int) -> Perm:
    """The permutation that swaps the last two axes."""
    return (*range(rank - 2), rank - 1, rank - 2)


def keeps_order(shape: Shape, perm: Sequence[int]) -> bool:
    """Whether a transpose moves only axes of size 1, and so no element."""
    moved = [axis for axis in perm if shape[axis] != 1]
    return moved == sorted(moved)


def transposed(b: Builder, x: Value, perm: Sequence[int]) -> Value:
    """`x` transposed, after gaining leading axes if it is of lower rank. A transpose before it is looked through."""
    if x.rank < len(perm) and all(size == 1 for size in x.shape):
        return x
    if x.const is not None:
        result = b.const(x.const[(None,) * (len(perm) - x.rank)].transpose(perm), x.dtype)
        result.name = x.name
        return result
    x = b.unsqueeze(x, range(len(perm) - x.rank))
    if inner := x.producer(ops.Transpose):
        return b.transpose(inner.operands[0], compose(inner.op.perm, tuple(perm)))
    return b.transpose(x, perm)


def data_operands(node: Node[Op]) -> list[Value]:
    """The leading operands that must be transposed for the node to run in another axis order; none if it cannot."""
    op = node.op
    if Trait.ELEMENTWISE in op.traits or isinstance(op, ops.Concat | ops.Norm):
        return node.operands if isinstance(node.operands[0].type, TensorType) else []
    if isinstance(op, ops.Pad | ops.Tile):
        return node.operands[:1] if node.operands[1].const is not None else []
    if isinstance(op, ops.Gather):
        return node.operands[:1] if node.operands[1].rank == 1 and not op.batch_dims else []
    if isinstance(op, ops.Reduce) and not op.keepdims and node.operands[0].rank - len(op.axes) > 2:
        return []
    return node.operands[:1] if isinstance(op, (*_BY_AXIS, ops.Shape)) else []


def keeps_axes(node: Node[Op]) -> bool:
    """Whether the results come out transposed like the operands. Otherwise they come out as they were."""
    return not isinstance(node.op, ops.Shape) and not (isinstance(node.op, ops.Reduce) and not node.op.keepdims)


def emit_permuted(b: Builder, node: Node[Op], data: Sequence[Value], perm: Perm) -> list[Value]:
    """The node again, on data operands that are transposed by `perm`."""
    op, rest = node.op, node.operands[len(data) :]
    changes: dict[str, Any] = {}
    if Trait.ELEMENTWISE not in op.traits:
        if (axis := getattr(op, "axis", None)) is not None:
            changes["axis"] = perm.index(axis)
        if (axes := getattr(op, "axes", None)) is not None:
            moved = [perm.index(axis) for axis in axes]
            changes["axes"] = sorted(moved) if isinstance(op, ops.Reduce | ops.Norm) else moved
    if isinstance(op, ops.Pad | ops.Tile) and (amounts := rest[0].const) is not None:
        rest[0] = b.const(amounts[list(perm)])
    results = b.emit_all(op.replace(**changes), *data, *rest)
    if isinstance(op, ops.Shape):
        return [b.emit(ops.Gather(), results[0], b.sizes(ops.Transpose(perm).inverse))]
    if isinstance(op, ops.Reduce) and not op.keepdims:
        left = [axis for axis in perm if axis not in op.axes]
        return [b.transpose(results[0], [left.index(axis) for axis in sorted(left)])]
    return results
