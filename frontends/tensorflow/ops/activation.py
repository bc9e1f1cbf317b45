"""The activations that are more than one IR op or have attributes, and the losses built on softmax."""

from __future__ import annotations

from irc.frontends.guards import checked_indices
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import clamp
from irc.ir.sizes import positions

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805

INPUT_RANKS["SoftmaxCrossEntropyWithLogits"] = {0: 2, 1: 2}
INPUT_RANKS["SparseSoftmaxCrossEntropyWithLogits"] = {0: 2, 1: 1}


@lowering("Relu6")
def relu6(b: Builder, node: SourceNode, x: Value) -> Value:
    return clamp(b, x, 0, 6) if x.dtype.is_integer else b.emit(ops.Clip(0, 6), x)


@lowering("LeakyRelu")
def leaky_relu(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.LeakyRelu(node.number("alpha", 0.2)), x)


@lowering("Selu")
def selu(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.mul(b.emit(ops.Elu(_SELU_ALPHA), x), _SELU_SCALE)


@lowering("Softsign")
def softsign(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.div(x, b.add(b.emit(ops.Abs(), x), 1))


@lowering("Softmax")
def softmax(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.Softmax(x.rank - 1), x)


@lowering("LogSoftmax")
def log_softmax(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.LogSoftmax(x.rank - 1), x)


@lowering("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, node: SourceNode, logits: Value, labels: Value) -> list[Value]:
    """The loss of each row, and its gradient."""
    checks.check_rank(logits, 2, "the logits")
    terms = b.mul(labels, b.emit(ops.LogSoftmax(1), logits))
    return [b.emit(ops.Neg(), b.emit(ops.ReduceSum((1,)), terms)), b.sub(b.emit(ops.Softmax(1), logits), labels)]


@lowering("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: Builder, node: SourceNode, logits: Value, labels: Value) -> list[Value]:
    checks.check_rank(logits, 2, "the logits")
    checks.check_rank(labels, 1, "the labels")
    classes = b.cast(checked_indices(b, labels), DType.INT64)
    loss = b.emit(ops.Neg(), b.emit(ops.Gather(1, batch_dims=1), b.emit(ops.LogSoftmax(1), logits), classes))
    chosen = b.emit(ops.Equal(), b.unsqueeze(classes, [1]), positions(b, b.size(logits, 1)))
    return [loss, b.sub(b.emit(ops.Softmax(1), logits), b.cast(chosen, logits.dtype))]
