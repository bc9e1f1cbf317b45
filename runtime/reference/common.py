"""Helpers that several kernel families use."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


def deliver(result: Array, out: Array | None) -> Array:
    """The result, in `out` if there is one."""
    if out is None:
        return result
    out[...] = result
    return out


def widen(x: Array) -> Array:
    """float16 as float32: NumPy computes it slowly, and sums of it lose too much."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def lowest(dtype: np.dtype[Any]) -> Any:
    return -np.inf if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def highest(dtype: np.dtype[Any]) -> Any:
    return np.inf if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (*(slice(None),) * axis, index, ...)


def activate(x: Array, activation: str) -> Array:
    """Apply a fused activation in place."""
    if activation != "none":
        np.clip(x, 0, 6 if activation == "relu6" else None, out=x)
    return x
