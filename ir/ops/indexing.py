"""Slicing, gathering and scattering. Negative indices count from the end; others out of range are errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from irc.ir import checks, dims
from irc.ir.checks import check_axes, check_indices, require, sizes_in
from irc.ir.dims import Dim
from irc.ir.errors import InferenceError
from irc.ir.graph import Value
from irc.ir.op import Op, Perm, define_op
from irc.ir.types import Array, DType, Shape, TensorType

if TYPE_CHECKING:
    from irc.ir.builder import Builder

Reduction: TypeAlias = Literal["none", "add", "mul", "min", "max"]

END = 2**63 - 1
"""A slice bound past the end of any axis. `-END` lies before the start of any."""


def slice_length(size: Dim, start: Dim | None, stop: Dim | None, step: int) -> Dim | None:
    """`len(range(size)[start:stop:step])`, as far as it can be told."""
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamp(bound: Dim | None) -> Dim | None:
        if isinstance(bound, int) and abs(bound) >= END // 2:
            return high if bound > 0 else low
        if bound is None or (natural := dims.at_most(0, bound)) is None:
            return None
        return dims.minimum(bound, high) if natural else dims.maximum(bound + size, low)

    first, last = clamp(start), clamp(stop)
    if first is None or last is None:
        return None
    return dims.maximum(dims.ceildiv(last - first if step > 0 else first - last, abs(step)), 0)


@define_op("slice")
class Slice(Op):
    """Python's `starts[i]:stops[i]:steps[i]` on each of `axes`: bounds may be negative and are clamped."""

    axes: tuple[int, ...]
    steps: tuple[int, ...]

    def infer(self, x: Value, starts: Value, stops: Value) -> TensorType:
        check_axes(self.axes, x.rank)
        require(len(self.steps) == len(self.axes) and all(self.steps), "needs one non-zero step per axis")
        shape: list[Dim | None] = list(x.shape)
        for axis, start, stop, step in self._ranges(starts, stops):
            shape[axis] = slice_length(x.shape[axis], start, stop, step)
        return TensorType(x.dtype, shape)

    def contents(self, x: Value, starts: Value, stops: Value) -> Array | None:
        index: list[Any] = [slice(None)] * x.rank
        for axis, start, stop, step in self._ranges(starts, stops):
            if not (isinstance(start, int) and isinstance(stop, int)):
                return None
            index[axis] = slice(start, stop, step)
        return None if x.contents is None else x.contents[tuple(index)]

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axes=[perm.index(axis) for axis in self.axes]), *operands)

    def _ranges(self, starts: Value, stops: Value) -> list[tuple[int, Dim | None, Dim | None, int]]:
        firsts, lasts = sizes_in(starts, "starts", len(self.axes)), sizes_in(stops, "stops", len(self.axes))
        return list(zip(self.axes, firsts, lasts, self.steps, strict=True))


def _batch_shape(x: Value, indices: Value, batch_dims: int) -> Shape:
    pairs = zip(x.shape[:batch_dims], indices.shape, strict=False)
    return tuple(checks.same_size(a, b, "the batch sizes") for a, b in pairs)


@define_op("update_slice")
class UpdateSlice(Op):
    """`x` with `update` written from `starts` on along `axis`. Their other sizes are equal.

    `starts` is an int64 scalar or, if `axis` is not 0, may have one entry per row of axis 0. The run fails if a start
    is negative, or if the update would pass the end of `x`.
    """

    axis: int

    def infer(self, x: Value, update: Value, starts: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        checks.check_rank(update, x.rank, "the update")
        require(self.axis or not starts.rank, "along axis 0 there is only one start")
        checks.check_per_row(starts, x.shape, "starts")
        fits = dims.at_most(update.shape[self.axis], x.shape[self.axis])
        require(fits is not False, f"an update of type {update.type} does not fit in {x.type}")
        shape = [
            size if axis == self.axis else checks.same_size(size, other, "the other sizes of x and the update")
            for axis, (size, other) in enumerate(zip(x.shape, update.shape, strict=True))
        ]
        return TensorType(checks.common_dtype(x, update), shape)


@define_op("gather")
class Gather(Op):
    """The slices of `x` along `axis` at `indices`, whose axes replace that one.

    The first `batch_dims` axes of `x` and `indices` are paired, not crossed.
    """

    axis: int = 0
    batch_dims: int = 0

    def infer(self, x: Value, indices: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        check_indices(indices)
        batch = self.batch_dims
        require(0 <= batch <= min(self.axis, indices.rank), "batch_dims must not exceed the axis or the indices' rank")
        before, after = x.shape[batch : self.axis], x.shape[self.axis + 1 :]
        return TensorType(x.dtype, (*_batch_shape(x, indices, batch), *before, *indices.shape[batch:], *after))

    def contents(self, x: Value, indices: Value) -> Array | None:
        if self.batch_dims or x.contents is None or indices.contents is None:
            return None
        size = x.contents.shape[self.axis]
        if not all(isinstance(index, int) and -size <= index < size for index in indices.contents.flat):
            return None
        return np.asarray(x.contents.take(indices.contents.astype(np.int64), self.axis), object)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1 if operands[1].rank == 1 and not self.batch_dims else 0

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)), *operands)


@define_op("gather_elements")
class GatherElements(Op):
    """Each result element is the one of `x` at the same position, but with `indices` along `axis`."""

    axis: int

    def infer(self, x: Value, indices: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        check_indices(indices)
        checks.check_rank(indices, x.rank, "the indices")
        return TensorType(x.dtype, indices.shape)


def _addressed_shape(x: Value, indices: Value, batch_dims: int) -> Shape:
    check_indices(indices)
    require(0 <= batch_dims < indices.rank, "the indices need an axis after the batch axes")
    depth = indices.shape[-1]
    if not isinstance(depth, int) or batch_dims + depth > x.rank:
        raise InferenceError(f"the last axis of {indices.type} must be static and address axes of {x.type}")
    return (*_batch_shape(x, indices, batch_dims), *indices.shape[batch_dims:-1], *x.shape[batch_dims + depth :])


@define_op("gather_nd")
class GatherND(Op):
    """The slices of `x` whose coordinates lie along the last axis of `indices`, after `batch_dims` paired axes."""

    batch_dims: int = 0

    def infer(self, x: Value, indices: Value) -> TensorType:
        return TensorType(x.dtype, _addressed_shape(x, indices, self.batch_dims))


@define_op("scatter_elements")
class ScatterElements(Op):
    """A copy of `x` with `updates` written, or combined by `reduction`, where `gather_elements` would read."""

    axis: int
    reduction: Reduction = "none"

    def infer(self, x: Value, indices: Value, updates: Value) -> TensorType:
        GatherElements(self.axis).infer(x, indices)
        checks.check_shape(updates, indices.shape, "the updates")
        return TensorType(checks.common_dtype(x, updates), x.shape)


@define_op("scatter_nd")
class ScatterND(Op):
    """A copy of `x` with `updates` written, or combined by `reduction`, where `gather_nd` would read."""

    reduction: Reduction = "none"

    def infer(self, x: Value, indices: Value, updates: Value) -> TensorType:
        checks.check_shape(updates, _addressed_shape(x, indices, 0), "the updates")
        return TensorType(checks.common_dtype(x, updates), x.shape)


@define_op("nonzero")
class NonZero(Op):
    """The coordinates of the non-zero elements in row-major order, as int64 of shape `[count, rank]`."""

    def infer(self, x: Value) -> TensorType:
        return TensorType(DType.INT64, [None, x.rank])


@define_op("top_k")
class TopK(Op):
    """The `k` largest or smallest elements along `axis`, sorted, and their int64 indices.

    Of equal elements the earlier comes first. NaN counts as the largest.
    """

    axis: int
    largest: bool = True

    def infer(self, x: Value, k: Value) -> list[TensorType]:
        check_axes([self.axis], x.rank)
        count = checks.size_in(k, "k")
        if count is not None:
            fits = False not in (dims.at_most(0, count), dims.at_most(count, x.shape[self.axis]))
            require(fits, f"k = {count} does not fit axis {self.axis} of {x.type}")
        shape = checks.with_size(x.shape, self.axis, count)
        return [TensorType(checks.common_dtype(x, kinds=checks.REAL), shape), TensorType(DType.INT64, shape)]
