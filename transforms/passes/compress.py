"""Weight compression."""

from __future__ import annotations

from typing import Literal

import numpy as np

from irc.ir import Array, Builder, DType, Module, Node, Op, Value, ops
from irc.ir.constant import compact
from irc.transforms.base import Analyses, Numerics, Pass, define_pass
from irc.transforms.edit import replace_node


@define_pass("compress")
class Compress(Pass):
    """Stores float32 weights as float16, or as int8 with a scale per output channel.

    Only the weights of layers and lookup tables change, and only from `min_elements` up: biases and other small
    tensors cost little and matter more.
    """

    numerics = Numerics.LOSSY
    automatic = False
    establishes = ("compressed",)
    preserves = ("pruned", "layout", "legal")
    after = ("lower", "cse", "simplify")  # folding would expand float16 weights again

    to: Literal["float16", "int8"] = "float16"
    min_elements: int = 1024

    def run(self, module: Module, analyses: Analyses) -> bool:
        b, changed = Builder(module), False
        for node in list(module.walk()):
            if not isinstance(node.op, ops.Constant) or node.op.dtype != DType.FLOAT32:
                continue
            weights, axes = node.op.value, [_channel_axis(user, index) for user, index in node.result.uses]
            if not axes or None in axes or weights.size < self.min_elements or compact(weights).size < weights.size:
                continue
            with b.before(node), b.from_source(*node.sources):
                smaller = _as_float16(b, weights) if self.to == "float16" else _as_int8(b, weights, axes[0] or 0)
            if smaller:
                replace_node(node, [smaller])
                changed = True
        return changed


def _channel_axis(user: Node[Op], index: int) -> int | None:
    """The axis of an operand's channels, if the node uses it as weights."""
    op, rank = user.op, user.operands[index].rank
    if isinstance(op, ops.Convolution) and index == 1:
        return rank - 1 if op.layout == "channels_last" else 0
    if isinstance(op, ops.Gather) and index == 0 and rank > 1:
        return op.axis
    if isinstance(op, ops.MatMul):
        return rank - 2 + index
    is_matrix = (isinstance(op, ops.Dense) and index == 1) or (isinstance(op, ops.Recurrent) and index in (1, 2))
    return 1 if is_matrix else None


def _as_float16(b: Builder, weights: Array) -> Value | None:
    with np.errstate(over="ignore"):
        halves = weights.astype(np.float16)
    return b.cast(b.const(halves), DType.FLOAT32) if np.isfinite(halves).all() else None


def _as_int8(b: Builder, weights: Array, axis: int) -> Value | None:
    peaks = np.abs(weights).max(tuple(other for other in range(weights.ndim) if other != axis), keepdims=True)
    if not np.isfinite(peaks).all() or 4 * peaks.size > weights.size:
        return None
    scale = np.maximum(peaks / np.float32(127), np.finfo(np.float32).tiny)
    return b.emit(ops.Dequantize(axis=axis), np.rint(weights / scale).astype(np.int8), scale.reshape(-1))
