"""The fused ops that Grappler and `optimize_for_inference` leave in graphs, taken apart again."""

from __future__ import annotations

from irc.frontends.lowering import Unsupported
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops import convolution, image, linear, normalization, shape
from irc.frontends.tensorflow.ops.windows import data_format
from irc.ir import Builder, Op, Value, checks, ops

_PRODUCTS = {
    "_FusedConv2D": convolution.conv,
    "_FusedDepthwiseConv2dNative": convolution.depthwise_conv,
    "_FusedMatMul": linear.mat_mul,
}
_ACTIVATIONS: dict[str, Op] = {
    "Elu": ops.Elu(),
    "GeluApproximate": ops.Gelu(approximate=True),
    "GeluExact": ops.Gelu(),
    "Relu": ops.Relu(),
    "Relu6": ops.Clip(0, 6),
    "Sigmoid": ops.Sigmoid(),
    "Tanh": ops.Tanh(),
}
_ARGUMENT_COUNTS = {"Add": 1, "BiasAdd": 1, "FusedBatchNorm": 4}

INPUT_RANKS.update({op: {0: 2 if op == "_FusedMatMul" else 4} for op in _PRODUCTS})
INPUT_RANKS.update(FusedPadConv2D={0: 4}, FusedResizeAndPadConv2D={0: 4})


@lowering(*_PRODUCTS)
def fused_product(b: Builder, node: SourceNode, x: Value, weights: Value, *arguments: Value) -> Value:
    """The product, then each of `fused_ops`, which take the further operands in turn."""
    node.choice("filter_format", {"HWIO": None}, "HWIO")
    x = _PRODUCTS[node.op](b, node, x, weights)
    for name in node.texts("fused_ops", ()):
        count = _ARGUMENT_COUNTS.get(name, 0)
        checks.require(len(arguments) >= count, f"the fused {name} lacks operands")
        x, arguments = _apply(b, node, name, x, *arguments[:count]), arguments[count:]
    if arguments:
        raise Unsupported("operands that none of fused_ops takes")
    return x


def _apply(b: Builder, node: SourceNode, name: str, x: Value, *arguments: Value) -> Value:
    match name:
        case "Add":
            return b.add(x, *arguments)
        case "BiasAdd":
            return normalization.bias_add(b, node, x, *arguments)
        case "FusedBatchNorm":
            axis = data_format(node).channel_axis(x.rank)
            return b.emit(ops.BatchNorm(axis, node.number("epsilon", 1e-4)), x, *arguments)
        case "LeakyRelu":
            return b.emit(ops.LeakyRelu(node.number("leakyrelu_alpha", 0.2)), x)
    if name not in _ACTIVATIONS:
        raise Unsupported(f"a fused {name}")
    return b.emit(_ACTIVATIONS[name], x)


@lowering("FusedPadConv2D")
def pad_conv(b: Builder, node: SourceNode, x: Value, amounts: Value, filters: Value) -> Value:
    return convolution.conv(b, node, shape.mirror_pad(b, node, x, amounts), filters)


@lowering("FusedResizeAndPadConv2D")
def resize_pad_conv(b: Builder, node: SourceNode, x: Value, sizes: Value, amounts: Value, filters: Value) -> Value:
    resizing = SourceNode(node.name, "ResizeBilinear", {"align_corners": node.flag("resize_align_corners", False)})
    return pad_conv(b, node, b.cast(image.resize(b, resizing, x, sizes), x.dtype), amounts, filters)
