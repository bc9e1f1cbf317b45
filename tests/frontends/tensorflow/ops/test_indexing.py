from itertools import product

import numpy as np
import tensorflow as tf

from tests.support.tensorflow.harness import (
    Const,
    Fixed,
    case,
    check,
    data,
    each,
    fed,
)

X = data(3, 4, 5)
POINTS = [[0, 1], [2, 3], [0, 1]]
REPEATS = fed([4, 1, 4, 9, 1, 4])

CASES = [
    *(case("Gather", X, indices) for indices in (2, fed([[2, 0]]), fed([1, 1], "int64"))),
    *(case("GatherV2", X, indices, axis) for indices, axis in product((fed(1), fed([[2, 0]])), (0, 1, -1))),
    *(
        case("GatherV2", X, data(3, 2, dtype="int32", low=0), axis, batch_dims=batch)
        for axis, batch in product((1, 2), (1, -1))
    ),
    case("GatherV2", data(4, dtype=bool), fed([3, 0], "int16"), 0),
    *(case("GatherNd", X, Fixed(fed(at))) for at in (POINTS, [1, 2, 3], [[[2]], [[0]]], np.zeros((0, 2)))),
    *(
        case(f"TensorScatter{kind}", X.astype(dtype), POINTS, data(3, 5, dtype=dtype))
        for kind, dtype in product(("Add", "Sub", "Min", "Max", "Update"), ("float32", "int32"))
    ),
    *(case("ScatterNd", POINTS, data(3, 5), wrap(fed(X.shape))) for wrap in (Const, Fixed)),
    case("SparseToDense", POINTS[:2], [3, 4], data(2), 7.0),
    case("SparseToDense", fed([1, 3]), [5], 1.0, 0.0),
    case("SparseToDense", 2, [5], 1, -1),
    *(case("OneHot", fed([[0, 3, -1], [9, 1, 2]]), 4, 2.0, -1.0, axis=axis) for axis in (-1, 0, 1, 2)),
    case("OneHot", fed(2, "uint8"), fed(3), True, False),
    case("OneHot", fed([2, 0], "int64"), 3, 1, 0),
    *(case("Where", data(3, 4, dtype=dtype)) for dtype in ("bool", "int32", "float32")),
    case("Where", fed([0, 0], "bool")),
    *(case("ListDiff", REPEATS, fed([1, 7]), out_idx=index) for index in (tf.int32, tf.int64)),
    case("DynamicPartition", X, fed([2, 0, 2]), num_partitions=3),
    case("DynamicPartition", X, data(3, 4, dtype="int32", low=0, high=2), num_partitions=2),
    *(
        case(op, (fed(3), fed([[0, 4], [2, 1]])), (data(5), data(2, 2, 5)))
        for op in ("DynamicStitch", "ParallelDynamicStitch")
    ),
    case("DynamicStitch", ([0, 1, 2], [1]), (fed([5, 6, 7]), [1])),
    *(case(op, REPEATS.astype(t)) for op, t in product(("Unique", "UniqueWithCounts"), ("int32", "float32"))),
    *(case(op, fed([[1, 0, 1], [2, 5, 2]]), [1], out_idx=tf.int64) for op in ("UniqueV2", "UniqueWithCountsV2")),
    case("UniqueV2", REPEATS, Const(fed([]))),
    *(
        case(op, np.sort(data(2, 6, dtype=dtype)), data(2, 5, dtype=dtype), out_type=index)
        for op in ("LowerBound", "UpperBound")
        for dtype, index in (("float32", tf.int32), ("int32", tf.int64))
    ),
    *(case("Bucketize", data(2, 9, dtype=t), boundaries=[-1.0, 0.0, 1.5]) for t in ("float32", "float64", "int32")),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)
