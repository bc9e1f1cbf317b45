from itertools import product

from tests.support.tensorflow.harness import (
    FLOATS,
    INTEGERS,
    case,
    check,
    data,
    each,
    fed,
)

CASES = [
    *(
        case(op, data(3, 5, dtype=dtype, low=-9, high=9))
        for op, dtype in product(("LeakyRelu", "LogSoftmax", "Relu6", "Selu", "Softmax", "Softsign"), FLOATS)
    ),
    case("Relu6", data(20, dtype="int32", high=9)),
    *(case("LeakyRelu", data(9), alpha=alpha) for alpha in (0.0, -0.5, 3.0)),
    *(case(op, data(2, 3, 4, low=900, high=1000)) for op in ("Softmax", "LogSoftmax")),
    case("Softmax", data(4)),
    *(
        case("SoftmaxCrossEntropyWithLogits", data(3, 4, dtype=dtype), data(3, 4, dtype=dtype, low=0, high=1, seed=1))
        for dtype in FLOATS
    ),
    *(case("SparseSoftmaxCrossEntropyWithLogits", data(3, 4), fed([3, 0, 1], dtype)) for dtype in INTEGERS),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
