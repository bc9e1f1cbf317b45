"""Matrix products, bands and diagonals."""

from __future__ import annotations

from irc.frontends.lowering import Unsupported, static_ints
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops.common import conjugate
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import contract, fit_axis, transpose_matrices
from irc.ir.sizes import positions, size_of, sizes_of

INPUT_RANKS["MatMul"] = {0: 2, 1: 2}


@lowering("MatMul")
def mat_mul(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    for operand in (x, y):
        checks.check_rank(operand, 2, "each operand")
    x = transpose_matrices(b, x) if node.flag("transpose_a", False) else x
    y = transpose_matrices(b, y) if node.flag("transpose_b", False) else y
    return b.emit(ops.MatMul(), x, y)


@lowering("SparseMatMul")
def sparse_mat_mul(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    """A product of dense matrices, with a hint that they hold many zeros."""
    return mat_mul(b, node, b.cast(x, DType.FLOAT32), b.cast(y, DType.FLOAT32))


@lowering("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    x = conjugate(b, transpose_matrices(b, x)) if node.flag("adj_x", False) else x
    y = conjugate(b, transpose_matrices(b, y)) if node.flag("adj_y", False) else y
    dtype = node.dtype("Tout", x.dtype)
    return b.emit(ops.MatMul(), b.cast(x, dtype), b.cast(y, dtype))


@lowering("Einsum")
def einsum(b: Builder, node: SourceNode, first: Value, *rest: Value) -> Value:
    return contract(b, node.text("equation"), [first, *rest])


def _offsets(b: Builder, rows: int | Value, columns: int | Value) -> Value:
    """A matrix of each element's distance above the diagonal."""
    return b.sub(positions(b, columns), positions(b, rows, 0, 2))


def _matrix_sizes(b: Builder, x: Value) -> tuple[Value, Value]:
    checks.require(x.rank >= 2, f"needs matrices, got {x.type}")
    return size_of(b, x, -2), size_of(b, x, -1)


def _require_main_diagonal(offset: Value | None) -> None:
    if offset and any(static_ints(offset, "k")):
        raise Unsupported("a diagonal other than the main one")


@lowering("MatrixBandPart")
def matrix_band_part(b: Builder, node: SourceNode, x: Value, below: Value, above: Value) -> Value:
    """A negative count keeps that whole triangle."""
    offsets = _offsets(b, *_matrix_sizes(b, x))

    def within(distances: Value, count: Value) -> Value:
        limit = b.cast(count, DType.INT64)
        return b.emit(ops.LessEqual(), distances, b.where(b.emit(ops.Less(), limit, 0), ops.END, limit))

    return b.where(b.emit(ops.And(), within(b.emit(ops.Neg(), offsets), below), within(offsets, above)), x, 0)


def _with_diagonal(b: Builder, rows: Value, columns: Value, diagonal: Value, elsewhere: Value | int) -> Value:
    checks.require(diagonal.rank >= 1, "the diagonal must not be a scalar")
    last = diagonal.rank - 1
    row = b.unsqueeze(fit_axis(b, diagonal, last, columns), [last])
    return b.where(b.emit(ops.Equal(), _offsets(b, rows, columns), 0), row, elsewhere)


@lowering("MatrixDiag")
def matrix_diag(b: Builder, node: SourceNode, diagonal: Value) -> Value:
    checks.require(diagonal.rank >= 1, "the diagonal must not be a scalar")
    size = size_of(b, diagonal, -1)
    return _with_diagonal(b, size, size, diagonal, 0)


@lowering("MatrixDiagV2", "MatrixDiagV3")
def matrix_diag_v2(
    b: Builder, node: SourceNode, diagonal: Value, offset: Value, rows: Value, columns: Value, padding: Value
) -> Value:
    """A count of -1 stands for the diagonal's length."""
    _require_main_diagonal(offset)
    checks.require(diagonal.rank >= 1, "the diagonal must not be a scalar")
    height, width = (b.emit(ops.Max(), b.cast(n, DType.INT64), size_of(b, diagonal, -1)) for n in (rows, columns))
    return _with_diagonal(b, height, width, diagonal, padding)


@lowering("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(b: Builder, node: SourceNode, x: Value, diagonal: Value, offset: Value | None = None) -> Value:
    _require_main_diagonal(offset)
    return _with_diagonal(b, *_matrix_sizes(b, x), diagonal, x)


@lowering("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    b: Builder, node: SourceNode, x: Value, offset: Value | None = None, padding: Value | None = None
) -> Value:
    _require_main_diagonal(offset)
    rows, columns = _matrix_sizes(b, x)
    flat = b.reshape(x, [*sizes_of(b, x, 0, -2), b.mul(rows, columns)])
    places = b.mul(positions(b, b.emit(ops.Min(), rows, columns)), b.add(columns, 1))
    return b.emit(ops.Gather(x.rank - 2), flat, places)


@lowering("MatrixDeterminant")
def matrix_determinant(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.Det(), x)
