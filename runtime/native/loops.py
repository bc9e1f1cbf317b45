"""Elementwise loops, and the copies that are made of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irc.runtime.native.library import NATIVE, RECORDER, call_kernel, twin_of
from irc.runtime.native.operands import has_adjacent_channels, new_array, readable, writable
from irc.runtime.numpy.images import Pair, fill_border, pad_image
from irc.runtime.reference.common import Array, deliver
from irc.runtime.reference.shape import concat

LOOP_RANK = 6
SMALL_LOOP = 2**15
"""Up to this many elements, NumPy is done before the operands are checked, unless a chain spares the checks."""


def run_loop(name: str, out: Array, operands: Sequence[Array]) -> Array:
    """Run a loop over 4-byte operands that broadcast to `out`, with as few and as long axes as their strides allow."""
    if not out.size:
        return out
    arrays = [out, *(x if x.shape == out.shape else np.broadcast_to(x, out.shape) for x in operands)]
    axes = [(size, [x.strides[axis] // 4 for x in arrays]) for axis, size in enumerate(out.shape) if size > 1]
    merged = [(1, [1] * len(arrays))]  # the innermost first
    for size, strides in sorted(axes, key=lambda axis: abs(axis[1][0])):
        inner_size, inner_strides = merged[-1]
        if inner_size == strides[0] == 1:
            merged[-1] = size, strides
        elif strides == [stride * inner_size for stride in inner_strides]:
            merged[-1] = size * inner_size, inner_strides
        else:
            merged.append((size, strides))
    if len(merged) > LOOP_RANK:
        for part, *slices in zip(*arrays, strict=True):
            run_loop(name, part, slices)
        return out
    merged = [(1, [0] * len(arrays))] * (LOOP_RANK - len(merged)) + merged[::-1]
    fields: list[Any] = [*(size for size, _ in merged), len(operands)]
    for index, x in enumerate(arrays):
        fields += [x, *(strides[index] for _, strides in merged)]
    call_kernel(name, *fields)
    return out


def native_loop(
    name: str, formula: Callable[..., Array], *operands: Array, integers: tuple[int, ...] = (), out: Array | None = None
) -> Array:
    """The generated loop `name`, or `formula`, its twin. The operands at `integers` are int32, the rest float32."""
    if not NATIVE.library or (not RECORDER.tape and max([x.size for x in operands]) <= SMALL_LOOP):
        return deliver(formula(*operands), out)
    arrays = [readable(x, np.int32 if at in integers else np.float32) for at, x in enumerate(operands)]
    return run_loop(name, writable(out, np.broadcast(*arrays).shape, strided=True), arrays)


@twin_of(np.copyto)
def native_copyto(out: Array, x: Array) -> None:
    run_loop("copy_loop", writable(out, out.shape, strided=True), [readable(x)])


def native_copy(x: Array) -> Array:
    return run_loop("copy_loop", new_array(x.shape), [readable(x)])


def contiguous(x: Array) -> Array:
    x = readable(x)
    return x if x.flags.c_contiguous else native_copy(x)


def with_adjacent_channels(x: Array) -> Array:
    x = readable(x)
    return x if has_adjacent_channels(x) else native_copy(x)


@twin_of(np.reshape)
def native_reshape(x: Array, sizes: tuple[int, ...]) -> Array:
    """A chain would miss the copy that NumPy makes where no view will do."""
    view = x.reshape(sizes)
    return view if np.may_share_memory(x, view) else native_copy(x).reshape(sizes)


@twin_of(fill_border)
def native_fill_border(padded: Array, *, pads: tuple[Pair, Pair], fill: float = 0) -> Array:
    (top, bottom), (left, right) = pads
    _, height, width, _ = padded.shape
    value = np.array(fill, np.float32)
    for border in padded[:, :top], padded[:, height - bottom :], padded[:, :, :left], padded[:, :, width - right :]:
        if border.size:
            native_copyto(border, value)
    return padded


@twin_of(pad_image)
def native_pad_image(x: Array, *, pads: tuple[Pair, Pair], fill: float = 0, out: Array | None = None) -> Array:
    (top, bottom), (left, right) = pads
    batch, height, width, channels = x.shape
    out = writable(out, (batch, top + height + bottom, left + width + right, channels))
    if not RECORDER.tape:
        return pad_image(x, pads=pads, fill=fill, out=out)  # NumPy copies as fast
    native_copyto(out[:, top : top + height, left : left + width], x)
    native_fill_border(out, pads=pads, fill=fill)
    return out


@twin_of(concat)
def native_concat(*parts: Array, axis: int, out: Array | None = None) -> Array:
    if not RECORDER.tape:
        return concat(*parts, axis=axis, out=out)
    before, after, start = parts[0].shape[:axis], parts[0].shape[axis + 1 :], 0
    out = writable(out, (*before, sum(part.shape[axis] for part in parts), *after))
    for part in parts:
        if part.shape != (*before, part.shape[axis], *after):
            raise ValueError(f"cannot join {list(parts[0].shape)} and {list(part.shape)} along axis {axis}")
        native_copyto(out[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]
    return out
