"""Finds the constants behind weights that are stored smaller than float32, for kernels that read them as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from irc.ir import Array, DType, Node, Value, ops
from irc.ir.constant import compact, is_huge_broadcast
from irc.runtime.interpreter import evaluate

QVALUE_BITS = {DType.INT2: 4, DType.UINT2: 4, DType.INT4: 4, DType.UINT4: 4, DType.INT8: 8, DType.UINT8: 8}
"""The integer values that kernels take, and the bits that each then has."""

_SHORT_FLOATS = (DType.FLOAT16, DType.BFLOAT16)
_MAX_STEPS = 4  # passes merge neighbouring casts and transposes, and a bound keeps matching linear without them
_BLOCK_STEP = 8  # so many values of 4 bits fill a word
_ROW_STEP = 32  # a row with one scale is padded to whole blocks of this many, in which inputs are rounded
# Smaller matrices save next to nothing, and padding would undo the saving on shorter rows.
_MIN_ELEMENTS, _SHORTEST_ROW = 1024, 16


@attrs.frozen
class CompressedMatrix:
    """Weights seen as one row per output channel or table entry. Equal for all readers that see the same rows."""

    stored: Value
    """The constant."""
    dtype: DType
    """That of the quantised values, or the 16-bit float."""
    padding: int | None
    """That of the `unpack` which reads the constant, if one does."""
    shape: tuple[int, ...]
    """Of the elements, before any transpose."""
    order: tuple[int, ...]
    """The axes of `shape`: that of the rows, and then those that run along a row."""
    dequantize: Node[ops.Dequantize] | None = None
    dequantized_order: tuple[int, ...] = ()
    """`order`, in the axes of that node."""

    @property
    def rows(self) -> int:
        return self.shape[self.order[0]]

    @property
    def depth(self) -> int:
        return math.prod(self.shape) // self.rows

    @property
    def bits(self) -> int:
        return QVALUE_BITS.get(self.dtype, 16)

    @property
    def block(self) -> int:
        """How many quantised values of a row share a scale. Rows are padded to whole blocks."""
        whole_row = self.depth + -self.depth % _ROW_STEP
        return min(self.dequantize.op.block or whole_row, whole_row) if self.dequantize else self.depth

    @property
    def blocks(self) -> int:
        return -(-self.depth // self.block)

    def scales(self) -> Array:
        """float32, by row and block."""
        assert self.dequantize
        return self._by_block(stored_array(self.dequantize.operands[1])).astype(np.float32, copy=False)

    def zero_points(self) -> Array:
        """uint8, by row and block, or `[1, 1]` if all are equal. They are for values moved up to start at zero."""
        assert self.dequantize
        given = self.dequantize.operands[2:]
        points = compact(self._by_block(stored_array(given[0]))) if given else np.zeros((1, 1), np.uint8)
        moved = (points.astype(np.int16) - int(self.dtype.limits[0])).astype(np.uint8)
        return moved[:1, :1] if (moved == moved[0, 0]).all() else np.broadcast_to(moved, (self.rows, self.blocks))

    def _by_block(self, parameter: Array) -> Array:
        by_block = parameter.transpose(self.dequantized_order) if parameter.ndim > 1 else parameter.reshape(-1, 1)
        return np.broadcast_to(by_block, (self.rows, self.blocks))


def compressed_matrix(weights: Value, row_axis: int) -> CompressedMatrix | None:
    """The matrix behind float weights, where `row_axis` runs over its rows and the other axes along them."""
    shape = weights.static_shape
    if weights.dtype not in (DType.FLOAT32, DType.FLOAT16) or shape is None or len(shape) < 2:
        return None
    if math.prod(shape) < max(_MIN_ELEMENTS, _SHORTEST_ROW * shape[row_axis]):
        return None
    value, outer_order = _behind_views(weights, (row_axis, *(axis for axis in range(len(shape)) if axis != row_axis)))
    node, order = value.producer(ops.Dequantize), outer_order
    if node:
        value, order = _behind_views(node.operands[0], outer_order)
    if not (value.dtype in QVALUE_BITS and _scales_rows(node, outer_order) if node else value.dtype in _SHORT_FLOATS):
        return None
    reshape = value.producer(ops.Reshape)
    unpack = (reshape.operands[0] if reshape else value).producer(ops.Unpack)
    stored = unpack.operands[0] if unpack else value
    if stored.const is None or is_huge_broadcast(stored.const) or value.static_shape is None:
        return None
    padding = unpack.op.padding if unpack else None
    return CompressedMatrix(stored, value.dtype, padding, value.static_shape, order, node, outer_order if node else ())


def _behind_views(value: Value, order: Sequence[int]) -> tuple[Value, tuple[int, ...]]:
    """The value before any transposes and casts to float32, and these axes as it has them."""
    for _ in range(_MAX_STEPS):
        if transpose := value.producer(ops.Transpose):
            value, order = transpose.operands[0], [transpose.op.perm[axis] for axis in order]
        elif (cast := value.producer(ops.Cast)) and value.dtype == DType.FLOAT32:
            value = cast.operands[0]
    return value, tuple(order)


def _scales_rows(node: Node[ops.Dequantize], order: Sequence[int]) -> bool:
    """Whether it has constant parameters: one for all, one per row, or one per block along the rows of a matrix."""
    op, (_, scale, *_) = node.op, node.operands
    if scale.dtype not in (DType.FLOAT32, DType.FLOAT16) or not all(map(is_stored, node.operands[1:])):
        return False
    if op.block:
        return len(order) == 2 and op.axis == order[1] and op.block % _BLOCK_STEP == 0
    return not scale.rank or op.axis == order[0]


def is_stored(value: Value, steps: int = _MAX_STEPS) -> bool:
    """Whether it is a constant, or only unpacks or rearranges constants."""
    node = value.producer(ops.Unpack, ops.Cast, ops.Dequantize, ops.Transpose, ops.Reshaping)
    return value.const is not None or bool(node and steps and all(is_stored(x, steps - 1) for x in node.operands))


def stored_array(value: Value) -> Array:
    """The elements of a value that is computed from constants alone."""
    if value.const is not None:
        return value.const
    assert value.node
    array: Array = evaluate(value.node.op, [stored_array(operand) for operand in value.node.operands])[0]
    return array
