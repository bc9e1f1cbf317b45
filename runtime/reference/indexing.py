"""Slicing, gathering and scattering kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, along
from irc.runtime.registry import kernel

SCATTER_UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


@kernel(ops.Slice)
def slice_(x: Array, starts: Array, stops: Array, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, stop, step in zip(axes, starts.tolist(), stops.tolist(), steps, strict=True):
        index[axis] = slice(start, stop, step)
    return x[tuple(index)]


@kernel(ops.Gather)
def gather(x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    if not batch_dims:
        # `take` is faster, but first copies all of a table that is not contiguous, such as a tied embedding.
        return x.take(indices, axis) if x.flags.c_contiguous else np.asarray(x[along(axis, indices)], order="C")
    batch, picks = x.shape[:batch_dims], indices.shape[batch_dims:]
    before, after = x.shape[batch_dims:axis], x.shape[axis + 1 :]
    rows = x.reshape(math.prod(batch), math.prod(before), x.shape[axis], math.prod(after))
    taken = np.take_along_axis(rows, indices.reshape(math.prod(batch), 1, math.prod(picks), 1), 2)
    return taken.reshape(batch + before + picks + after)


def element_subscript(indices: Array, axis: int) -> tuple[Any, ...]:
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], indices, *grid[axis + 1 :])


@kernel(ops.GatherElements)
def gather_elements(x: Array, indices: Array, *, axis: int) -> Array:
    return x[element_subscript(indices, axis)]


@kernel(ops.GatherND)
def gather_nd(x: Array, indices: Array, *, batch_dims: int) -> Array:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    picked = x[(*batch, *np.moveaxis(indices, -1, 0), ...)]
    return np.broadcast_to(picked, indices.shape[:-1] + x.shape[batch_dims + indices.shape[-1] :])


def scatter(target: Array, subscript: tuple[Any, ...], updates: Array, reduction: str) -> Array:
    if reduction == "none":
        target[subscript] = updates
    else:
        SCATTER_UFUNCS[reduction].at(target, subscript, updates)
    return target


@kernel(ops.ScatterElements)
def scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int, reduction: str) -> Array:
    return scatter(np.array(x), element_subscript(indices, axis), updates, reduction)


@kernel(ops.ScatterND)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    return scatter_nd_in_place(np.array(x), indices, updates, reduction=reduction)


def scatter_nd_in_place(x: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    return scatter(x, tuple(indices[..., axis] for axis in range(indices.shape[-1])), updates, reduction)


@kernel(ops.NonZero)
def nonzero(x: Array) -> Array:
    return np.argwhere(x).astype(np.int64, copy=False)


@kernel(ops.TopK)
def top_k(x: Array, k: Array, *, axis: int, largest: bool) -> tuple[Array, Array]:
    size, count = x.shape[axis], int(k)
    if not 0 <= count <= size:
        raise ValueError(f"cannot take the top {count} of {size} elements")
    if largest:
        # Sorting the mirror image keeps ties in order without negating, which unsigned types cannot do.
        order = size - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    indices = order[along(axis, slice(count))].astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


@kernel(ops.UpdateSlice)
def update_slice(x: Array, update: Array, starts: Array, *, axis: int) -> Array:
    return write_slice(x.copy(), update, starts, axis=axis)


def write_slice(x: Array, update: Array, starts: Array, *, axis: int) -> Array:
    """`update_slice` in place. It writes nothing unless all of the update fits."""
    count = update.shape[axis]
    others = [shape[:axis] + shape[axis + 1 :] for shape in (x.shape, update.shape)]
    if others[0] != others[1] or starts.shape not in ((), x.shape[:1]):
        raise ValueError(f"an update of shape {update.shape} with starts of {starts.shape} does not match {x.shape}")
    if (starts < 0).any() or (starts > x.shape[axis] - count).any():
        raise IndexError(f"an update of {count} from {starts.tolist()} on does not fit in a size of {x.shape[axis]}")
    if starts.ndim:
        for row, start in enumerate(starts.tolist()):
            x[row][along(axis - 1, slice(start, start + count))] = update[row]
    else:
        x[along(axis, slice(int(starts), int(starts) + count))] = update
    return x
