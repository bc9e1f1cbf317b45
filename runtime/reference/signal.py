"""Fourier transforms. NumPy 1.26 computes them all in double precision, hence the casts."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array
from irc.runtime.registry import kernel


@kernel(ops.Fft)
def fft(x: Array, *, axis: int) -> Array:
    return np.fft.fft(x, axis=axis).astype(x.dtype, copy=False)


@kernel(ops.Ifft)
def ifft(x: Array, *, axis: int) -> Array:
    return np.fft.ifft(x, axis=axis).astype(x.dtype, copy=False)


@kernel(ops.Rfft)
def rfft(x: Array, *, axis: int) -> Array:
    return np.fft.rfft(x, axis=axis).astype(np.result_type(x.dtype, np.complex64), copy=False)


@kernel(ops.Irfft)
def irfft(x: Array, length: Array, *, axis: int) -> Array:
    return np.fft.irfft(x, int(length), axis).astype(x.real.dtype, copy=False)
