"""Fourier transforms against the sum that defines them."""

import numpy as np
import pytest

from irc.ir import InferenceError, ops
from tests.support.kernels import assert_close, compute, normal


@pytest.mark.parametrize("length", [1, 6, 7])
def test_transforms_follow_the_definition(length):
    waves = np.exp(-2j * np.pi * np.outer(range(length), range(length)) / length)
    real = normal(length, 3)
    signal = (real + 1j * normal(length, 3, seed=1)).astype(np.complex64)
    spectrum, half = (waves @ signal).astype(np.complex64), (waves @ real)[: length // 2 + 1].astype(np.complex64)
    assert_close(compute(ops.Fft(0), signal), spectrum)
    assert_close(compute(ops.Ifft(0), spectrum), signal)
    assert_close(compute(ops.Rfft(0), real), half)
    assert_close(compute(ops.Irfft(0), half, length), real)


def test_rfft_takes_floats():
    with pytest.raises(InferenceError, match="needs float"):
        compute(ops.Rfft(0), np.zeros(4, np.complex64))
