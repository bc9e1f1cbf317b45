"""Ops that read a shape or rearrange a tensor."""

from __future__ import annotations

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.queries import static_sizes
from irc.backends.refusals import rank_above
from irc.backends.tflite.model import EMITTERS, Subgraph, int32
from irc.backends.tflite.ops.kernels import DELEGATED_RANK, MOVABLE, NUMBERS, NUMBERS_AND_BOOL, QUANTIZED
from irc.formats import tflite
from irc.ir import DType, Node, Op, TensorType, Value, ops

_OPTIONS_RANK = 8
"""The most sizes that the options of a reshape hold."""
_MAX_MICRO_PARTS = 10
"""The most tensors that TFLite Micro joins at once."""


@EMITTERS.register(ops.Shape)
def shape(g: Subgraph, node: Node[ops.Shape]) -> Value:
    return g.op("SHAPE", *node.operands, out_type=tflite.TENSOR_TYPES[DType.INT64])


def _reshaped(g: Subgraph, node: Node[Op]) -> Value | None:
    """The first operand in the result's shape, where a constant can state that shape."""
    sizes = static_sizes(node.result.shape)
    if sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes):
        return None
    # A tensor with no elements never counts as constant, so a scalar's shape goes in the options alone.
    if not sizes:
        return g.op("RESHAPE", node.operands[0], new_shape=sizes)
    return g.op("RESHAPE", node.operands[0], int32(sizes), new_shape=sizes if len(sizes) <= _OPTIONS_RANK else None)


@EMITTERS.register(ops.Reshape)
def reshape(g: Subgraph, node: Node[ops.Reshape]) -> Value:
    x, sizes = node.operands
    return _reshaped(g, node) or g.op("RESHAPE", x, g.sizes(sizes))


@EMITTERS.register(ops.Squeeze)
def squeeze(g: Subgraph, node: Node[ops.Squeeze]) -> Value:
    (x,) = node.operands
    return (_reshaped(g, node) or g.op("SQUEEZE", x, squeeze_dims=node.op.axes)) if node.op.axes else x


@EMITTERS.register(ops.Unsqueeze)
def unsqueeze(g: Subgraph, node: Node[ops.Unsqueeze]) -> Value:
    if result := _reshaped(g, node):
        return result
    (x,) = node.operands
    for axis in sorted(node.op.axes):
        x = g.op("EXPAND_DIMS", x, int32(axis), out=ops.Unsqueeze((axis,)).infer(x))
    return x


@EMITTERS.register(ops.Transpose, dtypes=MOVABLE, unless=rank_above(6))
def transpose(g: Subgraph, node: Node[ops.Transpose]) -> Value:
    (x,) = node.operands
    moved = [axis for axis in node.op.perm if x.shape[axis] != 1]
    return (moved == sorted(moved) and _reshaped(g, node)) or g.op("TRANSPOSE", x, int32(node.op.perm))


@EMITTERS.register(ops.Expand, unless=rank_above(8))
def expand(g: Subgraph, node: Node[ops.Expand]) -> Value:
    x, sizes = node.operands
    if not node.result.rank:
        return x
    if node.result.static_shape is not None:
        return g.op("BROADCAST_TO", x, int32(node.result.static_shape))
    target = g.sizes(sizes)
    if x.rank:
        target = g.op("BROADCAST_ARGS", g.shape(x), target, out=TensorType(DType.INT32, [node.result.rank]))
    return g.op("BROADCAST_TO", x, target)


@EMITTERS.register(ops.Tile, dtypes=NUMBERS_AND_BOOL | QUANTIZED)
def tile(g: Subgraph, node: Node[ops.Tile]) -> Value:
    x, repeats = node.operands
    return g.op("TILE", x, g.sizes(repeats)) if x.rank else x


@EMITTERS.register(ops.Concat, dtypes=MOVABLE, unless=rank_above(DELEGATED_RANK))
def concat(g: Subgraph, node: Node[ops.Concat]) -> Value:
    parts = [part for part in node.operands if part.shape[node.op.axis] != 0] or node.operands
    while node.result.dtype in QUANTIZED and len(parts) > _MAX_MICRO_PARTS:
        runs = [parts[start : start + _MAX_MICRO_PARTS] for start in range(0, len(parts), _MAX_MICRO_PARTS)]
        parts = [g.op("CONCATENATION", *run, out=node.op.infer(*run), axis=node.op.axis) for run in runs]
    return g.op("CONCATENATION", *parts, axis=node.op.axis)


@EMITTERS.register(ops.Split, dtypes=NUMBERS | QUANTIZED)
def split(g: Subgraph, node: Node[ops.Split]) -> list[Value]:
    x, sizes = node.operands
    return g.op_all("SPLIT_V", x, g.sizes(sizes), int32(node.op.axis), num_splits=len(node.results))


def _unpaddable(node: Node[ops.Pad]) -> str | None:
    x, pads, *_ = node.operands
    if node.op.may_crop(pads) or not x.rank:
        return ""
    if node.op.mode == "constant":
        return rank_above(5)(node)
    if node.op.mode not in ("reflect", "symmetric") or pads.const is None:
        return ""
    # The runtime mirrors only once.
    mirrored = [(size, amount) for size, amount in zip(x.shape, pads.const.max(1), strict=True) if amount]
    return None if all(isinstance(size, int) and amount < size for size, amount in mirrored) else ""


@EMITTERS.register(ops.Pad, dtypes=NUMBERS | QUANTIZED, unless=_unpaddable)
def pad(g: Subgraph, node: Node[ops.Pad]) -> Value:
    x, pads, *fill = node.operands
    if node.op.mode != "constant":
        return g.op("MIRROR_PAD", x, g.sizes(pads), mode=tflite.MIRROR_PAD_MODES[node.op.mode.upper()])
    number = fill[0].const if fill else np.zeros((), x.dtype.numpy)
    encoding = g.encoding(x)
    if number is not None and number == (encoding.with_dtype(x.dtype).zero_point if encoding else 0):
        return g.op("PAD", x, g.sizes(pads))
    return g.op("PADV2", x, g.sizes(pads), fill[0] if fill else number)


@EMITTERS.register(ops.Range, dtypes=dtypes("int32 int64"))
def range_(g: Subgraph, node: Node[ops.Range]) -> Value:
    """The runtime rejects a range that runs the wrong way, which should be empty."""
    start, stop, step = node.operands
    if step.const is not None:
        return g.op("RANGE", start, g.op("MAXIMUM" if step.const > 0 else "MINIMUM", start, stop, out=stop), step)
    rising = g.op("GREATER", step, int32(0).astype(step.dtype.numpy), out=TensorType(DType.BOOL, ()))
    ends = [g.op(operator, start, stop, out=stop) for operator in ("MAXIMUM", "MINIMUM")]
    return g.op("RANGE", start, g.op("SELECT_V2", rising, *ends, out=stop), step)
