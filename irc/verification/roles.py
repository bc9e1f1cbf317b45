"""What a module does with an input, which tells the values that may be made up for it."""

from __future__ import annotations

from collections.abc import Iterator

from irc.ir import Module, Node, Op, Trait, Value, ops

_MOVES = (ops.Identity, ops.Transpose, ops.Slice, ops.Split, ops.Expand, ops.Tile, ops.Pad, ops.Gather, ops.Guard)
_ARITHMETIC = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.FloorDiv, ops.TruncDiv, ops.Mod, ops.Rem, ops.Neg, ops.Abs),
    *(ops.Min, ops.Max, ops.Clip, ops.Relu, ops.And, ops.Or, ops.Xor),
)
_ALONG_AXES = (ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin, ops.CumSum, ops.TopK)


def table_rows(value: Value) -> int | None:
    """The size of the smallest table in which the value is looked up."""
    sizes = [
        node.operands[0].shape[node.op.axis]
        for node, position in _readers(value)
        if isinstance(node.op, ops.Gather | ops.GatherElements) and position == 1
    ]
    return min((size for size in sizes if isinstance(size, int)), default=None)


def marker(value: Value) -> float | None:
    """The number that the value's elements are compared with, as a padding token is."""
    for node, position in _readers(value):
        if isinstance(node.op, ops.Equal | ops.NotEqual):
            other = node.operands[1 - position].const
            if other is not None and other.size == 1:
                return other.item()  # type: ignore[no-any-return]
    return None


def is_plain_number(module: Module, value: Value) -> bool:
    """Whether the value only goes through arithmetic. A size, an index or a trip count must not be made large."""
    seen, pending = {value}, [value]
    while pending:
        operand = pending.pop()
        for node, position in operand.uses:
            if node is module.body.terminator or _bounds(node):
                continue
            if node.block is not module.body or not _computes_with(node, position):
                return False
            # An integer that is too large for its type is not defined.
            if isinstance(node.op, ops.Cast) and operand.dtype.numpy.kind == "f":
                return False
            pending += [result for result in node.results if result not in seen]
            seen.update(node.results)
    return True


def _bounds(node: Node[Op]) -> bool:
    """Whether the result is small however large the operands are."""
    if isinstance(node.op, ops.Mod | ops.Rem):
        return node.operands[1].const is not None
    is_test = Trait.ELEMENTWISE in node.op.traits and node.results[0].dtype.numpy.kind == "b"
    return is_test or isinstance(node.op, ops.Shape | ops.ArgMax | ops.ArgMin | ops.Sign)


def _computes_with(node: Node[Op], position: int) -> bool:
    is_reduced = position == 0 and isinstance(node.op, _ALONG_AXES)
    return is_reduced or isinstance(node.op, _ARITHMETIC) or _hands_on(node, position)


def _hands_on(node: Node[Op], position: int) -> bool:
    """Whether the results hold the elements of this operand."""
    if isinstance(node.op, ops.Where):
        return position > 0
    moves = Trait.RESHAPE in node.op.traits or isinstance(node.op, _MOVES)
    return (moves and position == 0) or isinstance(node.op, ops.Cast | ops.Concat)


def _readers(value: Value) -> Iterator[tuple[Node[Op], int]]:
    """Each use of the value's elements, wherever they are moved first."""
    seen, pending = {value}, [value]
    while pending:
        for node, position in pending.pop().uses:
            yield node, position
            if _hands_on(node, position):
                pending += [result for result in node.results if result not in seen]
                seen.update(node.results)
