from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from irc.ir import UnsupportedError
from tests.support.tensorflow.harness import (
    BOTH,
    FLOATS,
    INTEGERS,
    REALS,
    Const,
    case,
    check,
    data,
    each,
    fed,
    run_irc,
)

AXES = (1, -1, [0, 2], [0, 1, 2], Const(fed([])), Const(fed([-2], "int64")))
SCORES = fed([[1, 3, 3, 2], [4, 3, 2, 1], [1, np.inf, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4]], "float32")

CASES = [
    *(
        case(op, data(2, 3, 4, dtype=dtype), [0, -1])
        for op, dtype in product(("Max", "Mean", "Min", "Prod", "Sum"), ("float32", "float64", *INTEGERS))
    ),
    *(case(op, data(2, 3, dtype="float16"), 1) for op in ("Max", "Mean", "Min", "Prod", "Sum")),
    *(
        case(op, data(2, 3, 4), axes, keep_dims=keep)
        for op, axes, keep in product(("Mean", "EuclideanNorm"), AXES[:4], BOTH)
    ),
    *(case("Sum", data(2, 3, 4), axes) for axes in AXES[4:]),
    *(case(op, data(0, 3), 0) for op in ("Max", "Min", "Prod", "Sum")),
    *(case(op, data(6, 2, dtype=bool), 1, keep_dims=keep) for op, keep in product(("All", "Any"), BOTH)),
    *(case("L2Loss", data(2, 3, dtype=dtype)) for dtype in FLOATS),
    *(
        case(op, data(3, 7, dtype=dtype), axis, output_type=index)
        for op, dtype in product(("ArgMax", "ArgMin"), ("float32", "int32", "bool"))
        for axis, index in ((0, tf.int64), (-1, tf.int32))
    ),
    *(
        case(op, data(3, 4, dtype=dtype), -1, exclusive=exclusive, reverse=reverse)
        for op, dtype, exclusive, reverse in product(("Cumsum", "Cumprod"), ("float32", "int32"), BOTH, BOTH)
    ),
    *(case("TopKV2", data(2, 9, dtype=dtype), 4) for dtype in REALS),
    case("TopKV2", data(9), fed(3), index_type=tf.int64),
    case("TopKV2", data(2, 9), 0),
    case("TopK", data(2, 9), k=3).against(lambda x: tuple(tf.math.top_k(x, 3))),
    *(case("InTopK", SCORES, fed([2, 1, 3, 4, -1]), k=k) for k in (1, 2)),
    *(case("InTopKV2", SCORES, fed([2, 1, 3, 4, 2], dtype), fed(2, dtype)) for dtype in INTEGERS),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_axes_from_an_input_are_refused():
    with pytest.raises(UnsupportedError, match="the axes must be known when compiling"):
        run_irc(*case("Sum", data(2, 3), fed([0])).graph())
