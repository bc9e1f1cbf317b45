"""New tensors. What PyTorch leaves uninitialised is zero."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, as_value
from irc.frontends.pytorch.ops.common import as_float
from irc.ir import DType, Value, ops
from irc.ir.sizes import as_size, positions

# Each window is a sum of cosines with these weights.
_WINDOWS = {"hann_window": (0.5, -0.5), "blackman_window": (0.42, -0.5, 0.08)}


def _implied_fill(node: SourceNode) -> int:
    return int("ones" in node.op)


@LOWERINGS.register("zeros", "ones", "empty", "empty_strided", "empty_permuted", "full")
def full(
    b: FormulaBuilder, size: Sequence[Size], node: SourceNode,
    fill_value: Scalar | None = None, stride: Any = None, physical_layout: Any = None,
) -> Value:  # fmt: skip
    return b.expand(node.cast(_implied_fill(node) if fill_value is None else fill_value), size)


@LOWERINGS.register("new_zeros", "new_ones", "new_empty", "new_empty_strided", "new_full")
def new_full(
    b: FormulaBuilder, x: Value, size: Sequence[Size], node: SourceNode,
    fill_value: Scalar | None = None, stride: Any = None,
) -> Value:  # fmt: skip
    return full(b, size, node, fill_value)


@LOWERINGS.register("full_like", "fill")
def full_like(b: FormulaBuilder, x: Value, fill: Scalar, /, node: SourceNode) -> Value:
    return b.expand_as(node.cast(fill), x)


@LOWERINGS.register("zeros_like", "ones_like", "empty_like", "zero")
def blank_like(b: FormulaBuilder, x: Value, node: SourceNode) -> Value:
    return full_like(b, x, _implied_fill(node), node)


@LOWERINGS.register("scalar_tensor")
def scalar_tensor(b: FormulaBuilder, number: Scalar, /) -> Scalar:
    return number


@LOWERINGS.register("arange")
def arange(b: FormulaBuilder, end: Scalar, node: SourceNode, start: Scalar = 0, step: Scalar = 1) -> Value:
    """PyTorch counts the steps of floats in float64, and for int64 results cuts the bounds to integers first."""
    bounds = (start, end, step)
    are_whole = all(x.dtype.is_integer if isinstance(x, Value) else isinstance(x, int) for x in bounds)
    if are_whole or node.dtype == DType.INT64:
        return b.emit(ops.Range(), *(as_value(b, x, DType.INT64) for x in bounds))
    first, last, stride = (as_value(b, x, DType.FLOAT64) for x in bounds)
    steps = positions(b, as_size(b, b.ceil(b.div(b.sub(last, first), stride))))
    if node.dtype.is_integer:
        return b.add(node.cast(first), b.mul(node.cast(steps), node.cast(stride)))
    return b.add(first, b.mul(b.cast(steps, DType.FLOAT64), stride))


def _evenly_spaced(b: FormulaBuilder, first: Value, last: Value, steps: Size) -> Value:
    """Each half is measured from its own end, so that both ends are exact."""
    index, gaps = positions(b, steps), b.max(b.sub(steps, 1), 1)
    stride = b.div(b.sub(last, first), as_float(b, gaps, first))
    rising = b.add(first, b.mul(stride, b.cast(index, first.dtype)))
    falling = b.sub(last, b.mul(stride, b.cast(b.sub(gaps, index), first.dtype)))
    return b.where(b.less(index, b.max(b.floor_div(steps, 2), 1)), rising, falling)


@LOWERINGS.register("linspace")
def linspace(b: FormulaBuilder, start: Scalar, end: Scalar, steps: Size, node: SourceNode) -> Value:
    dtype = DType.FLOAT64 if node.dtype.is_integer else node.dtype
    return _evenly_spaced(b, b.cast(node.cast(start), dtype), b.cast(node.cast(end), dtype), steps)


@LOWERINGS.register("logspace")
def logspace(b: FormulaBuilder, start: Scalar, end: Scalar, steps: Size, node: SourceNode, base: float = 10.0) -> Value:
    first, last = (b.cast(node.cast(x), DType.FLOAT64) for x in (start, end))
    return b.pow(base, _evenly_spaced(b, first, last, steps))


@LOWERINGS.register("hann_window", "hamming_window", "blackman_window", "bartlett_window")
def window(
    b: FormulaBuilder, window_length: Size, node: SourceNode,
    periodic: bool = True, alpha: float = 0.54, beta: float = 0.46,
) -> Value:  # fmt: skip
    period = b.sub(window_length, 0 if periodic else 1)
    phase = b.div(node.cast(positions(b, window_length)), node.cast(period))
    if node.op == "bartlett_window":
        heights = b.sub(1, b.abs(b.sub(b.mul(phase, 2), 1)))
    else:
        heights = node.cast(0)
        for order, weight in enumerate(_WINDOWS.get(node.op, (alpha, -beta))):
            heights = b.add(heights, b.mul(b.cos(b.mul(phase, 2 * math.pi * order)), weight))
    return b.where(b.equal(window_length, 1), 1, heights)


@LOWERINGS.register("fft_fftfreq", "fft_rfftfreq")
def frequencies(b: FormulaBuilder, n: Size, node: SourceNode, d: float = 1.0) -> Value:
    half = b.floor_div(n, 2)
    if node.op == "fft_rfftfreq":
        cycles = positions(b, b.add(half, 1))
    else:
        cycles = b.sub(b.mod(b.add(positions(b, n), half), n), half)
    return b.div(node.cast(cycles), b.mul(node.cast(n), d))
