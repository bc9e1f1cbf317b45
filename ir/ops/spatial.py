"""Convolution, pooling and block moves, over any number of spatial axes.

`layout` says where the channels are. Data is `[batch, *spatial, channels]` or `[batch, channels, *spatial]`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias, TypeVar

import attrs

from irc.ir import checks, dims
from irc.ir.checks import FLOAT, REAL, common_dtype, require, same_size
from irc.ir.dims import Dim
from irc.ir.errors import InferenceError
from irc.ir.graph import Value
from irc.ir.op import Op, StaticShape, define_op
from irc.ir.ops.linear import Activation
from irc.ir.records import base_record
from irc.ir.types import DType, Shape, TensorType

Layout: TypeAlias = Literal["channels_last", "channels_first"]
Pads: TypeAlias = tuple[tuple[int, int], ...]
"""The amounts before and after each spatial axis."""
SamePadding: TypeAlias = Literal["same_upper", "same_lower"]
"""Padding to `ceil(size / stride)` outputs, with an odd element at the end (upper) or the start (lower)."""

T = TypeVar("T")


def resolve_same_padding(
    mode: SamePadding, sizes: Shape, window: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Pads | SamePadding:
    """The amounts that `mode` comes to, or `mode` itself where they depend on a dynamic size."""
    pads = []
    for size, extent, stride, dilation in zip(sizes, window, strides, dilations, strict=True):
        total = dims.maximum((dims.ceildiv(size, stride) - 1) * stride + (extent - 1) * dilation + 1 - size, 0)
        if not isinstance(total, int):
            return mode
        small, large = total // 2, total - total // 2
        pads.append((small, large) if mode == "same_upper" else (large, small))
    return tuple(pads)


@base_record(kw_only=True)
class Spatial(Op):
    """The base of ops with a `layout`."""

    layout: Layout = "channels_last"

    def channel_axis(self, rank: int) -> int:
        return rank - 1 if self.layout == "channels_last" else 1

    def spatial_axes(self, rank: int) -> range:
        return range(1, rank - 1) if self.layout == "channels_last" else range(2, rank)

    def unpack(self, x: Value) -> tuple[Dim, Shape, Dim]:
        """The batch, spatial and channel sizes of a data operand."""
        require(x.rank >= 3, f"needs batch, channel and spatial axes, got {x.type}")
        return (
            x.shape[0],
            tuple(x.shape[axis] for axis in self.spatial_axes(x.rank)),
            x.shape[self.channel_axis(x.rank)],
        )

    def pack(self, batch: T, spatial: Sequence[T], channels: T) -> tuple[T, ...]:
        """One item per axis, in this layout's order."""
        return (batch, *spatial, channels) if self.layout == "channels_last" else (batch, channels, *spatial)


@base_record(kw_only=True)
class Windowed(Spatial):
    """The base of ops that slide a window. `pads` names a rule only where the amounts are dynamic."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...] = attrs.Factory(lambda self: (1,) * len(self.strides), takes_self=True)
    pads: Pads | SamePadding = attrs.Factory(lambda self: ((0, 0),) * len(self.strides), takes_self=True)

    @property
    def is_padded(self) -> bool:
        return isinstance(self.pads, str) or any(map(any, self.pads))

    def check_window(self, sizes: Shape, window: Shape) -> None:
        lengths = {len(window), len(self.strides), len(self.dilations)}
        if not isinstance(self.pads, str):
            lengths.add(len(self.pads))
            require(all(min(pair) >= 0 for pair in self.pads), "pads must not be negative")
        require(lengths == {len(sizes)}, f"window, strides, dilations and pads must each cover {len(sizes)} axes")
        positive = all(dims.at_most(1, n) is not False for n in (*window, *self.strides, *self.dilations))
        require(positive, "window, strides and dilations must be positive")

    def output_sizes(self, sizes: Shape, window: Shape, ceil_mode: bool = False) -> Shape:
        self.check_window(sizes, window)
        if isinstance(self.pads, str):
            return tuple(dims.ceildiv(size, stride) for size, stride in zip(sizes, self.strides, strict=True))
        result = []
        for size, extent, stride, dilation, (before, after) in zip(
            sizes, window, self.strides, self.dilations, self.pads, strict=True
        ):
            room = size + before + after - (extent - 1) * dilation - 1
            count = room // stride + 1
            if ceil_mode:
                count = dims.minimum(dims.ceildiv(room, stride) + 1, dims.ceildiv(size + before, stride))
            require(dims.at_most(0, count) is not False, f"a window of {extent} does not fit an axis of {size}")
            result.append(count)
        return tuple(result)


@base_record(kw_only=True)
class Convolution(Windowed):
    """The base of `conv` and `conv_transpose`."""

    groups: int = 1
    activation: Activation = "none"

    def unpack_weights(self, weights: Value) -> tuple[Shape, Dim, Dim]:
        """The window, the channels of one group, and the channels that span all groups."""
        shape = weights.shape if self.layout == "channels_last" else (*weights.shape[2:], *weights.shape[1::-1])
        return shape[:-2], shape[-2], shape[-1]

    def check_operands(self, x: Value, weights: Value, bias: Value | None) -> DType:
        self.unpack(x)
        checks.check_rank(weights, x.rank, "the weights")
        divides = self.groups >= 1 and dims.equal(self.unpack_weights(weights)[2] % self.groups, 0) is not False
        require(divides, f"{self.groups} groups do not divide the channels of weights {weights.type}")
        return common_dtype(x, weights, bias or x, kinds=REAL)

    def flops(self, result: StaticShape, x: StaticShape, weights: StaticShape, *others: StaticShape) -> int:
        filter_shape = weights[:-1] if self.layout == "channels_last" else weights[1:]
        return 2 * math.prod(result) * math.prod(filter_shape)


@define_op("conv")
class Conv(Convolution):
    """`activation(correlate(x, weights) + bias)`, padded with zeros.

    The weights are `[*window, in / groups, out]` with channels last and `[out, in / groups, *window]` with
    channels first; the bias is `[out]`. A depthwise convolution has as many groups as input channels.
    """

    def infer(self, x: Value, weights: Value, bias: Value | None = None) -> TensorType:
        dtype = self.check_operands(x, weights, bias)
        batch, sizes, channels = self.unpack(x)
        window, group_inputs, outputs = self.unpack_weights(weights)
        same_size(channels, group_inputs * self.groups, "the channels of input and weights")
        if bias is not None:
            checks.check_shape(bias, (outputs,), "the bias")
        return TensorType(dtype, self.pack(batch, self.output_sizes(sizes, window), outputs))

    def is_depthwise(self, weights: Value) -> bool:
        return self.groups > 1 and self.unpack_weights(weights)[1] == 1


@define_op("conv_transpose")
class ConvTranspose(Convolution):
    """The adjoint of `conv`, plus `bias`, then `activation`.

    The weights are `[*window, out / groups, in]` with channels last and `[in, out / groups, *window]` with
    channels first. Each axis of the full result, `(size - 1) * stride + (window - 1) * dilation + 1` long, gains
    `output_padding` zeros at its end and loses `pads`, which must be amounts.
    """

    output_padding: tuple[int, ...] = attrs.field(
        default=attrs.Factory(lambda self: (0,) * len(self.strides), takes_self=True), kw_only=True
    )

    def infer(self, x: Value, weights: Value, bias: Value | None = None) -> TensorType:
        dtype = self.check_operands(x, weights, bias)
        batch, sizes, channels = self.unpack(x)
        window, group_outputs, inputs = self.unpack_weights(weights)
        same_size(channels, inputs, "the channels of input and weights")
        self.check_window(sizes, window)
        if isinstance(self.pads, str):
            raise InferenceError("pads must be amounts")
        extra = self.output_padding
        require(len(extra) == len(sizes) and min(extra) >= 0, "output_padding needs one natural number per axis")
        if bias is not None:
            checks.check_shape(bias, (group_outputs * self.groups,), "the bias")
        grown = [
            (size - 1) * self.strides[axis] + (window[axis] - 1) * self.dilations[axis] + 1 + extra[axis]
            for axis, size in enumerate(sizes)
        ]
        result = [size - sum(pair) for size, pair in zip(grown, self.pads, strict=True)]
        require(all(dims.at_most(0, size) is not False for size in result), "pads exceed the result")
        return TensorType(dtype, self.pack(batch, result, group_outputs * self.groups))

    def flops(self, result: StaticShape, x: StaticShape, weights: StaticShape, *others: StaticShape) -> int:
        return super().flops(x, result, weights)  # those of the convolution whose adjoint it is


@base_record(kw_only=True)
class Pool(Windowed):
    """The base of pooling.

    With `ceil_mode` a last window may overhang the padded input, unless it would start in the end padding. Without
    it, a padded axis that is shorter than the window by less than a stride is an error: some frameworks pool one
    partial window there, and others none.
    """

    window: tuple[int, ...]
    ceil_mode: bool = False

    def short_axes(self, sizes: Shape) -> dict[int, int]:
        """The padded size of each spatial axis that is known to be shorter than the window by less than a stride."""
        self.check_window(sizes, self.window)
        short = {}
        if not self.ceil_mode and not isinstance(self.pads, str):
            for axis, size in enumerate(sizes):
                padded, reach = size + sum(self.pads[axis]), (self.window[axis] - 1) * self.dilations[axis] + 1
                if isinstance(padded, int) and 0 < padded < reach < padded + self.strides[axis]:
                    short[axis] = padded
        return short

    def infer(self, x: Value) -> TensorType:
        batch, sizes, channels = self.unpack(x)
        require(not self.short_axes(sizes), f"a window of {list(self.window)} does not fit {x.type}")
        shape = self.pack(batch, self.output_sizes(sizes, self.window, self.ceil_mode), channels)
        return TensorType(common_dtype(x, kinds=REAL), shape)

    def flops(self, result: StaticShape, x: StaticShape) -> int:
        return math.prod(result) * math.prod(self.window)


@define_op("max_pool")
class MaxPool(Pool):
    """The maximum of each window. Padding never wins."""


@define_op("avg_pool")
class AvgPool(Pool):
    """The mean of each window of floats. With `count_pads`, `pads` count as zeros; an overhang never counts."""

    count_pads: bool = attrs.field(default=False, kw_only=True)

    def infer(self, x: Value) -> TensorType:
        common_dtype(x, kinds=FLOAT)
        return super().infer(x)


def _divide(size: Dim, divisor: int, what: str) -> Dim:
    require(divisor >= 1, "the block must be positive")
    require(dims.equal(size % divisor, 0) is not False, f"{what} of {size} is not a multiple of {divisor}")
    return size // divisor


@define_op("depth_to_space")
class DepthToSpace(Spatial):
    """Reads the channels of an image as `[block, block, channels]` and spreads them over height and width."""

    block: int

    def infer(self, x: Value) -> TensorType:
        checks.check_rank(x, 4, "the input")
        require(self.block >= 1, "the block must be positive")
        batch, sizes, channels = self.unpack(x)
        depth = _divide(channels, self.block**2, "a depth")
        return TensorType(x.dtype, self.pack(batch, [size * self.block for size in sizes], depth))


@define_op("space_to_depth")
class SpaceToDepth(Spatial):
    """The inverse of `depth_to_space`."""

    block: int

    def infer(self, x: Value) -> TensorType:
        checks.check_rank(x, 4, "the input")
        batch, sizes, channels = self.unpack(x)
        shrunk = [_divide(size, self.block, "a size") for size in sizes]
        return TensorType(x.dtype, self.pack(batch, shrunk, channels * self.block**2))


@define_op("space_to_batch")
class SpaceToBatch(Op):
    """Keeps every `block[i]`-th element of axis `i + 1`, and stacks the phases as a batch of `[*block, batch]`."""

    block: tuple[int, ...]

    def infer(self, x: Value) -> TensorType:
        require(x.rank > len(self.block), f"{x.type} has too few axes for the block")
        sizes = [_divide(size, step, "a size") for size, step in zip(x.shape[1:], self.block, strict=False)]
        return TensorType(x.dtype, (x.shape[0] * dims.product(self.block), *sizes, *x.shape[1 + len(sizes) :]))


@define_op("batch_to_space")
class BatchToSpace(Op):
    """The inverse of `space_to_batch`."""

    block: tuple[int, ...]

    def infer(self, x: Value) -> TensorType:
        require(x.rank > len(self.block), f"{x.type} has too few axes for the block")
        batch = x.shape[0]
        for step in self.block:
            batch = _divide(batch, step, "a batch")
        sizes = [size * step for size, step in zip(x.shape[1:], self.block, strict=False)]
        return TensorType(x.dtype, (batch, *sizes, *x.shape[1 + len(sizes) :]))
