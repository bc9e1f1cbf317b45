"""Checks the arrays that C will read and write."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.runtime.native.library import RECORDER
from irc.runtime.numpy.arena import aligned_bytes
from irc.runtime.reference.common import Array


def readable(x: Any, dtype: Any = np.float32) -> Array:
    array = np.asarray(x)
    if array.dtype != dtype:
        raise TypeError(f"a native kernel needs {np.dtype(dtype)}, got {array.dtype}")
    return array if array.flags.aligned else array.copy()


def new_array(sizes: Sequence[int], dtype: Any = np.float32) -> Array:
    count = math.prod(sizes) * np.dtype(dtype).itemsize
    if RECORDER.tape:
        RECORDER.tape.own_bytes += count
    return np.ndarray(sizes, dtype, aligned_bytes(count))


def writable(out: Array | None, sizes: tuple[int, ...], dtype: Any = np.float32, *, strided: bool = False) -> Array:
    """`out`, or a new array in its stead."""
    if out is None:
        return new_array(sizes, dtype)
    if out.shape != sizes or out.dtype != dtype:
        raise ValueError(f"the result is {np.dtype(dtype)}{list(sizes)}, but its buffer {out.dtype}{list(out.shape)}")
    if not (out.flags.writeable and out.flags.aligned and (strided or out.flags.c_contiguous)):
        raise ValueError("a native kernel cannot write to this array")
    return out


def has_adjacent_channels(x: Array) -> bool:
    return x.shape[-1] == 1 or x.strides[-1] == 4 or not x.size


def image_fields(x: Array | None) -> tuple[Any, ...]:
    """C's `Image`, for an array with four axes."""
    if x is None:
        return None, 0, 0, 0
    if x.ndim != 4 or not has_adjacent_channels(x):
        raise ValueError("a native kernel needs an image whose channels are adjacent")
    return x, x.strides[0] // 4, x.strides[1] // 4, x.strides[2] // 4
