from itertools import product

import numpy as np
import pytest

from tests.support.tensorflow.harness import BOTH, Const, Fixed, case, check, data, each, fed, run_irc

VECTOR, MATRIX = fed([1, 0, 7, 1, 3, 4]), fed([[1, 1, 9], [0, 3, 1]])
NO_WEIGHTS = data(0)
COORDINATES = Fixed(fed([[0, 0], [0, 1], [2, 0], [2, 1], [2, 2], [3, 0]], "int64"))

CASES = [
    case("Bincount", MATRIX, 4, Const(fed([]))),
    case("Bincount", MATRIX, fed(12), data(2, 3, dtype="float64")),
    *(
        case("DenseBincount", x, fed(4), weights, binary_output=binary)
        for x in (VECTOR, MATRIX)
        for weights, binary in ((NO_WEIGHTS, False), (NO_WEIGHTS, True), (data(*x.shape), False))
    ),
    case("DenseBincount", MATRIX.astype("int64"), fed(4, "int64"), data(2, 3, dtype="int64")),
    case("DenseBincount", data(0, 3, dtype="int32"), 4, NO_WEIGHTS),
    case("DenseBincount", VECTOR, 0, NO_WEIGHTS),
    *(
        case("SparseBincount", COORDINATES, VECTOR, Fixed(fed([5, 3], "int64")), 5, weights, binary_output=binary)
        for weights, binary in ((NO_WEIGHTS, True), (data(6), False))
    ),
    case("SparseBincount", data(6, 1, dtype="int64", low=0), VECTOR, Fixed(fed([9], "int64")), 5, NO_WEIGHTS),
    *(
        case("RaggedBincount", fed([0, 0, 4, 4, 6, 6], "int64"), VECTOR, 5, weights, binary_output=binary)
        for weights, binary in ((NO_WEIGHTS, True), (data(6), False))
    ),
    *(
        case(
            "HistogramFixedWidth",
            data(4, 50, dtype=dtype, low=-9, high=9),
            fed([-5, 7], dtype),
            9 if static else fed(6),
        )
        for dtype, static in product(("float32", "int32"), BOTH)
    ),
    *(
        case("HistogramFixedWidth", np.arange(-9, 30, dtype="f4") / 10, fed([-0.3, 2.1], "f4"), n)
        for n in (3, 8, 12, 24)
    ),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_a_negative_value_fails_the_run_as_in_tensorflow():
    with pytest.raises(Exception, match="a value is negative"):
        run_irc(*case("DenseBincount", fed([1, -1]), 4, NO_WEIGHTS).graph())
