"""Arithmetic, comparison, logic, selection and casts."""

from __future__ import annotations

import functools

import numpy as np

from irc.frontends.guards import divisor
from irc.frontends.lowering import Unsupported
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.frontends.tensorflow.ops.common import conjugate
from irc.ir import Builder, DType, InferenceError, Op, Value, checks, ops
from irc.ir.compositions import clamp

_UNARY: dict[str, Op] = {
    "Abs": ops.Abs(),
    "Acos": ops.Acos(),
    "Acosh": ops.Acosh(),
    "Asin": ops.Asin(),
    "Asinh": ops.Asinh(),
    "Atan": ops.Atan(),
    "Atanh": ops.Atanh(),
    "Ceil": ops.Ceil(),
    "ComplexAbs": ops.Abs(),
    "Cos": ops.Cos(),
    "Cosh": ops.Cosh(),
    "Elu": ops.Elu(),
    "Erf": ops.Erf(),
    "Erfc": ops.Erfc(),
    "Exp": ops.Exp(),
    "Expm1": ops.Expm1(),
    "Floor": ops.Floor(),
    "Imag": ops.Imag(),
    "Inv": ops.Reciprocal(),
    "Invert": ops.Not(),
    "IsInf": ops.IsInf(),
    "IsNan": ops.IsNan(),
    "Log": ops.Log(),
    "Log1p": ops.Log1p(),
    "LogicalNot": ops.Not(),
    "Neg": ops.Neg(),
    "Real": ops.Real(),
    "Reciprocal": ops.Reciprocal(),
    "Relu": ops.Relu(),
    "Rint": ops.Round(),
    "Rsqrt": ops.Rsqrt(),
    "Sigmoid": ops.Sigmoid(),
    "Sign": ops.Sign(),
    "Sin": ops.Sin(),
    "Sinh": ops.Sinh(),
    "Softplus": ops.Softplus(),
    "Sqrt": ops.Sqrt(),
    "Tan": ops.Tan(),
    "Tanh": ops.Tanh(),
}

_BINARY: dict[str, Op] = {
    "Add": ops.Add(),
    "AddV2": ops.Add(),
    "Atan2": ops.Atan2(),
    "BitwiseAnd": ops.And(),
    "BitwiseOr": ops.Or(),
    "BitwiseXor": ops.Xor(),
    "Complex": ops.Complex(),
    "Greater": ops.Greater(),
    "GreaterEqual": ops.GreaterEqual(),
    "Less": ops.Less(),
    "LessEqual": ops.LessEqual(),
    "LogicalAnd": ops.And(),
    "LogicalOr": ops.Or(),
    "Maximum": ops.Max(),
    "Minimum": ops.Min(),
    "Mul": ops.Mul(),
    "Pow": ops.Pow(),
    "Sub": ops.Sub(),
}


@lowering(*_UNARY)
def unary(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(_UNARY[node.op], x)


@lowering(*_BINARY)
def binary(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(_BINARY[node.op], x, y)


@lowering("Equal", "NotEqual")
def equal(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    """Python's `==` asks for one scalar verdict, not an error, on shapes that do not broadcast."""
    if not node.flag("incompatible_shape_error", True):
        try:
            checks.broadcast_shapes(x.shape, y.shape)
        except InferenceError:
            return b.const(node.op == "NotEqual")
    return b.emit(ops.Equal() if node.op == "Equal" else ops.NotEqual(), x, y)


@lowering("FloorMod", "Mod", "TruncateMod")
def remainder(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.Mod() if node.op == "FloorMod" else ops.Rem(), x, divisor(b, y))


@lowering("AddN", "AccumulateNV2")
def add_n(b: Builder, node: SourceNode, first: Value, *rest: Value) -> Value:
    return functools.reduce(b.add, rest, first)


@lowering("Div", "RealDiv")
def div(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.TruncDiv() if x.dtype.is_integer else ops.Div(), x, divisor(b, y))


@lowering("FloorDiv")
def floor_div(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.FloorDiv(), x, divisor(b, y)) if x.dtype.is_integer else b.emit(ops.Floor(), b.div(x, y))


@lowering("TruncateDiv")
def truncate_div(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    quotient = div(b, node, x, y)
    if x.dtype.is_integer:
        return quotient
    return b.where(b.emit(ops.Less(), quotient, 0), b.emit(ops.Ceil(), quotient), b.emit(ops.Floor(), quotient))


def _unless_zero(b: Builder, test: Value, result: Value) -> Value:
    return b.where(b.emit(ops.Equal(), test, 0), 0, result)


@lowering("DivNoNan")
def div_no_nan(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return _unless_zero(b, y, b.div(x, y))


@lowering("MulNoNan")
def mul_no_nan(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return _unless_zero(b, y, b.mul(x, y))


@lowering("Xdivy")
def x_div_y(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return _unless_zero(b, x, b.div(x, y))


@lowering("Xlogy", "Xlog1py")
def x_log_y(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return _unless_zero(b, x, b.mul(x, b.emit(ops.Log() if node.op == "Xlogy" else ops.Log1p(), y)))


@lowering("Square")
def square(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.mul(x, x)


@lowering("SquaredDifference")
def squared_difference(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    difference = b.sub(x, y)
    return b.mul(conjugate(b, difference), difference)


@lowering("Round")
def round_(b: Builder, node: SourceNode, x: Value) -> Value:
    return x if x.dtype.is_integer else b.emit(ops.Round(), x)


@lowering("IsFinite")
def is_finite(b: Builder, node: SourceNode, x: Value) -> Value:
    checks.common_dtype(x, kinds=checks.FLOAT)
    return b.emit(ops.Less(), b.emit(ops.Abs(), x), np.inf)


@lowering("ApproximateEqual")
def approximate_equal(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.LessEqual(), b.emit(ops.Abs(), b.sub(x, y)), node.number("tolerance", 1e-5))


@lowering("LeftShift", "RightShift")
def shift(b: Builder, node: SourceNode, x: Value, distance: Value) -> Value:
    distance = clamp(b, distance, 0, 8 * x.dtype.numpy.itemsize - 1)
    return b.emit(ops.ShiftLeft() if node.op == "LeftShift" else ops.ShiftRight(), x, distance)


@lowering("Angle")
def angle(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.Atan2(), b.emit(ops.Imag(), x), b.emit(ops.Real(), x))


@lowering("Conj")
def conj(b: Builder, node: SourceNode, x: Value) -> Value:
    return conjugate(b, x)


@lowering("ClipByValue")
def clip_by_value(b: Builder, node: SourceNode, x: Value, low: Value, high: Value) -> Value:
    return clamp(b, x, low, high)


@lowering("Select")
def select(b: Builder, node: SourceNode, condition: Value, x: Value, y: Value) -> Value:
    """Unlike in `SelectV2`, a vector of conditions chooses rows."""
    return b.where(b.unsqueeze(condition, range(1, x.rank)) if condition.rank == 1 else condition, x, y)


@lowering("SelectV2")
def select_v2(b: Builder, node: SourceNode, condition: Value, x: Value, y: Value) -> Value:
    return b.where(condition, x, y)


@lowering("Bitcast")
def bitcast(b: Builder, node: SourceNode, x: Value) -> Value:
    dtype = node.dtype("type")
    if x.dtype.is_carried or dtype.is_carried or x.dtype.numpy.itemsize != dtype.numpy.itemsize:
        raise Unsupported(f"from {x.dtype} to {dtype}")
    return b.emit(ops.BitCast(dtype), x)


@lowering("Cast")
def cast(b: Builder, node: SourceNode, x: Value) -> Value:
    dtype = node.dtype("DstT")
    narrows = dtype == DType.BFLOAT16 or dtype.numpy.itemsize < x.dtype.numpy.itemsize
    if node.flag("Truncate", False) and narrows and dtype.numpy.kind in checks.INEXACT:
        raise Unsupported("truncating a float's digits in place of rounding them")
    if x.dtype.is_float and dtype.is_integer and dtype.numpy.itemsize <= 2:
        # TensorFlow's vector code saturates. Only the few elements that fill no vector wrap.
        x = b.emit(ops.Clip(*dtype.limits), x if x.dtype == DType.FLOAT64 else b.cast(x, DType.FLOAT32))
    return b.cast(x, dtype)
