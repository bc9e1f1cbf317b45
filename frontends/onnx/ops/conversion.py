"""Casts."""

from __future__ import annotations

from irc.formats.onnx import dtype_of
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.common import at_least_float32, moves_data
from irc.ir import Builder, DType, Value, ops

_SATURATING = (DType.FLOAT8E4M3FN, DType.FLOAT8E4M3FNUZ, DType.FLOAT8E5M2, DType.FLOAT8E5M2FNUZ, DType.FLOAT8E8M0)


@moves_data("Cast", "CastLike")
def cast(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    dtype = dtype_of(node["to"]) if node.op == "Cast" else node.input(1).dtype
    if dtype not in _SATURATING or dtype == x.dtype:
        return b.cast(x, dtype)
    x = at_least_float32(b, x)
    if node.get("saturate", 1):
        x = b.emit(ops.Clip(*dtype.limits), x)
    mode = node.get("round_mode", "up")
    if dtype == DType.FLOAT8E8M0 and mode != "nearest":
        nearest = b.cast(b.cast(x, dtype), x.dtype)
        missed, factor = {"up": (ops.Less(), 2.0), "down": (ops.Greater(), 0.5)}[mode]
        x = b.where(b.emit(missed, nearest, x), b.mul(nearest, factor), nearest)
    return b.cast(x, dtype)


@moves_data("BitCast")
def bit_cast(b: Builder, node: SourceNode) -> Value:
    x, dtype = node.input(), dtype_of(node["to"])
    if x.dtype.is_carried or dtype.is_carried:
        raise Unsupported("only types that NumPy has can be reinterpreted")
    return b.emit(ops.BitCast(dtype), x)
