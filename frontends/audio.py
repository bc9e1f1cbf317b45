"""Spectrograms and mel-frequency cepstra, as TensorFlow and TFLite compute them."""

from __future__ import annotations

import math

import numpy as np

from irc.frontends.slicing import frames
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.sizes import positions, size_of

# Far beyond real use. They bound the tables that a damaged attribute could make the importer build.
_MAX_WINDOW = 2**24
_MAX_BANDS = 2**12
# TensorFlow's, which keeps the logarithm of silence finite.
_ENERGY_FLOOR = 1e-12


def spectrogram(b: Builder, samples: Value, size: int, stride: int, squared: bool) -> Value:
    """From `[samples, channels]` to `[channels, frames, bins]`, by a periodic Hann window padded to a power of two."""
    checks.check_rank(samples, 2, "the samples")
    checks.require(2 <= size <= _MAX_WINDOW and stride >= 1, f"cannot slide a window of {size} by {stride}")
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    windowed = b.mul(frames(b, b.transpose(samples, [1, 0]), 1, size, stride), b.const(hann, samples.dtype))
    padded = b.pad(windowed, [(0, 0), (0, 0), (0, 2 ** (size - 1).bit_length() - size)])
    magnitudes = b.emit(ops.Abs(), b.emit(ops.Rfft(2), padded))
    return b.mul(magnitudes, magnitudes) if squared else magnitudes


def mel_cepstrum(
    b: Builder, power: Value, sample_rate: Value, limits: tuple[float, float], bands: int, count: int
) -> Value:
    """The cosine transform of the logarithms of the magnitudes under triangular mel filters."""
    checks.check_rank(power, 3, "the spectrogram")
    checks.require(1 <= count <= bands <= _MAX_BANDS, f"cannot take {count} coefficients of {bands} channels")
    filters = _mel_filters(b, limits, size_of(b, power, 2), b.reshape(sample_rate, []), bands)
    energies = b.emit(ops.Max(), b.emit(ops.MatMul(), b.emit(ops.Sqrt(), power), filters), _ENERGY_FLOOR)
    cosines = math.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    return b.emit(ops.MatMul(), b.emit(ops.Log(), energies), b.const(cosines, power.dtype))


def _has_exact_edges(bins: Value, lower: float, upper: float) -> bool:
    """Whether float32, which every target has, finds the same first and last bin as TensorFlow's float64.

    Each is then the floor of a quotient of small whole numbers, which lies too far from the next to round to it.
    """
    if bins.const is None or lower % 1 or upper % 1:
        return False
    intervals = int(bins.const) - 1
    return intervals.bit_count() == 1 and 2 * intervals * upper < 2**24


def _mel_filters(b: Builder, limits: tuple[float, float], bins: Value, sample_rate: Value, bands: int) -> Value:
    """The `[bins, bands]` weights. They are IR, not NumPy, because the sample rate is often an input."""
    lower, upper = limits
    checks.require(0 <= lower < upper, f"the frequency limits {lower} and {upper} are out of order")
    if sample_rate.const is not None:
        checks.require(2 * upper <= sample_rate.const, f"{upper} Hz is over half the sample rate")
    is_folded = sample_rate.const is not None
    dtype = DType.FLOAT32 if not is_folded and _has_exact_edges(bins, lower, upper) else DType.FLOAT64
    bin_width = b.div(b.mul(b.cast(sample_rate, dtype), 0.5), b.cast(b.sub(bins, 1), dtype))
    numbers = b.cast(positions(b, bins, 0, 2), dtype)
    first = b.emit(ops.Floor(), b.add(b.div(lower, bin_width), 1.5))
    last = b.emit(ops.Floor(), b.div(upper, bin_width))
    heard = b.emit(ops.And(), b.emit(ops.GreaterEqual(), numbers, first), b.emit(ops.LessEqual(), numbers, last))

    # The filters peak at 1, 2, ... on a scale that is linear in mels, from 0 at `lower` to `bands + 1` at `upper`.
    low, high = math.log1p(lower / 700), math.log1p(upper / 700)
    mels = b.emit(ops.Log1p(), b.div(b.mul(numbers, bin_width), 700))
    scale = b.cast(b.where(heard, b.mul(b.sub(mels, low), (bands + 1) / (high - low)), 0), DType.FLOAT32)
    distances = b.emit(ops.Abs(), b.sub(scale, b.const(np.arange(1, bands + 1), DType.FLOAT32)))
    return b.emit(ops.Relu(), b.sub(1, distances))
