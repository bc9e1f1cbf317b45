from itertools import product

import tensorflow as tf

from tests.support.tensorflow.harness import INTEGERS, case, check, data, each, fed, sizes

TYPES = ("float32", "int64", "bool")

CASES = [
    *(case("Fill", shape, data(dtype=dtype)) for shape, dtype in zip(sizes([2, 3]), TYPES, strict=True)),
    case("Empty", [2, 3], dtype=tf.float32, init=True),
    *(case(op, data(2, 3, dtype=dtype)) for op, dtype in product(("ZerosLike", "OnesLike"), TYPES)),
    *(
        case("Range", *(fed(bound, dtype) for bound in bounds))
        for bounds, dtype in product(((1, 9, 3), (5, -2, -2), (3, 3, 1)), ("float32", "float64", *INTEGERS))
    ),
    case("Range", 0.0, 1.0, 0.1),
    *(case("LinSpace", fed(-1, "float32"), fed(2, "float32"), count) for count in (1, 7, fed(4))),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
