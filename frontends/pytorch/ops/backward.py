"""The gradients that Core ATen has as ops of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size
from irc.frontends.pytorch.ops.common import along, as_index, per_axis, swap_axes
from irc.frontends.pytorch.ops.convolution import Ints, convolution
from irc.frontends.pytorch.ops.indexing import scatter_rows
from irc.frontends.pytorch.ops.normalization import in_groups
from irc.frontends.pytorch.ops.pooling import adaptive_windows, spread_over_planes
from irc.ir import Value
from irc.ir.compositions import aligned, merge_axes
from irc.ir.sizes import positions, sizes_of

Optional = Value | None


@LOWERINGS.register("_softmax_backward_data")
def softmax_backward(b: FormulaBuilder, gradient: Value, output: Value, /, dim: int, input_dtype: Any) -> Value:
    products, axis = along(b, b.mul(gradient, output), dim)
    return b.sub(products, b.mul(output, b.sum(products, [axis], keepdims=True)))


@LOWERINGS.register("native_dropout_backward")
def dropout_backward(b: FormulaBuilder, gradient: Value, /, mask: Value, scale: float) -> Value:
    return b.mul(b.mul(gradient, b.cast(mask, gradient.dtype)), scale)


@LOWERINGS.register("embedding_dense_backward")
def embedding_backward(
    b: FormulaBuilder,
    gradient: Value,
    /,
    indices: Value,
    num_weights: Size,
    padding_idx: Size,
    scale_grad_by_freq: bool,
) -> Value:
    rows = b.flatten(as_index(b, indices))

    def totals(values: Value) -> Value:
        return scatter_rows(
            b, b.expand(b.const(0, values.dtype), [num_weights, b.size(values, 1)]), 0, rows, values, "add"
        )

    flat = b.reshape(gradient, [-1, b.size(gradient, -1)])
    result = b.div(totals(flat), b.max(totals(b.full_like(flat, 1)), 1)) if scale_grad_by_freq else totals(flat)
    return b.where(b.equal(positions(b, num_weights, 0, 2), padding_idx), 0, result)


@LOWERINGS.register("max_pool2d_with_indices_backward")
def max_pool_backward(
    b: FormulaBuilder, gradient: Value, x: Value, /,
    kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool, indices: Value,
) -> Value:  # fmt: skip
    return spread_over_planes(b, gradient, indices, sizes_of(b, x, -2), adding=True)


def _spread(
    b: FormulaBuilder, gradient: Value, x: Value, axis: int, starts: Value, ends: Value, divisors: Any
) -> Value:
    """Shares each window's gradient out over `starts:ends` of one axis of `x`. All three are columns."""
    places = positions(b, b.size(x, axis))
    inside = b.cast(b.and_(b.greater_equal(places, starts), b.less(places, ends)), x.dtype)
    shares = inside if divisors is None else b.div(inside, b.cast(divisors, x.dtype))
    return swap_axes(b, b.matmul(swap_axes(b, gradient, axis, -1), shares), axis, -1)


@LOWERINGS.register("avg_pool2d_backward")
def avg_pool_backward(
    b: FormulaBuilder, gradient: Value, x: Value, /, kernel_size: Ints, stride: Ints, padding: Ints,
    ceil_mode: bool, count_include_pad: bool, divisor_override: int | None,
) -> Value:  # fmt: skip
    settings = (per_axis(setting, 2) for setting in (kernel_size, stride or kernel_size, padding))
    for axis, extent, step, margin in zip((-2, -1), *settings, strict=True):
        reach = margin if count_include_pad else 0
        starts = b.sub(b.mul(positions(b, b.size(gradient, axis), 0, 2), step), margin)
        ends = b.min(b.add(starts, extent), b.add(b.size(x, axis), reach))
        divisors = None if divisor_override else b.sub(ends, b.max(starts, -reach))
        gradient = _spread(b, gradient, x, axis, starts, ends, divisors)
    return b.div(gradient, divisor_override) if divisor_override else gradient


@LOWERINGS.register("_adaptive_avg_pool2d_backward")
def adaptive_avg_pool_backward(b: FormulaBuilder, gradient: Value, x: Value, /) -> Value:
    for axis in (-2, -1):
        taps, ends = adaptive_windows(b, b.size(x, axis), b.size(gradient, axis))
        starts = b.slice(taps, 1, 0, 1)
        gradient = _spread(b, gradient, x, axis, starts, ends, b.sub(ends, starts))
    return gradient


def _through_norm(
    b: FormulaBuilder, gradient: Value, x: Value, mean: Value, rstd: Value, weight: Optional,
    axes: Sequence[int], shared: Sequence[int],
) -> list[Value]:  # fmt: skip
    """The gradients of a norm over `axes`, and of its weight and bias, which the axes `shared` have in common."""
    normed = b.mul(b.sub(x, mean), rstd)
    pulled = b.mul(gradient, weight) if weight else gradient
    along_normed = b.mul(normed, b.mean(b.mul(pulled, normed), axes, keepdims=True))
    of_input = b.mul(b.sub(b.sub(pulled, b.mean(pulled, axes, keepdims=True)), along_normed), rstd)
    return [of_input, b.sum(b.mul(gradient, normed), shared), b.sum(gradient, shared)]


@LOWERINGS.register("native_layer_norm_backward")
def layer_norm_backward(
    b: FormulaBuilder, gradient: Value, x: Value, /, normalized_shape: Sequence[Size],
    mean: Value, rstd: Value, weight: Optional, bias: Optional, output_mask: Any,
) -> list[Value]:  # fmt: skip
    first = x.rank - len(normalized_shape)
    return _through_norm(b, gradient, x, mean, rstd, weight, range(first, x.rank), range(first))


@LOWERINGS.register("native_group_norm_backward")
def group_norm_backward(
    b: FormulaBuilder, gradient: Value, x: Value, mean: Value, rstd: Value, weight: Optional,
    batch: Any, channels: Any, area: Any, /, group: int, output_mask: Any,
) -> list[Value]:  # fmt: skip
    pulled, grouped = in_groups(b, gradient, group), in_groups(b, x, group)
    mean, rstd, weight = aligned(b, mean, 0, 4), aligned(b, rstd, 0, 4), weight and b.reshape(weight, [group, -1, 1])
    of_input, *others = _through_norm(b, pulled, grouped, mean, rstd, weight, (2, 3), (0, 3))
    return [b.reshape_as(of_input, x), *map(b.flatten, others)]


def _cropped_like(b: FormulaBuilder, x: Value, other: Value) -> Value:
    for axis in range(2, x.rank):
        x = b.slice(x, axis, 0, b.size(other, axis))
    return x


@LOWERINGS.register("convolution_backward")
def convolution_backward(
    b: FormulaBuilder, gradient: Value, x: Value, weight: Value, /, bias_sizes: Any, stride: Ints, padding: Ints,
    dilation: Ints, transposed: bool, output_padding: Ints, groups: int, output_mask: Any,
) -> list[Value]:  # fmt: skip
    """Both gradients are convolutions, which may reach further than needed. That of the weights sums over the batch."""
    spare = [step - 1 for step in stride]
    of_input = convolution(b, gradient, weight, None, stride, padding, dilation, not transposed, spare, groups)
    large, small = (gradient, x) if transposed else (x, gradient)
    grouped = b.reshape(large, [b.size(x, 0), groups, b.size(weight, 1), *sizes_of(b, large, 2)])
    images = merge_axes(b, swap_axes(b, grouped, 0, 2), 1, 3)
    sums = convolution(b, images, swap_axes(b, small, 0, 1), None, dilation, padding, stride, groups=groups)
    of_weight = _cropped_like(b, swap_axes(b, sums, 0, 1), weight)
    return [_cropped_like(b, of_input, x), of_weight, b.sum(gradient, (0, *range(2, x.rank)))]
