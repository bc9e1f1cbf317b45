"""What the lowerings of several families share: static operands and small compositions."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.compositions import aligned
from irc.frontends.guards import natural
from irc.frontends.lowering import normalise_axis, static_array
from irc.frontends.sizes import as_indices, as_size
from irc.ir import Builder, DType, Value, checks, ops


def static_ints(value: Value, what: str) -> list[int]:
    checks.common_dtype(value, kinds=checks.INTEGER)
    return [int(item) for item in static_array(value, what).flat]


def static_int(value: Value, what: str) -> int:
    items = static_ints(value, what)
    checks.require(len(items) == 1, f"{what} must be one integer, got {value.type}")
    return items[0]


def static_axis(value: Value, rank: int) -> int:
    return normalise_axis(static_int(value, "the axis"), rank)


def checked_indices(b: Builder, indices: Value) -> Value:
    """TensorFlow's indices never count from the end."""
    return natural(b, as_indices(b, indices), "an index")


def split(b: Builder, x: Value, axis: int, sizes: Sequence[int | Value]) -> list[Value]:
    if not x.can_have_contents:
        return b.emit_all(ops.Split(axis), x, b.sizes(sizes))
    # `x` may hold sizes, which slices keep track of and `split` does not.
    ops.Split(axis).infer(x, b.sizes(sizes))
    parts, start = [], as_size(b, 0)
    for size in sizes:
        stop = b.add(start, size)
        parts.append(b.slice(x, axis, start, stop))
        start = stop
    return parts


def split_evenly(b: Builder, x: Value, axis: int, count: int) -> list[Value]:
    checks.require(0 < count <= 2**20, f"cannot split into {count} parts")
    size = b.size(x, axis)
    return split(b, x, axis, [size // count if isinstance(size, int) else b.emit(ops.FloorDiv(), size, count)] * count)


def conjugate(b: Builder, x: Value) -> Value:
    if x.dtype.numpy.kind != "c":
        return x
    return b.emit(ops.Complex(), b.emit(ops.Real(), x), b.emit(ops.Neg(), b.emit(ops.Imag(), x)))


def count_above(b: Builder, indices: Value) -> Value:
    """One more than the largest of a vector of indices, or zero if there are none."""
    return b.add(b.emit(ops.Max(), b.emit(ops.ReduceMax((0,)), b.cast(indices, DType.INT64)), -1), 1)


def along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector that broadcasts along `axis`."""
    checks.check_rank(vector, 1, "each per-channel operand")
    return aligned(b, vector, axis, rank)


def as_vector(b: Builder, sizes: Value) -> Value:
    """Old graphs may give one size as a scalar."""
    return b.unsqueeze(sizes, [0]) if sizes.rank == 0 else sizes
