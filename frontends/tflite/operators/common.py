"""What the lowerings of several families share: activations."""

from __future__ import annotations

from irc.formats import tflite
from irc.frontends.compositions import clamp
from irc.frontends.lowering import Unsupported
from irc.frontends.tflite.lowering import SourceNode
from irc.ir import Builder, Value, ops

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
