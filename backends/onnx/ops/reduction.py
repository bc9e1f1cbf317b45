"""Reductions and normalisations."""

from __future__ import annotations

import numpy as np

from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.onnx.kernels import BYTES, COMMON, FLOATS, SINGLE, is_instance_norm
from irc.backends.queries import is_size, may_be_nan
from irc.backends.refusals import long_outer_sum, not_trailing_axes
from irc.ir import DType, Node, Op, Value, dims, ops
from irc.transforms.match import per_channel


def is_global_mean(node: Node[Op]) -> bool:
    """Whether it averages over the height and width of channels-first images."""
    if not isinstance(node.op, ops.ReduceMean):
        return False
    (x,) = node.operands
    return x.dtype in SINGLE and (x.rank, *sorted(node.op.axes)) == (4, 2, 3)


def _is_global_pool(node: Node[ops.Reduce]) -> bool:
    return node.op.keepdims and is_global_mean(node)


def _rounds_integers(node: Node[ops.Reduce]) -> bool:
    """The runtime reduces integers in float64, so it rounds above 2**53 and does not wrap. Sizes and counts fit."""
    (x,), op = node.operands, node.op
    if x.dtype not in (DType.INT32, DType.INT64) or is_size(x):
        return False
    if isinstance(op, ops.ReduceMean) and x.dtype == DType.INT32:
        return False
    cast = x.producer(ops.Cast)
    source = cast.operands[0].dtype if cast else x.dtype
    return source != DType.BOOL and (isinstance(op, ops.ReduceProd) or source not in BYTES)


def _inexact_total(node: Node[ops.Reduce]) -> str | None:
    (x,), op = node.operands, node.op
    may_be_empty = not all(dims.at_most(1, x.shape[axis]) for axis in op.axes)
    if isinstance(op, ops.ReduceMean) and x.dtype.is_float and may_be_empty and not _is_global_pool(node):
        return ""  # the runtime's mean of nothing is 0
    return "" if op.axes and _rounds_integers(node) else long_outer_sum(node)


def _reduced(g: Graph, op_type: str, node: Node[ops.Reduce]) -> Tensor:
    (x,), axes = node.operands, sorted(node.op.axes)
    if g.opset >= 18 or op_type == "ReduceSum":
        return g.add(op_type, x, axes, keepdims=node.op.keepdims)
    return g.add(op_type, x, axes=axes, keepdims=node.op.keepdims)


@EMITTERS.register(ops.ReduceSum, ops.ReduceMean, ops.ReduceProd, dtypes=COMMON, unless=_inexact_total)
def total(g: Graph, node: Node[ops.Reduce]) -> Tensor:
    if _is_global_pool(node):
        return g.add("GlobalAveragePool", *node.operands)  # the runtime keeps its blocked layout through this one
    return _reduced(g, type(node.op).__name__, node) if node.op.axes else g.tensor(node.operands[0])


@EMITTERS.register(ops.ReduceMax, ops.ReduceMin, dtypes=COMMON | BYTES)
def extreme(g: Graph, node: Node[ops.Reduce]) -> Tensor:
    (x,) = node.operands
    if not node.op.axes:
        return g.tensor(x)
    result = _reduced(g, type(node.op).__name__, node)
    if not may_be_nan(x):
        return result
    # The runtime skips most NaNs. A sum of magnitudes is NaN exactly where a term is.
    magnitude = _reduced(g, "ReduceL1", node)
    return g.add("Where", g.add("IsNaN", magnitude), magnitude, result)


@EMITTERS.register(ops.ArgMax, ops.ArgMin, dtypes=COMMON | BYTES)
def arg_reduce(g: Graph, node: Node[ops.ArgReduce]) -> Tensor:
    op = node.op
    return g.add(type(op).__name__, *node.operands, axis=op.axis, keepdims=op.keepdims, select_last_index=op.last)


@EMITTERS.register(ops.CumSum, ops.CumProd, dtypes=COMMON - {DType.FLOAT16})
def cumulative(g: Graph, node: Node[ops.Cumulative]) -> Tensor:
    op, axis = node.op, g.const(node.op.axis, DType.INT64)
    return g.add(type(op).__name__, *node.operands, axis, exclusive=op.exclusive, reverse=op.reverse)


@EMITTERS.register(ops.Softmax, ops.LogSoftmax, dtypes=FLOATS)
def softmax(g: Graph, node: Node[ops.AlongAxis]) -> Tensor:
    return g.add(type(node.op).__name__, *node.operands, axis=node.op.axis)


def _unusual_lrn(node: Node[ops.Lrn]) -> str | None:
    op = node.op
    return None if node.result.rank == 4 and op.size % 2 and min(op.alpha, op.beta) > 0 else ""


@EMITTERS.register(ops.Lrn, dtypes=SINGLE, unless=_unusual_lrn)
def lrn(g: Graph, node: Node[ops.Lrn]) -> Tensor:
    op, order = node.op, [axis for axis in range(4) if axis != node.op.axis]
    order.insert(1, op.axis)
    x = moves.transpose(g, node.operands[0], order)
    result = g.add("LRN", x, size=op.size, alpha=op.alpha * op.size, beta=op.beta, bias=op.bias)
    return moves.transpose(g, result, ops.Transpose(tuple(order)).inverse)


@EMITTERS.register(ops.BatchNorm, dtypes=SINGLE, unless=lambda node: None if node.op.axis == 1 else "")
def batch_norm(g: Graph, node: Node[ops.BatchNorm]) -> Tensor:
    return g.add("BatchNormalization", *node.operands, epsilon=node.op.epsilon)


def _unusual_norm(node: Node[ops.Norm]) -> str | None:
    is_static = all(isinstance(node.result.shape[axis], int) for axis in node.op.axes)
    return not_trailing_axes(node) if is_static else ""


def _unusual_layer_norm(node: Node[ops.LayerNorm]) -> str | None:
    return None if is_instance_norm(node) else _unusual_norm(node)


def _fits(parameter: Value, x: Value, count: int) -> bool:
    """Whether a scale or bias can be an input of a norm over the last `count` axes."""
    spans = parameter.const is not None or parameter.shape[-count:] == x.shape[-count:]
    return spans and all(size == 1 for size in parameter.shape[:-count])


@EMITTERS.register(ops.LayerNorm, dtypes=SINGLE, unless=_unusual_layer_norm)
@EMITTERS.register(ops.RmsNorm, dtypes=SINGLE, unless=_unusual_norm)
def norm(g: Graph, node: Node[ops.Norm]) -> Tensor:
    (x, *parameters), op = node.operands, node.op
    if isinstance(op, ops.LayerNorm) and is_instance_norm(node):
        defaults = [np.full(np.array(x.shape[1:2]), fill, x.dtype.numpy) for fill in (1, 0)]
        vectors = [per_channel(value, x, 1) for value in parameters] + defaults[len(parameters) :]
        return g.add("InstanceNormalization", x, *vectors, epsilon=op.epsilon)
    count, sizes = len(op.axes), np.array(x.shape[-len(op.axes) :])
    inputs: list[Input] = []
    for value in parameters[: 2 if isinstance(op, ops.LayerNorm) else 1]:
        if not _fits(value, x, count):
            break
        fixed = value.const
        inputs.append(value if fixed is None else np.broadcast_to(fixed.reshape(fixed.shape[-count:]), sizes))
    name = "LayerNormalization" if isinstance(op, ops.LayerNorm) else "RMSNormalization"
    result = g.add(name, x, *(inputs or [np.ones(sizes, x.dtype.numpy)]), axis=-count, epsilon=op.epsilon)
    for op_type, value in list(zip(("Mul", "Add"), parameters, strict=False))[len(inputs) :]:
        result = g.add(op_type, result, value)
    return result
