"""What the lowerings of several families share: static operands, sizes and small compositions."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.lowering import normalise_axis, static_array
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.builder import Sizes


def static_ints(value: Value, what: str) -> list[int]:
    checks.common_dtype(value, kinds=checks.INTEGER)
    return [int(item) for item in static_array(value, what).flat]


def static_number(value: Value, what: str) -> float:
    checks.common_dtype(value, kinds=checks.REAL)
    array = static_array(value, what)
    checks.require(array.size == 1, f"{what} must be one number, got {value.type}")
    return float(array.item())


def static_int(value: Value, what: str) -> int:
    items = static_ints(value, what)
    checks.require(len(items) == 1, f"{what} must be one integer, got {value.type}")
    return items[0]


def static_axis(value: Value, rank: int) -> int:
    return normalise_axis(static_int(value, "the axis"), rank)


def as_indices(b: Builder, value: Value) -> Value:
    """Integers of any width, in one that the IR indexes with."""
    checks.common_dtype(value, kinds=checks.INTEGER)
    return value if value.dtype == DType.INT32 else b.cast(value, DType.INT64)


def elements(b: Builder, vector: Value, what: str, length: int | None = None) -> list[int | Value]:
    """Each element of an integer vector: an int where it is known, else an int64 scalar."""
    vector = as_indices(b, vector)
    return [
        size if isinstance(size, int) else b.cast(b.emit(ops.Gather(), vector, b.const(index)), DType.INT64)
        for index, size in enumerate(checks.sizes_in(vector, what, length))
    ]


def as_value(b: Builder, size: int | Value) -> Value:
    """A size as an int64 scalar, ready for arithmetic. The builder folds what is static."""
    return b.cast(size, DType.INT64) if isinstance(size, Value) else b.const(size, DType.INT64)


def extent(b: Builder, x: Value, axis: int) -> Value:
    """One size of `x` as an int64 scalar."""
    return as_value(b, b.size(x, axis))


def extents(b: Builder, x: Value) -> list[int | Value]:
    return [b.size(x, axis) for axis in range(x.rank)]


def element_count(b: Builder, x: Value) -> Value:
    return b.emit(ops.ReduceProd((0,)), b.shape(x))


def positions(b: Builder, count: int | Value, axis: int = 0, rank: int = 1) -> Value:
    """The int64 numbers below `count`, laid along `axis` of a tensor whose other sizes are 1."""
    numbers = b.emit(ops.Range(), 0, as_value(b, count), 1)
    return b.unsqueeze(numbers, set(range(rank)) - {axis})


def filled(b: Builder, sizes: Sizes, value: float, dtype: DType) -> Value:
    return b.expand(b.const(value, dtype), sizes)


def stack(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    return b.concat([b.unsqueeze(part, [axis]) for part in parts], axis)


def split(b: Builder, x: Value, axis: int, sizes: Sequence[int | Value]) -> list[Value]:
    if not x.can_have_contents:
        return b.emit_all(ops.Split(axis), x, b.sizes(sizes))
    # `x` may hold sizes, which slices keep track of and `split` does not.
    ops.Split(axis).infer(x, b.sizes(sizes))
    parts, start = [], as_value(b, 0)
    for size in sizes:
        stop = b.add(start, size)
        parts.append(b.slice(x, axis, start, stop))
        start = stop
    return parts


def split_evenly(b: Builder, x: Value, axis: int, count: int) -> list[Value]:
    checks.require(0 < count <= 2**20, f"cannot split into {count} parts")
    size = b.size(x, axis)
    return split(b, x, axis, [size // count if isinstance(size, int) else b.emit(ops.FloorDiv(), size, count)] * count)


def transpose_matrices(b: Builder, x: Value) -> Value:
    checks.require(x.rank >= 2, f"needs matrices, got {x.type}")
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def conjugate(b: Builder, x: Value) -> Value:
    if x.dtype.numpy.kind != "c":
        return x
    return b.emit(ops.Complex(), b.emit(ops.Real(), x), b.emit(ops.Neg(), b.emit(ops.Imag(), x)))


def clamp(b: Builder, x: Value, low: float | Value, high: float | Value) -> Value:
    """`max(min(x, high), low)`, for any real dtype."""
    return b.emit(ops.Max(), b.emit(ops.Min(), x, high), low)


def count_above(b: Builder, indices: Value) -> Value:
    """One more than the largest of a vector of indices, or zero if there are none."""
    return b.add(b.emit(ops.Max(), b.emit(ops.ReduceMax((0,)), b.cast(indices, DType.INT64)), -1), 1)


def along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector that broadcasts along `axis`."""
    checks.check_rank(vector, 1, "each per-channel operand")
    return b.unsqueeze(vector, range(1, rank - axis))
