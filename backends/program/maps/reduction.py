"""Reductions and running totals."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.program.maps.table import MAPS
from irc.backends.program.scalars import Element, Number, apply
from irc.backends.program.steps import Map, Reduction, ReductionKind
from irc.backends.program.strided import StridedBuilder
from irc.backends.program.views import View
from irc.ir import Node, Op, Value, dims, ops

_KINDS: dict[type[Op], ReductionKind] = {
    ops.ReduceSum: "sum",
    ops.ReduceProd: "prod",
    ops.ReduceMax: "max",
    ops.ReduceMin: "min",
    ops.ArgMax: "argmax",
    ops.ArgMin: "argmin",
}


def reduced_result(p: StridedBuilder, result: Value, x: View, axes: Sequence[int]) -> tuple[View, View]:
    """Room for a reduction of `x`, and the same without the reduced axes."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    if result.rank < x.rank:
        out = p.result(result, [x.shape[axis] for axis in kept])
        return out, out
    out = p.result(result, [1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return out, out.transposed(kept)


@MAPS.register(ops.ReduceSum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin)
@MAPS.register(ops.ArgMax, ops.ArgMin, when=lambda node: not node.op.last)
def reduce(p: StridedBuilder, node: Node[ops.Reduce | ops.ArgReduce]) -> View:
    x, axes = p[node.operands[0]], node.op.axes if isinstance(node.op, ops.Reduce) else (node.op.axis,)
    if isinstance(node.op, ops.ArgReduce):
        p.require_at_most(1, x.shape[node.op.axis], "an empty axis has no extreme")
    out, kept = reduced_result(p, node.result, x, axes)
    x = x.transposed([*(axis for axis in range(x.rank) if axis not in axes), *sorted(axes)])
    p.add(Map(Element(kept), Element(x), Reduction(_KINDS[type(node.op)], x.shape[kept.rank :])))
    return out


@MAPS.register(ops.CumSum, ops.CumProd)
def running_total(p: StridedBuilder, node: Node[ops.Cumulative]) -> View:
    x, axis = p[node.operands[0]], node.op.axis
    out = totals = p.result(node.result, x.shape)
    size = x.shape[axis]
    if node.op.reverse:
        x, totals = (view.sliced(axis, size - 1, size, -1) for view in (x, totals))
    combine, neutral = (ops.Add(), 0) if isinstance(node.op, ops.CumSum) else (ops.Mul(), 1)
    first, rest = dims.minimum(size, 1), dims.maximum(size - 1, 0)
    start = Number(neutral, x.dtype) if node.op.exclusive else Element(x.sliced(axis, 0, first))
    p.assign(totals.sliced(axis, 0, first), start)
    terms = x.sliced(axis, 0 if node.op.exclusive else 1, rest)
    p.assign(totals.sliced(axis, 1, rest), apply(combine, Element(totals.sliced(axis, 0, rest)), Element(terms)))
    return out
