from itertools import product

import pytest

from irc.ir import ExecutionError, ModelError
from tests.support.tensorflow.harness import (
    BOTH,
    Const,
    assert_same,
    case,
    check,
    data,
    each,
    in_both_formats,
    run_irc,
    run_tensorflow,
)

IMAGE, VOLUME = data(2, 7, 8, 3), data(1, 4, 5, 6, 2)
PADDINGS = ("SAME", "VALID")
WINDOWS = [([1, 3, 3, 1], [1, 2, 2, 1]), ([1, 2, 4, 1], [1, 1, 3, 1]), ([1, 1, 1, 1], [1, 3, 2, 1])]
HALVING = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1]}

CHANNELS_LAST = [
    *(
        case(op, IMAGE, ksize=ksize, strides=strides, padding=padding)
        for op, (ksize, strides), padding in product(("AvgPool", "MaxPool"), WINDOWS, PADDINGS)
    ),
    *(case("MaxPool", IMAGE.astype(dtype), **HALVING, padding="SAME") for dtype in ("float16", "float64", "int32")),
    *(case("AvgPool", IMAGE.astype(dtype), **HALVING, padding="SAME") for dtype in ("float16", "float64")),
    case("MaxPool", IMAGE - 9, **HALVING, padding="EXPLICIT", explicit_paddings=[0, 0, 1, 0, 1, 1, 0, 0]),
    *(
        case(op, VOLUME, ksize=[1, 2, 3, 2, 1], strides=[1, 1, 2, 3, 1], padding=padding)
        for op, padding in product(("AvgPool3D", "MaxPool3D"), PADDINGS)
    ),
]
CASES = [
    *(variant for one in CHANNELS_LAST for variant in in_both_formats(one)),
    *(case("MaxPool", data(2, 3, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding=p) for p in PADDINGS),
    *(case("MaxPoolV2", IMAGE, *WINDOWS[0], padding=padding) for padding in PADDINGS),
    *(
        case("MaxPoolWithArgmax", IMAGE.round(), ksize=k, strides=s, padding=padding, include_batch_in_index=batch)
        for (k, s), padding, batch in product(WINDOWS[:2], PADDINGS, BOTH)
    ),
    *(
        case("Dilation2D", IMAGE, Const(data(3, 2, 3)), strides=strides, rates=rates, padding=padding)
        for strides, rates, padding in product(([1] * 4, [1, 2, 3, 1]), ([1] * 4, [1, 2, 3, 1]), PADDINGS)
    ),
    *(
        case("ExtractImagePatches", IMAGE, ksizes=ksize, strides=strides, rates=rates, padding=padding)
        for (ksize, strides), rates, padding in product(WINDOWS, ([1] * 4, [1, 3, 2, 1]), PADDINGS)
    ),
    *(
        case("ExtractVolumePatches", VOLUME, ksizes=[1, 2, 3, 2, 1], strides=[1, 1, 2, 3, 1], padding=padding)
        for padding in PADDINGS
    ),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


@pytest.mark.parametrize("op", ["AvgPool", "MaxPool"])
def test_an_axis_that_is_a_little_short_is_refused(op):
    short = case(op, data(1, 2, 5, 1), ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="VALID")
    with pytest.raises(ValueError, match="Negative dimension"):
        short.expected()
    with pytest.raises(ModelError, match="does not fit"):
        run_irc(*short.graph())
    with pytest.raises(ExecutionError, match="too small"):
        run_irc(*short.graph(dynamic=True))


@pytest.mark.parametrize("op", ["AvgPool", "MaxPool"])
def test_an_axis_that_is_a_whole_stride_short_is_empty(op):
    graph = case(op, data(1, 1, 5, 1), ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="VALID").graph(dynamic=True)
    assert_same(run_irc(*graph), run_tensorflow(*graph))
