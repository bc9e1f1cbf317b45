from itertools import product

import pytest
import tensorflow as tf

from irc.ir import ExecutionError
from tests.support.tensorflow.harness import (
    INTEGERS,
    Const,
    Fixed,
    case,
    check,
    check_program,
    data,
    each,
    fed,
    run_irc,
    sizes,
)

X = data(2, 3, 4)
TYPES = ("float32", "int64", "bool")


CASES = [
    *(case(op, x, out_type=t) for op, x, t in product(("Shape", "Size"), (X, data()), (tf.int32, tf.int64))),
    case("ShapeN", (X, data(5))),
    case("Rank", X),
    *(case("EnsureShape", X, shape=shape) for shape in ([2, None, 4], [None] * 3)),
    case("BroadcastArgs", [3, 1], [2, 1, 5]),
    case("BroadcastArgs", Fixed(fed([3, 1])), Fixed(fed([2, 1, 0]))),
    *(case("BroadcastTo", data(3, 1), shape) for shape in sizes([2, 3, 4])),
    *(case("Reshape", X, shape) for shape in (*sizes([4, -1]), [24], [1, 2, 12])),
    case("Reshape", data(1, 1), Const(fed([]))),
    case("Reshape", data(0, 3), [3, 0, 5]),
    *(case("ExpandDims", X, axis) for axis in (0, 3, -1, -4, [1])),
    *(case("Squeeze", data(1, 3, 1, 2), squeeze_dims=axes) for axes in ([0], [-2, 0])),
    case("Squeeze", Fixed(data(1, 3, 1, 2))),
    case("Squeeze", X),
    *(case("Transpose", data(2, 3, 4, dtype=dtype), [2, 0, 1]) for dtype in TYPES),
    *(case("ConjugateTranspose", data(2, 3, dtype=dtype), [1, 0]) for dtype in ("float32", "complex64")),
    *(case("InvertPermutation", fed([2, 0, 3, 1], dtype)) for dtype in INTEGERS),
    *(case("Tile", X, repeats) for repeats in (*sizes([2, 1, 3]), [0, 1, 1])),
    *(case("ConcatV2", (X, data(2, 0, 4), data(2, 1, 4)), axis) for axis in (1, -2)),
    case("Concat", 0, (X, data(1, 3, 4))),
    *(case("Pack", (X, -X), axis=axis) for axis in (0, 3, -2)),
    case("Pack", (fed(3), 4)),
    *(case("Unpack", X, num=X.shape[axis], axis=axis) for axis in (0, -1)),
    case("Unpack", fed([4, 5, 6]), num=3),
    *(case("Split", axis, X, num_split=count) for axis, count in ((0, 1), (-1, 2), (1, 3))),
    case("Split", 0, fed([4, 5, 6, 7]), num_split=2),
    *(case("SplitV", X, parts, -1, num_split=3) for parts in (*sizes([1, -1, 1]), [1, 0, 3])),
    *(case("Pad", X, amounts) for amounts in (*sizes([[0, 0], [1, 2], [3, 0]]), [[0, 0]] * 3)),
    *(case("PadV2", data(2, 3, dtype=dtype), [[1, 0], [2, 1]], fed(5, dtype)) for dtype in TYPES),
    *(
        case("MirrorPad", X, amounts, mode=mode)
        for amounts, mode in product(sizes([[1, 0], [2, 2], [0, 3]]), ("REFLECT", "SYMMETRIC"))
    ),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_sizes_stay_symbolic_through_shape_arithmetic():
    def flatten(x):
        batch, height, width, _ = tf.unstack(tf.shape(x))
        leading, _ = tf.split(tf.shape(x), [1, -1])
        return tf.reshape(x, tf.concat([leading, [height * width], tf.shape(x)[-1:]], 0)) + tf.zeros([batch, 1, 1])

    module = check_program(flatten, [None, None, 5, 3], (2, 4, 5, 3), (1, 1, 5, 3))
    batch, height, _, _ = module.inputs["x0"].shape
    assert module.outputs["y"].shape == (batch, 5 * height, 3)


def test_ensure_shape_makes_sizes_static():
    module = check_program(lambda x: tf.ensure_shape(x, [None, 3]), [None, None], (2, 3))
    assert module.outputs["y"].shape[1] == 3


def test_squeezing_a_dynamic_size_of_one_fails_with_the_remedy():
    with pytest.raises(ExecutionError, match="--input-shape"):
        run_irc(*case("Squeeze", data(1, 3)).graph(dynamic=True))
