"""What several families of layers need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.ir import Builder, Value, ops
from irc.ir.checks import require
from irc.ir.compositions import merge_axes

MAX_TABLE = 2**25
"""The most elements in a table of indices or boxes that is computed from a layer's parameters."""


def label(message: Any, field: str) -> str:
    """The value of an enum field, as the prototxt spells it."""
    return str(message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name)


def static_sizes(x: Value, start: int) -> tuple[int, ...]:
    """The sizes from axis `start` on, for a layer whose very structure depends on them."""
    known = tuple(size for size in x.shape[start:] if isinstance(size, int))
    if len(known) < len(x.shape[start:]):
        raise Unsupported("its input's size must be known when compiling; fix it with --input-shape")
    return known


def image_sizes(x: Value) -> tuple[int, ...]:
    """The static height and width."""
    require_image(x)
    return static_sizes(x, 2)


def require_batch(x: Value) -> None:
    require(x.rank >= 1, f"needs a batch axis, got {x.type}")


def require_channels(x: Value) -> None:
    require(x.rank >= 2, f"needs batch and channel axes, got {x.type}")


def require_image(x: Value) -> None:
    require(x.rank == 4, f"needs batch, channel, height and width axes, got {x.type}")


def per_axis(p: Any, field: str, rank: int, default: int | None = None) -> tuple[int, ...]:
    """A window's setting for each spatial axis, from `kernel_size`, or `kernel_h` and `kernel_w`, and the like."""
    given = getattr(p, field)
    values = ([given] if p.HasField(field) else []) if isinstance(given, int) else list(given)
    stem = field.removesuffix("_size")
    pair = [name for name in (f"{stem}_h", f"{stem}_w") if hasattr(p, name)]
    if any(p.HasField(name) for name in pair):
        require(rank == 2 and not values, f"{stem}_h and {stem}_w need two spatial axes, and exclude {field}")
        values = [getattr(p, name) for name in pair]
    values = values or ([] if default is None else [default])
    require(len(values) in (1, rank), f"{field} must be given once, or once for each of {rank} spatial axes")
    require(default == 0 or all(values), f"{field} must be positive")
    return tuple(values * rank)[:rank]


def patches(b: Builder, x: Value, op: ops.Windowed, window: tuple[int, ...], counts: Sequence[int]) -> Value:
    """The windows of padded data, as `[batch, channels, taps, *counts]`."""
    rank = len(window)
    for axis in reversed(range(rank)):
        require(window[axis] * counts[axis] <= MAX_TABLE, "the windows are too large")
        taps = np.add.outer(np.arange(window[axis]) * op.dilations[axis], np.arange(counts[axis]) * op.strides[axis])
        x = b.emit(ops.Gather(axis + 2), x, taps)
    x = b.transpose(x, (0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)))
    return merge_axes(b, x, 2, 2 + rank)
