"""A builder with a shorthand for each common op, since most of ATen is formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from irc.ir import Builder, Op, Value, ops
from irc.ir.builder import Operand
from irc.runtime.folding import FoldingBuilder


def _unary(op: Op) -> Callable[[Builder, Value], Value]:
    return lambda b, x: b.emit(op, x)


def _binary(op: Op) -> Callable[[Builder, Operand, Operand], Value]:
    return lambda b, x, y: b.emit(op, x, y)


class FormulaBuilder(FoldingBuilder):
    abs, neg, sign = _unary(ops.Abs()), _unary(ops.Neg()), _unary(ops.Sign())
    floor, ceil, round = _unary(ops.Floor()), _unary(ops.Ceil()), _unary(ops.Round())
    exp, expm1, log, log1p = _unary(ops.Exp()), _unary(ops.Expm1()), _unary(ops.Log()), _unary(ops.Log1p())
    sqrt, rsqrt, erfc = _unary(ops.Sqrt()), _unary(ops.Rsqrt()), _unary(ops.Erfc())
    sin, cos, tan, tanh = _unary(ops.Sin()), _unary(ops.Cos()), _unary(ops.Tan()), _unary(ops.Tanh())
    relu, sigmoid, softplus = _unary(ops.Relu()), _unary(ops.Sigmoid()), _unary(ops.Softplus())
    is_nan, is_inf, not_ = _unary(ops.IsNan()), _unary(ops.IsInf()), _unary(ops.Not())
    real, imag, complex = _unary(ops.Real()), _unary(ops.Imag()), _binary(ops.Complex())
    min, max, pow = _binary(ops.Min()), _binary(ops.Max()), _binary(ops.Pow())
    floor_div, mod, matmul = _binary(ops.FloorDiv()), _binary(ops.Mod()), _binary(ops.MatMul())
    equal, not_equal = _binary(ops.Equal()), _binary(ops.NotEqual())
    less, less_equal = _binary(ops.Less()), _binary(ops.LessEqual())
    greater, greater_equal = _binary(ops.Greater()), _binary(ops.GreaterEqual())
    and_, or_ = _binary(ops.And()), _binary(ops.Or())

    def square(self, x: Value) -> Value:
        return self.mul(x, x)

    def reduce(self, op: Callable[..., Any], x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        ordered = tuple(sorted(axes))
        return self.emit(op(ordered, keepdims=keepdims), x) if ordered else x

    def sum(self, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        return self.reduce(ops.ReduceSum, x, axes, keepdims)

    def mean(self, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        return self.reduce(ops.ReduceMean, x, axes, keepdims)

    def amax(self, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        return self.reduce(ops.ReduceMax, x, axes, keepdims)

    def amin(self, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        return self.reduce(ops.ReduceMin, x, axes, keepdims)

    def gather(self, x: Value, indices: int | Value, axis: int = 0) -> Value:
        return self.emit(ops.Gather(axis % x.rank), x, indices if isinstance(indices, Value) else self.const(indices))

    def take_along(self, x: Value, indices: Value, axis: int) -> Value:
        return self.emit(ops.GatherElements(axis), x, indices)

    def flatten(self, x: Value) -> Value:
        return x if x.rank == 1 else self.reshape(x, [-1])

    def expand_as(self, x: Value, other: Value) -> Value:
        return x if x.shape == other.shape else self.expand(x, self.shape(other))

    def reshape_as(self, x: Value, other: Value) -> Value:
        return x if x.shape == other.shape else self.reshape(x, self.shape(other))

    def full_like(self, x: Value, fill: float) -> Value:
        return self.expand_as(self.const(fill, x.dtype), x)
