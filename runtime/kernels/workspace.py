"""Reusable temporaries. A pass over fresh pages costs many times one over memory that is already mapped."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from irc.runtime.kernels.common import Array

BLOCK = 2**15
"""Elements per block of elementwise work: a few such arrays fit in the second-level cache together."""

THREAD_STATE = threading.local()


def aligned_bytes(count: int) -> Array:
    """Uninitialised bytes that start on a cache line."""
    raw = np.empty(count + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + count]


def scratch(lane: str, sizes: Sequence[int]) -> Array:
    """An uninitialised float32 array that is this thread's until it asks for the same lane again."""
    lanes, needed = THREAD_STATE.__dict__, 4 * math.prod(sizes)
    if lane not in lanes or lanes[lane].size < needed:
        lanes[lane] = aligned_bytes(needed)
    return np.ndarray(sizes, np.float32, lanes[lane])


@functools.cache
def filled(value: float) -> Array:
    """A block of one float32. `maximum` against an array is three times faster than against a scalar."""
    return np.full(BLOCK, value, np.float32)


def spans(length: int, most: int) -> Iterator[slice]:
    """Slices of nearly equal size, at most `most`, that cover `length`."""
    size = -(-length // -(-length // max(most, 1))) if length else 1
    return (slice(start, start + size) for start in range(0, length, size))


def in_blocks(function: Callable[..., Array], x: Array, *, out: Array | None = None, **attributes: Any) -> Array:
    """An elementwise kernel, applied to at most `BLOCK` elements at a time."""
    if out is None:
        out = np.empty(x.shape, x.dtype)
    if x.size <= BLOCK:
        return function(x, out=out, **attributes)
    if x.ndim > 1 and x.flags.c_contiguous and out.flags.c_contiguous:
        in_blocks(function, x.reshape(-1), out=out.reshape(-1), **attributes)
    elif len(x) == 1:
        in_blocks(function, x[0], out=out[0], **attributes)
    else:
        for span in spans(len(x), BLOCK * len(x) // x.size):
            in_blocks(function, x[span], out=out[span], **attributes)
    return out
