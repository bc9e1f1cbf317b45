"""What several families of lowerings need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import Size
from irc.ir import DType, Value, ops
from irc.ir.sizes import as_size

T = TypeVar("T")
Dims = int | Sequence[int] | None


def at_least_vector(b: FormulaBuilder, x: Value) -> Value:
    return x if x.rank else b.unsqueeze(x, [0])


def along(b: FormulaBuilder, x: Value, dim: int | None) -> tuple[Value, int]:
    """`x` and the axis that `dim` means. A scalar passes for a vector, and without a `dim`, `x` is flattened."""
    if dim is None:
        return b.flatten(x), 0
    return at_least_vector(b, x), normalise_axis(dim, max(x.rank, 1))


def axes_of(x: Value, dims: Dims) -> list[int]:
    """The axes of a reduction. None and the empty list both mean all."""
    listed = [dims] if isinstance(dims, int) else dims
    return [normalise_axis(dim, x.rank) for dim in listed] if listed and x.rank else list(range(x.rank))


def per_axis(values: Sequence[T], count: int) -> tuple[T, ...]:
    """One setting stands for all axes. Older archives give it without a list."""
    listed = tuple(values) if isinstance(values, Sequence) else (values,)
    return listed * count if len(listed) == 1 else listed


def static_size(x: Value, axis: int) -> int:
    size = x.shape[axis]
    if not isinstance(size, int):
        raise Unsupported(f"the size of its axis {axis % x.rank} must be known when compiling; try --input-shape")
    return size


def as_float(b: FormulaBuilder, size: Size, like: Value) -> Value:
    """A size in the dtype of `like`."""
    return b.cast(as_size(b, size), like.dtype)


def as_index(b: FormulaBuilder, indices: Value) -> Value:
    return b.cast(indices, DType.INT64)


def count_true(b: FormulaBuilder, mask: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
    return b.sum(b.cast(mask, DType.INT64), axes, keepdims)


def where_nan(b: FormulaBuilder, x: Value, fill: float | Value) -> Value:
    return b.where(b.is_nan(x), fill, x) if x.dtype.is_float else x


def swap_axes(b: FormulaBuilder, x: Value, first: int, second: int) -> Value:
    perm = list(range(x.rank))
    perm[first], perm[second] = perm[second], perm[first]
    return b.transpose(x, perm)


def with_last_axis(b: FormulaBuilder, x: Value) -> Value:
    return b.unsqueeze(x, [x.rank])


def batched(b: FormulaBuilder, x: Value, rank: int, compute: Callable[[Value], Value]) -> Value:
    """Applies a layer that needs a batch axis, which PyTorch lets its input lack."""
    return compute(x) if x.rank == rank else b.squeeze(compute(b.unsqueeze(x, [0])), [0])


def checked(b: FormulaBuilder, x: Value, holds: Value, problem: str) -> Value:
    """`x`, in a run that fails unless all of `holds` is true."""
    where = "".join(f"node {name!r}: " for name in b.sources[-1:])
    return b.emit(ops.Guard(where + problem), x, b.amin(holds, range(holds.rank)))


def iterate(
    b: FormulaBuilder, count: Size, state: Sequence[Value], step: Callable[..., Sequence[Value]]
) -> list[Value]:
    """The state after `state = step(index, *state)` for each index below `count`."""

    def body(index: Value, *present: Value) -> list[Value]:
        return [b.add(index, 1), *step(index, *present)]

    limit = as_size(b, count)
    return b.while_([as_size(b, 0), *state], lambda index, *_: b.less(index, limit), body)[1:]


def position_of_extreme(
    b: FormulaBuilder, x: Value, axis: int, largest: bool, keepdims: bool = False, last_nan: bool = False
) -> Value:
    """Where the first maximum or minimum lies. In PyTorch NaN is both."""
    found = b.emit((ops.ArgMax if largest else ops.ArgMin)(axis, keepdims=keepdims), x)
    if not x.dtype.is_float:
        return found
    flags = b.cast(b.is_nan(x), x.dtype)
    nan_at = b.emit(ops.ArgMax(axis, keepdims=keepdims, last=last_nan), flags)
    return b.where(b.greater(b.amax(flags, [axis], keepdims), 0), nan_at, found)
