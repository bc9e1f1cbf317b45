"""ONNX Runtime's ops on block-quantised weights."""

from __future__ import annotations

import numpy as np

from irc.frontends.lowering import Unsupported, normalise_axis, static_array
from irc.frontends.onnx.contrib.table import contrib, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.packing import packed_rows
from irc.ir.sizes import sizes_of

_UNSIGNED_DTYPES = {2: DType.UINT2, 4: DType.UINT4, 8: DType.UINT8}
_INT8_ACCURACY_LEVEL = 4


def _qvalue_dtype(node: SourceNode) -> DType:
    if node.get("bits", 4) not in _UNSIGNED_DTYPES:
        raise Unsupported("irc lowers it only for 2, 4 or 8 bits")
    return _UNSIGNED_DTYPES[node.get("bits", 4)]


def _qvalues(b: Builder, packed: Value, dtype: DType, shape: tuple[int, ...]) -> Value:
    """Each row starts on a byte."""
    checks.require(packed.dtype == DType.UINT8, f"packed values must be uint8, got {packed.dtype}")
    return packed_rows(b, static_array(packed, "the weights").reshape(*shape[:-1], -1), dtype, shape[-1])


def _middle_qvalue(dtype: DType) -> int:
    return int(dtype.limits[1] + 1) // 2


def _zero_points(b: Builder, packed: Value | None, dtype: DType, shape: tuple[int, ...]) -> Value:
    if packed is None:
        return b.const(np.broadcast_to(np.uint8(_middle_qvalue(dtype)), shape), dtype)
    return _qvalues(b, packed, dtype, shape)


def _block_sums(b: Builder, x: Value, depth: int, block: int) -> Value:
    padded = b.pad(x, [(0, 0)] * (x.rank - 1) + [(0, -depth % block)])
    blocks = b.reshape(padded, [*sizes_of(b, x, 0, -1), -(-depth // block), block])
    return b.emit(ops.ReduceSum((x.rank,)), blocks)


@contrib("MatMulNBits", inputs=6, attributes=["K", "N", "bits", "block_size", "accuracy_level"])
def matmul_n_bits(b: Builder, node: SourceNode) -> Value:
    if node.optional(4):
        raise Unsupported("irc lowers it only without g_idx")
    depth, width, block, dtype = node["K"], node["N"], node["block_size"], _qvalue_dtype(node)
    x, given, bias = node.input(), node.optional(3), node.optional(5)
    per_block = (width, -(-depth // block))
    fractional = given if given and given.dtype.is_float else None
    scales = b.reshape(node.input(2), per_block)
    zero_points = _zero_points(b, None if fractional else given, dtype, per_block)
    qvalues = _qvalues(b, node.input(1), dtype, (width, depth))
    weights = b.emit(ops.Dequantize(axis=1, block=block), qvalues, scales, zero_points)
    # ONNX Runtime has no integer kernel for zero points that are floats.
    rounds = node.get("accuracy_level") == _INT8_ACCURACY_LEVEL and not fractional
    dense = ops.Dense(precision="int8" if rounds else "full")
    result = b.emit(dense, x, b.transpose(weights, (1, 0)), *([bias] if bias else []))
    if not fractional:
        return result
    offsets = b.mul(b.sub(_middle_qvalue(dtype), b.reshape(fractional, per_block)), scales)
    return b.add(result, b.emit(ops.Dense(), _block_sums(b, x, depth, block), b.transpose(offsets, (1, 0))))


@contrib("GatherBlockQuantized", inputs=4, attributes=["bits", "block_size", "gather_axis", "quantize_axis"])
def gather_block_quantized(b: Builder, node: SourceNode) -> Value:
    """A uint8 table is packed along its last axis, and centred by default. One of 4-bit integers is neither."""
    qvalues, scales, zero_points = node.input(), node.input(2), node.optional(3)
    block, axis = node.get("block_size", 128), normalise_axis(node.get("quantize_axis", 1), qvalues.rank)
    if qvalues.dtype == DType.UINT8:
        if qvalues.static_shape is None or scales.static_shape is None:
            raise Unsupported("the weights must be known when compiling")
        dtype, (*rows, length) = _qvalue_dtype(node), qvalues.static_shape
        qvalues = _qvalues(b, qvalues, dtype, (*rows, length * 8 // node.get("bits", 4)))
        zero_points = _zero_points(b, zero_points, dtype, scales.static_shape)
    elif not qvalues.dtype.is_integer:
        raise Unsupported("irc lowers it only for integer weights")
    table = b.emit(ops.Dequantize(axis=axis, block=block), qvalues, scales, *([zero_points] if zero_points else []))
    return standard(b, "Gather", table, node.input(1), axis=node.get("gather_axis", 0))
