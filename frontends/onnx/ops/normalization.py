"""Softmax and the normalisations."""

from __future__ import annotations

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import as_matrix, at_least_float32, moves_data, stated_dtype
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import aligned, mean_and_variance
from irc.ir.sizes import positions, size_of


def _epsilon(node: SourceNode) -> float:
    return float(node.get("epsilon", 1e-5))


@LOWERINGS.register("Softmax", "LogSoftmax", "Hardmax")
def softmax(b: Builder, node: SourceNode) -> Value:
    def along(x: Value, axis: int) -> Value:
        if node.op != "Hardmax":
            return b.emit(ops.Softmax(axis) if node.op == "Softmax" else ops.LogSoftmax(axis), x)
        winner = b.emit(ops.ArgMax(axis, keepdims=True), x)
        return b.cast(b.emit(ops.Equal(), winner, positions(b, b.size(x, axis), axis, x.rank)), x.dtype)

    x, axis = node.input(), node.axis(-1 if node.opset >= 13 else 1)
    if node.opset >= 13 or all(size == 1 for size in x.shape[axis + 1 :]):
        return along(x, axis)
    # Before opset 13, all axes from `axis` on count as one.
    return b.reshape(along(as_matrix(b, x, axis), 1), b.shape(x))


@LOWERINGS.register("BatchNormalization")
def batch_normalization(b: Builder, node: SourceNode) -> list[Value]:
    original = node.input()
    mixed = len({operand.dtype for operand in node.operands}) > 1
    x, *parameters = node.operands
    x = at_least_float32(b, x) if mixed else x
    scale, bias, mean, variance = (b.cast(parameter, x.dtype) for parameter in parameters)
    running = []
    if node.get("training_mode"):
        axes = (0, *range(2, x.rank))
        batch_mean, batch_variance = (b.squeeze(statistic, axes) for statistic in mean_and_variance(b, x, axes))
        momentum = node.get("momentum", 0.9)
        for old, new in ((mean, batch_mean), (variance, batch_variance)):
            running.append(b.cast(b.add(b.mul(old, momentum), b.mul(new, 1 - momentum)), node.input(3).dtype))
        mean, variance = batch_mean, batch_variance
    elif any(node.wanted[1:]):
        raise Unsupported("it is in training mode; export the model for inference")
    if scale.rank > 1:  # `spatial=0`: statistics for each position
        flat = [b.reshape(parameter, [-1]) for parameter in (scale, bias, mean, variance)]
        y = b.reshape(b.emit(ops.BatchNorm(1, _epsilon(node)), as_matrix(b, x, 1), *flat), b.shape(x))
    else:
        y = b.emit(ops.BatchNorm(1, _epsilon(node)), x, scale, bias, mean, variance)
    return [b.cast(y, original.dtype), *running]


@LOWERINGS.register("InstanceNormalization")
def instance_normalization(b: Builder, node: SourceNode) -> Value:
    x, *parameters = node.operands
    norm = ops.LayerNorm(tuple(range(2, x.rank)), _epsilon(node))
    return b.emit(norm, x, *(aligned(b, parameter, 1, x.rank) for parameter in parameters))


@LOWERINGS.register("GroupNormalization")
def group_normalization(b: Builder, node: SourceNode) -> Value:
    x, *parameters = node.operands
    groups = node["num_groups"]
    depth = b.emit(ops.FloorDiv(), size_of(b, x, 1), groups)
    grouped = b.reshape(x, [b.size(x, 0), groups, depth, size_of(b, x, *range(2, x.rank))])
    # Opset 18 has a scale and bias for each group, and 21 for each channel.
    shaped = [b.reshape(parameter, [groups, -1, 1]) for parameter in parameters]
    return b.reshape(b.emit(ops.LayerNorm((2, 3), _epsilon(node)), grouped, *shaped), b.shape(x))


@moves_data("LayerNormalization")
def layer_normalization(b: Builder, node: SourceNode) -> list[Value]:
    original = node.input()
    dtype = DType.FLOAT32 if original.dtype.is_carried else original.dtype
    x, *parameters = (b.cast(operand, dtype) for operand in (original, node.input(1), node.optional(2)) if operand)
    axes = tuple(range(node.axis(-1), x.rank))
    y = b.cast(b.emit(ops.LayerNorm(axes, _epsilon(node)), x, *parameters), original.dtype)
    if not any(node.wanted[1:]):
        return [y]
    mean, variance = mean_and_variance(b, at_least_float32(b, x), axes)
    inverse_deviation = b.emit(ops.Rsqrt(), b.add(variance, _epsilon(node)))
    return [
        y,
        *(
            b.cast(statistic, stated_dtype(node, "stash_type", DType.FLOAT32))
            for statistic in (mean, inverse_deviation)
        ),
    ]


@moves_data("RMSNormalization", "SimplifiedLayerNormalization")  # ONNX Runtime puts the latter in the default domain
def rms_normalization(b: Builder, node: SourceNode) -> Value:
    x, scale = node.operands
    x = at_least_float32(b, x) if x.dtype.is_carried or x.dtype != scale.dtype else x
    norm = ops.RmsNorm(tuple(range(node.axis(-1), x.rank)), _epsilon(node))
    return b.cast(b.emit(norm, x, b.cast(scale, x.dtype)), scale.dtype)


@LOWERINGS.register("LpNormalization")
def lp_normalization(b: Builder, node: SourceNode) -> Value:
    x, order = at_least_float32(b, node.input()), node.get("p", 2)
    checks.require(order in (1, 2), f"p must be 1 or 2, got {order}")
    total = b.emit(ops.ReduceSum((node.axis(-1),), keepdims=True), b.emit(ops.Abs(), x) if order == 1 else b.mul(x, x))
    norm = total if order == 1 else b.emit(ops.Sqrt(), total)
    return b.cast(b.div(x, b.where(b.emit(ops.Equal(), norm, 0), 1, norm)), node.input().dtype)


@LOWERINGS.register("LRN")
def lrn(b: Builder, node: SourceNode) -> Value:
    size = node["size"]
    return b.emit(
        ops.Lrn(1, size, node.get("alpha", 1e-4) / size, node.get("beta", 0.75), node.get("bias", 1)), node.input()
    )
