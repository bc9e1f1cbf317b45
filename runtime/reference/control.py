"""Kernels of guards and random numbers. `if` and `while` have none: their regions are run in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array
from irc.runtime.registry import kernel


@kernel(ops.Guard)
def guard(x: Any, condition: Array, *, message: str) -> Any:
    if not condition:
        raise ValueError(message)
    return x


@kernel(ops.Origin)
def origin(*operands: Array, count: int, **source: Any) -> tuple[Array, ...]:
    return operands[:count]


@kernel(ops.Random)
def random(sizes: Array, *, distribution: str, dtype: str) -> Array:
    generator, extent = np.random.default_rng(), sizes.tolist()
    if distribution == "normal":
        return np.asarray(generator.standard_normal(extent), dtype)
    if dtype in ("float32", "float64"):
        return np.asarray(generator.random(extent, np.dtype(dtype)))
    # Whole multiples of the type's spacing, since rounding a finer draw could give 1.
    steps = 2 ** (np.finfo(dtype).nmant + 1)
    return np.asarray(generator.integers(steps, size=extent) / steps, dtype)
