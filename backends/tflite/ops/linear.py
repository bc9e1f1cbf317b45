"""Matrix products, reductions and softmax."""

from __future__ import annotations

from irc.backends.emitters import dtypes
from irc.backends.queries import may_be_nan
from irc.backends.refusals import last_index_or_kept_axis, rank_above
from irc.backends.tflite.blocks import block_matrix
from irc.backends.tflite.model import EMITTERS, Subgraph, int32
from irc.backends.tflite.ops.kernels import DELEGATED_RANK, FLOAT, NUMBERS, NUMBERS_AND_BOOL, QUANTIZED
from irc.formats import tflite
from irc.ir import DType, Node, Op, Value, dims, ops
from irc.transforms.decompositions.long_sums import is_long_sum
from irc.transforms.decompositions.reduction import reduces_nothing

_REDUCERS: dict[type[Op], str] = {
    ops.ReduceSum: "SUM",
    ops.ReduceMean: "MEAN",
    ops.ReduceProd: "REDUCE_PROD",
    ops.ReduceMax: "REDUCE_MAX",
    ops.ReduceMin: "REDUCE_MIN",
}
_LOGICAL_REDUCERS: dict[type[Op], str] = {ops.ReduceMax: "REDUCE_ANY", ops.ReduceMin: "REDUCE_ALL"}


_too_many_axes = rank_above(DELEGATED_RANK)


def _unfit_dense(node: Node[ops.Dense]) -> str | None:
    """The kernel drops the bias where the summed axis is empty."""
    return _too_many_axes(node) if dims.at_most(1, node.operands[1].shape[0]) else ""


@EMITTERS.register(ops.Dense, dtypes=FLOAT, unless=_unfit_dense)
def dense(g: Subgraph, node: Node[ops.Dense]) -> Value:
    (x, weights, *bias), matrix = node.operands, block_matrix(node)
    return g.op(
        "FULLY_CONNECTED",
        x,
        g.block_weights(matrix) if matrix else g.transposed(weights, (1, 0)),
        bias[0] if bias else None,
        fused_activation_function=g.fuse_activation(node),
        keep_num_dims=x.rank != 2,
    )


def _unfit_matmul(node: Node[ops.MatMul]) -> str | None:
    return "" if node.operands[0].shape[-1] == 0 else rank_above(5)(node)


@EMITTERS.register(ops.MatMul, dtypes=FLOAT, unless=_unfit_matmul)
def matmul(g: Subgraph, node: Node[ops.MatMul]) -> Value:
    return g.op("BATCH_MATMUL", *node.operands, adj_x=False, adj_y=False)


def _unfit_reduction(node: Node[ops.Reduce]) -> str | None:
    return "" if is_long_sum(node) else _too_many_axes(node) or reduces_nothing(node)


@EMITTERS.register(ops.ReduceMean, dtypes=FLOAT, unless=_unfit_reduction)
@EMITTERS.register(ops.ReduceSum, ops.ReduceProd, dtypes=NUMBERS, unless=_unfit_reduction)
@EMITTERS.register(ops.ReduceMax, ops.ReduceMin, dtypes=NUMBERS_AND_BOOL | QUANTIZED, unless=_unfit_reduction)
def reduce(g: Subgraph, node: Node[ops.Reduce]) -> Value:
    operator = (_LOGICAL_REDUCERS if node.result.dtype == DType.BOOL else _REDUCERS)[type(node.op)]
    (x,), axes = node.operands, int32(node.op.axes)
    result = g.op(operator, x, axes, keep_dims=node.op.keepdims)
    if isinstance(node.op, ops.ReduceMax | ops.ReduceMin) and may_be_nan(x):
        # A sum of magnitudes is NaN exactly where a term is.
        return g.with_nans(result, g.op("SUM", g.op("ABS", x, out=x), axes, keep_dims=node.op.keepdims))
    return result


@EMITTERS.register(ops.ArgMax, ops.ArgMin, dtypes=dtypes("float32 int32") | QUANTIZED, unless=last_index_or_kept_axis)
def arg_reduce(g: Subgraph, node: Node[ops.ArgReduce]) -> Value:
    operator = "ARG_MAX" if isinstance(node.op, ops.ArgMax) else "ARG_MIN"
    return g.op(operator, *node.operands, int32(node.op.axis), output_type=tflite.TENSOR_TYPES[DType.INT64])


@EMITTERS.register(ops.CumSum, dtypes=NUMBERS)
def cumsum(g: Subgraph, node: Node[ops.CumSum]) -> Value:
    return g.op("CUMSUM", *node.operands, int32(node.op.axis), exclusive=node.op.exclusive, reverse=node.op.reverse)


def _unfit_axis(node: Node[ops.AlongAxis]) -> str | None:
    return _too_many_axes(node) if node.op.axis == node.result.rank - 1 else ""


@EMITTERS.register(ops.Softmax, dtypes=FLOAT, unless=_unfit_axis)
def softmax(g: Subgraph, node: Node[ops.Softmax]) -> Value:
    return g.op("SOFTMAX", *node.operands, beta=1.0)


@EMITTERS.register(ops.LogSoftmax, dtypes=FLOAT, unless=_unfit_axis)
def log_softmax(g: Subgraph, node: Node[ops.LogSoftmax]) -> Value:
    return g.op("LOG_SOFTMAX", *node.operands)


@EMITTERS.register(
    ops.Lrn, dtypes=FLOAT, unless=lambda node: _unfit_axis(node) if node.op.axis == 3 and node.op.size % 2 else ""
)
def lrn(g: Subgraph, node: Node[ops.Lrn]) -> Value:
    op = node.op
    return g.op(
        "LOCAL_RESPONSE_NORMALIZATION", *node.operands, radius=op.size // 2, bias=op.bias, alpha=op.alpha, beta=op.beta
    )
