"""Fourier transforms. NumPy 1.26 computes them all in double precision, hence the casts."""

from __future__ import annotations

import numpy as np

from irc.runtime.kernels.common import Array


def fft(x: Array, *, axis: int) -> Array:
    return np.fft.fft(x, axis=axis).astype(x.dtype, copy=False)


def ifft(x: Array, *, axis: int) -> Array:
    return np.fft.ifft(x, axis=axis).astype(x.dtype, copy=False)


def rfft(x: Array, *, axis: int) -> Array:
    return np.fft.rfft(x, axis=axis).astype(np.result_type(x.dtype, np.complex64), copy=False)


def irfft(x: Array, length: Array, *, axis: int) -> Array:
    return np.fft.irfft(x, int(length), axis).astype(x.real.dtype, copy=False)
