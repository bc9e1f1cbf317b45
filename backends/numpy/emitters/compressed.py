"""Layers and lookups that read compressed weights as they are stored."""

from __future__ import annotations

import math

from irc.backends.numpy.builder import EMITTERS, NumpyBuilder
from irc.backends.numpy.emitters.layers import Image, epilogue_of, is_image_op, layer_of
from irc.backends.numpy.expansion import MAX_KEPT_ELEMENTS
from irc.backends.program.compressed import matrix_of, stored_rows
from irc.backends.program.fusion import Layer
from irc.backends.program.steps import Parameter
from irc.backends.program.views import View
from irc.ir import DType, Node, Op, TensorType, ops
from irc.runtime.numpy import compressed
from irc.runtime.reference.cast import cast


def _has_large_matrix(node: Node[Op]) -> bool:
    matrix = matrix_of(node)
    return matrix is not None and math.prod(matrix.shape) > MAX_KEPT_ELEMENTS


def _weights(p: NumpyBuilder, node: Node[Op]) -> tuple[list[View], dict[str, Parameter]]:
    """The kernels' operands and keywords for the node's weights, and for its bias."""
    matrix = matrix_of(node)
    assert matrix
    bias = {"bias": p[node.operands[2]]} if len(node.operands) > 2 else {}
    return stored_rows(p.weights, matrix), {"bits": matrix.bits, "depth": matrix.depth} | bias


@EMITTERS.register(ops.Dense, ops.MatMul, when=_has_large_matrix, fusion=layer_of)
def dense(p: NumpyBuilder, layer: Layer) -> View:
    weights, keywords = _weights(p, layer.node)
    keywords |= epilogue_of(layer, p.__getitem__)
    return p.compute(layer.result, compressed.dense_compressed, p[layer.node.operands[0]], *weights, keywords=keywords)


@EMITTERS.register(
    ops.Conv, when=lambda node: is_image_op(node) and node.op.groups == 1 and _has_large_matrix(node), fusion=layer_of
)
def conv(p: NumpyBuilder, layer: Layer) -> View:
    image, (weights, keywords) = Image(p, layer.node), _weights(p, layer.node)
    keywords |= {"window": image.pair(layer.node.operands[1].shape[:-2])} | image.geometry()
    keywords |= epilogue_of(layer, image.lift)
    return image.compute(layer.result, compressed.conv_compressed, image.padded(), *weights, keywords=keywords)


@EMITTERS.register(ops.Gather, when=_has_large_matrix)
def look_up(p: NumpyBuilder, node: Node[ops.Gather]) -> View:
    (weights, keywords), result = _weights(p, node), node.result
    operands = p[node.operands[1]], *weights
    if result.dtype == DType.FLOAT32:
        return p.compute(result, compressed.look_up_compressed, *operands, keywords=keywords)
    wide = TensorType(DType.FLOAT32, result.shape)
    rows = p.call(compressed.look_up_compressed, *operands, type_=wide, name="rows", keywords=keywords)
    return p.compute(result, cast, rows, keywords={"dtype": result.dtype})
