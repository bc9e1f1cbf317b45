"""Arithmetic, logic, activations and conversions."""

from __future__ import annotations

import functools

import numpy as np

from irc.frontends.guards import divisor
from irc.frontends.lowering import Unsupported
from irc.frontends.tflite.lowering import SourceNode, lowering, on_quantized
from irc.frontends.tflite.operators.common import CLAMPS, activate, fused
from irc.frontends.tflite.quantization import to_real
from irc.ir import Builder, DType, InferenceError, Op, Value, checks, ops
from irc.ir.compositions import affine, aligned, clamp

_UNARY: dict[str, Op] = {
    "ABS": ops.Abs(), "CEIL": ops.Ceil(), "COMPLEX_ABS": ops.Abs(), "COS": ops.Cos(), "ELU": ops.Elu(),
    "EXP": ops.Exp(), "FLOOR": ops.Floor(), "HARD_SWISH": ops.HardSwish(), "IMAG": ops.Imag(), "LOG": ops.Log(),
    "LOGICAL_NOT": ops.Not(), "LOGISTIC": ops.Sigmoid(), "NEG": ops.Neg(), "REAL": ops.Real(), "RELU": ops.Relu(),
    "ROUND": ops.Round(), "RSQRT": ops.Rsqrt(), "SIGN": ops.Sign(), "SIN": ops.Sin(), "SQRT": ops.Sqrt(),
    "TANH": ops.Tanh(),
}  # fmt: skip
_BINARY: dict[str, Op] = {
    "ATAN2": ops.Atan2(), "BITWISE_XOR": ops.Xor(), "EQUAL": ops.Equal(), "GREATER": ops.Greater(),
    "GREATER_EQUAL": ops.GreaterEqual(), "LESS": ops.Less(), "LESS_EQUAL": ops.LessEqual(), "LOGICAL_AND": ops.And(),
    "LOGICAL_OR": ops.Or(), "MAXIMUM": ops.Max(), "MINIMUM": ops.Min(), "NOT_EQUAL": ops.NotEqual(), "POW": ops.Pow(),
    "PRELU": ops.PRelu(), "STABLEHLO_ADD": ops.Add(), "STABLEHLO_AND": ops.And(), "STABLEHLO_MAXIMUM": ops.Max(),
    "STABLEHLO_MINIMUM": ops.Min(), "STABLEHLO_MULTIPLY": ops.Mul(), "STABLEHLO_SHIFT_LEFT": ops.ShiftLeft(),
}  # fmt: skip
_ARITHMETIC: dict[str, Op] = {"ADD": ops.Add(), "SUB": ops.Sub(), "MUL": ops.Mul()}


@lowering(*_UNARY)
def unary(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(_UNARY[node.op], x)


@lowering(*_BINARY)
def binary(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(_BINARY[node.op], x, y)


@lowering(*_ARITHMETIC)
def arithmetic(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return fused(b, node, b.emit(_ARITHMETIC[node.op], x, y))


@lowering("DIV")
def div(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return fused(b, node, b.emit(ops.TruncDiv() if x.dtype.is_integer else ops.Div(), x, divisor(b, y)))


@lowering("FLOOR_DIV")
def floor_div(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.FloorDiv(), x, divisor(b, y)) if x.dtype.is_integer else b.emit(ops.Floor(), b.div(x, y))


@lowering("FLOOR_MOD")
def floor_mod(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.Mod(), x, divisor(b, y))


@lowering("RIGHT_SHIFT")
def right_shift(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return b.emit(ops.ShiftRight(), x, clamp(b, y, 0, 8 * x.dtype.numpy.itemsize - 1))


@lowering("ADD_N")
def add_n(b: Builder, node: SourceNode, first: Value, *rest: Value) -> Value:
    return functools.reduce(b.add, rest, first)


@lowering("SQUARE")
def square(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.mul(x, x)


@lowering("SQUARED_DIFFERENCE")
def squared_difference(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    return square(b, node, b.sub(x, y))


@lowering(*CLAMPS)
def bounded_relu(b: Builder, node: SourceNode, x: Value) -> Value:
    return activate(b, node.op, x)


@lowering("LEAKY_RELU")
def leaky_relu(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.LeakyRelu(node["alpha"]), x)


@lowering("GELU")
def gelu(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.Gelu(node["approximate"]), x)


@on_quantized("SELECT", "SELECT_V2")
def select(b: Builder, node: SourceNode, condition: Value, x: Value, y: Value) -> Value:
    """In the older form, a vector of conditions picks whole rows."""
    if node.op == "SELECT" and condition.rank == 1:
        condition = aligned(b, condition, 0, x.rank)
    return b.where(condition, x, y)


@on_quantized("CAST")
def cast(b: Builder, node: SourceNode, x: Value) -> Value:
    """Floats saturate at the ends of an integer type, and NaN becomes the upper one."""
    if not (x.dtype.is_float and node.dtype.is_integer):
        return b.cast(x, node.dtype)
    lowest, highest = node.dtype.limits
    x = x if x.dtype == DType.FLOAT64 else b.cast(x, DType.FLOAT32)
    fits = b.emit(ops.Less(), x, float(highest + 1))  # a power of two, and so exact
    return b.where(fits, b.cast(b.emit(ops.Max(), x, float(lowest)), node.dtype), highest)


@on_quantized("BITCAST")
def bitcast(b: Builder, node: SourceNode, x: Value) -> Value:
    """Between widths, the narrower elements lie along one more axis, lowest bits first."""
    source, target = (8 * dtype.numpy.itemsize for dtype in (x.dtype, node.dtype))
    if source == target:
        return b.emit(ops.BitCast(node.dtype), x)
    checks.common_dtype(x, kinds=checks.REAL)
    narrow, wide = sorted((source, target))
    checks.require(wide <= 64, f"cannot read bits as {node.dtype}")
    bits, shifts = b.emit(ops.BitCast(DType(f"uint{source}")), x), np.arange(0, wide, narrow, dtype=f"uint{wide}")
    if source > target:
        bits = b.cast(b.emit(ops.ShiftRight(), b.unsqueeze(bits, [x.rank]), shifts), DType(f"uint{target}"))
    else:
        checks.require(x.shape[-1:] == (len(shifts),), f"the last axis of {x.type} does not make one {node.dtype}")
        parts = b.emit(ops.ShiftLeft(), b.cast(bits, DType(f"uint{target}")), shifts)
        bits = b.emit(ops.ReduceSum((x.rank - 1,)), parts)
    return b.emit(ops.BitCast(node.dtype), bits)


@on_quantized("QUANTIZE", "DEQUANTIZE")
def convert(b: Builder, node: SourceNode, x: Value) -> Value:
    """`DEQUANTIZE` also widens float16."""
    source = node.operator.inputs[0]
    if source is None or (x.dtype.is_integer and source.quantization is None):
        raise InferenceError("its integer input has no scale")
    return b.cast(to_real(b, x, source), DType.FLOAT32)


@on_quantized("DENSIFY")
def densify_(b: Builder, node: SourceNode, x: Value) -> Value:
    """A sparse constant is dense once it is read."""
    return x


@lowering("FAKE_QUANT")
def fake_quant(b: Builder, node: SourceNode, x: Value) -> Value:
    """Rounds to a grid over the range, which is first nudged so that zero lies on the grid. Ties go up."""
    if node["narrow_range"]:
        raise Unsupported("narrow_range, which LiteRT refuses too")
    checks.require(2 <= node["num_bits"] <= 16, f"num_bits must be from 2 to 16, got {node['num_bits']}")
    checks.require(1e-30 < node["max"] - node["min"] < 1e30, "its range is empty or not finite")
    low, high, steps = np.array([node["min"], node["max"], 2 ** node["num_bits"] - 1], np.float32)
    step = (high - low) / steps
    zero_qvalue = np.floor(np.clip(-low / step, 0, steps) + np.float32(0.5))
    start, stop = float(-zero_qvalue * step), float((steps - zero_qvalue) * step)
    qvalues = b.mul(b.sub(b.emit(ops.Clip(start, stop), x), start), float(1 / step))
    return affine(b, b.emit(ops.Floor(), b.add(qvalues, 0.5)), float(step), start)
