"""Diagonals and triangles of matrices."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from irc.frontends.lowering import normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode, view
from irc.frontends.pytorch.ops.indexing import scatter_rows
from irc.frontends.pytorch.ops.shape import movedim, with_rank
from irc.ir import Value, ops
from irc.ir.compositions import merge_axes
from irc.ir.sizes import as_size, positions, sizes_of


def offsets(b: FormulaBuilder, rows: Size, columns: Size) -> Value:
    """How far above the main diagonal each place of a matrix lies."""
    return b.sub(positions(b, columns), positions(b, rows, 0, 2))


def _diagonal_places(b: FormulaBuilder, matrices: Value, offset: int) -> Value:
    """In the flattened matrices."""
    rows, columns = sizes_of(b, matrices, -2)
    top, left = max(-offset, 0), max(offset, 0)
    steps = positions(b, b.max(b.min(b.sub(rows, top), b.sub(columns, left)), 0))
    return b.add(b.mul(b.add(steps, top), columns), b.add(steps, left))


@LOWERINGS.register("diagonal_scatter")
def diagonal_scatter(
    b: FormulaBuilder, x: Value, src: Value, /, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    matrices = movedim(b, x, [dim1, dim2], [-2, -1])
    places = _diagonal_places(b, matrices, offset)
    flat = scatter_rows(b, merge_axes(b, matrices, x.rank - 2), x.rank - 2, places, b.cast(src, x.dtype))
    return movedim(b, b.reshape_as(flat, matrices), [-2, -1], [dim1, dim2])


@view("diagonal", write=diagonal_scatter)
def diagonal(b: FormulaBuilder, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    matrices = movedim(b, x, [dim1, dim2], [-2, -1])
    return b.gather(merge_axes(b, matrices, x.rank - 2), _diagonal_places(b, matrices, offset), -1)


@view("linalg_diagonal")
def last_diagonal(b: FormulaBuilder, x: Value, /, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    return diagonal(b, x, offset, dim1, dim2)


@LOWERINGS.register("diag_embed")
def diag_embed(b: FormulaBuilder, x: Value, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    row = b.pad(x, [*[(0, 0)] * (x.rank - 1), (max(offset, 0), max(-offset, 0))])
    size = b.size(row, -1)
    matrices = b.where(b.equal(offsets(b, size, size), offset), b.unsqueeze(row, [x.rank - 1]), 0)
    return movedim(b, matrices, [-2, -1], [normalise_axis(dim, x.rank + 1) for dim in (dim1, dim2)])


@LOWERINGS.register("diag")
def diag(b: FormulaBuilder, x: Value, diagonal: int = 0) -> Value:
    return diag_embed(b, x, diagonal) if x.rank == 1 else last_diagonal(b, x, diagonal)


@LOWERINGS.register("diagflat")
def diagflat(b: FormulaBuilder, x: Value, offset: int = 0) -> Value:
    return diag_embed(b, b.flatten(x), offset)


@LOWERINGS.register("trace")
def trace(b: FormulaBuilder, x: Value, node: SourceNode) -> Value:
    return b.sum(node.cast(diagonal(b, x)), [0])


@LOWERINGS.register("triu")
def triu(b: FormulaBuilder, x: Value, diagonal: Size = 0) -> Value:
    return b.where(b.greater_equal(offsets(b, *sizes_of(b, x, -2)), diagonal), x, 0)


@LOWERINGS.register("tril")
def tril(b: FormulaBuilder, x: Value, diagonal: Size = 0) -> Value:
    return b.where(b.less_equal(offsets(b, *sizes_of(b, x, -2)), diagonal), x, 0)


@LOWERINGS.register("triu_indices", "tril_indices")
def triangle_indices(b: FormulaBuilder, row: Size, col: Size, node: SourceNode, offset: int = 0) -> Value:
    side = b.greater_equal if node.op == "triu_indices" else b.less_equal
    return b.transpose(b.emit(ops.NonZero(), side(offsets(b, row, col), offset)), (1, 0))


@LOWERINGS.register("eye")
def eye(b: FormulaBuilder, n: Size, m: Size | None = None) -> Value:
    return b.equal(offsets(b, n, n if m is None else m), 0)


@LOWERINGS.register("block_diag")
def block_diag(b: FormulaBuilder, tensors: Sequence[Value], node: SourceNode) -> Value:
    blocks = [with_rank(b, node.cast(x), 2) for x in tensors]
    edges = [as_size(b, 0)]
    for block in blocks:
        edges.append(b.add(edges[-1], b.size(block, 1)))
    margins = [(left, b.sub(edges[-1], right)) for left, right in itertools.pairwise(edges)]
    return b.concat([b.pad(block, [(0, 0), margin]) for block, margin in zip(blocks, margins, strict=True)], 0)
