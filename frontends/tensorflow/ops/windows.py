"""The attributes of TensorFlow's sliding windows: data format, strides, dilations and padding."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.slicing import frames
from irc.frontends.tensorflow.lowering import SourceNode
from irc.ir import Builder, Value, checks, ops
from irc.ir.sizes import size_of
from irc.ir.types import Shape

_LAYOUTS: dict[str, ops.Layout] = {
    "NHWC": "channels_last",
    "NDHWC": "channels_last",
    "CHANNELS_LAST": "channels_last",
    "NCHW": "channels_first",
    "NCDHW": "channels_first",
    "CHANNELS_FIRST": "channels_first",
}


def data_format(node: SourceNode) -> ops.Spatial:
    """The node's layout, as a record that knows where each axis lies."""
    return ops.Spatial(layout=node.choice("data_format", _LAYOUTS, "NHWC"))


def spatial_entries(node: SourceNode, what: str, entries: Sequence[int], rank: int) -> tuple[int, ...]:
    """The spatial part of a list with one positive entry per axis."""
    checks.require(len(entries) == rank and rank >= 3, f"{what} {list(entries)} do not fit an input of rank {rank}")
    checks.require(min(entries) >= 1, f"{what} must be positive, got {list(entries)}")
    axes = data_format(node)
    if entries[0] != 1 or entries[axes.channel_axis(rank)] != 1:
        raise Unsupported(f"{what} over the batch or the channels")
    return tuple(entries[axis] for axis in axes.spatial_axes(rank))


def spatial_attribute(node: SourceNode, name: str, rank: int) -> tuple[int, ...]:
    return spatial_entries(node, name, node.integers(name), rank)


def dilations(node: SourceNode, rank: int) -> tuple[int, ...]:
    return spatial_entries(node, "dilations", node.integers("dilations", ()) or (1,) * rank, rank)


def stated_padding(node: SourceNode, rank: int) -> ops.Pads | None:
    """The amounts of VALID or EXPLICIT padding, or None for SAME."""
    mode = node.choice("padding", {mode: mode for mode in ("SAME", "VALID", "EXPLICIT")})
    if mode == "SAME":
        return None
    flat = node.integers("explicit_paddings") if mode == "EXPLICIT" else (0,) * 2 * rank
    checks.require(len(flat) == 2 * rank, f"explicit_paddings needs {2 * rank} amounts, got {len(flat)}")
    pads = tuple((flat[2 * axis], flat[2 * axis + 1]) for axis in data_format(node).spatial_axes(rank))
    checks.require(sum(map(sum, pads)) == sum(flat), "explicit_paddings must leave the batch and the channels alone")
    return pads


def padding(
    node: SourceNode, x: Value, window: Shape, strides: Sequence[int], rates: Sequence[int]
) -> ops.Pads | ops.SamePadding:
    _, sizes, _ = data_format(node).unpack(x)
    return stated_padding(node, x.rank) or ops.resolve_same_padding("same_upper", sizes, window, strides, rates)


def patches(
    b: Builder,
    node: SourceNode,
    x: Value,
    window: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    fill: float = 0,
) -> Value:
    """The padded windows of channels-last data, as `[batch, *positions, *window, channels]`."""
    count = len(window)
    pads: Sequence[Sequence[int | Value]] = stated_padding(node, x.rank) or [
        _same_amounts(b, size_of(b, x, axis + 1), (window[axis] - 1) * rates[axis] + 1, strides[axis])
        for axis in range(count)
    ]
    x = b.pad(x, [(0, 0), *pads, (0, 0)], fill)
    for axis in reversed(range(count)):
        x = frames(b, x, axis + 1, window[axis], strides[axis], rates[axis])
    return b.transpose(x, [0, *range(1, 2 * count, 2), *range(2, 2 * count + 1, 2), 2 * count + 1])


def _same_amounts(b: Builder, size: Value, reach: int, stride: int) -> tuple[Value, Value]:
    after_last_start = b.emit(ops.Mod(), b.sub(size, 1), stride)
    total = b.emit(ops.Max(), b.sub(reach - 1, after_last_start), 0)
    before = b.emit(ops.FloorDiv(), total, 2)
    return before, b.sub(total, before)
