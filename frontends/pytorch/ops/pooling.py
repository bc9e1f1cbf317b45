"""Pooling with fixed, adaptive and fractional windows, and its inverse."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode
from irc.frontends.pytorch.ops.common import as_index, batched, per_axis, position_of_extreme, with_last_axis
from irc.frontends.pytorch.ops.convolution import Ints, window_settings
from irc.frontends.pytorch.ops.indexing import checked_index
from irc.ir import Value, ops
from irc.ir.compositions import aligned, merge_axes
from irc.ir.sizes import positions, product, sizes_of


def in_all_ranks(*forms: str) -> list[str]:
    return [form.format(count) for form in forms for count in (1, 2, 3)]


def spatial_rank(node: SourceNode) -> int:
    """The 2 of `max_pool2d`."""
    return int(re.findall(r"(\d)d", node.op)[0])


def _peaks(b: FormulaBuilder, x: Value, taps: Sequence[Value]) -> list[Value]:
    """The maxima of windows, and where in its plane each lies.

    For each spatial axis, `taps` has `[windows, taps]` positions, perhaps after axes that pair with batch and channels.
    """
    first = x.rank - len(taps)
    area = sizes_of(b, x, first)
    places = b.expand_as(b.reshape(positions(b, product(b, area)), area), x)
    for axis, table in reversed(list(enumerate(taps, first))):
        gather = ops.Gather(axis, batch_dims=table.rank - 2)
        windows, places = b.emit(gather, x, table), b.emit(gather, places, table)
        best = position_of_extreme(b, windows, axis + 1, largest=True, keepdims=True, last_nan=True)
        x, places = (b.squeeze(b.take_along(part, best, axis + 1), [axis + 1]) for part in (windows, places))
    return [x, places]


@LOWERINGS.register(*in_all_ranks("max_pool{}d", "max_pool{}d_with_indices"))
def max_pool(
    b: FormulaBuilder, x: Value, kernel_size: Ints, node: SourceNode,
    stride: Ints = (), padding: Ints = (0,), dilation: Ints = (1,), ceil_mode: bool = False,
) -> list[Value]:  # fmt: skip
    count = spatial_rank(node)
    settings = window_settings(count, stride or kernel_size, padding, dilation)
    op = ops.MaxPool(window=per_axis(kernel_size, count), ceil_mode=ceil_mode, **settings)
    peaks = batched(b, x, count + 2, functools.partial(b.emit, op))
    if not node.op.endswith("indices"):
        return [peaks]
    tables = []
    for index, (before, _) in enumerate(settings["pads"]):
        axis, gap = index - count, op.dilations[index]
        starts = b.sub(b.mul(positions(b, b.size(peaks, axis), 0, 2), op.strides[index]), before)
        taps = b.add(starts, b.mul(positions(b, op.window[index]), gap))
        # Taps in the padding repeat the window's first one that is not, and so never come first.
        inside = b.and_(b.greater_equal(taps, 0), b.less(taps, b.size(x, axis)))
        tables.append(b.where(inside, taps, b.max(starts, b.mod(starts, gap))))
    return [peaks, _peaks(b, x, tables)[1]]


@LOWERINGS.register(*in_all_ranks("avg_pool{}d"))
def avg_pool(
    b: FormulaBuilder, x: Value, kernel_size: Ints, node: SourceNode, stride: Ints = (), padding: Ints = (0,),
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Value:  # fmt: skip
    count = spatial_rank(node)
    settings = window_settings(count, stride or kernel_size, padding, [1])
    op = ops.AvgPool(window=per_axis(kernel_size, count), ceil_mode=ceil_mode, count_pads=count_include_pad, **settings)
    if divisor_override is None:
        return batched(b, x, count + 2, functools.partial(b.emit, op))
    means = batched(b, x, count + 2, functools.partial(b.emit, op.replace(count_pads=True)))
    for index, (before, after) in enumerate(settings["pads"]):  # a last window counts only as far as the padding
        axis = x.rank - count + index
        starts = b.mul(positions(b, b.size(means, axis)), op.strides[index])
        extents = b.min(b.sub(b.add(b.size(x, axis), before + after), starts), op.window[index])
        means = b.mul(means, aligned(b, b.cast(extents, x.dtype), axis, x.rank))
    return b.div(means, divisor_override)


def adaptive_windows(b: FormulaBuilder, size: Size, count: Size) -> tuple[Value, Value]:
    """`[count, taps]` positions, and the end of each window. Taps from there on belong to none."""
    numbers = positions(b, count, 0, 2)
    starts = b.floor_div(b.mul(numbers, size), count)
    ends = b.floor_div(b.add(b.mul(b.add(numbers, 1), size), b.sub(count, 1)), count)
    return b.add(starts, positions(b, b.add(b.floor_div(size, count), 2))), ends


@LOWERINGS.register(*in_all_ranks("adaptive_avg_pool{}d"), "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_avg_pool(b: FormulaBuilder, x: Value, output_size: Sequence[Size], node: SourceNode) -> Value:
    counts = per_axis(output_size, spatial_rank(node))
    axes = range(x.rank - len(counts), x.rank)
    if set(counts) == {1}:
        return b.mean(x, axes, keepdims=True)
    pairs = [(x.shape[axis], count) for axis, count in zip(axes, counts, strict=True)]
    window = [size // count for size, count in pairs if type(size) is type(count) is int and size % count == 0]
    if len(window) == len(counts):
        return avg_pool(b, x, window, node)
    for axis, count in zip(axes, counts, strict=True):
        taps, ends = adaptive_windows(b, b.size(x, axis), count)
        inside = aligned(b, b.less(taps, ends), axis, x.rank + 1)
        windows = b.where(inside, b.gather(x, b.min(taps, b.sub(ends, 1)), axis), 0)
        x = b.div(b.sum(windows, [axis + 1]), b.sum(b.cast(inside, x.dtype), [1]))
    return x


@LOWERINGS.register(*in_all_ranks("adaptive_max_pool{}d"))
def adaptive_max_pool(b: FormulaBuilder, x: Value, output_size: Sequence[Size], node: SourceNode) -> list[Value]:
    counts = per_axis(output_size, spatial_rank(node))
    peaks, tables = x, []
    for axis, count in enumerate(counts, x.rank - len(counts)):
        taps, ends = adaptive_windows(b, b.size(x, axis), count)
        tables.append(b.min(taps, b.sub(ends, 1)))
        peaks = b.amax(peaks, [axis], True) if count == 1 else b.amax(b.gather(peaks, tables[-1], axis), [axis + 1])
    return [peaks, _peaks(b, x, tables)[1]]


@LOWERINGS.register("fractional_max_pool2d", "fractional_max_pool3d")
def fractional_max_pool(
    b: FormulaBuilder, x: Value, kernel_size: Ints, output_size: Ints, random_samples: Value, node: SourceNode
) -> list[Value]:
    """Each plane has a random phase for each axis. In two dimensions, that of the width comes first."""
    rank = spatial_rank(node)
    samples = b.squeeze(random_samples, range(rank + 2 - x.rank))
    tables = []
    for index, (extent, count) in enumerate(zip(per_axis(kernel_size, rank), output_size, strict=True)):
        room = b.sub(b.size(x, index - rank), extent)
        step = b.div(b.cast(room, x.dtype), max(count - 1, 1))
        phase = with_last_axis(b, b.gather(samples, 1 - index if rank == 2 else index, -1))
        numbers = positions(b, count)
        starts = b.sub(
            as_index(b, b.mul(b.add(b.cast(numbers, x.dtype), phase), step)), as_index(b, b.mul(phase, step))
        )
        tables.append(
            b.add(with_last_axis(b, b.where(b.equal(numbers, count - 1), room, starts)), positions(b, extent))
        )
    return _peaks(b, x, tables)


def spread_over_planes(b: FormulaBuilder, x: Value, indices: Value, area: Sequence[Size], adding: bool) -> Value:
    """Planes of zeros with each element of `x` at its index."""
    first = x.rank - len(area)
    planes = sizes_of(b, x, 0, first)
    zeros = b.expand(b.const(0, x.dtype), [*planes, product(b, area)])
    places, values = (merge_axes(b, part, first) for part in (checked_index(b, indices), x))
    flat = b.emit(ops.ScatterElements(first, "add" if adding else "none"), zeros, places, values)
    return b.reshape(flat, [*planes, *area])


@LOWERINGS.register("max_unpool2d", "max_unpool3d")
def max_unpool(
    b: FormulaBuilder, x: Value, indices: Value, output_size: Sequence[Size], stride: Ints = (), padding: Ints = ()
) -> Value:
    return spread_over_planes(b, x, indices, output_size, adding=False)
