"""Rearranges quantised values instead of the floats that they stand for."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import constant_slices, is_private
from irc.transforms.quantized_weights import MOVABLE_DTYPES, QuantizedWeights
from irc.transforms.triggered import TriggeredPass

_REORDERING = (ops.Reshaping, ops.Transpose, ops.DepthToSpace, ops.SpaceToDepth)
MOVES = (*_REORDERING, ops.Slice, ops.Split, ops.Gather)
"""The ops that this pass has act on quantised values. Their data is their first operand."""
# As in `fold-constants`: the likes of a tied embedding are rearranged at run time, rather than stored twice.
_MAX_COPIED_BYTES = 2**22


@define_pass("move-quantized")
class MoveQuantized(TriggeredPass):
    """Moves transposes, reshapes and slices onto quantised values, so that conversions stand next to their op."""

    group = "simplify"
    triggers = (ops.Quantization,)
    requires = ("pruned",)
    after = ("merge-reshapes",)
    before = ("cse",)


@MoveQuantized.rule(ops.Reshaping, ops.Transpose, ops.Slice)
def into_weights(node: Node[Op], b: Builder) -> Value | None:
    """move(dequantize(constant)) = dequantize(moved constant), with the scales following their axis."""
    x, shape = node.operands[0], node.result.static_shape
    weights = QuantizedWeights.of(x)
    if not weights or not x.node or shape is None or 0 in shape:
        return None
    is_shared = len(x.uses) > 1 or len(x.node.operands[0].uses) > 1
    if is_shared and not isinstance(node.op, ops.Slice) and weights.qvalues.nbytes > _MAX_COPIED_BYTES:
        return None
    if isinstance(node.op, ops.Transpose):
        return weights.transposed(node.op.perm).emit(b)
    if slicing := node.result.producer(ops.Slice):
        slices = constant_slices(slicing)
        return weights.sliced(slices).emit(b) if slices else None
    reshaped = weights.reshaped(shape)
    return reshaped.emit(b) if reshaped else None


@MoveQuantized.rule(*MOVES)
def before_dequantize(node: Node[Op], b: Builder) -> list[Value] | None:
    """move(dequantize(x)) = dequantize(move(x)), for one scale."""
    dequantize = node.operands[0].producer(ops.Dequantize)
    if not dequantize:
        return None
    qvalues, scale, *zero_point = dequantize.operands
    if scale.rank or qvalues.const is not None or qvalues.dtype not in MOVABLE_DTYPES:
        return None
    parts = b.emit_all(node.op, qvalues, *node.operands[1:])
    return [b.emit(dequantize.op, part, scale, *zero_point) for part in parts]


@MoveQuantized.rule(ops.Quantize)
def after_quantize(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(clamp(move(x))) = move(quantize(clamp(x))), for one scale, with or without the clamp."""
    x, scale, *zero_point = node.operands
    clamp: Node[Op] | None = x.private_producer(ops.Relu, ops.Clip)
    move: Node[Op] | None = (clamp.operands[0] if clamp else x).private_producer(*_REORDERING, ops.Slice)
    if not move or scale.rank or node.op.dtype not in MOVABLE_DTYPES:
        return None
    source = move.operands[0]
    # Quantising more than a slice keeps pays only where it completes a layer, such as a cropped transposed one.
    if isinstance(move.op, ops.Slice) and not (is_private(source) and source.producer(ops.Convolution, ops.Dense)):
        return None
    qvalues = b.emit(node.op, b.emit(clamp.op, source) if clamp else source, scale, *zero_point)
    return b.emit(move.op, qvalues, *move.operands[1:])
