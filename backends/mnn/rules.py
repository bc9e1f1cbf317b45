"""Decompositions that only MNN needs, and shared ones that it wants tried first."""

from __future__ import annotations

from irc.backends.mnn.net import EMITTERS
from irc.ir import Builder, DType, Node, Op, TensorType, Value, ops
from irc.transforms import Rule
from irc.transforms.decompositions import indexing, spatial


def guard(node: Node[ops.Guard], b: Builder) -> Value | None:
    """guard(x, c) = gather([x], zeros(2 - c) as a scalar), whose reshape fails. The message is lost."""
    x, condition = node.operands
    if not isinstance(x.type, TensorType):
        return None
    zeros = b.expand(b.const(0, DType.INT32), [b.sub(2, b.cast(condition, DType.INT32))])
    return b.emit(ops.Gather(), b.unsqueeze(x, [0]), b.reshape(zeros, []))


RULES = (
    Rule((ops.Guard,), guard),
    Rule((Op,), EMITTERS.widen),
    Rule((ops.Slice,), indexing.slice_by_gather),
    # Ahead of the shared rule that would split off a fused activation.
    Rule((ops.Conv, ops.ConvTranspose), spatial.add_height),
    Rule((ops.Conv,), spatial.pad_explicitly),
    Rule((ops.ConvTranspose,), spatial.conv_transpose),
)
