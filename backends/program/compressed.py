"""Compressed matrices as weights of a program, in the rows that `irc.runtime.numpy.compressed` describes."""

from __future__ import annotations

from irc.backends.program.builder import Weights
from irc.backends.program.names import name_hint
from irc.backends.program.views import View
from irc.ir import DType, Node, Op, ops
from irc.runtime.numpy.compressed import as_rows
from irc.transforms.compressed import CompressedMatrix, compressed_matrix


def matrix_of(node: Node[Op]) -> CompressedMatrix | None:
    """The compressed weights of a product or convolution of float32, or the table that a `gather` takes rows of."""
    op, operands = node.op, node.operands
    if isinstance(op, ops.Gather):
        is_lookup = op.axis == 0 and operands[0].rank == 2
        return compressed_matrix(operands[0], 0) if is_lookup else None
    if operands[0].dtype != DType.FLOAT32 or (operands[1].rank != 2 and not isinstance(op, ops.Conv)):
        return None
    return compressed_matrix(operands[1], operands[1].rank - 1)


def stored_rows(weights: Weights, matrix: CompressedMatrix) -> list[View]:
    """The quantised values, scales and zero points, or the 16-bit floats alone. A file holds only what a step reads."""
    name, length = name_hint(matrix.stored), matrix.blocks * matrix.block
    arguments = weights.of(matrix.stored), str(matrix.dtype), matrix.padding, matrix.shape, matrix.order, length
    if not matrix.dequantize:
        dtype = DType.UINT16 if matrix.dtype == DType.BFLOAT16 else matrix.dtype
        return [weights.derive(f"{name}_rows", as_rows, *arguments, dtype=dtype, shape=(matrix.rows, length))]
    shape = (matrix.rows, length * matrix.bits // 8)
    views = [weights.derive(f"{name}_rows", as_rows, *arguments, dtype=DType.UINT8, shape=shape)]
    for part, array in (("scales", matrix.scales()), ("zeros", matrix.zero_points())):
        views.append(weights.add((matrix, part), f"{name}_{part}", DType.of(array.dtype), array.shape, array))
    return views
