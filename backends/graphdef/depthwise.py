"""Rules for the depthwise convolutions that TensorFlow's CPU kernel cannot do."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.transforms import Rule


def _is_plain_depthwise(node: Node[ops.Conv]) -> bool:
    """Whether it is ready for these rules; the shared ones see to its rank, activation and padding rule."""
    op = node.op
    return (
        node.op.is_depthwise(node.operands[1])
        and len(op.strides) == 2
        and op.layout == "channels_last"
        and op.activation == "none"
    )


def stride_by_slicing(node: Node[ops.Conv], b: Builder) -> Value | None:
    """depthwise(x, strides=s) = depthwise(x)[::s], where the strides differ or go with a dilation"""
    op = node.op
    if not _is_plain_depthwise(node) or isinstance(op.pads, str):
        return None
    if max(op.strides) == 1 or (op.strides[0] == op.strides[1] and max(op.dilations) == 1):
        return None
    dense = b.emit(op.replace(strides=(1, 1)), *node.operands)
    return b.emit(ops.Slice((1, 2), op.strides), dense, b.sizes([0, 0]), b.sizes([ops.END] * 2))


def dilate_by_batching(node: Node[ops.Conv], b: Builder) -> Value | None:
    """depthwise(x, dilations=d) = batch_to_space(depthwise(space_to_batch(x, d)), d)"""
    (x, *parameters), op = node.operands, node.op
    if not _is_plain_depthwise(node) or isinstance(op.pads, str) or max(op.strides) > 1 or max(op.dilations) == 1:
        return None
    pads: list[tuple[int, int | Value]] = []
    stops: list[int | Value] = []
    for axis, ((before, after), block) in enumerate(zip(op.pads, op.dilations, strict=True), 1):
        size, window = b.size(x, axis), parameters[0].shape[axis - 1]
        if not isinstance(window, int):
            return None
        growth = before + after - (window - 1) * block
        if isinstance(size, int):
            pads.append((before, after + -(size + before + after) % block))
            stops.append(size + growth)
        else:
            pads.append((before, b.add(b.emit(ops.Mod(), b.sub(-before - after, size), block), after)))
            stops.append(b.add(size, growth))
    phases = b.emit(ops.SpaceToBatch(op.dilations), b.pad(x, [(0, 0), *pads, (0, 0)]))
    filtered = b.emit(op.replace(dilations=(1, 1), pads=((0, 0), (0, 0))), phases, *parameters)
    whole = b.emit(ops.BatchToSpace(op.dilations), filtered)
    return b.emit(ops.Slice((1, 2), (1, 1)), whole, b.sizes([0, 0]), b.sizes(stops))


RULES = (Rule((ops.Conv,), stride_by_slicing), Rule((ops.Conv,), dilate_by_batching))
