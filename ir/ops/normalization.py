"""Normalisations of floats. The result has the type of `x`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from irc.ir import checks
from irc.ir.checks import FLOAT, check_axes, common_dtype
from irc.ir.graph import Value
from irc.ir.op import Op, Perm, StaticShape, define_op
from irc.ir.records import base_record
from irc.ir.types import TensorType

if TYPE_CHECKING:
    from irc.ir.builder import Builder


@base_record()
class AlongAxis(Op):
    """The base of ops that work along one `axis` and keep the type."""

    axis: int

    def infer(self, x: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        return TensorType(common_dtype(x, kinds=FLOAT), x.shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)), *operands)

    def flops(self, result: StaticShape, x: StaticShape) -> int:
        return math.prod(x)


@define_op("softmax")
class Softmax(AlongAxis):
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""


@define_op("log_softmax")
class LogSoftmax(AlongAxis):
    """`log(softmax(x))`, without underflow."""


@define_op("lrn")
class Lrn(AlongAxis):
    """`x / (bias + alpha * s) ** beta`, where `s` sums the squares of `size` neighbours along `axis`.

    `(size - 1) // 2` of them lie before the element. `alpha` is not divided by `size`.
    """

    size: int
    alpha: float
    beta: float
    bias: float

    def infer(self, x: Value) -> TensorType:
        checks.require(self.size >= 1, "size must be positive")
        return super().infer(x)


@define_op("batch_norm")
class BatchNorm(Op):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with four vectors along `axis`."""

    axis: int
    epsilon: float

    def infer(self, x: Value, scale: Value, bias: Value, mean: Value, variance: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        for vector in (scale, bias, mean, variance):
            checks.check_shape(vector, (x.shape[self.axis],), "each of scale, bias, mean and variance")
        return TensorType(common_dtype(x, scale, bias, mean, variance, kinds=FLOAT), x.shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)), *operands)

    def flops(self, result: StaticShape, x: StaticShape, *parameters: StaticShape) -> int:
        return math.prod(x)


@base_record()
class Norm(Op):
    """The base of norms that take their statistics over `axes`. `scale` and `bias` broadcast to `x`."""

    axes: tuple[int, ...]
    epsilon: float

    def infer(self, x: Value, scale: Value | None = None, bias: Value | None = None) -> TensorType:
        check_axes(self.axes, x.rank)
        for parameter in filter(None, (scale, bias)):
            checks.check_broadcasts_to(parameter, x.shape, "a scale or bias")
        return TensorType(common_dtype(x, scale or x, bias or x, kinds=FLOAT), x.shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return len(operands)

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axes=sorted(map(perm.index, self.axes))), *operands)

    def flops(self, result: StaticShape, x: StaticShape, *parameters: StaticShape) -> int:
        return math.prod(x)


@define_op("layer_norm")
class LayerNorm(Norm):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`. Over the spatial axes it is an instance norm."""


@define_op("rms_norm")
class RmsNorm(Norm):
    """`x / sqrt(mean(x * x) + epsilon) * scale + bias`."""
