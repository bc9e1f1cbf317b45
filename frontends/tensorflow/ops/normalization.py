"""Bias, batch normalisation and local response normalisation."""

from __future__ import annotations

from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops.common import along
from irc.frontends.tensorflow.ops.windows import data_format
from irc.ir import Builder, Value, checks, ops
from irc.ir.compositions import filled, mean_and_variance
from irc.ir.sizes import size_of

INPUT_RANKS.update({op: {0: 4} for op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "LRN")})
INPUT_RANKS.update(BatchNormWithGlobalNormalization={0: 4}, BiasAdd={1: 1}, BiasAddV1={1: 1})


@lowering("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, node: SourceNode, x: Value, bias: Value) -> Value:
    checks.require(x.rank >= 2, f"the input needs a batch and channels, got {x.type}")
    axis = data_format(node).channel_axis(x.rank)
    checks.check_shape(bias, (x.shape[axis],), "the bias")
    return b.add(x, along(b, bias, axis, x.rank))


@lowering("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    b: Builder, node: SourceNode, x: Value, scale: Value, offset: Value, mean: Value, variance: Value
) -> list[Value]:
    """The result, the running mean and variance, and the spaces that TensorFlow reserves for the gradient."""
    checks.require(x.rank >= 2, f"the input needs a batch and channels, got {x.type}")
    axis, epsilon = data_format(node).channel_axis(x.rank), node.number("epsilon", 1e-4)
    wide = b.cast(x, scale.dtype)
    if node.flag("is_training", True):
        others = tuple(other for other in range(x.rank) if other != axis)
        y = b.emit(ops.LayerNorm(others, epsilon), wide, *(along(b, v, axis, x.rank) for v in (scale, offset)))
        statistics = _batch_statistics(b, node, wide, others, mean, variance)
    else:
        y = b.emit(ops.BatchNorm(axis, epsilon), wide, scale, offset, mean, variance)
        statistics = [mean, variance, mean, variance]
    return [b.cast(y, x.dtype), *statistics, *([b.const(0, scale.dtype)] if node.op == "FusedBatchNormV3" else [])]


def _batch_statistics(
    b: Builder, node: SourceNode, x: Value, axes: tuple[int, ...], old_mean: Value, old_variance: Value
) -> list[Value]:
    """The updated running mean and variance, then the batch's own. Only the running variance is unbiased."""
    mean, variance = (b.squeeze(statistic, axes) for statistic in mean_and_variance(b, x, axes))
    count = b.cast(size_of(b, x, *axes), x.dtype)
    running = [mean, b.mul(variance, b.div(count, b.emit(ops.Max(), b.sub(count, 1), 1)))]
    if (weight := node.number("exponential_avg_factor", 1.0)) != 1:
        pairs = zip((old_mean, old_variance), running, strict=True)
        running = [b.add(b.mul(old, 1 - weight), b.mul(new, weight)) for old, new in pairs]
    return [*running, mean, variance]


@lowering("BatchNormWithGlobalNormalization")
def global_batch_norm(
    b: Builder, node: SourceNode, x: Value, mean: Value, variance: Value, offset: Value, scale: Value
) -> Value:
    if not node.flag("scale_after_normalization"):
        scale = filled(b, b.shape(mean), 1, x.dtype)
    return b.emit(ops.BatchNorm(x.rank - 1, node.number("variance_epsilon")), x, scale, offset, mean, variance)


@lowering("LRN")
def lrn(b: Builder, node: SourceNode, x: Value) -> Value:
    size = 2 * node.integer("depth_radius", 5) + 1
    op = ops.Lrn(x.rank - 1, size, node.number("alpha", 1.0), node.number("beta", 0.5), node.number("bias", 1.0))
    return b.emit(op, x)
