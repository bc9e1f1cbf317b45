"""Quantisation, real and simulated.

Rounding follows TensorFlow's float32 arithmetic step by step: the IR's `quantize` divides and rounds ties to even,
which would put some values a whole step away. Fake quantisation also offers its canonical form.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from irc.frontends.lowering import normalise_axis, static_int
from irc.frontends.tensorflow.fake_quantization import offer
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.frontends.tensorflow.ops.common import along
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import clamp

_MODES = {mode: mode for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")}


def _half_up(b: Builder, x: Value) -> Value:
    floor = b.emit(ops.Floor(), x)
    return b.add(floor, b.cast(b.emit(ops.GreaterEqual(), b.sub(x, floor), 0.5), x.dtype))


def _half_away(b: Builder, x: Value) -> Value:
    return b.mul(b.emit(ops.Sign(), x), _half_up(b, b.emit(ops.Abs(), x)))


def _half_even(b: Builder, x: Value) -> Value:
    return b.emit(ops.Round(), x)


def _rounding(node: SourceNode, default: str) -> Callable[[Builder, Value], Value]:
    modes = {"HALF_AWAY_FROM_ZERO": _half_away, "HALF_TO_EVEN": _half_even, "HALF_UP": _half_up}
    return node.choice("round_mode", modes, default)


def _qvalue_range(dtype: DType) -> tuple[int, int]:
    checks.require(dtype.is_integer, f"{dtype} cannot hold quantised values")
    limits = np.iinfo(dtype.numpy)
    return limits.min, limits.max


def _channel_axis(node: SourceNode, x: Value) -> int | None:
    """The axis with a range per position. -1 means one range for all, not the last axis."""
    axis = node.integer("axis", -1)
    return None if axis == -1 else normalise_axis(axis, x.rank)


def _spread(b: Builder, bound: Value, axis: int | None, x: Value) -> Value:
    """A range's bound, ready to broadcast against `x`."""
    return b.reshape(bound, []) if axis is None else along(b, bound, axis, x.rank)


@lowering("Dequantize")
def dequantize(b: Builder, node: SourceNode, x: Value, low: Value, high: Value) -> Value:
    mode, axis = node.choice("mode", _MODES, "MIN_COMBINED"), _channel_axis(node, x)
    lowest, highest = _qvalue_range(x.dtype)
    if axis is None:
        low, high = b.reshape(low, []), b.reshape(high, [])
    op = ops.Dequantize(axis=axis or 0)
    if mode == "SCALED":
        scale = b.div(high, highest)
        if lowest:
            scale = b.emit(ops.Max(), scale, b.div(low, lowest + node.flag("narrow_range", False)))
        return b.cast(b.emit(op, x, scale), node.dtype("dtype", DType.FLOAT32))
    scale = b.div(b.sub(high, low), highest - lowest)
    if mode == "MIN_FIRST":
        low = b.where(b.emit(ops.Equal(), low, high), low, b.mul(_half_away(b, b.div(low, scale)), scale))
    offset = _spread(b, b.sub(low, b.mul(scale, lowest)), axis, x)
    return b.cast(b.add(b.emit(op, x, scale), offset), node.dtype("dtype", DType.FLOAT32))


def _symmetric_scales(b: Builder, low: Value, high: Value, lowest: int, highest: int) -> tuple[Value, Value]:
    """The largest factors that keep each bound within the quantised range while zero stays zero."""
    unlimited = float(np.finfo(low.dtype.numpy).max)
    below, above = (
        b.where(b.emit(ops.Greater(), b.mul(bound, qvalue), 0), b.div(qvalue, bound), unlimited)
        for bound, qvalue in ((low, lowest), (high, highest))
    )
    return below, above


@lowering("QuantizeV2")
def quantize(b: Builder, node: SourceNode, x: Value, low: Value, high: Value) -> list[Value]:
    """The quantised values and the range that they stand for, which is widened to hold zero and to a least width."""
    mode, axis, dtype = node.choice("mode", _MODES, "MIN_COMBINED"), _channel_axis(node, x), node.dtype("T")
    lowest, highest = _qvalue_range(dtype)
    reach = b.emit(ops.Max(), b.emit(ops.Max(), b.emit(ops.Abs(), low), b.emit(ops.Abs(), high)), 1)
    low = b.emit(ops.Min(), low, 0)
    least = b.add(low, b.mul(reach, node.number("ensure_minimum_range", 0.01)))
    high = b.emit(ops.Max(), b.emit(ops.Max(), high, least), 0)
    if mode == "SCALED":
        lowest += node.flag("narrow_range", False)
        scale = b.emit(ops.Min(), *_symmetric_scales(b, low, high, lowest, highest))
        low, high = b.div(lowest, scale), b.div(highest, scale)
    else:
        scale = b.cast(b.div(highest - lowest, b.cast(b.sub(high, low), DType.FLOAT64)), x.dtype)
    start, stop, factor = (_spread(b, value, axis, x) for value in (low, high, scale))
    if mode == "SCALED":
        qvalues = _rounding(node, "HALF_AWAY_FROM_ZERO")(b, b.mul(clamp(b, x, start, stop), factor))
    elif mode == "MIN_FIRST":
        qvalues = b.sub(_half_away(b, b.mul(x, factor)), b.sub(_half_away(b, b.mul(start, factor)), lowest))
    else:
        qvalues = _half_away(b, b.add(b.mul(b.sub(clamp(b, x, start, stop), start), factor), lowest))
    # float32 cannot hold the limits of int32.
    wide = b.cast(qvalues, DType.FLOAT64) if dtype == DType.INT32 else qvalues
    bounds = [b.reshape(bound, []) if axis is None else bound for bound in (low, high)]
    return [b.cast(b.emit(ops.Clip(lowest, highest), wide), dtype), *bounds]


@lowering("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(b: Builder, node: SourceNode, x: Value, low: Value, high: Value) -> Value:
    """Rounds to a grid over the range, which is first nudged so that zero lies on the grid."""
    bits = node.integer("num_bits", 8)
    checks.require(2 <= bits <= 16, f"num_bits must be from 2 to 16, got {bits}")
    lowest, highest = int(node.flag("narrow_range", False)), 2**bits - 1
    empty = b.emit(ops.And(), b.emit(ops.Equal(), low, 0), b.emit(ops.Equal(), high, 0))
    width = b.where(empty, 1, b.sub(high, low))
    step, scale = b.div(width, highest - lowest), b.div(highest - lowest, width)
    zero_qvalue = _half_up(b, clamp(b, b.sub(lowest, b.div(low, step)), lowest, highest))
    start, stop = (b.mul(b.sub(qvalue, zero_qvalue), step) for qvalue in (lowest, highest))
    zero = b.emit(ops.Floor(), b.sub(0.5, b.mul(start, scale)))
    steps = b.sub(b.mul(b.sub(clamp(b, x, start, stop), start), scale), zero)
    step = b.where(empty, 0, step)
    rounded = b.mul(b.emit(ops.Floor(), b.add(steps, 0.5)), step)
    return offer(b, x, rounded, step, zero_qvalue, range(lowest, highest + 1), x.rank - 1 if x.rank else None)


@lowering("FakeQuantWithMinMaxArgs")
def fake_quant_args(b: Builder, node: SourceNode, x: Value) -> Value:
    low, high = node.number("min", -6.0), node.number("max", 6.0)
    return fake_quant(b, node, x, b.const(low, x.dtype), b.const(high, x.dtype))


@lowering("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    b: Builder, node: SourceNode, x: Value, low: Value, high: Value, num_bits: Value | None = None
) -> Value:
    bits = static_int(num_bits, "num_bits") if num_bits else node.integer("num_bits", 8)
    checks.require(1 <= bits <= 62, f"num_bits must be from 1 to 62, got {bits}")
    lowest, highest = 0, 2**bits - 1
    if node.flag("signed_input", True):
        lowest, highest = node.flag("narrow_range", False) - 2 ** (bits - 1), 2 ** (bits - 1) - 1
    axis, given = _channel_axis(node, x), node.flag("range_given", num_bits is not None)
    if given:
        low, high = _spread(b, low, axis, x), _spread(b, high, axis, x)
    else:
        others = tuple(other for other in range(x.rank) if other != axis)
        low, high = (b.emit(extreme(others, keepdims=True), x) for extreme in (ops.ReduceMin, ops.ReduceMax))
    below, above = _symmetric_scales(b, low, high, lowest, highest)
    low_decides = b.emit(ops.Less(), below, above)
    step = b.where(low_decides, b.div(low, lowest), b.div(high, highest))
    start, stop = b.where(low_decides, low, b.mul(step, lowest)), b.where(low_decides, b.mul(step, highest), high)
    steps = b.mul(clamp(b, x, start, stop) if given else x, b.emit(ops.Min(), below, above))
    rounded = b.mul(_rounding(node, "HALF_TO_EVEN")(b, steps), step)
    return offer(b, x, rounded, step, 0, range(lowest, highest + 1), axis)
