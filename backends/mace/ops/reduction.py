"""Ops that work along axes. Each sees its operand as [before, along, after], so that any rank will do."""

from __future__ import annotations

import itertools

from irc.backends.mace.graph import EMITTERS, Graph, Tensor, around, shape_of
from irc.backends.mace.ops.elementwise import ELTWISE
from irc.ir import Node, Op, ops
from irc.transforms.decompositions.long_sums import is_long_sum

_REDUCTIONS: dict[type[Op], int] = {
    ops.ReduceMean: 0,
    ops.ReduceMin: 1,
    ops.ReduceMax: 2,
    ops.ReduceProd: 3,
    ops.ReduceSum: 4,
}


def _reduce_second_axis(g: Graph, kind: type[Op], x: Tensor) -> Tensor:
    return g.op("Reduce", [x], (x.shape[0], 1, *x.shape[2:]), reduce_type=_REDUCTIONS[kind], axis=[1], keepdims=1)


@EMITTERS.register(*_REDUCTIONS, unless=lambda node: "" if is_long_sum(node) else None)
def reduce(g: Graph, node: Node[ops.Reduce]) -> Tensor:
    x, shape, before = g.held(node.operands[0]), shape_of(node.operands[0]), 1
    for is_reduced, run in itertools.groupby(range(len(shape)), node.op.axes.__contains__):
        axes = list(run)
        _, along, after = around(shape, axes[0], axes[-1] + 1)
        if not is_reduced:
            before *= along
        elif along > 1:
            x = _reduce_second_axis(g, type(node.op), g.view(x, (before, along, after)))
    return x


def _as_channels(g: Graph, node: Node[ops.AlongAxis]) -> Tensor:
    (x,), axis = node.operands, node.op.axis
    return g.view(x) if (x.rank, axis) == (4, 1) else g.view(x, (*around(shape_of(x), axis, axis + 1), 1))


@EMITTERS.register(ops.Softmax, ops.LogSoftmax)
def softmax(g: Graph, node: Node[ops.AlongAxis]) -> Tensor:
    operand, is_log = node.operands[0], isinstance(node.op, ops.LogSoftmax)
    rows, classes, after = around(shape_of(operand), node.op.axis, node.op.axis + 1)
    x = g.view(operand, (rows, classes)) if after == 1 else _as_channels(g, node)
    result = g.op("Softmax", [x], x.shape, axis=1, has_data_format=int(after > 1), use_log=int(is_log))
    if not is_log:
        return result
    # The kernel takes the log of probabilities, which underflow. The largest cannot, and the rest follow from it.
    peak, log_peak = (_reduce_second_axis(g, ops.ReduceMax, tensor) for tensor in (x, result))
    below_peak = g.op("Eltwise", [x, peak], x.shape, type=ELTWISE[ops.Sub])
    return g.op("Eltwise", [below_peak, log_peak], x.shape, type=ELTWISE[ops.Add])


@EMITTERS.register(ops.Lrn, unless=lambda node: None if node.op.size % 2 else "")
def lrn(g: Graph, node: Node[ops.Lrn]) -> Tensor:
    op, x = node.op, _as_channels(g, node)
    numbers = {"alpha": float(op.alpha), "beta": float(op.beta), "bias": float(op.bias)}
    return g.op("LocalResponseNorm", [x], x.shape, depth_radius=op.size // 2, **numbers)
