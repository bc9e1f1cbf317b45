"""Moves between space, depth and the batch."""

from __future__ import annotations

from irc.frontends.slicing import crop_from_batch, pad_to_batch
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops.windows import data_format
from irc.ir import Builder, Value, ops

INPUT_RANKS.update({op: {0: 4} for op in ("DepthToSpace", "SpaceToDepth", "SpaceToBatch", "BatchToSpace")})


@lowering("DepthToSpace", "SpaceToDepth")
def move_depth(b: Builder, node: SourceNode, x: Value) -> Value:
    kind = ops.DepthToSpace if node.op == "DepthToSpace" else ops.SpaceToDepth
    return b.emit(kind(node.integer("block_size"), layout=data_format(node).layout), x)


@lowering("SpaceToBatchND")
def space_to_batch_nd(b: Builder, node: SourceNode, x: Value, block: Value, paddings: Value) -> Value:
    return pad_to_batch(b, x, block, paddings)


@lowering("BatchToSpaceND")
def batch_to_space_nd(b: Builder, node: SourceNode, x: Value, block: Value, crops: Value) -> Value:
    return crop_from_batch(b, x, block, crops)


@lowering("SpaceToBatch")
def space_to_batch(b: Builder, node: SourceNode, x: Value, paddings: Value) -> Value:
    return space_to_batch_nd(b, node, x, b.sizes([node.integer("block_size")] * 2), paddings)


@lowering("BatchToSpace")
def batch_to_space(b: Builder, node: SourceNode, x: Value, crops: Value) -> Value:
    return batch_to_space_nd(b, node, x, b.sizes([node.integer("block_size")] * 2), crops)
