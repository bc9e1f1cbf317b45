"""Weights in the order that the C kernels read them. kernels/product.h describes it."""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.numpy.winograd import winograd_weights
from irc.runtime.reference.common import Array

# As `PANEL` in calls.h: one vector of the widest instruction set, and whole vectors of the others.
PANEL_WIDTH = 16


def pack_panels(matrices: Array) -> Array:
    """`[count, depth, columns]` as `[count, panels, depth, PANEL_WIDTH]`."""
    count, depth, columns = matrices.shape
    if columns % PANEL_WIDTH:
        matrices = np.pad(matrices, [(0, 0), (0, 0), (0, -columns % PANEL_WIDTH)])
    return matrices.reshape(count, depth, -1, PANEL_WIDTH).swapaxes(1, 2)


def pack_filters(filters: Array, groups: int) -> Array:
    """`[..., outputs]` as one packed matrix per group."""
    return pack_panels(filters.reshape(-1, groups, filters.shape[-1] // groups).swapaxes(0, 1))


def unpack_filters(packed: Array, sizes: tuple[int, ...]) -> Array:
    """The inverse of `pack_filters`."""
    groups, _, depth, _ = packed.shape
    rows = packed.transpose(2, 0, 1, 3).reshape(depth, groups, -1)
    return np.ascontiguousarray(rows[..., : sizes[-1] // groups]).reshape(sizes)


def pack_spectra(filters: Array, side: int) -> Array:
    """3x3 filters as one packed matrix per place in a Winograd tile."""
    return pack_panels(winograd_weights(filters, side).reshape(side * side, *filters.shape[2:]))


def phase_filters(filters: Array, phases: tuple[int, int], strides: tuple[int, int], groups: int) -> Array:
    """The taps of a transposed convolution that reach one phase of its strides, as the filters of a convolution."""
    *window, outputs, inputs = filters.shape
    grouped = filters.reshape(math.prod(window[:-1]), window[-1], outputs, groups, inputs // groups)
    taps = grouped[phases[0] :: strides[0], phases[1] :: strides[1]][::-1, ::-1]
    return taps.transpose(0, 1, 4, 3, 2).reshape(*taps.shape[:2], inputs // groups, groups * outputs)


def join_phases(sizes: tuple[int, ...], strides: tuple[int, int], groups: int, *parts: Array) -> Array:
    """The inverse of `phase_filters`, from all phases in order."""
    positions, filters = np.arange(math.prod(sizes)).reshape(sizes), np.empty(sizes, np.float32)
    for (down, across), part in zip(np.ndindex(strides), parts, strict=True):
        filters.flat[phase_filters(positions, (down, across), strides, groups)] = part
    return filters


def with_sizes(array: Array, sizes: tuple[int, ...]) -> Array:
    return array.reshape(sizes)
