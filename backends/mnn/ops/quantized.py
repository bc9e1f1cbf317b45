"""int8 convolutions and the conversions around them. uint8 values are held as int8 ones, 128 lower."""

from __future__ import annotations

import numpy as np

from irc.backends.mnn.integer_layers import IntegerLayer, converted, is_conversion, layer_behind
from irc.backends.mnn.net import EMITTERS, Graph, Tensor
from irc.backends.mnn.ops.spatial import convolution_common
from irc.formats import mnn
from irc.formats.flatbuffer import Table
from irc.ir import Array, DType, Node, ops

_BITS = 8


def _parameters(zero_point: Array, clamp: tuple[int, int] = (-128, 127), **fields: Array | int) -> Table:
    kind = mnn.DATA_TYPES["DT_INT8"]
    return mnn.QuantizedFloatParam(
        nbits=_BITS, zeroPoint=int(zero_point), clampMin=clamp[0], clampMax=clamp[1], outputDataType=kind, **fields
    )


def _convolve(g: Graph, layer: IntegerLayer) -> Tensor:
    group, op = layer.group, layer.group.node.op
    assert isinstance(op, ops.Conv)
    x, result = (tensor.with_dtype(DType.INT8) for tensor in (group.inputs[0], group.result))
    low, high = (qvalue + result.limits[0] - group.result.limits[0] for qvalue in group.clamp)
    parameters = _parameters(
        x.zero_point,
        (low, high),
        weight=layer.weights,
        bias=layer.bias,
        scale=layer.multiplier,
        outputZeroPoint=int(result.zero_point),
    )
    common = convolution_common(op.replace(activation="none"), layer.weights.shape)
    main = mnn.Convolution2D(common=common, symmetricQuan=parameters)
    return g.op("DepthwiseConvInt8" if op.groups > 1 else "ConvInt8", x.qvalues, main=main, packed=True)


@EMITTERS.register(ops.Quantize, ops.Dequantize, unless=lambda node: None if is_conversion(node) else "")
def convert(g: Graph, node: Node[ops.Quantization]) -> Tensor:
    tensor, is_quantize = converted(node), isinstance(node.op, ops.Quantize)
    assert tensor
    if is_quantize and (layer := layer_behind(node)):
        return _convolve(g, layer)
    factor = 1 / tensor.scale if is_quantize else tensor.scale
    main = _parameters(tensor.zero_point, tensorScale=np.array([factor], np.float32))
    return g.op("FloatToInt8" if is_quantize else "Int8ToFloat", node.operands[0], main=main, packed=True)
