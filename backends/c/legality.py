"""What the C emitters can take, and the rules that bring other nodes to that."""

from __future__ import annotations

from irc.backends.c import emitters  # noqa: F401  (they register themselves)
from irc.backends.c.builder import EMITTERS
from irc.backends.c.emitters.integer import legality as integer_legality
from irc.backends.program.builder import is_weight_node
from irc.ir import Builder, DType, Node, Op, SequenceType, Value, ops
from irc.transforms import Pass, Rule
from irc.transforms.passes.widen_float16 import WidenFloat16

_HEAVY = (
    *(ops.Convolution, ops.Pool, ops.Dense, ops.MatMul, ops.Attention, ops.Rotary, ops.Recurrent),
    *(ops.Norm, ops.AlongAxis, ops.ReduceMean, ops.NonMaxSuppression),
)


def type_refusal(value: Value) -> str | None:
    if isinstance(value.type, SequenceType):
        return "C has no sequences"
    return "C has no complex numbers" if value.dtype.numpy.kind == "c" else None


def refusal(node: Node[Op]) -> str | None:
    for value in (*node.operands, *node.results):
        if reason := type_refusal(value):
            return reason
    if isinstance(node.op, _HEAVY) and node.operands[0].dtype == DType.FLOAT16:
        return ""
    return None if is_weight_node(node) or EMITTERS.has(node) else ""


def in_float32(node: Node[Op], b: Builder) -> list[Value] | None:
    """op(x) = cast(op(cast(x, float32)), float16), where the op has a kernel or sums"""
    if node.operands[0].dtype != DType.FLOAT16:
        return None
    wide = [b.cast(value, DType.FLOAT32) if value.dtype == DType.FLOAT16 else value for value in node.operands]
    return [b.cast(new, old.dtype) for new, old in zip(b.emit_all(node.op, *wide), node.results, strict=True)]


def log_softmax(node: Node[ops.LogSoftmax], b: Builder) -> Value:
    """log_softmax(x) = d - log1p(sum(exp(d)) - 1), with d = x - max(x)"""
    (x,), axes = node.operands, (node.op.axis,)
    shifted = b.sub(x, b.emit(ops.ReduceMax(axes, keepdims=True), x))
    # The peaks' ones are summed apart, since they would swamp a tiny log-probability.
    weights, total = b.emit(ops.Exp(), shifted), ops.ReduceSum(axes, keepdims=True)
    peaks = b.emit(ops.Floor(), weights)
    rest = b.add(b.emit(total, b.sub(weights, peaks)), b.sub(b.emit(total, peaks), 1))
    return b.sub(shifted, b.emit(ops.Log1p(), rest))


RULES = (*integer_legality.RULES, Rule(_HEAVY, in_float32), Rule((ops.LogSoftmax,), log_softmax))


def own_passes(level: int) -> list[Pass]:
    """Those that go before the legaliser."""
    return [WidenFloat16()] if level == 2 else []
