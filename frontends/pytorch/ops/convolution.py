"""Convolutions, and the patches that they read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, promoting
from irc.frontends.pytorch.ops.common import batched, per_axis
from irc.frontends.pytorch.ops.indexing import scatter_rows
from irc.ir import Value, ops
from irc.ir.compositions import merge_axes
from irc.ir.sizes import positions, product, sizes_of

Ints = Sequence[int]


def window_settings(count: int, stride: Ints, padding: Ints, dilation: Ints) -> dict[str, Any]:
    pads = tuple((amount, amount) for amount in per_axis(padding, count))
    strides, dilations = per_axis(stride, count), per_axis(dilation, count)
    return {"layout": "channels_first", "strides": strides, "dilations": dilations, "pads": pads}


@promoting("convolution", "conv1d", "conv2d", "conv3d")
def convolution(
    b: FormulaBuilder, x: Value, weight: Value, /, bias: Value | None = None,
    stride: Ints = (1,), padding: Ints | str = (0,), dilation: Ints = (1,),
    transposed: bool = False, output_padding: Ints = (0,), groups: int = 1,
) -> Value:  # fmt: skip
    count = weight.rank - 2
    settings = window_settings(count, stride, [0] if isinstance(padding, str) else padding, dilation)
    if padding == "same":
        steps = settings["strides"], settings["dilations"]
        settings["pads"] = ops.resolve_same_padding("same_upper", x.shape[-count:], weight.shape[2:], *steps)
    op: ops.Convolution = ops.Conv(groups=groups, **settings)
    if transposed:
        op = ops.ConvTranspose(groups=groups, output_padding=per_axis(output_padding, count), **settings)
    biases = [b.cast(bias, x.dtype)] if bias else []
    return batched(b, x, weight.rank, lambda images: b.emit(op, images, weight, *biases))


@promoting("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    b: FormulaBuilder, x: Value, weight: Value, /, bias: Value | None = None,
    stride: Ints = (1,), padding: Ints = (0,), output_padding: Ints = (0,), groups: int = 1, dilation: Ints = (1,),
) -> Value:  # fmt: skip
    return convolution(b, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


def _patch_places(b: FormulaBuilder, sizes: Sequence[Size], window: Ints, dilation: Ints, stride: Ints) -> Value:
    """Where in a flattened image of `sizes` each tap of each window lies, as `[taps, windows]`."""
    places = b.const(0)
    for axis, (size, extent, gap, step) in enumerate(
        zip(sizes, *(per_axis(setting, 2) for setting in (window, dilation, stride)), strict=True)
    ):
        count = b.add(b.floor_div(b.sub(size, (extent - 1) * gap + 1), step), 1)
        taps = b.add(b.mul(positions(b, extent, axis, 4), gap), b.mul(positions(b, count, axis + 2, 4), step))
        places = b.add(b.mul(places, size), taps)
    return merge_axes(b, merge_axes(b, places, 2), 0, 2)


@LOWERINGS.register("im2col")
def im2col(b: FormulaBuilder, x: Value, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Value:
    padded = b.pad(x, [*[(0, 0)] * (x.rank - 2), *((amount, amount) for amount in per_axis(padding, 2))])
    places = _patch_places(b, sizes_of(b, padded, -2), kernel_size, dilation, stride)
    return merge_axes(b, b.gather(merge_axes(b, padded, x.rank - 2), places, -1), x.rank - 3, x.rank - 1)


@LOWERINGS.register("col2im")
def col2im(
    b: FormulaBuilder, x: Value, output_size: Sequence[Size],
    kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints,
) -> Value:  # fmt: skip
    margins = per_axis(padding, 2)
    sizes = [b.add(size, 2 * margin) for size, margin in zip(per_axis(output_size, 2), margins, strict=True)]
    places = _patch_places(b, sizes, kernel_size, dilation, stride)
    planes = [*sizes_of(b, x, 0, -2), b.floor_div(b.size(x, -2), b.size(places, 0))]
    zeros = b.expand(b.const(0, x.dtype), [*planes, product(b, sizes)])
    places = b.flatten(places)
    flat = scatter_rows(b, zeros, x.rank - 1, places, b.reshape(x, [*planes, b.size(places, 0)]), "add")
    return b.pad(b.reshape(flat, [*planes, *sizes]), [*[(0, 0)] * len(planes), *((-m, -m) for m in margins)])
