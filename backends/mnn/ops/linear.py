"""Matrix products, reductions and norms."""

from __future__ import annotations

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.mnn.net import EMITTERS, Graph, Pixels, Tensor
from irc.backends.mnn.ops.spatial import convolve
from irc.backends.mnn.tensors import FLOATS, NUMBERS, data_type, fits_in_convolution
from irc.backends.objections import last_index_or_kept_axis, not_trailing_axes
from irc.backends.queries import static_sizes
from irc.backends.weights import Weights
from irc.formats import mnn
from irc.ir import DType, Node, Op, Value, ops
from irc.transforms.decompositions.reduction import reduces_nothing

_PLAIN_PRODUCT = mnn.MatMul(transposeA=False, transposeB=False)
_REDUCTIONS: dict[type[Op], str] = {
    ops.ReduceSum: "SUM",
    ops.ReduceMean: "MEAN",
    ops.ReduceProd: "PROD",
    ops.ReduceMax: "MAXIMUM",
    ops.ReduceMin: "MINIMUM",
}


@EMITTERS.register(ops.MatMul, dtypes=FLOATS)
def matmul(g: Graph, node: Node[ops.MatMul]) -> Tensor:
    return g.op("MatMul", *node.operands, main=_PLAIN_PRODUCT)


def _pointwise_weights(node: Node[ops.Dense]) -> Weights | None:
    """The weights as those of a 1x1 convolution, which is faster since it packs them at load, but cannot share them."""
    _, matrix, *bias = node.operands
    weights, dynamic = Weights.of(matrix), sum(not isinstance(size, int) for size in node.result.shape)
    if not weights or not weights.stored.size or len(matrix.uses) > 1 or dynamic > 1:
        return None
    filters = weights.transposed((1, 0))
    return filters if fits_in_convolution(filters) and all(x.const is not None for x in bias) else None


def _dense_by_matmul(g: Graph, node: Node[ops.Dense]) -> Tensor:
    x, matrix, *bias = node.operands
    product = g.op("MatMul", x, matrix, main=_PLAIN_PRODUCT)
    product = g.binary("ADD", product, bias[0]) if bias else product
    if node.op.activation == "none":
        return product
    return g.op("ReLU6", product, main=mnn.Relu6(minValue=0, maxValue=6 if node.op.activation == "relu6" else np.inf))


@EMITTERS.register(ops.Dense, dtypes=FLOATS, unless=lambda node: "" if node.result.rank == 1 else None)
def dense(g: Graph, node: Node[ops.Dense]) -> Tensor | Pixels:
    if not (filters := _pointwise_weights(node)):
        return _dense_by_matmul(g, node)
    (x, _, *bias), (outputs, inputs) = node.operands, filters.stored.shape
    op = ops.Conv(strides=(1, 1), activation=node.op.activation)
    pixels = g.pixels[x].tensor if x in g.pixels else g.tensor(g.reshape(x, [-1, inputs, 1, 1]), packed=True)
    product = convolve(g, op, pixels, (outputs, inputs, 1, 1), filters, bias)
    return Pixels(product, static_sizes(node.result.shape))


@EMITTERS.register(ops.ReduceMean, dtypes=FLOATS, unless=reduces_nothing)
@EMITTERS.register(ops.ReduceSum, ops.ReduceProd, dtypes=NUMBERS, unless=reduces_nothing)
@EMITTERS.register(ops.ReduceMax, ops.ReduceMin, dtypes=NUMBERS | dtypes("bool"), unless=reduces_nothing)
def reduce(g: Graph, node: Node[ops.Reduce]) -> Tensor | Pixels:
    op, (x,) = node.op, node.operands
    channels = x.shape[1] if g.is_packed(x) else None
    if isinstance(op, ops.ReduceMean) and sorted(op.axes) == [2, 3] and isinstance(channels, int):
        pooled = g.op("Pooling", x, main=mnn.Pool(isGlobal=True, type=mnn.POOL_TYPES["AVEPOOL"]), packed=True)
        return pooled if op.keepdims else Pixels(pooled, [-1, channels])
    operation = mnn.REDUCTIONS[_REDUCTIONS[type(op)]]
    main = mnn.ReductionParam(operation=operation, dim=sorted(op.axes), keepDims=op.keepdims, dType=data_type(x.dtype))
    return g.op("Reduction", x, main=main)


@EMITTERS.register(ops.ArgMax, ops.ArgMin, dtypes=NUMBERS, unless=last_index_or_kept_axis)
def arg_reduce(g: Graph, node: Node[ops.ArgReduce]) -> Tensor:
    (x,), largest = node.operands, isinstance(node.op, ops.ArgMax)
    data: Value | Tensor = x
    if not x.dtype.is_float:
        # The kernel reads floats, which hold few integers exactly. They do hold where the extreme is.
        operation = mnn.REDUCTIONS["MAXIMUM" if largest else "MINIMUM"]
        main = mnn.ReductionParam(operation=operation, dim=[node.op.axis], keepDims=True, dType=data_type(x.dtype))
        data, largest = g.cast(g.binary("EQUAL", x, g.op("Reduction", x, main=main)), DType.FLOAT32), True
    return g.op("ArgMax" if largest else "ArgMin", data, main=mnn.ArgMax(outMaxVal=0, topK=1, axis=node.op.axis))


@EMITTERS.register(ops.CumSum, dtypes=NUMBERS, unless=lambda node: "" if node.op.exclusive or node.op.reverse else None)
def cumsum(g: Graph, node: Node[ops.CumSum]) -> Tensor:
    return g.op("CumSum", *node.operands, node.op.axis, main=mnn.CumSum(exclusive=False, reverse=False))


@EMITTERS.register(ops.Softmax, dtypes=FLOATS)
def softmax(g: Graph, node: Node[ops.Softmax]) -> Tensor:
    return g.op("Softmax", *node.operands, main=mnn.Axis(axis=node.op.axis))


@EMITTERS.register(ops.LayerNorm, ops.RmsNorm, dtypes=FLOATS, unless=not_trailing_axes)
def norm(g: Graph, node: Node[ops.Norm]) -> Tensor:
    op, (x, *parameters) = node.op, node.operands
    group = x.shape[x.rank - len(op.axes) :]
    arrays = [p.const for p in parameters if p.const is not None and p.shape == group]
    fields = {}
    if arrays and len(arrays) == len(parameters):
        fields, parameters = {"gamma": arrays[0], "beta": arrays[1] if arrays[1:] else np.zeros_like(arrays[0])}, []
    axes, rms = list(range(-len(op.axes), 0)), isinstance(op, ops.RmsNorm)
    result = g.op("LayerNorm", x, main=mnn.LayerNorm(axis=axes, epsilon=op.epsilon, useRMSNorm=rms, **fields))
    for operation, parameter in zip(("MUL", "ADD"), parameters, strict=False):
        result = g.binary(operation, result, parameter)
    return result
