"""Fourier transforms and audio features."""

from __future__ import annotations

from irc.frontends.audio import mel_cepstrum, spectrogram
from irc.frontends.slicing import Span, take_spans
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, Value, checks, ops
from irc.ir.sizes import as_size, elements, sizes_of

_AXIS_COUNTS = {"": 1, "2D": 2, "3D": 3}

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
    return spectrogram(
        b, samples, node.integer("window_size"), node.integer("stride"), node.flag("magnitude_squared", False)
    )


@lowering("Mfcc")
def mfcc(b: Builder, node: SourceNode, power: Value, sample_rate: Value) -> Value:
    bands, count = node.integer("filterbank_channel_count", 40), node.integer("dct_coefficient_count", 13)
    limits = node.number("lower_frequency_limit", 20.0), node.number("upper_frequency_limit", 4000.0)
    return mel_cepstrum(b, power, sample_rate, limits, bands, count)
