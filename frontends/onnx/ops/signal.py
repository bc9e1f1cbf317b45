"""Fourier transforms. ONNX keeps a complex number's parts on a last axis of size 2."""

from __future__ import annotations

import numpy as np

from irc.frontends.lowering import Unsupported, normalise_axis, static_array
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import stated_dtype
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.checks import require
from irc.ir.compositions import fit_axis, stack
from irc.ir.sizes import as_size, positions, size_of

# The matrix is built while compiling, from two numbers that may be damaged.
_MAX_MEL_ELEMENTS = 2**28


def _join_parts(b: Builder, x: Value) -> Value:
    """The numbers whose one or two parts lie on the last axis."""
    wide, last = b.cast(x, DType.FLOAT32) if x.dtype == DType.FLOAT16 else x, x.rank - 1
    if not isinstance(x.shape[last], int):
        raise Unsupported("whether the signal is real or complex must be known when compiling")
    require(x.shape[last] in (1, 2), f"the last axis must hold one or two parts, got {x.type}")
    if x.shape[last] == 1:
        return b.squeeze(wide, [last])
    return b.emit(ops.Complex(), *(b.emit(ops.Gather(last), wide, np.int64(part)) for part in (0, 1)))


def _split_parts(b: Builder, x: Value, dtype: DType) -> Value:
    parts = [x] if x.dtype.is_float else [b.emit(ops.Real(), x), b.emit(ops.Imag(), x)]
    return b.cast(stack(b, parts, x.rank), dtype)


def _as_complex(b: Builder, x: Value) -> Value:
    return b.emit(ops.Complex(), x, 0) if x.dtype.is_float else x


def _fit(b: Builder, x: Value, axis: int, length: Value) -> Value:
    return x if checks.size_in(length, "the length") == x.shape[axis] else fit_axis(b, x, axis, length)


def _transform(b: Builder, x: Value, axis: int, onesided: bool) -> Value:
    require(x.dtype.is_float or not onesided, "a one-sided transform needs a real signal")
    return b.emit(ops.Rfft(axis), x) if onesided else b.emit(ops.Fft(axis), _as_complex(b, x))


def _length(b: Builder, node: SourceNode, index: int) -> Value | None:
    value = node.optional(index)
    return value and as_size(b, value)


@LOWERINGS.register("DFT")
def dft(b: Builder, node: SourceNode) -> Value:
    x, length, onesided = node.input(), _length(b, node, 1), node.get("onesided", 0)
    given = node.optional(2)
    axis = node.get("axis", 1 if node.opset < 20 else -2) if given is None else static_array(given, "axis").item()
    axis = normalise_axis(axis, x.rank)
    require(axis < x.rank - 1, "the last axis holds the parts of numbers, and cannot be transformed")
    if onesided and node.get("inverse"):
        length = length or b.mul(b.sub(size_of(b, x, axis), 1), 2)
        bins = _fit(b, x, axis, b.add(b.emit(ops.FloorDiv(), length, 2), 1))
        return _split_parts(b, b.emit(ops.Irfft(axis), _as_complex(b, _join_parts(b, bins)), length), x.dtype)
    signal = _join_parts(b, x if length is None else _fit(b, x, axis, length))
    if node.get("inverse"):
        return _split_parts(b, b.emit(ops.Ifft(axis), _as_complex(b, signal)), x.dtype)
    return _split_parts(b, _transform(b, signal, axis, onesided), x.dtype)


@LOWERINGS.register("STFT")
def stft(b: Builder, node: SourceNode) -> Value:
    x, window, step = node.input(), node.optional(2), as_size(b, node.input(1))
    if x.rank == 2:  # as PyTorch exports a real signal
        x = b.unsqueeze(x, [2])
    checks.check_rank(x, 3, "the signal")
    total = size_of(b, x, 1)
    length = (_length(b, node, 3) or total) if window is None else size_of(b, window, 0)
    starts = b.emit(ops.Range(), 0, b.add(b.sub(total, length), 1), step)
    frames = b.emit(ops.Gather(1), x, b.add(b.unsqueeze(starts, [1]), positions(b, length)))
    if window is not None:
        frames = b.mul(frames, b.unsqueeze(window, [1]))
    return _split_parts(b, _transform(b, _join_parts(b, frames), 2, node.get("onesided", 1)), x.dtype)


@LOWERINGS.register("MelWeightMatrix")
def mel_weight_matrix(b: Builder, node: SourceNode) -> Value:
    names = ("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz")
    bands, length, rate, low, high = (static_array(node.input(i), name).item() for i, name in enumerate(names))
    require(min(bands, length, rate) > 0 and 0 <= low <= high, "sizes must be positive, and the edges in order")
    require(bands * length <= _MAX_MEL_ELEMENTS, f"a matrix for {bands} bands and a length of {length} is too large")
    # Even steps in mels are even steps in this logarithm. The corners fall on whole bins.
    mels = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False)
    corners = (length + 1) * 700 * np.expm1(mels) // rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    width = np.maximum(np.where(bins < peak, peak - left, right - peak), 1)
    weights = np.maximum(1 - np.abs(bins - peak) / width, 0)
    return b.cast(b.const(weights), stated_dtype(node, "output_datatype", DType.FLOAT32))
