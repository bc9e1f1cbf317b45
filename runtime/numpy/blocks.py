"""Cuts work into blocks that stay in cache."""

from __future__ import annotations

import functools

import numpy as np

from irc.runtime.reference.common import Array

BLOCK = 2**15
"""Elements per block of elementwise work: a few such arrays fit in the second-level cache together."""


@functools.cache
def filled(value: float) -> Array:
    """A block of one float32. `maximum` against an array is three times faster than against a scalar."""
    return np.full(BLOCK, value, np.float32)


def spans(length: int, most: int, shares: int = 1) -> list[slice]:
    """Slices of nearly equal size, at most `most`, that cover `length`. If they can, they divide into `shares`."""
    count = min(-(-length // (max(most, 1) * shares)) * shares, length)
    return [slice(index * length // count, (index + 1) * length // count) for index in range(count)]


def image_blocks(image: Array, pixels: int, shares: int = 1) -> list[tuple[slice, slice]]:
    """Subscripts of at most about `pixels` pixels each: bands of one image, or several whole images."""
    batch, height, width, _ = image.shape
    if not image.size:
        return []
    if height * width <= pixels and batch >= shares:
        return [(images, slice(None)) for images in spans(batch, pixels // (height * width), shares)]
    bands = spans(height, pixels // width, shares)
    return [(slice(index, index + 1), band) for index in range(batch) for band in bands]


def as_runs(x: Array) -> Array:
    """The last axis as one item. NumPy copies items much faster than it starts short loops."""
    return x.view(f"V{x.shape[-1] * x.itemsize}")
