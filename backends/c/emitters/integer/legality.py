"""The rules that bring a quantised graph to the form that the integer emitters take.

Their kernels know uint8 values alone, since the dot product of x86 needs one unsigned operand. So int8 values are
flipped, and the flips cancel everywhere but at the model's own inputs and outputs.
"""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.transforms import Rule
from irc.transforms.quantized import Quantized, dequantized, quantized

PICKING = (
    *(ops.Reshaping, ops.Transpose, ops.Slice, ops.Split, ops.Gather, ops.Tile, ops.Expand),
    *(ops.DepthToSpace, ops.SpaceToDepth),
)
"""Each element of their results is one of the first operand's."""

_SIGN_BIT = np.uint8(0x80)
# Resizing and shuffling channels decompose into this many moves at most.
_MAX_MOVES = 6


def has_qvalues(tensor: Quantized | None, dtype: DType) -> bool:
    """Whether it is an activation with quantised values of this dtype."""
    return tensor is not None and tensor.const is None and tensor.dtype == dtype


def _data(node: Node[Op]) -> list[int]:
    """The operands whose elements a node only moves."""
    if isinstance(node.op, ops.Concat):
        return list(range(len(node.operands)))
    if isinstance(node.op, ops.Pad):
        return [0, 2][: len(node.operands) - 1]
    return [0] if isinstance(node.op, PICKING) else []


def _flip(b: Builder, qvalues: Value) -> Value:
    """int8 as the uint8 that is 128 more, or the reverse."""
    if qvalues.dtype == DType.INT8:
        return b.emit(ops.Xor(), b.emit(ops.BitCast(DType.UINT8), qvalues), _SIGN_BIT)
    return b.emit(ops.BitCast(DType.INT8), b.emit(ops.Xor(), qvalues, _SIGN_BIT))


def _unflipped(qvalues: Value) -> Value | None:
    cast = qvalues.producer(ops.BitCast)
    if not cast or cast.operands[0].dtype != DType.UINT8:
        return None
    flip = cast.operands[0].producer(ops.Xor)
    if not flip or (bit := flip.operands[1].const) is None:
        return None
    return flip.operands[0] if bit.shape == () and bit == _SIGN_BIT else None


def _rebuilt(b: Builder, result: Value, data: dict[int, Value], zero: np.uint8) -> Value:
    """The move that gave `result`, on other data. A pad without a fill gets `zero`."""
    node = result.node
    assert node
    operands = [data.get(index, operand) for index, operand in enumerate(node.operands)]
    if isinstance(node.op, ops.Pad) and node.op.mode == "constant" and len(operands) == 2:
        operands.append(b.const(zero))
    return b.emit_all(node.op, *operands)[node.results.index(result)]


def _unsigned(b: Builder, qvalues: Value, depth: int = _MAX_MOVES) -> Value:
    if source := _unflipped(qvalues):
        return source
    node = qvalues.node
    # What comes from a stored table is flipped after it is picked, so that the table is not stored twice.
    if not node or not depth or all(node.operands[index].const is not None for index in _data(node)):
        return _flip(b, qvalues)
    parts = {index: node.operands[index] for index in _data(node)}
    # Only one level of joins is followed, which keeps the work linear.
    depth = depth - 1 if len(parts) == 1 else min(depth - 1, 1)
    return _rebuilt(b, qvalues, {index: _unsigned(b, part, depth) for index, part in parts.items()}, _SIGN_BIT)


def unsigned_quantize(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(x, int8) = flip(quantize(x, uint8)), with a zero point that is 128 more"""
    tensor = quantized(node.result)
    if not tensor or not has_qvalues(tensor, DType.INT8):
        return None
    zero_point = tensor.with_dtype(DType.UINT8).zero_point
    return _flip(b, b.emit(ops.Quantize(DType.UINT8), node.operands[0], tensor.scale, zero_point))


def unsigned_dequantize(node: Node[ops.Dequantize], b: Builder) -> Value | None:
    """dequantize(int8 q) = dequantize(flip(q)), with a zero point that is 128 more"""
    tensor = dequantized(node.result)
    if not tensor or not has_qvalues(tensor, DType.INT8):
        return None
    zero_point = tensor.with_dtype(DType.UINT8).zero_point
    return b.emit(ops.Dequantize(), _unsigned(b, tensor.qvalues), tensor.scale, zero_point)


def _is_moved(x: Value, result: Quantized, depth: int = _MAX_MOVES) -> bool:
    """Whether `x` only moves quantised values. Their parameters may differ from the result's if all are kept."""
    node = x.node
    if not node or not depth or not _data(node):
        return False
    if isinstance(node.op, ops.Concat | ops.Pad):
        parts = [node.operands[index] for index in _data(node)]
        return all(part.const is not None or dequantized(part) for part in parts)
    if source := dequantized(node.operands[0]):
        return source.const is None and source.is_reversible and source.has_parameters_of(result)
    return _is_moved(node.operands[0], result, depth - 1)


def moves_qvalues(node: Node[Op]) -> bool:
    """Whether a `quantize` to uint8 can go before the ops that move its operand's elements."""
    result = quantized(node.result)
    return result is not None and result.dtype == DType.UINT8 and _is_moved(node.operands[0], result)


def _moved_qvalues(b: Builder, x: Value, result: Quantized) -> Value:
    source = dequantized(x)
    if source and source.is_reversible and source.has_parameters_of(result):
        return source.qvalues
    if source or x.const is not None:
        return b.emit(ops.Quantize(DType.UINT8), x, result.scale, result.zero_point)
    assert x.node
    parts = {index: _moved_qvalues(b, x.node.operands[index], result) for index in _data(x.node)}
    return _rebuilt(b, x, parts, np.uint8(result.zero_point))


def quantize_before_moving(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(move(dequantize(q), ...)) = move(quantize(dequantize(q)), ...)"""
    result = quantized(node.result)
    return _moved_qvalues(b, node.operands[0], result) if result and moves_qvalues(node) else None


RULES = (
    Rule((ops.Quantize,), unsigned_quantize),
    Rule((ops.Dequantize,), unsigned_dequantize),
    Rule((ops.Quantize,), quantize_before_moving),
)
