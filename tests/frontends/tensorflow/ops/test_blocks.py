from itertools import product

import tensorflow as tf

from tests.support.tensorflow.harness import (
    Const,
    Fixed,
    case,
    check,
    check_program,
    data,
    each,
    fed,
    in_both_formats,
)

AMOUNTS = [[1, 2], [0, 2]]

CASES = [
    *(
        variant
        for op, block, dtype in product(("DepthToSpace", "SpaceToDepth"), (2, 3), ("float32", "int32"))
        for variant in in_both_formats(case(op, data(2, 6, 12, 36, dtype=dtype), block_size=block))
    ),
    *(case("SpaceToBatchND", data(2, 5, 4, 3), [2, 3], wrap(fed(AMOUNTS))) for wrap in (Const, Fixed)),
    *(case("BatchToSpaceND", data(12, 4, 2, 3), [2, 3], wrap(fed(AMOUNTS))) for wrap in (Const, Fixed)),
    case("SpaceToBatchND", data(2, 6, 3), [3], [[0, 0]]),
    case("BatchToSpaceND", data(6, 2, 3), [3], [[1, 0]]),
    case("SpaceToBatch", data(2, 5, 4, 3), AMOUNTS, block_size=2),
    case("BatchToSpace", data(8, 4, 2, 3), AMOUNTS, block_size=2),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_an_atrous_convolution_of_a_dynamic_image():
    def atrous(x):
        return tf.nn.with_space_to_batch(x, [3, 2], "SAME", convolve, filter_shape=[3, 3])

    def convolve(x, _, padding):
        return tf.nn.conv2d(x, data(3, 3, 2, 4), 1, padding)

    check_program(atrous, [None, None, None, 2], (1, 7, 8, 2), (2, 9, 5, 2))
