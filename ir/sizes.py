"""Arithmetic on sizes, each of which is an int where it is static and otherwise an int64 scalar."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from irc.ir import Builder, DType, Value, checks, ops


def as_size(b: Builder, size: int | Value) -> Value:
    """An int, or a tensor of one element, as an int64 scalar."""
    return b.cast(b.reshape(size, []), DType.INT64) if isinstance(size, Value) else b.const(size, DType.INT64)


def sizes_of(b: Builder, x: Value, start: int = 0, stop: int | None = None) -> list[int | Value]:
    """The sizes of the axes `start:stop`."""
    return [b.size(x, axis) for axis in range(x.rank)[start:stop]]


def product(b: Builder, factors: Sequence[int | Value]) -> int | Value:
    static = math.prod(factor for factor in factors if isinstance(factor, int))
    checks.require(static < 2**63, "a size is too large")
    dynamic = [factor for factor in factors if isinstance(factor, Value)]
    if not dynamic:
        return static
    total = functools.reduce(b.mul, dynamic)
    return total if static == 1 else b.mul(total, static)


def size_of(b: Builder, x: Value, *axes: int) -> Value:
    """The product of these sizes of `x`, as an int64 scalar."""
    return as_size(b, product(b, [b.size(x, axis) for axis in axes]))


def axis_size(b: Builder, x: Value, axis: int, dtype: DType = DType.FLOAT32) -> Value:
    """One size of `x`, as a scalar of `dtype`."""
    size = b.size(x, axis)
    return b.const(size, dtype) if isinstance(size, int) else b.cast(size, dtype)


def element_count(b: Builder, x: Value) -> Value:
    return b.emit(ops.ReduceProd((0,)), b.shape(x))


def as_indices(b: Builder, value: Value) -> Value:
    """Integers of any width, in one that the IR indexes with."""
    checks.common_dtype(value, kinds=checks.INTEGER)
    return value if value.dtype == DType.INT32 else b.cast(value, DType.INT64)


def from_start(b: Builder, indices: Value, size: Value) -> Value:
    """Indices as int64, with the negative ones counted back from `size`."""
    indices = b.cast(indices, DType.INT64)
    return b.where(b.emit(ops.Less(), indices, 0), b.add(indices, size), indices)


def elements(b: Builder, vector: Value, what: str, length: int | None = None) -> list[int | Value]:
    """Each element of an integer vector, as a size."""
    vector = as_indices(b, vector)
    return [
        size if isinstance(size, int) else as_size(b, b.emit(ops.Gather(), vector, b.const(index)))
        for index, size in enumerate(checks.sizes_in(vector, what, length))
    ]


def positions(b: Builder, count: int | Value, axis: int = 0, rank: int = 1) -> Value:
    """The int64 numbers below `count`, laid along `axis` of a tensor whose other sizes are 1."""
    numbers = b.emit(ops.Range(), 0, as_size(b, count), 1)
    return b.unsqueeze(numbers, set(range(rank)) - {axis})


def count_above(b: Builder, indices: Value) -> Value:
    """One more than the largest of a vector of indices, or zero if there are none."""
    return b.add(b.emit(ops.Max(), b.emit(ops.ReduceMax((0,)), b.cast(indices, DType.INT64)), -1), 1)
