"""Lets attention read keys and values as they are stored."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, dims, ops
from irc.ir.types import Shape
from irc.transforms.base import define_pass
from irc.transforms.permute import matrix_transpose
from irc.transforms.rewrite import RewritePass


@define_pass("share-heads")
class ShareHeads(RewritePass):
    """Turns heads of keys and values that are repeated for attention into its `group`, and undoes their detours.

    Both copy the whole cache of a decoder for each token.
    """

    group = "simplify"
    requires = ("pruned",)
    after = ("recognize-attention",)


def _asked_rows(reshape: Node[Op]) -> Value | None:
    """The `n` of a reshape to `[..., where(n == 0, another, n), columns]`, which is how ONNX's zeros are lowered."""
    target = reshape.operands[1].producer(ops.Concat) if isinstance(reshape.op, ops.Reshape) else None
    parts = target.operands[-2:] if target else []
    element = parts[0].producer(ops.Reshaping) if [part.shape for part in parts] == [(1,), (1,)] else None
    if not element or not (choice := element.operands[0].producer(ops.Where)):
        return None
    condition, _, size = choice.operands
    test = condition.producer(ops.Equal)
    zero = test.operands[1].const if test and test.operands[0] is size else None
    return size if zero is not None and not zero.any() else None


def _holds_matrices(x: Value, matrix: Shape) -> bool:
    """Whether the last two sizes are these, unless there are no elements."""
    if x.shape[-2:] == matrix:
        return True
    rows = _asked_rows(x.node) if x.node and x.shape[-1] == matrix[1] else None
    return rows is not None and rows.contents is not None and rows.contents.item() == matrix[0]


def _transposed_matrices(x: Value) -> Value | None:
    swap = x.producer(ops.Transpose)
    return swap.operands[0] if swap and swap.op.perm == matrix_transpose(x.rank) else None


def _source(x: Value, guards: list[Node[ops.Guard]]) -> Value:
    """The first tensor of which `x` is a reshape. The guards on the way are gathered.

    PyTorch's exporter merges the leading axes of the keys before it transposes them, and then splits them again.
    """
    if (columns := _transposed_matrices(x)) and (split := columns.producer(ops.Reshaping)):
        merged = _transposed_matrices(split.operands[0])
        if merged and _holds_matrices(merged, x.shape[-2:]):
            x = merged
    while (node := x.node) and isinstance(node.op, ops.Reshaping | ops.Guard):
        if guard := x.producer(ops.Guard):
            guards.append(guard)
        x = node.operands[0]
    return x


def _repetition(x: Value, source: Value) -> tuple[Value, int] | None:
    """The heads that `x` repeats, with an axis of size 1 after them, and how often it does."""
    repeat = source.node if source.node and isinstance(source.node.op, ops.Expand | ops.Tile) else None
    if not repeat or min(x.rank, source.rank) < 3 or not isinstance(count := source.shape[-3], int) or count < 2:
        return None
    (once, *_), outer = repeat.operands, source.shape[:-3]
    if once.shape != (*outer, 1, *source.shape[-2:]) or source.shape[-2:] != x.shape[-2:]:
        return None
    if outer == x.shape[:-3]:
        return once, count
    is_merged = outer and (*outer[:-1], outer[-1] * count) == x.shape[:-2]
    return (once, count) if is_merged else None


@ShareHeads.rule(ops.Attention)
def stored_keys(node: Node[ops.Attention], b: Builder) -> Value | None:
    """attention(q, repeat(k, n), repeat(v, n)) = attention(q, k, v, group=n)"""
    query, *given = node.operands[:3]
    guards: list[Node[ops.Guard]] = []
    sources = [_source(x, guards) for x in given]
    key, value = (_repetition(x, source) for x, source in zip(given, sources, strict=True))
    op = node.op
    if key and value and key[1] == value[1] and all(_has_heads_of(query, x, op.group) for x in given):
        op = op.replace(group=op.group * key[1])
        stored = [
            once if once.rank == x.rank else b.squeeze(once, [once.rank - 3])
            for (once, _), x in zip((key, value), given, strict=True)
        ]
    else:
        stored = [source if source.shape == x.shape else x for x, source in zip(given, sources, strict=True)]
    if stored == given:
        return None
    for guard in guards:
        query = b.emit(guard.op, query, guard.operands[1])
    return b.emit(op, query, *stored, *node.operands[3:])


def _has_heads_of(query: Value, x: Value, group: int) -> bool:
    return query.rank >= 3 and bool(dims.equal(query.shape[-3], x.shape[-3] * group))
