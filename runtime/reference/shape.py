"""Kernels that read a shape or rearrange a tensor."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array
from irc.runtime.registry import kernel


@kernel(ops.Identity)
def identity(x: Any) -> Any:
    return x


@kernel(ops.Shape)
def shape(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@kernel(ops.Reshape)
def reshape(x: Array, sizes: Array) -> Array:
    return x.reshape(sizes.tolist())


@kernel(ops.Squeeze)
def squeeze(x: Array, *, axes: tuple[int, ...]) -> Array:
    return x.squeeze(axes)


@kernel(ops.Unsqueeze)
def unsqueeze(x: Array, *, axes: tuple[int, ...]) -> Array:
    return np.expand_dims(x, axes)


@kernel(ops.Transpose)
def transpose(x: Array, *, perm: tuple[int, ...]) -> Array:
    return x.transpose(perm)


@kernel(ops.Expand)
def expand(x: Array, sizes: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(sizes.tolist())))


@kernel(ops.Tile)
def tile(x: Array, repeats: Array) -> Array:
    return np.tile(x, repeats.tolist())


@kernel(ops.Concat)
def concat(*parts: Array, axis: int, out: Array | None = None) -> Array:
    return np.concatenate(parts, axis, out=out)


@kernel(ops.Split)
def split(x: Array, sizes: Array, *, axis: int) -> tuple[Array, ...]:
    lengths = sizes.tolist()
    if sum(lengths) != x.shape[axis] or min(lengths, default=0) < 0:
        raise ValueError(f"cannot split an axis of {x.shape[axis]} into {lengths}")
    leading, bounds = (slice(None),) * axis, itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return tuple(x[(*leading, slice(*span))] for span in bounds)


@kernel(ops.Pad)
def pad(x: Array, pads: Array, value: Array | None = None, *, mode: Any) -> Array:
    pairs = pads.tolist()
    # A crop that exceeds its axis goes on into the padding of the other end.
    amounts = [
        [max(max(own, 0) + min(other + size, 0), 0) for own, other in (pair, pair[::-1])]
        for size, pair in zip(x.shape, pairs, strict=True)
    ]
    x = x[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)]
    if mode != "constant":
        return np.pad(x, amounts, mode) if x.ndim else x
    spans = [(before, before + size, after) for size, (before, after) in zip(x.shape, amounts, strict=True)]
    result = np.full([stop + after for _, stop, after in spans], 0 if value is None else value, x.dtype)
    result[tuple(slice(start, stop) for start, stop, _ in spans)] = x
    return result


@kernel(ops.Range)
def range_(start: Array, stop: Array, step: Array) -> Array:
    if start.dtype.kind != "f":
        return np.arange(int(start), int(stop), int(step), dtype=start.dtype)
    count = max(math.ceil((stop - start) / step), 0)
    return (float(start) + np.arange(count) * float(step)).astype(start.dtype)
