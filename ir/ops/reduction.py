"""Reductions. The result keeps the operand's dtype, and no axes means no reduction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from irc.ir import dims
from irc.ir.checks import BOOL, NUMBER, REAL, check_axes, common_dtype
from irc.ir.graph import Value
from irc.ir.op import Op, Perm, StaticShape, define_op
from irc.ir.records import base_record
from irc.ir.types import Array, DType, Shape, TensorType

if TYPE_CHECKING:
    from irc.ir.builder import Builder


def _reduced_shape(x: Value, axes: tuple[int, ...], keepdims: bool) -> Shape:
    check_axes(axes, x.rank)
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes)


@base_record()
class Reduce(Op):
    """The base of reductions over `axes`, which `keepdims` leaves in place with size 1."""

    kinds: ClassVar[str] = NUMBER
    axes: tuple[int, ...]
    keepdims: bool = False

    def infer(self, x: Value) -> TensorType:
        return TensorType(common_dtype(x, kinds=self.kinds), _reduced_shape(x, self.axes, self.keepdims))

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        # Without kept axes the result is transposed back, which is cheap only for a vector or a matrix.
        return 1 if self.keepdims or operands[0].rank - len(self.axes) <= 2 else 0

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        result = b.emit(self.replace(axes=sorted(map(perm.index, self.axes))), *operands)
        if self.keepdims:
            return [result]
        left = [axis for axis in perm if axis not in self.axes]
        return [b.transpose(result, [left.index(axis) for axis in sorted(left)])]

    def permutes_results(self) -> bool:
        return self.keepdims

    def flops(self, result: StaticShape, x: StaticShape) -> int:
        return math.prod(x)


@define_op("reduce_sum")
class ReduceSum(Reduce):
    """The sum; 0 of nothing."""


@define_op("reduce_mean")
class ReduceMean(Reduce):
    """The mean. That of integers is rounded toward zero."""


@define_op("reduce_prod")
class ReduceProd(Reduce):
    """The product; 1 of nothing."""

    def contents(self, x: Value) -> Array | None:
        if x.contents is None or self.axes != (0,) or x.rank != 1 or None in x.contents.tolist():
            return None
        product = dims.product(x.contents)
        if isinstance(product, int) and abs(product) > np.iinfo(x.dtype.numpy).max:
            return None
        return np.array([product] if self.keepdims else product, object)


@define_op("reduce_max")
class ReduceMax(Reduce):
    """The maximum, which for bools is `any`; the dtype's lowest value of nothing. NaN wins."""

    kinds = REAL + BOOL


@define_op("reduce_min")
class ReduceMin(Reduce):
    """The minimum, which for bools is `all`; the dtype's highest value of nothing. NaN wins."""

    kinds = REAL + BOOL


@base_record()
class ArgReduce(Op):
    """The base of ops that give the int64 index of an extreme along `axis`: the first, or the `last`."""

    axis: int
    keepdims: bool = False
    last: bool = False

    def infer(self, x: Value) -> TensorType:
        common_dtype(x, kinds=REAL + BOOL)
        return TensorType(DType.INT64, _reduced_shape(x, (self.axis,), self.keepdims))

    def flops(self, result: StaticShape, x: StaticShape) -> int:
        return math.prod(x)


@define_op("argmax")
class ArgMax(ArgReduce):
    """The index of the maximum. NaN counts as minus infinity."""


@define_op("argmin")
class ArgMin(ArgReduce):
    """The index of the minimum. NaN counts as infinity."""


@base_record()
class Cumulative(Op):
    """The base of running totals along `axis`. `exclusive` leaves each element out of its own total."""

    axis: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        return TensorType(common_dtype(x, kinds=NUMBER), x.shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)), *operands)

    def flops(self, result: StaticShape, x: StaticShape) -> int:
        return math.prod(x)


@define_op("cumsum")
class CumSum(Cumulative):
    """The running sum."""


@define_op("cumprod")
class CumProd(Cumulative):
    """The running product."""
