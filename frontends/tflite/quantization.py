"""Between a tensor's quantised values and the real numbers that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from irc.frontends.tflite.model import BlockQuantization, Quantization, Tensor
from irc.frontends.tflite.tensors import dtype_of, stored_array
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import aligned
from irc.ir.sizes import sizes_of

_WIDE = (DType.INT32, DType.INT64)


def to_real(b: Builder, value: Value, tensor: Tensor) -> Value:
    """The value itself unless the tensor is quantised."""
    if tensor.quantization is None or not value.dtype.is_integer:
        return value
    if isinstance(tensor.quantization, BlockQuantization):
        return _dequantize_blocks(b, value, tensor.quantization)
    axis, scale, zero_point = _parameters(b, tensor, tensor.quantization, value.rank)
    if value.dtype in _WIDE and not np.any(zero_point.const):
        return dequantize_sums(b, value, scale, axis)
    return b.emit(ops.Dequantize(axis=axis), value, scale, zero_point)


def from_real(b: Builder, value: Value, tensor: Tensor) -> Value:
    """The value itself unless it is a float and the tensor is quantised."""
    if not isinstance(tensor.quantization, Quantization) or not value.dtype.is_float:
        return value
    axis, scale, zero_point = _parameters(b, tensor, tensor.quantization, value.rank)
    return b.emit(ops.Quantize(axis=axis, dtype=dtype_of(tensor)), b.cast(value, DType.FLOAT32), scale, zero_point)


def holds_sums(tensor: Tensor) -> bool:
    """Whether its integers are as wide as a bias. Elsewhere those are sizes and indices, whatever scale they state."""
    return tensor.dtype in _WIDE


def dequantize_sums(b: Builder, qvalues: Value, scale: Value, axis: int = 0) -> Value:
    """Wide integers with no zero point. No target dequantises int64, and a bias is small, so that becomes floats."""
    if qvalues.dtype == DType.INT32:
        return b.emit(ops.Dequantize(axis=axis), qvalues, scale)
    return b.mul(b.cast(qvalues, DType.FLOAT32), aligned(b, scale, axis, qvalues.rank) if scale.rank else scale)


def move_quantized(b: Builder, x: Value, move: Callable[[Value], Value]) -> Value:
    """`move(x)`, done before the `dequantize` if `x` has one scale, so that it stays beside the op that reads it."""
    node = x.producer(ops.Dequantize)
    if node is None or node.operands[1].rank:
        return move(x)
    return b.emit(node.op, move(node.operands[0]), *node.operands[1:])


def transpose_weights(b: Builder, weights: Value, perm: Sequence[int]) -> Value:
    """Transposes what is stored, so that the result is still a `dequantize` or a `cast` of a constant."""
    checks.check_rank(weights, len(perm), "the weights")
    node = weights.node
    if node is None or not isinstance(node.op, ops.Dequantize | ops.Cast) or node.operands[0].const is None:
        return move_quantized(b, weights, lambda x: b.transpose(x, perm))
    stored, *parameters = node.operands
    if not isinstance(node.op, ops.Dequantize):
        return b.cast(b.transpose(stored, perm), weights.dtype)
    if node.op.block:
        parameters = [b.transpose(parameter, perm) for parameter in parameters]
    axis = perm.index(node.op.axis) if parameters[0].rank else 0
    return b.emit(node.op.replace(axis=axis), b.transpose(stored, perm), *parameters)


def _parameters(b: Builder, tensor: Tensor, quantization: Quantization, rank: int) -> tuple[int, Value, Value]:
    dtype, scale, zero_point = dtype_of(tensor), quantization.scale, quantization.zero_point
    lowest, highest = dtype.limits
    checks.require(np.all((scale >= 0) & (scale < np.inf)), f"a scale of {tensor.name!r} is negative or not finite")
    checks.require(len(zero_point) in (0, 1, len(scale)), f"{tensor.name!r} has not one zero point per scale")
    fits = np.all((zero_point >= lowest) & (zero_point <= highest))
    checks.require(fits, f"a zero point of {tensor.name!r} does not fit {dtype}")
    zero_point = np.broadcast_to(zero_point if len(zero_point) else 0, scale.shape).astype(dtype.numpy)
    if len(scale) == 1:
        return 0, b.const(scale[0]), b.const(zero_point[0], dtype)
    # Old converters gave a bias the axis of its weights.
    return quantization.axis if rank > 1 else 0, b.const(scale.copy()), b.const(zero_point, dtype)


def _dequantize_blocks(b: Builder, qvalues: Value, blocks: BlockQuantization) -> Value:
    checks.require(qvalues.rank and blocks.block > 0, f"{qvalues.type} has no blocks of {blocks.block}")

    def spread(tensor: Tensor, dtype: DType) -> Value:
        return b.reshape(b.const(stored_array(tensor).astype(dtype.numpy), dtype), [*sizes_of(b, qvalues, 0, -1), -1])

    zero_point = [spread(blocks.zero_point, qvalues.dtype)] if blocks.zero_point else []
    op = ops.Dequantize(axis=qvalues.rank - 1, block=blocks.block)
    return b.emit(op, qvalues, spread(blocks.scale, DType.FLOAT32), *zero_point)
