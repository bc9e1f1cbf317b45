"""Conversion between element types, those that NumPy lacks included."""

from __future__ import annotations

import numpy as np

from irc.runtime.kernels.common import Array


def round_to_bfloat16(x: Array) -> Array:
    wide = np.array(x, np.float32, ndmin=1)
    bits = wide.view(np.uint32)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(wide), wide, nearest_even.view(np.float32)).reshape(x.shape)


def cast(x: Array, *, dtype: str) -> Array:
    if x.dtype.kind == "c" and not dtype.startswith("complex") and dtype != "bool":
        x = x.real
    if dtype == "bfloat16":
        return round_to_bfloat16(x)
    if dtype in ("int4", "uint4"):
        half = 8 if dtype == "int4" else 0
        return ((x.astype(np.int64) + half) % 16 - half).astype(np.int8 if half else np.uint8)
    return x.astype(dtype, copy=False)
