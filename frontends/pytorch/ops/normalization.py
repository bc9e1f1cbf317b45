"""Batch, instance, group, layer, RMS and weight norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode
from irc.frontends.pytorch.ops.common import as_float
from irc.frontends.pytorch.ops.distances import magnitude
from irc.ir import Value, ops
from irc.ir.compositions import aligned, mean_and_variance
from irc.ir.sizes import size_of

Optional = Value | None


def _norm(b: FormulaBuilder, op: ops.Norm, x: Value, weight: Optional, bias: Optional) -> Value:
    parameters = [weight or b.const(1, x.dtype), bias] if bias else filter(None, [weight])
    return b.emit(op, x, *(b.cast(parameter, x.dtype) for parameter in parameters))


def _per_channel(b: FormulaBuilder, x: Value, *vectors: Optional) -> list[Optional]:
    return [vector and aligned(b, vector, 1, x.rank) for vector in vectors]


def _statistics(b: FormulaBuilder, x: Value, axes: tuple[int, ...], eps: float) -> list[Value]:
    """The mean and the reciprocal of the deviation, which the `native_` ops return too."""
    mean, variance = mean_and_variance(b, x, axes)
    return [mean, b.rsqrt(b.add(variance, eps))]


@LOWERINGS.register("layer_norm", "native_layer_norm")
def layer_norm(
    b: FormulaBuilder, x: Value, normalized_shape: Sequence[Size], node: SourceNode,
    weight: Optional = None, bias: Optional = None, eps: float = 1e-5,
) -> list[Value]:  # fmt: skip
    axes = tuple(range(x.rank - len(normalized_shape), x.rank))
    result = _norm(b, ops.LayerNorm(axes, eps), x, weight, bias)
    return [result] if node.op == "layer_norm" else [result, *_statistics(b, x, axes, eps)]


@LOWERINGS.register("rms_norm", "_fused_rms_norm")
def rms_norm(
    b: FormulaBuilder, x: Value, normalized_shape: Sequence[Size], weight: Optional = None, eps: float | None = None
) -> Value:
    epsilon = float(np.finfo(x.dtype.numpy).eps) if eps is None else eps
    return _norm(b, ops.RmsNorm(tuple(range(x.rank - len(normalized_shape), x.rank)), epsilon), x, weight, None)


def in_groups(b: FormulaBuilder, x: Value, groups: int) -> Value:
    """`[batch, groups, channels of a group, positions]`"""
    return b.reshape(x, [b.size(x, 0), groups, b.floor_div(b.size(x, 1), groups), size_of(b, x, *range(2, x.rank))])


@LOWERINGS.register("group_norm")
def group_norm(
    b: FormulaBuilder, x: Value, num_groups: int, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> Value:
    weight, bias = (vector and b.reshape(vector, [num_groups, -1, 1]) for vector in (weight, bias))
    return b.reshape_as(_norm(b, ops.LayerNorm((2, 3), eps), in_groups(b, x, num_groups), weight, bias), x)


@LOWERINGS.register("native_group_norm")
def native_group_norm(
    b: FormulaBuilder, x: Value, weight: Optional, bias: Optional, batch: Any, channels: Any, area: Any, /,
    group: int, eps: float,
) -> list[Value]:  # fmt: skip
    statistics = _statistics(b, in_groups(b, x, group), (2, 3), eps)
    return [group_norm(b, x, group, weight, bias, eps), *(b.squeeze(part, (2, 3)) for part in statistics)]


def _with_statistics(
    b: FormulaBuilder, x: Value, weight: Optional, bias: Optional, mean: Value, variance: Value, eps: float
) -> Value:
    vectors = weight or b.full_like(mean, 1), bias or b.full_like(mean, 0), mean, variance
    return b.emit(ops.BatchNorm(1, eps), x, *(b.cast(vector, x.dtype) for vector in vectors))


@LOWERINGS.register(
    "batch_norm", "native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training",
    "_native_batch_norm_legit_functional", "_batch_norm_no_update", "_batch_norm_with_update",
)  # fmt: skip
def batch_norm(
    b: FormulaBuilder, x: Value, weight: Optional, bias: Optional, momentum: float, eps: float, node: SourceNode,
    running_mean: Optional = None, running_var: Optional = None, training: bool = False,
) -> list[Optional]:  # fmt: skip
    """Then come the statistics of the batch, if those are used, and last the new running ones."""
    if running_mean and running_var and not training and node.op != "_batch_norm_with_update":
        return [_with_statistics(b, x, weight, bias, running_mean, running_var, eps)]
    axes = (0, *range(2, x.rank))
    mean, variance = (b.squeeze(part, axes) for part in mean_and_variance(b, x, axes))
    results: list[Optional] = [_with_statistics(b, x, weight, bias, mean, variance, eps)]
    results += [mean, b.rsqrt(b.add(variance, eps))]
    if running_mean and running_var and node.op.endswith("functional"):
        count = as_float(b, size_of(b, x, *axes), x)
        for old, new in (running_mean, mean), (running_var, b.mul(variance, b.div(count, b.sub(count, 1)))):
            results.append(b.add(b.mul(old, 1 - momentum), b.mul(new, momentum)))
    return results


@LOWERINGS.register("instance_norm")
def instance_norm(
    b: FormulaBuilder, x: Value, weight: Optional, bias: Optional, running_mean: Optional, running_var: Optional,
    use_input_stats: bool, momentum: float, eps: float,
) -> Value:  # fmt: skip
    if running_mean and running_var and not use_input_stats:
        return _with_statistics(b, x, weight, bias, running_mean, running_var, eps)
    return _norm(b, ops.LayerNorm(tuple(range(2, x.rank)), eps), x, *_per_channel(b, x, weight, bias))


@LOWERINGS.register("_weight_norm", "_weight_norm_interface")
def weight_norm(b: FormulaBuilder, v: Value, g: Value, dim: int = 0) -> Value:
    """A `dim` of -1 stands for none."""
    return b.mul(v, b.div(g, magnitude(b, v, 2, [axis for axis in range(v.rank) if axis != dim], keepdims=True)))
