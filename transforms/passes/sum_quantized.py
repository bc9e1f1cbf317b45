"""Quantised layers as integer runtimes compute them, on float kernels."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.quantized import Quantized, covering_group, is_layer
from irc.transforms.triggered import TriggeredPass


@define_pass("sum-quantized")
class SumQuantized(TriggeredPass):
    """Has a quantised layer sum its integers and scale once, so that it breaks ties as integer kernels do."""

    numerics = Numerics.REASSOCIATING
    automatic = False
    triggers = (ops.Dequantize,)
    requires = ("pruned",)
    preserves = ("pruned", "layout")
    after = ("layout", "simplify")  # folding would put the multiplier back into the weights
    before = ("fuse-activations", "lower")


def _steps(b: Builder, tensor: Quantized) -> Value:
    """The quantised values less their zero point, as floats."""
    qvalues = tensor.qvalues if tensor.const is None or tensor.const is tensor.qvalues.const else b.const(tensor.const)
    return b.emit(ops.Dequantize(axis=tensor.axis or 0), qvalues, np.ones_like(tensor.scale), tensor.zero_point)


@SumQuantized.rule(ops.Quantize)
def scale_once(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(conv(s * x, t * w), u) = quantize(conv(x, w) * (s * t / u), 1), whose sums float32 holds up to 2^24."""
    group = covering_group(node)
    if not group or not (is_layer(op := group.node.op) or isinstance(op, ops.MatMul)):
        return None
    x, weights = group.inputs
    with np.errstate(all="ignore"):
        multiplier = np.asarray(x.scale * weights.scale / group.result.scale)
    if not ((multiplier >= np.finfo(np.float32).tiny) & (multiplier < np.inf)).all():
        return None
    bias = [] if group.bias is None else [group.bias.astype(np.float32)]
    plain = op.replace(activation="none") if is_layer(op) else op
    sums = b.emit(plain, _steps(b, x), _steps(b, weights), *bias)
    if multiplier.ndim and isinstance(op, ops.Convolution):
        multiplier = multiplier.reshape(-1, *[1] * (sums.rank - 1 - op.channel_axis(sums.rank)))
    steps, zero_point = b.mul(sums, multiplier), group.result.zero_point
    if group.is_clamped:
        steps = b.emit(ops.Clip(*(qvalue - int(zero_point) for qvalue in group.clamp)), steps)
    return b.emit(ops.Quantize(node.op.dtype), steps, b.const(1, DType.FLOAT32), zero_point)
