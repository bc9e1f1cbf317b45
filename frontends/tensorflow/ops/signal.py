"""Fourier transforms and audio features."""

from __future__ import annotations

import math

import numpy as np

from irc.frontends.sizes import as_size, elements, positions, size_of, sizes_of
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops.slicing import Span, take_spans
from irc.frontends.tensorflow.ops.windows import frames
from irc.ir import Builder, DType, Value, checks, ops

_AXIS_COUNTS = {"": 1, "2D": 2, "3D": 3}
_MAX_WINDOW = 2**24
_MAX_BANDS = 2**12
_ENERGY_FLOOR = 1e-12

INPUT_RANKS.update(AudioSpectrogram={0: 2}, Mfcc={0: 3, 1: 0})


def _transformed_axes(node: SourceNode, x: Value) -> range:
    count = _AXIS_COUNTS[node.op.partition("FFT")[2]]
    checks.require(x.rank >= count, f"needs rank {count} or more, got {x.type}")
    return range(x.rank - count, x.rank)


@lowering(*(kind + suffix for kind in ("FFT", "IFFT") for suffix in _AXIS_COUNTS))
def fft(b: Builder, node: SourceNode, x: Value) -> Value:
    for axis in _transformed_axes(node, x):
        x = b.emit(ops.Ifft(axis) if node.op.startswith("I") else ops.Fft(axis), x)
    return x


def _cropped(b: Builder, x: Value, axes: range, sizes: list[int | Value]) -> Value:
    x = take_spans(b, x, {axis: Span(0, size) for axis, size in zip(axes, sizes, strict=True)})
    # A slice clamps. The reshape insists on the sizes, as TensorFlow does.
    return b.reshape(x, [*sizes_of(b, x, 0, axes.start), *sizes])


@lowering(*(f"RFFT{suffix}" for suffix in _AXIS_COUNTS))
def rfft(b: Builder, node: SourceNode, x: Value, lengths: Value) -> Value:
    axes = _transformed_axes(node, x)
    x = b.emit(ops.Rfft(axes[-1]), _cropped(b, x, axes, elements(b, lengths, "fft_length", len(axes))))
    for axis in axes[:-1]:
        x = b.emit(ops.Fft(axis), x)
    return x


@lowering(*(f"IRFFT{suffix}" for suffix in _AXIS_COUNTS))
def irfft(b: Builder, node: SourceNode, x: Value, lengths: Value) -> Value:
    axes = _transformed_axes(node, x)
    *outer, length = elements(b, lengths, "fft_length", len(axes))
    bins = length // 2 + 1 if isinstance(length, int) else b.add(b.emit(ops.FloorDiv(), length, 2), 1)
    x = _cropped(b, x, axes, [*outer, bins])
    for axis in axes[:-1]:
        x = b.emit(ops.Ifft(axis), x)
    return b.emit(ops.Irfft(axes[-1]), x, as_size(b, length))


@lowering("AudioSpectrogram")
def audio_spectrogram(b: Builder, node: SourceNode, samples: Value) -> Value:
    """From `[samples, channels]` to `[channels, frames, bins]`, by a periodic Hann window padded to a power of two."""
    checks.check_rank(samples, 2, "the samples")
    size, stride = node.integer("window_size"), node.integer("stride")
    checks.require(2 <= size <= _MAX_WINDOW and stride >= 1, f"cannot slide a window of {size} by {stride}")
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    windowed = b.mul(frames(b, b.transpose(samples, [1, 0]), 1, size, stride), b.const(hann, samples.dtype))
    padded = b.pad(windowed, [(0, 0), (0, 0), (0, 2 ** (size - 1).bit_length() - size)])
    magnitudes = b.emit(ops.Abs(), b.emit(ops.Rfft(2), padded))
    return b.mul(magnitudes, magnitudes) if node.flag("magnitude_squared", False) else magnitudes


@lowering("Mfcc")
def mfcc(b: Builder, node: SourceNode, power: Value, sample_rate: Value) -> Value:
    """The cosine transform of the logarithms of the magnitudes under triangular mel filters."""
    checks.check_rank(power, 3, "the spectrogram")
    bands, count = node.integer("filterbank_channel_count", 40), node.integer("dct_coefficient_count", 13)
    checks.require(1 <= count <= bands <= _MAX_BANDS, f"cannot take {count} coefficients of {bands} channels")
    filters = _mel_filters(b, node, size_of(b, power, 2), b.cast(b.reshape(sample_rate, []), DType.FLOAT64), bands)
    energies = b.emit(ops.Max(), b.emit(ops.MatMul(), b.emit(ops.Sqrt(), power), filters), _ENERGY_FLOOR)
    cosines = math.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    return b.emit(ops.MatMul(), b.emit(ops.Log(), energies), b.const(cosines, power.dtype))


def _mel_filters(b: Builder, node: SourceNode, bins: Value, sample_rate: Value, bands: int) -> Value:
    """The `[bins, bands]` weights. They are IR, not NumPy, because the sample rate is often an input."""
    lower, upper = node.number("lower_frequency_limit", 20.0), node.number("upper_frequency_limit", 4000.0)
    checks.require(0 <= lower < upper, f"the frequency limits {lower} and {upper} are out of order")
    if sample_rate.const is not None:
        checks.require(2 * upper <= sample_rate.const, f"{upper} Hz is over half the sample rate")
    bin_width = b.div(b.mul(sample_rate, 0.5), b.cast(b.sub(bins, 1), DType.FLOAT64))
    numbers = b.cast(positions(b, bins, 0, 2), DType.FLOAT64)
    first = b.emit(ops.Floor(), b.add(b.div(lower, bin_width), 1.5))
    last = b.emit(ops.Floor(), b.div(upper, bin_width))
    heard = b.emit(ops.And(), b.emit(ops.GreaterEqual(), numbers, first), b.emit(ops.LessEqual(), numbers, last))

    # The filters peak at 1, 2, ... on a scale that is linear in mels, from 0 at `lower` to `bands + 1` at `upper`.
    low, high = math.log1p(lower / 700), math.log1p(upper / 700)
    mels = b.emit(ops.Log1p(), b.div(b.mul(numbers, bin_width), 700))
    scale = b.cast(b.where(heard, b.mul(b.sub(mels, low), (bands + 1) / (high - low)), 0), DType.FLOAT32)
    distances = b.emit(ops.Abs(), b.sub(scale, b.const(np.arange(1, bands + 1), DType.FLOAT32)))
    return b.emit(ops.Relu(), b.sub(1, distances))
