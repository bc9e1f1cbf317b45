"""Matrix products and norms."""

from __future__ import annotations

import numpy as np

from irc.backends.mnn.net import EMITTERS, Graph, Pixels, Tensor
from irc.backends.mnn.ops.spatial import convolve
from irc.backends.mnn.tensors import FLOATS, fits_in_convolution
from irc.backends.queries import static_sizes
from irc.backends.refusals import not_trailing_axes
from irc.backends.weights import Weights
from irc.formats import mnn
from irc.ir import Node, ops

_PLAIN_PRODUCT = mnn.MatMul(transposeA=False, transposeB=False)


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
