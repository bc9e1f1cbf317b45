"""Ops that read a shape or rearrange a tensor. Sizes are operands; axes are attributes and never negative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from irc.ir import checks, dims
from irc.ir.checks import check_axes, common_dtype, require, sizes_in, with_size
from irc.ir.dims import Dim
from irc.ir.errors import InferenceError
from irc.ir.graph import Value
from irc.ir.op import Op, Perm, Trait, define_op
from irc.ir.ops.arithmetic import Max
from irc.ir.ops.indexing import Gather
from irc.ir.types import Array, DType, PartialShape, TensorType, Type

if TYPE_CHECKING:
    from irc.ir.builder import Builder


def _check_natural(sizes: PartialShape, what: str) -> None:
    for size in sizes:
        if size is not None and dims.at_most(0, size) is False:
            raise InferenceError(f"{what} is negative: {sizes}")


def _emit_with_amounts_permuted(op: Op, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
    """For an op whose second operand is a constant with one row per axis."""
    x, amounts, *rest = operands
    return b.emit_all(op, x, np.asarray(amounts.const)[list(perm)], *rest)


@define_op("identity")
class Identity(Op):
    """The operand, a tensor or a sequence, unchanged."""

    def infer(self, x: Value) -> Type:
        return x.type

    def contents(self, x: Value) -> Array | None:
        return x.contents


@define_op("shape")
class Shape(Op):
    """The sizes of `x`, as an int64 vector."""

    def infer(self, x: Value) -> TensorType:
        return TensorType(DType.INT64, [x.rank])

    def contents(self, x: Value) -> Array:
        return np.array(x.shape, object)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return [b.emit(Gather(), b.emit(self, *operands), b.sizes(Transpose(perm).inverse))]

    def permutes_results(self) -> bool:
        return False


class Reshaping(Op):
    """The base of ops that keep the elements and their order."""

    __slots__ = ()
    traits = Trait.RESHAPE

    def contents(self, x: Value, *others: Value) -> Array | None:
        (result,) = self.result_types([x, *others])
        return None if x.contents is None else x.contents.reshape(np.array(result.shape, np.int64))


@define_op("reshape")
class Reshape(Reshaping):
    """The elements of `x` in a new shape. One size may be -1, to be worked out; 0 means zero."""

    def infer(self, x: Value, shape: Value) -> TensorType:
        given = sizes_in(shape, "the shape")
        require(given.count(-1) <= 1, "only one size may be -1")
        _check_natural(tuple(size for size in given if size != -1), "a size")
        # A formula that could come to -1 at run time tells nothing.
        sizes = tuple(size if size is not None and dims.equal(size, -1) is False else None for size in given)
        known = dims.product(size for size in sizes if size is not None)
        count = dims.product(x.shape)
        one_is_open = sizes.count(None) == 1 and known != 0
        fits = dims.equal(count % known, 0) if one_is_open else None in sizes or dims.equal(count, known)
        if fits is False:
            raise InferenceError(f"cannot reshape {x.type} to {TensorType(x.dtype, sizes)}")
        # With a symbolic factor of zero the count would not determine a size given at run time.
        if one_is_open and (isinstance(known, int) or -1 in given):
            sizes = with_size(sizes, sizes.index(None), count // known)
        return TensorType(x.dtype, sizes)


@define_op("squeeze")
class Squeeze(Reshaping):
    """Drops `axes`, each of size 1."""

    axes: tuple[int, ...]

    def infer(self, x: Value) -> TensorType:
        check_axes(self.axes, x.rank)
        for axis in self.axes:
            require(dims.equal(x.shape[axis], 1) is not False, f"axis {axis} of {x.type} is not of size 1")
        return TensorType(x.dtype, [size for axis, size in enumerate(x.shape) if axis not in self.axes])


@define_op("unsqueeze")
class Unsqueeze(Reshaping):
    """Adds axes of size 1, which are `axes` of the result."""

    axes: tuple[int, ...]

    def infer(self, x: Value) -> TensorType:
        rank, sizes = x.rank + len(self.axes), iter(x.shape)
        check_axes(self.axes, rank)
        return TensorType(x.dtype, [1 if axis in self.axes else next(sizes) for axis in range(rank)])


@define_op("transpose")
class Transpose(Op):
    """Axis `i` of the result is axis `perm[i]` of `x`."""

    perm: tuple[int, ...]

    def infer(self, x: Value) -> TensorType:
        require(sorted(self.perm) == list(range(x.rank)), f"{list(self.perm)} does not permute the axes of {x.type}")
        return TensorType(x.dtype, [x.shape[axis] for axis in self.perm])

    def contents(self, x: Value) -> Array | None:
        return None if x.contents is None else x.contents.transpose(self.perm)

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(self.perm.index(axis) for axis in range(len(self.perm)))


@define_op("expand")
class Expand(Op):
    """`x` broadcast against `shape`. A size of 1 in `shape` keeps the size of `x`."""

    def infer(self, x: Value, shape: Value) -> TensorType:
        sizes = sizes_in(shape, "the shape")
        _check_natural(sizes, "a size")
        result: PartialShape = checks.broadcast_shapes(x.shape, tuple(1 if size is None else size for size in sizes))
        for axis, size in enumerate(sizes, len(result) - len(sizes)):
            if size is None and (result[axis] == 1 or not isinstance(result[axis], int)):
                result = with_size(result, axis, None)
        return TensorType(x.dtype, result)

    def contents(self, x: Value, shape: Value) -> Array | None:
        sizes = np.array(self.infer(x, shape).shape, np.int64)
        return None if x.contents is None else np.broadcast_to(x.contents, sizes)


@define_op("tile")
class Tile(Op):
    """`x` repeated `repeats[i]` times along each axis `i`."""

    def infer(self, x: Value, repeats: Value) -> TensorType:
        counts = sizes_in(repeats, "repeats", x.rank)
        _check_natural(counts, "a repeat count")
        return TensorType(x.dtype, [None if n is None else size * n for size, n in zip(x.shape, counts, strict=True)])

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 0 if operands[1].const is None else 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return _emit_with_amounts_permuted(self, b, operands, perm)


@define_op("concat")
class Concat(Op):
    """The operands joined along `axis`."""

    axis: int

    def infer(self, first: Value, *rest: Value) -> TensorType:
        check_axes([self.axis], first.rank)
        shape = list(first.shape)
        for part in rest:
            checks.check_rank(part, first.rank, "every operand")
            for axis, size in enumerate(part.shape):
                if axis != self.axis:
                    shape[axis] = checks.same_size(shape[axis], size, f"the sizes of axis {axis}")
        shape[self.axis] = dims.total(part.shape[self.axis] for part in (first, *rest))
        return TensorType(common_dtype(first, *rest), shape)

    def contents(self, *parts: Value) -> Array | None:
        known = [part.contents for part in parts if part.contents is not None]
        return np.concatenate(known, self.axis) if len(known) == len(parts) else None

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return len(operands)

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)), *operands)


@define_op("split")
class Split(Op):
    """`x` cut along `axis` into one result per element of `sizes`, which sum to that axis."""

    axis: int

    def infer(self, x: Value, sizes: Value) -> list[TensorType]:
        check_axes([self.axis], x.rank)
        lengths = sizes_in(sizes, "sizes")
        require(lengths, "needs at least one size")
        _check_natural(lengths, "a size")
        if None not in lengths:
            total = dims.total(length for length in lengths if length is not None)
            checks.same_size(total, x.shape[self.axis], "the sum of the sizes and the axis")
        return [TensorType(x.dtype, with_size(x.shape, self.axis, length)) for length in lengths]

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)), *operands)


@define_op("pad")
class Pad(Op):
    """Adds `pads[i, 0]` elements before and `pads[i, 1]` after each axis `i`. Negative amounts crop first.

    The modes are NumPy's. `constant` fills with the scalar `value`, zero if absent.
    """

    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant"

    def infer(self, x: Value, pads: Value, value: Value | None = None) -> TensorType:
        checks.check_indices(pads)
        require(pads.shape == (x.rank, 2), f"pads must have shape [{x.rank}, 2], got {pads.type}")
        if value is not None:
            checks.check_rank(value, 0, "the fill value")
            common_dtype(x, value)
        amounts: list[Any] = [(None, None)] * x.rank if pads.contents is None else pads.contents.tolist()
        shape = [None if None in pair else size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)]
        _check_natural(tuple(shape), "a padded size")
        return TensorType(x.dtype, shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 0 if operands[1].const is None else 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return _emit_with_amounts_permuted(self, b, operands, perm)

    @staticmethod
    def may_crop(pads: Value) -> bool:
        """Whether an amount is not proved to be 0 or more."""
        clamp = pads.producer(Max)
        if clamp and (floor := clamp.operands[1].const) is not None and (floor >= 0).all():
            return False
        return pads.contents is None or not all(
            size is not None and dims.at_most(0, size) for size in pads.contents.flat
        )


@define_op("range")
class Range(Op):
    """The vector `start + i * step`, for `i` below `ceil((stop - start) / step)`. The operands are scalars."""

    def infer(self, start: Value, stop: Value, step: Value) -> TensorType:
        dtype = common_dtype(start, stop, step, kinds=checks.REAL)
        require(start.rank == stop.rank == step.rank == 0, "the operands must be scalars")
        first, last, stride = (None if x.contents is None else x.contents.item() for x in (start, stop, step))
        require(stride != 0, "the step must not be zero")
        count: Dim | None = None
        if first is not None and last is not None and isinstance(stride, int):
            count = dims.maximum(dims.ceildiv(last - first if stride > 0 else first - last, abs(stride)), 0)
        return TensorType(dtype, [count])

    def contents(self, *bounds: Value) -> Array:
        start, _, step = (np.asarray(bound.contents).item() for bound in bounds)
        (count,) = np.array(self.infer(*bounds).shape)
        return np.array([start + index * step for index in range(count)], object)
