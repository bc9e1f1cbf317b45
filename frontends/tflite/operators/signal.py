"""Fourier transforms, and the audio features that LiteRT has as custom operators."""

from __future__ import annotations

from irc.frontends.audio import mel_cepstrum, spectrogram
from irc.frontends.tflite.lowering import SourceNode, lowering
from irc.ir import Builder, Value, checks, ops
from irc.ir.compositions import fit_axis
from irc.ir.sizes import as_size, elements


@lowering("RFFT2D")
def rfft_2d(b: Builder, node: SourceNode, x: Value, lengths: Value) -> Value:
    """The last two axes are first padded or cropped to `lengths`."""
    checks.require(x.rank >= 2, f"needs rank 2 or more, got {x.type}")
    for axis, length in enumerate(elements(b, lengths, "fft_length", 2), x.rank - 2):
        if x.shape[axis] != length:
            x = fit_axis(b, x, axis, as_size(b, length))
    spectra = b.emit(ops.Rfft(x.rank - 1), x)
    # Converters spell a transform of one axis with a height of 1.
    return spectra if x.shape[-2] == 1 else b.emit(ops.Fft(x.rank - 2), spectra)


@lowering("AudioSpectrogram")
def audio_spectrogram(b: Builder, node: SourceNode, samples: Value) -> Value:
    size, stride = node.custom_integer("window_size"), node.custom_integer("stride")
    return spectrogram(b, samples, size, stride, bool(node.custom_number("magnitude_squared", 0)))


@lowering("Mfcc")
def mfcc(b: Builder, node: SourceNode, power: Value, sample_rate: Value) -> Value:
    """LiteRT reads the frequency limits as integers."""
    limits = node.custom_integer("lower_frequency_limit"), node.custom_integer("upper_frequency_limit")
    bands, count = node.custom_integer("filterbank_channel_count"), node.custom_integer("dct_coefficient_count")
    return mel_cepstrum(b, power, sample_rate, limits, bands, count)
