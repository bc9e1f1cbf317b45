"""Which quantised layers MNN's int8 convolutions can run, and the numbers that they need for it."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Array, Block, DType, Node, Op, ops
from irc.transforms.quantized import Group, Quantized, absorbed, covering_group, dequantized, match_group, quantized

_MAX_SUM = 2**31 - 1
# On x86 the runtime shifts inputs by 128 and takes that out of the bias again, so a weight may count this many times.
_QVALUE_SPAN = 255 + 128
# As in the matcher: the steps by which a result may move, and the multiplier of a channel without weights.
_MAX_DRIFT, _DEAD_CHANNEL_MULTIPLIER = 0.25, 2.0**-8
# FloatToInt8 multiplies by the scale's reciprocal, which must be finite.
_LEAST_SCALE = np.finfo(np.float32).tiny


@attrs.frozen(eq=False)
class IntegerLayer:
    """`clamp(round((sum(q * weights) + bias) * multiplier))`, all in int8, so the bias holds both zero points."""

    group: Group
    weights: Array
    """With the output channels first."""
    bias: Array
    multiplier: Array


def has_integer_form(node: Node[Op]) -> bool:
    op = node.op
    if not isinstance(op, ops.Conv):
        return isinstance(op, ops.Dense)
    shape = node.operands[1].shape
    has_groups = op.groups > 1 and shape[:2] != (op.groups, 1)
    return len(shape) == 4 and op.layout == "channels_first" and not has_groups


def integer_layer(node: Node[Op]) -> IntegerLayer | None:
    """For a convolution or dense op with symmetric weights."""
    if not has_integer_form(node) or not (group := match_group(node)):
        return None
    x, weights, result = (tensor.with_dtype(DType.INT8) for tensor in (*group.inputs, group.result))
    if weights.const is None or weights.zero_point.any() or x.const is not None:
        return None
    filters = weights.const.T if isinstance(node.op, ops.Dense) else weights.const
    others = tuple(range(1, filters.ndim))
    multiplier = np.broadcast_to(group.sum_scale / result.scale, len(filters))
    offset = (0 if group.bias is None else group.bias) * multiplier + int(result.zero_point)
    bias = offset / multiplier - int(x.zero_point) * filters.sum(others, np.int64)
    reach = _QVALUE_SPAN * np.abs(filters.astype(np.int16)).sum(others, np.int64)
    overflows = np.abs(bias) + reach > _MAX_SUM
    # Only a tiny multiplier makes the result's zero point overflow, and then the weights hardly count.
    if (overflows & (reach * multiplier > _MAX_DRIFT)).any():
        return None
    if overflows.any():
        filters = np.where(np.expand_dims(overflows, others), np.int8(0), filters)
        multiplier = np.where(overflows, _DEAD_CHANNEL_MULTIPLIER, multiplier)
        bias = np.where(overflows, offset.clip(*result.limits) / multiplier, bias)
    # The zero point is rounded to a whole sum, which matters where a sum is worth much of a step.
    if (np.abs(np.rint(bias) - bias) * multiplier > _MAX_DRIFT).any():
        return None
    return IntegerLayer(group, filters, np.rint(bias).astype(np.int32), multiplier.astype(np.float32))


def converted(node: Node[Op]) -> Quantized | None:
    """The activation that a node quantises or dequantises, as int8."""
    if not isinstance(node.op, ops.Quantization) or node.operands[0].const is not None:
        return None
    tensor = quantized(node.result) or dequantized(node.result)
    return tensor.with_dtype(DType.INT8) if tensor and tensor.scale >= _LEAST_SCALE else None


def is_conversion(node: Node[Op]) -> bool:
    """Whether it quantises or dequantises an activation, by one constant scale."""
    return converted(node) is not None


def layer_behind(quantize: Node[Op]) -> IntegerLayer | None:
    """The int8 convolution that gives these values."""
    group = covering_group(quantize)
    if not group or not isinstance(group.node.op, ops.Conv):
        return None
    source = group.node.operands[0].node
    is_local = source and source.block is quantize.block and is_conversion(source) and is_conversion(quantize)
    return integer_layer(group.node) if is_local else None


def replaced_nodes(block: Block) -> set[Node[Op]]:
    """Those that int8 convolutions stand for. Each convolution is written in the place of its `quantize`."""
    layers = {node: layer for node in block if isinstance(node.op, ops.Quantize) and (layer := layer_behind(node))}
    return absorbed(layer.group for layer in layers.values()) - layers.keys()
