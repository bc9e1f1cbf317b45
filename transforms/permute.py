"""How ops run on transposed operands."""

from __future__ import annotations

from collections.abc import Sequence

from irc.ir import Builder, Node, Op, TensorType, Value, ops
from irc.ir.op import Perm
from irc.ir.types import Shape
from irc.transforms.quantized_weights import QuantizedWeights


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
    if weights := QuantizedWeights.of(x):
        return weights.transposed(perm).emit(b)
    x = b.unsqueeze(x, range(len(perm) - x.rank))
    if inner := x.producer(ops.Transpose):
        return b.transpose(inner.operands[0], compose(inner.op.perm, tuple(perm)))
    return b.transpose(x, perm)


def data_operands(node: Node[Op]) -> list[Value]:
    """The leading operands that must be transposed for the node to run in another axis order; none if it cannot."""
    data = node.operands[: node.op.permutable_operands(node.operands)]
    return data if data and isinstance(data[0].type, TensorType) else []


def emit_permuted(b: Builder, node: Node[Op], data: Sequence[Value], perm: Perm) -> list[Value]:
    """The node again, on data operands that are transposed by `perm`."""
    return node.op.emit_permuted(b, [*data, *node.operands[len(data) :]], perm)
