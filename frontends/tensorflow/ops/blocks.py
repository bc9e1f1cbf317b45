"""Moves between space, depth and the batch."""

from __future__ import annotations

from irc.frontends.sizes import elements, size_of
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops.common import static_ints
from irc.frontends.tensorflow.ops.slicing import Span, take_spans
from irc.frontends.tensorflow.ops.windows import data_format
from irc.ir import Builder, Value, checks, ops

INPUT_RANKS.update({op: {0: 4} for op in ("DepthToSpace", "SpaceToDepth", "SpaceToBatch", "BatchToSpace")})


@lowering("DepthToSpace", "SpaceToDepth")
def move_depth(b: Builder, node: SourceNode, x: Value) -> Value:
    kind = ops.DepthToSpace if node.op == "DepthToSpace" else ops.SpaceToDepth
    return b.emit(kind(node.integer("block_size"), layout=data_format(node).layout), x)


def _pairs(b: Builder, x: Value, block: Value, amounts: Value) -> list[tuple[int | Value, int | Value]]:
    """The amounts before and after each axis that the block covers."""
    count = len(static_ints(block, "the block shape"))
    checks.require(count < x.rank, f"{x.type} has too few axes for the block")
    checks.check_shape(amounts, (count, 2), "the paddings or crops")
    flat = elements(b, b.reshape(amounts, [2 * count]), "the paddings or crops")
    return list(zip(flat[::2], flat[1::2], strict=True))


@lowering("SpaceToBatchND")
def space_to_batch_nd(b: Builder, node: SourceNode, x: Value, block: Value, paddings: Value) -> Value:
    pads = _pairs(b, x, block, paddings)
    padded = b.pad(x, [(0, 0), *pads, *[(0, 0)] * (x.rank - 1 - len(pads))])
    return b.emit(ops.SpaceToBatch(tuple(static_ints(block, "the block shape"))), padded)


@lowering("BatchToSpaceND")
def batch_to_space_nd(b: Builder, node: SourceNode, x: Value, block: Value, crops: Value) -> Value:
    whole = b.emit(ops.BatchToSpace(tuple(static_ints(block, "the block shape"))), x)
    spans = {
        axis: Span(before, (-after or ops.END) if isinstance(after, int) else b.sub(size_of(b, whole, axis), after))
        for axis, (before, after) in enumerate(_pairs(b, x, block, crops), 1)
    }
    return take_spans(b, whole, spans)


@lowering("SpaceToBatch")
def space_to_batch(b: Builder, node: SourceNode, x: Value, paddings: Value) -> Value:
    return space_to_batch_nd(b, node, x, b.sizes([node.integer("block_size")] * 2), paddings)


@lowering("BatchToSpace")
def batch_to_space(b: Builder, node: SourceNode, x: Value, crops: Value) -> Value:
    return batch_to_space_nd(b, node, x, b.sizes([node.integer("block_size")] * 2), crops)
