"""Joining tensors, and splitting them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from irc.frontends.lowering import normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode, view
from irc.frontends.pytorch.ops.common import at_least_vector
from irc.frontends.pytorch.ops.shape import broadcast_together, with_rank
from irc.ir import Value, compositions, ops
from irc.ir.sizes import elements, sizes_of


@LOWERINGS.register("cat", "concat", "concatenate")
def cat(b: FormulaBuilder, tensors: Sequence[Value], node: SourceNode, dim: int = 0) -> Value:
    """An empty vector may stand among tensors of any rank."""
    parts = [node.cast(x) for x in tensors if x.shape != (0,)] or list(tensors)
    return b.concat(parts, normalise_axis(dim, parts[0].rank))


@LOWERINGS.register("stack")
def stack(b: FormulaBuilder, tensors: Sequence[Value], node: SourceNode, dim: int = 0) -> Value:
    return compositions.stack(b, list(map(node.cast, tensors)), normalise_axis(dim, tensors[0].rank + 1))


@LOWERINGS.register("hstack", "vstack", "row_stack", "dstack")
def stack_along(b: FormulaBuilder, tensors: Sequence[Value], node: SourceNode) -> Value:
    rank, axis = {"hstack": (1, int(tensors[0].rank > 1)), "dstack": (3, 2)}.get(node.op, (2, 0))
    return cat(b, [with_rank(b, x, rank) for x in tensors], node, axis)


@LOWERINGS.register("column_stack")
def column_stack(b: FormulaBuilder, tensors: Sequence[Value], node: SourceNode) -> Value:
    return cat(b, [b.unsqueeze(x, range(x.rank, 2)) for x in tensors], node, 1)


@LOWERINGS.register("_chunk_cat")
def chunk_cat(b: FormulaBuilder, tensors: Sequence[Value], dim: int, num_chunks: int, node: SourceNode) -> Value:
    axis, rows = normalise_axis(dim, tensors[0].rank), []
    for x in tensors:
        whole = b.mul(_ceil_divide(b, b.size(x, axis), num_chunks), num_chunks)
        rows.append(b.reshape(compositions.fit_axis(b, x, axis, whole), [*sizes_of(b, x, 0, axis), num_chunks, -1]))
    return cat(b, rows, node, axis + 1)


@view("meshgrid")
def meshgrid(b: FormulaBuilder, tensors: Sequence[Value], indexing: str = "ij") -> list[Value]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [b.unsqueeze(at_least_vector(b, x), set(axes) - {axis}) for x, axis in zip(tensors, axes, strict=True)]
    return broadcast_together(b, lines)


@LOWERINGS.register("cartesian_prod")
def cartesian_prod(b: FormulaBuilder, tensors: Sequence[Value]) -> Value:
    columns = list(map(b.flatten, meshgrid(b, tensors)))
    return columns[0] if len(columns) == 1 else compositions.stack(b, columns, 1)


def _ceil_divide(b: FormulaBuilder, size: Size, divisor: int) -> Value:
    return b.floor_div(b.add(size, divisor - 1), divisor)


@view("split_with_sizes")
@LOWERINGS.register("unsafe_split_with_sizes")
def split_with_sizes(b: FormulaBuilder, x: Value, sizes: Sequence[Size], /, dim: int = 0) -> list[Value]:
    return b.emit_all(ops.Split(normalise_axis(dim, x.rank)), x, b.sizes(sizes))


@view("split")
@LOWERINGS.register("unsafe_split")
def split(b: FormulaBuilder, x: Value, size: Size | list[Size], /, node: SourceNode, dim: int = 0) -> list[Value]:
    """The count of parts is fixed by tracing, and the last takes what is left."""
    if isinstance(size, list):
        return split_with_sizes(b, x, size, dim)
    full = len(node.source.results) - 1
    return split_with_sizes(b, x, [*[size] * full, b.sub(b.size(x, dim), b.mul(size, full))], dim)


@view("chunk")
@LOWERINGS.register("unsafe_chunk")
def chunk(b: FormulaBuilder, x: Value, chunks: int, node: SourceNode, dim: int = 0) -> list[Value]:
    return split(b, x, _ceil_divide(b, b.size(x, dim), chunks), node, dim)


@view("tensor_split", "hsplit", "vsplit", "dsplit")
def tensor_split(
    b: FormulaBuilder, x: Value, cuts: Size | list[Size], /, node: SourceNode, dim: int = 0
) -> list[Value]:
    axis = {"hsplit": int(x.rank > 1), "dsplit": 2}.get(node.op, normalise_axis(dim, x.rank))
    if isinstance(cuts, Value) and cuts.rank:
        cuts = elements(b, cuts, "where it splits")
    if isinstance(cuts, list):
        return [b.slice(x, axis, start, stop) for start, stop in itertools.pairwise([0, *cuts, ops.END])]
    count, size = len(node.source.results), b.size(x, axis)
    return split_with_sizes(b, x, [b.floor_div(b.add(size, count - 1 - part), count) for part in range(count)], axis)


@view("unbind")
def unbind(b: FormulaBuilder, x: Value, node: SourceNode, dim: int = 0) -> list[Value]:
    axis = normalise_axis(dim, x.rank)
    return [b.squeeze(part, [axis]) for part in split_with_sizes(b, x, [1] * len(node.source.results), axis)]
