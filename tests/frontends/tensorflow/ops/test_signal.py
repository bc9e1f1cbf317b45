from itertools import product

import numpy as np
import tensorflow as tf

from tests.support.tensorflow.harness import (
    BOTH,
    Fixed,
    case,
    check,
    check_program,
    data,
    each,
    fed,
)

SUFFIXES = {"": 1, "2D": 2, "3D": 3}
POWER = data(2, 3, 257, low=0, high=9)

CASES = [
    *(
        case(kind + suffix, data(2, 3, 4, 5, dtype=dtype))
        for kind, suffix, dtype in product(("FFT", "IFFT"), SUFFIXES, ("complex64", "complex128"))
    ),
    *(
        case(f"RFFT{suffix}", data(2, 4, 4, 6), lengths[-count:])
        for (suffix, count), lengths in product(SUFFIXES.items(), ([4, 4, 6], [3, 2, 5]))
    ),
    *(
        case(
            f"IRFFT{suffix}",
            np.fft.rfftn(data(2, *lengths), axes=range(-count, 0)).astype("complex64"),
            lengths[-count:],
        )
        for (suffix, count), lengths in product(SUFFIXES.items(), ([4, 4, 6], [3, 2, 5]))
    ),
    case("RFFT", data(2, 8, dtype="float64"), Fixed(fed([6])), Tcomplex=tf.complex128),
    case("IRFFT", data(2, 9, dtype="complex128"), Fixed(fed([6])), Treal=tf.float64),
    *(
        case("AudioSpectrogram", data(length, 2), window_size=size, stride=stride, magnitude_squared=squared)
        for (length, size, stride), squared in product(((100, 16, 7), (100, 20, 30), (10, 16, 4)), BOTH)
    ),
    *(case("Mfcc", POWER, rate) for rate in (16000, 8000, fed(44100))),
    case("Mfcc", POWER * 0, 16000, dct_coefficient_count=40),
    case(
        "Mfcc",
        *(POWER[..., :65], fed(16000)),
        lower_frequency_limit=300.0,
        upper_frequency_limit=7600.0,
        filterbank_channel_count=12,
        dct_coefficient_count=5,
    ),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_a_short_time_fourier_transform_of_any_length():
    check_program(lambda x: tf.abs(tf.signal.stft(x, 12, 4, 16)), [None, None], (2, 50), (1, 12))
