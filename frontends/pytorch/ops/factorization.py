"""Inverses, determinants and linear systems, as loops of Gaussian elimination over batches of real matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, SourceNode
from irc.frontends.pytorch.ops.common import as_index, checked, count_true, iterate, with_last_axis
from irc.frontends.pytorch.ops.diagonals import eye, last_diagonal, tril, triu
from irc.frontends.pytorch.ops.shape import movedim
from irc.ir import Value, ops
from irc.ir.compositions import transpose_matrices
from irc.ir.sizes import positions, product, sizes_of


def _row(b: FormulaBuilder, x: Value, index: Value) -> Value:
    return b.gather(x, b.reshape(index, [1]), -2)


def _column(b: FormulaBuilder, x: Value, index: Value) -> Value:
    return b.gather(x, b.reshape(index, [1]), -1)


def _grid(b: FormulaBuilder, x: Value) -> tuple[Value, Value]:
    """The numbers of the rows and of the columns, each shaped to broadcast against the matrices."""
    if not x.dtype.is_float:
        raise Unsupported(f"of {x.dtype}")
    return positions(b, b.size(x, -2), 0, 2), positions(b, b.size(x, -1))


def _identity_like(b: FormulaBuilder, x: Value) -> Value:
    return b.expand_as(b.cast(eye(b, *sizes_of(b, x, -2)), x.dtype), x)


def _with_batch_of(b: FormulaBuilder, x: Value, other: Value) -> Value:
    return b.expand(x, [*sizes_of(b, other, 0, -2), 1, 1])


def _swap_rows(b: FormulaBuilder, x: Value, first: Value, second: Value) -> Value:
    rows = positions(b, b.size(x, -2), 0, 2)
    order = b.where(b.equal(rows, first), second, b.where(b.equal(rows, second), first, rows))
    return b.take_along(x, b.expand_as(order, x), x.rank - 2)


def _first_failure(b: FormulaBuilder, is_fine: Value) -> Value:
    """LAPACK's `info`: the first place on the last axis that is not fine, counted from 1; else 0."""
    size = b.size(is_fine, -1)
    first = b.amin(b.where(is_fine, ops.END, b.add(positions(b, size), 1)), [is_fine.rank - 1])
    return b.where(b.equal(first, ops.END), 0, first)


@LOWERINGS.register("linalg_lu_factor", "linalg_lu_factor_ex", "_lu_with_info")
def lu_factor(b: FormulaBuilder, x: Value, /, pivot: bool = True) -> list[Value]:
    """Both factors in one matrix, the rows that were swapped in, counted from 1, and LAPACK's `info`."""
    if not pivot:
        raise Unsupported("without pivoting")
    (rows, columns), count = _grid(b, x), b.min(*sizes_of(b, x, -2))

    def eliminate(index: Value, matrix: Value, pivots: Value) -> list[Value]:
        candidates = b.where(b.less(rows, index), -1, b.abs(_column(b, matrix, index)))
        best = b.emit(ops.ArgMax(x.rank - 2, keepdims=True), candidates)
        matrix = _swap_rows(b, matrix, index, best)
        row, is_below = _row(b, matrix, index), b.greater(rows, index)
        corner = _column(b, row, index)
        factors = b.div(_column(b, matrix, index), b.where(b.equal(corner, 0), 1, corner))
        reduced = b.where(b.equal(columns, index), factors, b.sub(matrix, b.mul(factors, row)))
        matrix = b.where(b.and_(is_below, b.greater_equal(columns, index)), reduced, matrix)
        return [matrix, b.where(b.equal(positions(b, count), index), b.add(b.gather(best, 0, -1), 1), pivots)]

    unset = b.expand(b.const(0), [*sizes_of(b, x, 0, -2), count])
    factored, pivots = iterate(b, count, [x, unset], eliminate)
    return [factored, pivots, _first_failure(b, b.not_equal(last_diagonal(b, factored), 0))]


def _permutation(b: FormulaBuilder, factored: Value, pivots: Value) -> Value:
    """The matrix that swaps rows as the pivots say."""
    size = b.size(factored, -2)

    def swap(index: Value, matrix: Value) -> list[Value]:
        other = b.sub(as_index(b, b.gather(pivots, b.reshape(index, [1, 1]), -1)), 1)
        return [_swap_rows(b, matrix, index, other)]

    start = _with_batch_of(b, b.cast(eye(b, size), factored.dtype), factored)
    return iterate(b, b.size(pivots, -1), [start], swap)[0]


@LOWERINGS.register("lu_unpack")
def lu_unpack(
    b: FormulaBuilder, factored: Value, pivots: Value, /, unpack_data: bool = True, unpack_pivots: bool = True
) -> list[Value | None]:
    count = b.min(*sizes_of(b, factored, -2))
    lower = b.slice(b.add(tril(b, factored, -1), _identity_like(b, factored)), factored.rank - 1, 0, count)
    upper = b.slice(triu(b, factored), factored.rank - 2, 0, count)
    order = transpose_matrices(b, _permutation(b, factored, pivots)) if unpack_pivots else None
    return [order, lower, upper] if unpack_data else [order]


@LOWERINGS.register("linalg_lu")
def lu(b: FormulaBuilder, x: Value, /, pivot: bool = True) -> list[Value | None]:
    factored, pivots, _ = lu_factor(b, x, pivot)
    return lu_unpack(b, factored, pivots)


@LOWERINGS.register("linalg_solve_triangular")
def solve_triangular(
    b: FormulaBuilder, matrix: Value, target: Value, /, upper: bool, left: bool = True, unitriangular: bool = False
) -> Value:
    if not left:
        flipped = transpose_matrices(b, matrix), transpose_matrices(b, target)
        return transpose_matrices(b, solve_triangular(b, *flipped, not upper, True, unitriangular))
    rows, size = _grid(b, matrix)[0], b.size(matrix, -1)

    def substitute(step: Value, rest: Value) -> list[Value]:
        index = b.sub(b.sub(size, 1), step) if upper else step
        column, solved = _column(b, matrix, index), _row(b, rest, index)
        solved = solved if unitriangular else b.div(solved, _row(b, column, index))
        is_open = (b.less if upper else b.greater)(rows, index)
        return [b.where(is_open, b.sub(rest, b.mul(column, solved)), b.where(b.equal(rows, index), solved, rest))]

    return iterate(b, size, [_with_batch_of(b, target, matrix)], substitute)[0]


@LOWERINGS.register("triangular_solve")
def triangular_solve(
    b: FormulaBuilder, target: Value, matrix: Value, /,
    upper: bool = True, transpose: bool = False, unitriangular: bool = False,
) -> list[Value]:  # fmt: skip
    used = transpose_matrices(b, matrix) if transpose else matrix
    return [
        solve_triangular(b, used, target, upper != transpose, True, unitriangular),
        _with_batch_of(b, matrix, target),
    ]


@LOWERINGS.register("linalg_lu_solve")
def solve_factored(
    b: FormulaBuilder, factored: Value, pivots: Value, target: Value, /, left: bool = True, adjoint: bool = False
) -> Value:
    if not left:
        return transpose_matrices(
            b, solve_factored(b, factored, pivots, transpose_matrices(b, target), True, not adjoint)
        )
    order = _permutation(b, factored, pivots)
    if not adjoint:
        halfway = solve_triangular(b, factored, b.matmul(order, target), upper=False, unitriangular=True)
        return solve_triangular(b, factored, halfway, upper=True)
    factored = transpose_matrices(b, factored)
    halfway = solve_triangular(b, factored, target, upper=False)
    return b.matmul(transpose_matrices(b, order), solve_triangular(b, factored, halfway, True, unitriangular=True))


@LOWERINGS.register("lu_solve")
def lu_solve(b: FormulaBuilder, target: Value, factored: Value, pivots: Value, /) -> Value:
    return solve_factored(b, factored, pivots, target)


def _reported(b: FormulaBuilder, node: SourceNode, result: Value, info: Value, problem: str) -> list[Value]:
    """The ops that end in `_ex` return `info`, and the others fail by it."""
    if node.op.endswith("_ex") and not dict(node.source.arguments).get("check_errors"):
        return [result, info]
    return [checked(b, result, b.equal(info, 0), problem), info]


@LOWERINGS.register("linalg_solve", "linalg_solve_ex", "_linalg_solve_ex")
def solve(b: FormulaBuilder, matrix: Value, target: Value, /, node: SourceNode, left: bool = True) -> list[Value]:
    are_vectors = target.rank == 1 or target.shape == matrix.shape[:-1]
    factored, pivots, info = lu_factor(b, matrix)
    result = solve_factored(b, factored, pivots, with_last_axis(b, target) if are_vectors else target, left)
    result = b.squeeze(result, [result.rank - 1]) if are_vectors else result
    result, info = _reported(b, node, result, info, "the matrix is singular")
    return [result, factored, pivots, info] if node.op == "_linalg_solve_ex" else [result, info]


@LOWERINGS.register("linalg_inv", "linalg_inv_ex", "inverse")
def inverse(b: FormulaBuilder, x: Value, /, node: SourceNode) -> list[Value]:
    return solve(b, x, _identity_like(b, x), node)


@LOWERINGS.register("linalg_tensorinv")
def tensorinv(b: FormulaBuilder, x: Value, node: SourceNode, ind: int = 2) -> Value:
    before, after = sizes_of(b, x, 0, ind), sizes_of(b, x, ind)
    return b.reshape(inverse(b, b.reshape(x, [product(b, before), product(b, after)]), node)[0], [*after, *before])


@LOWERINGS.register("linalg_tensorsolve")
def tensorsolve(
    b: FormulaBuilder, x: Value, other: Value, node: SourceNode, dims: Sequence[int] | None = None
) -> Value:
    x = movedim(b, x, dims, range(x.rank - len(dims), x.rank)) if dims else x
    sizes = sizes_of(b, x, other.rank)
    return b.reshape(solve(b, b.reshape(x, [product(b, sizes)] * 2), b.flatten(other), node)[0], sizes)


@LOWERINGS.register("linalg_matrix_power", "matrix_power")
def matrix_power(b: FormulaBuilder, x: Value, n: int, node: SourceNode) -> Value:
    if n == 0:
        return _identity_like(b, x)
    result = base = x if n > 0 else inverse(b, x, node)[0]
    for digit in f"{abs(n):b}"[1:]:
        result = b.matmul(result, result)
        result = b.matmul(result, base) if digit == "1" else result
    return result


@LOWERINGS.register("linalg_det", "det", "_linalg_det")
def det(b: FormulaBuilder, x: Value, /) -> Value:
    return b.emit(ops.Det(), x)


@LOWERINGS.register("linalg_slogdet", "slogdet", "_linalg_slogdet")
def slogdet(b: FormulaBuilder, x: Value, /) -> list[Value]:
    factored, pivots, _ = lu_factor(b, x)
    diagonal, last = last_diagonal(b, factored), [x.rank - 2]
    swaps = count_true(b, b.not_equal(pivots, b.add(positions(b, b.size(x, -1)), 1)), last)
    parity = b.cast(b.sub(1, b.mul(b.mod(swaps, 2), 2)), x.dtype)
    return [b.mul(b.reduce(ops.ReduceProd, b.sign(diagonal), last), parity), b.sum(b.log(b.abs(diagonal)), last)]


@LOWERINGS.register("logdet")
def logdet(b: FormulaBuilder, x: Value) -> Value:
    sign, logarithm = slogdet(b, x)
    return b.where(b.less(sign, 0), math.nan, logarithm)


@LOWERINGS.register("cholesky", "linalg_cholesky", "linalg_cholesky_ex")
def cholesky(b: FormulaBuilder, x: Value, node: SourceNode, upper: bool = False) -> list[Value]:
    rows, columns = _grid(b, x)

    def eliminate(index: Value, matrix: Value) -> list[Value]:
        column = _column(b, matrix, index)
        column = b.where(b.less(rows, index), 0, b.div(column, b.sqrt(_row(b, column, index))))
        rest = b.where(b.greater(columns, index), b.sub(matrix, b.mul(column, transpose_matrices(b, column))), matrix)
        return [b.where(b.equal(columns, index), column, rest)]

    (lower,) = iterate(b, b.size(x, -1), [transpose_matrices(b, x) if upper else x], eliminate)
    info = _first_failure(b, b.greater(last_diagonal(b, lower), 0))
    factor = transpose_matrices(b, lower) if upper else lower
    return _reported(b, node, factor, info, "the matrix is not positive definite")


@LOWERINGS.register("cholesky_solve")
def cholesky_solve(b: FormulaBuilder, target: Value, factor: Value, /, upper: bool = False) -> Value:
    lower = transpose_matrices(b, factor) if upper else factor
    return solve_triangular(b, transpose_matrices(b, lower), solve_triangular(b, lower, target, False), True)


@LOWERINGS.register("cholesky_inverse")
def cholesky_inverse(b: FormulaBuilder, x: Value, upper: bool = False) -> Value:
    return cholesky_solve(b, _identity_like(b, x), x, upper)
