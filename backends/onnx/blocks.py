"""Writes products and lookups with block-quantised weights as the ops that ONNX Runtime runs without expanding them."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from irc.formats.onnx import SCHEMA
from irc.formats.onnx.schema import AttributeType
from irc.ir import Builder, DType, Module, Node, Op, TensorType, Value, ops
from irc.runtime.numpy.compressed import as_rows
from irc.transforms import Analyses, Pass, Rule, apply_rules
from irc.transforms.compressed import CompressedMatrix, compressed_matrix

_DOMAIN = "com.microsoft"
_BLOCKS = (16, 32, 64, 128, 256)
_INT8_ACCURACY_LEVEL = 4
_DEFAULT_ZERO_POINT = 8


@attrs.frozen
class WriteBlocks(Pass):
    """Turns dense layers that may round their input into `MatMulNBits`, and lookups into `GatherBlockQuantized`."""

    name = "write-blocks"
    automatic = False
    after = ("lower", "compress")
    preserves = ("pruned", "layout", "legal", "compressed")

    def run(self, module: Module, analyses: Analyses) -> bool:
        nodes = [node for node in module.walk() if isinstance(node.op, ops.Dense) and node.op.precision == "int8"]
        writer = _Writer({matrix for node in nodes if (matrix := _uint4_blocks(node.operands[1], 1))})
        return apply_rules(module, [Rule((ops.Dense,), writer.product), Rule((ops.Gather,), writer.lookup)])


def _uint4_blocks(weights: Value, row_axis: int) -> CompressedMatrix | None:
    matrix = compressed_matrix(weights, row_axis) if weights.dtype == DType.FLOAT32 and weights.rank == 2 else None
    return matrix if matrix and matrix.dtype == DType.UINT4 and matrix.block in _BLOCKS else None


@attrs.define
class _Writer:
    multiplied: set[CompressedMatrix]
    _operands: dict[CompressedMatrix, tuple[Value, Value, Value | None]] = attrs.Factory(dict)

    def product(self, node: Node[ops.Dense], b: Builder) -> Value | None:
        x, weights, *bias = node.operands
        matrix = _uint4_blocks(weights, 1) if node.op.precision == "int8" else None
        if not matrix:
            return None
        sizes = {"K": matrix.depth, "N": matrix.rows, "accuracy_level": _INT8_ACCURACY_LEVEL}
        operands = [x, *self._stored(b, matrix), *([None, *bias] if bias else [])]
        return _contrib(b, "MatMulNBits", node, operands, matrix.rows, block_size=matrix.block, **sizes)

    def lookup(self, node: Node[ops.Gather], b: Builder) -> Value | None:
        matrix = _uint4_blocks(node.operands[0], 0) if node.op.axis == 0 else None
        if not matrix:
            return None
        qvalues, scales, zero_points = self._stored(b, matrix)
        length = matrix.blocks * matrix.block
        operands = b.reshape(qvalues, [matrix.rows, length // 2]), node.operands[1], scales, zero_points
        rows = _contrib(b, "GatherBlockQuantized", node, operands, length, block_size=matrix.block, quantize_axis=1)
        return rows if length == matrix.depth else b.slice(rows, rows.rank - 1, 0, matrix.depth)

    def _stored(self, b: Builder, matrix: CompressedMatrix) -> tuple[Value, Value, Value | None]:
        """The quantised values, scales and zero points. All readers share them, so a product's shape wins."""
        assert matrix.dequantize
        assert matrix.stored.const is not None
        if matrix not in self._operands:
            form = matrix.dtype, matrix.padding, matrix.shape, matrix.order, matrix.blocks * matrix.block
            qvalues = as_rows(matrix.stored.const, *form)
            with b.before(matrix.dequantize):
                shaped = qvalues.reshape(matrix.rows, matrix.blocks, -1) if matrix in self.multiplied else qvalues
                stored = b.const(shaped)
                self._operands[matrix] = stored, b.const(matrix.scales()), _zero_points(b, matrix)
        return self._operands[matrix]


def _zero_points(b: Builder, matrix: CompressedMatrix) -> Value | None:
    """Two to a byte, unless all are the default."""
    if (points := matrix.zero_points()).shape == (1, 1) and points.item() == _DEFAULT_ZERO_POINT:
        return None
    even = np.pad(np.broadcast_to(points, (matrix.rows, matrix.blocks)), [(0, 0), (0, matrix.blocks % 2)])
    return b.const(even[:, ::2] | even[:, 1::2] << 4)


def _contrib(
    b: Builder, op: str, node: Node[Op], operands: Sequence[Value | None], width: int, **attributes: int
) -> Value:
    """A node whose result is like that of `node`, but for its last size."""
    names = ["x" if operand else "" for operand in operands]
    proto = SCHEMA["NodeProto"](op_type=op, domain=_DOMAIN, input=names, output=["y"])
    for name, value in {"bits": 4, **attributes}.items():
        proto.attribute.add(name=name, type=AttributeType.INT, i=value)
    # A symbol in an attribute would go stale when the node is copied.
    shape = [*(size if isinstance(size, int) else None for size in node.result.shape[:-1]), width]
    opaque = ops.Opaque("onnx", f"{_DOMAIN}.{op}", (TensorType(DType.FLOAT32, shape),), proto.SerializeToString())
    return b.emit(opaque, *filter(None, operands))
