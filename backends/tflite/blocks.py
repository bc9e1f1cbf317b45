"""Weights of 4 bits with a scale per block, which `FULLY_CONNECTED` and `EMBEDDING_LOOKUP` read as they are."""

from __future__ import annotations

import numpy as np

from irc.ir import Array, DType, Node, Op, ops
from irc.runtime.numpy.compressed import as_rows
from irc.runtime.reference.cast import round_to_bfloat16
from irc.transforms.compressed import CompressedMatrix, compressed_matrix, is_stored

_BLOCK_STEP = 32  # XNNPACK takes no other blocks
_MIDDLE_QVALUE = 8


def block_matrix(node: Node[Op]) -> CompressedMatrix | None:
    """The weights of a lookup, or of a dense layer that may round its input, if the kernels take them."""
    is_product = isinstance(node.op, ops.Dense) and node.op.precision == "int8"
    if not is_product and not (isinstance(node.op, ops.Gather) and node.op.axis == 0):
        return None
    weights, row_axis = (node.operands[1], 1) if is_product else (node.operands[0], 0)
    matrix = compressed_matrix(weights, row_axis) if (weights.dtype, weights.rank) == (DType.FLOAT32, 2) else None
    if not matrix or matrix.bits != 4 or matrix.block % _BLOCK_STEP or matrix.depth % matrix.block:
        return None
    # The file holds the scales as float16, and XNNPACK cuts them to bfloat16.
    scales = matrix.scales()
    with np.errstate(over="ignore"):
        are_exact = np.all((scales > 0) & (scales == scales.astype(np.float16)) & (scales == round_to_bfloat16(scales)))
    return matrix if are_exact and matrix.zero_points().tolist() == [[_MIDDLE_QVALUE]] else None


def is_absorbed(node: Node[Op]) -> bool:
    """Whether the node only leads from packed quantised values to operators that read those themselves."""
    if not isinstance(node.op, ops.Unpack | ops.Dequantize | ops.Transpose) or not is_stored(node.operands[0]):
        return False
    return all(is_absorbed(user) or _reads_blocks(user, index) for user, index in node.result.uses)


def _reads_blocks(user: Node[Op], index: int) -> bool:
    return index == (1 if isinstance(user.op, ops.Dense) else 0) and block_matrix(user) is not None


def signed_nibbles(matrix: CompressedMatrix) -> Array:
    assert matrix.stored.const is not None
    unsigned = as_rows(matrix.stored.const, matrix.dtype, matrix.padding, matrix.shape, matrix.order, matrix.depth)
    return unsigned ^ np.uint8(0x88)
