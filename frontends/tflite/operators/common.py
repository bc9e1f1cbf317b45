"""What the lowerings of several families share: activations and biases."""

from __future__ import annotations

from collections.abc import Sequence

from irc.formats import tflite
from irc.frontends.lowering import Unsupported
from irc.frontends.tflite.lowering import SourceNode
from irc.frontends.tflite.model import Quantization
from irc.frontends.tflite.quantization import dequantize_sums
from irc.ir import Builder, Value, checks, ops
from irc.ir.compositions import clamp

CLAMPS = {"RELU_N1_TO_1": (-1, 1), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1)}


def activation_of(node: SourceNode) -> str:
    return node.choice("fused_activation_function", tflite.ACTIVATIONS)


def activate(b: Builder, name: str, x: Value) -> Value:
    if name in CLAMPS:
        return b.emit(ops.Clip(*CLAMPS[name]), x) if x.dtype.is_float else clamp(b, x, *CLAMPS[name])
    if name not in ("NONE", "RELU", "TANH"):
        raise Unsupported(f"the activation {name}")
    return x if name == "NONE" else b.emit(ops.Relu() if name == "RELU" else ops.Tanh(), x)


def fused(b: Builder, node: SourceNode, x: Value) -> Value:
    """`x` after the operator's fused activation. Outside recurrent layers, LiteRT's kernels disagree on TANH."""
    if (name := activation_of(node)) == "TANH":
        raise Unsupported("a fused TANH")
    return activate(b, name, x)


def real_bias(b: Builder, node: SourceNode, bias: Value | None, factors: Sequence[int] = (0, 1)) -> list[Value]:
    """The bias, if any, as floats. Integers are added to quantised products, so have the scale of the `factors`."""
    if bias is None:
        return []
    bias = b.reshape(bias, [-1])
    if not bias.dtype.is_integer:
        return [bias]
    first, second = (tensor and tensor.quantization for tensor in map(node.operator.inputs.__getitem__, factors))
    if not isinstance(first, Quantization) or not isinstance(second, Quantization):
        raise Unsupported("an integer bias without quantised inputs and weights")
    checks.require(1 in (len(first.scale), len(second.scale)), "its input must have one scale")
    scale = b.mul(first.scale, second.scale)
    return [dequantize_sums(b, bias, b.reshape(scale, []) if scale.shape == (1,) else scale)]
