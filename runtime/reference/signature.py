"""Checks the inputs of a run against a model's signature."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from irc.runtime.reference.common import Array


def complete_inputs(given: Mapping[str, Any], names: Collection[str], defaults: Mapping[str, Array]) -> dict[str, Any]:
    """The inputs with defaults filled in. Each name must be known, and none missing."""
    if not isinstance(given, Mapping):
        raise TypeError(f"inputs must be a dict of arrays with the keys {list(names)}")
    inputs = {**defaults, **given}
    for name in inputs:
        if name not in names:
            raise ValueError(f"unknown input {name!r}; the model takes {list(names)}")
    if len(inputs) < len(names):
        raise ValueError(f"missing inputs {[name for name in names if name not in inputs]}")
    return inputs


def check_tensor(
    name: str, given: Any, dtype: np.dtype[Any], declared: tuple[Any, ...], sizes: dict[str, int], role: str = "input"
) -> Array:
    """The input as an array. Each size in `declared` is an int, None for any, or a name to bind in `sizes`."""
    array = np.asarray(given)
    if array.dtype != dtype:
        # Python numbers and lists have no dtype of their own, so they take the model's where it holds them.
        kinds = {"f": "iuf", "c": "iufc", "b": "b"}.get(dtype.kind, "iu")
        if hasattr(given, "dtype") or (array.size and array.dtype.kind not in kinds):
            raise TypeError(f"{role} {name!r} must be {dtype}, got {array.dtype}; convert it with astype")
        array = np.asarray(given, dtype)
    if array.shape == declared:
        return array
    if array.ndim == len(declared):
        pairs = zip(declared, array.shape, strict=True)
        if all(
            want in (got, None) or (isinstance(want, str) and sizes.setdefault(want, got) == got) for want, got in pairs
        ):
            return array
    wanted = ", ".join(
        f"{size}={sizes[size]}" if size in sizes else "?" if size is None else str(size) for size in declared
    )
    raise ValueError(f"{role} {name!r} must have shape [{wanted}], got {list(array.shape)}")


def check_sequence(
    name: str, given: Any, dtype: np.dtype[Any], declared: tuple[Any, ...] | None, sizes: dict[str, int]
) -> list[Array]:
    """Like `check_tensor`, but elements bind no sizes, as there may be none."""
    if not isinstance(given, list | tuple):
        raise TypeError(f"input {name!r} must be a list of arrays")
    return [check_tensor(name, item, dtype, np.shape(item) if declared is None else declared, {}) for item in given]


def broadcast_size(*sizes: int) -> int:
    """The size that these broadcast to, if they do."""
    return max(sizes) if all(sizes) else 0
