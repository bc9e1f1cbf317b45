"""Activations and products that ONNX Runtime's optimiser fuses."""

from __future__ import annotations

from typing import Any

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import biased, contrib, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.ir import Builder, Value, ops
from irc.ir.compositions import move_axis, transpose_matrices

_ACTIVATION_PARAMETERS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}
_CONV_ATTRIBUTES = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
_GEMM_ATTRIBUTES = ("alpha", "beta", "transA", "transB")


@contrib("Gelu", "BiasGelu", "FastGelu", inputs=2)
def gelu(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Gelu(approximate=node.op.endswith("FastGelu")), biased(b, node.input(), node.optional(1)))


@contrib("QuickGelu", inputs=1, attributes=["alpha"])
def quick_gelu(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    return b.mul(x, b.emit(ops.Sigmoid(), b.mul(x, node.get("alpha", 1.702))))


@contrib("FusedMatMul", inputs=2, attributes=["alpha", "transA", "transB", "transBatchA", "transBatchB"])
def fused_matmul(b: Builder, node: SourceNode) -> Value:
    def factor(x: Value, side: str) -> Value:
        if node.get(f"transBatch{side}"):
            x = move_axis(b, x, 0, x.rank - 2)
        return transpose_matrices(b, x) if node.get(f"trans{side}") and x.rank > 1 else x

    return b.mul(standard(b, "MatMul", *map(factor, node.operands, "AB")), node.get("alpha", 1.0))


def _activate(b: Builder, node: SourceNode, x: Value, parameters: Any) -> Value:
    if (name := node.get("activation")) is None:
        return x
    if name not in _ACTIVATION_PARAMETERS:
        raise Unsupported(f"irc does not know its activation {name!r}")
    given = zip(_ACTIVATION_PARAMETERS[name], parameters, strict=False)
    return standard(b, name, x, **{key: value for key, value in given if value is not None})


@contrib("FusedConv", inputs=4, attributes=[*_CONV_ATTRIBUTES, "activation", "activation_params"])
def fused_conv(b: Builder, node: SourceNode) -> Value:
    summed = biased(b, standard(b, "Conv", *node.inputs[:3], **node.attributes), node.optional(3))
    return _activate(b, node, summed, node.get("activation_params", ()))


@contrib("FusedGemm", inputs=3, attributes=[*_GEMM_ATTRIBUTES, "activation", "activation_alpha", "activation_beta"])
def fused_gemm(b: Builder, node: SourceNode) -> Value:
    product = standard(b, "Gemm", *node.inputs, **node.attributes)
    return _activate(b, node, product, (node.get("activation_alpha"), node.get("activation_beta")))
