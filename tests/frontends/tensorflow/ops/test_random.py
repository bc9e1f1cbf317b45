from itertools import product

import numpy as np
import tensorflow as tf

from tests.support.tensorflow.harness import (
    BOTH,
    INTEGERS,
    Fixed,
    case,
    each,
    fed,
    run_irc,
    trace,
)

COUNT = 20_000
LOGITS = np.log([[0.1, 0.6, 0.3]], dtype=np.float32)

CASES = [
    *(
        case(op, [2, COUNT // 2], dtype=dtype)
        for op, dtype in product(("RandomUniform", "RandomStandardNormal", "TruncatedNormal"), (tf.float32, tf.float64))
    ),
    case("RandomUniform", Fixed(fed([COUNT])), dtype=tf.float16),
    *(case("RandomUniformInt", [COUNT], fed(-3, dtype), fed(4, dtype)) for dtype in INTEGERS),
    *(case("Multinomial", LOGITS, COUNT, output_dtype=dtype) for dtype in (tf.int32, tf.int64)),
]


@each(CASES)
def test_draws_from_tensorflows_distribution(case):
    (theirs,) = case.expected()
    (ours,), (again,) = (run_irc(*case.graph(dynamic)) for dynamic in BOTH)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert not np.array_equal(ours, again)
    # The Kolmogorov-Smirnov distance, which exceeds this bound by chance once in 10**10 runs.
    points = np.concatenate([ours.ravel(), theirs.ravel()])
    ranks = [np.searchsorted(np.sort(sample, None), points, "right") for sample in (ours, theirs)]
    assert np.abs(ranks[0] - ranks[1]).max() / COUNT < 0.035


def test_a_truncated_normal_stays_within_two_deviations():
    (sample,) = run_irc(*case("TruncatedNormal", [COUNT], dtype=tf.float32).graph())
    assert 1.9 < np.abs(sample).max() < 2


def test_dropout_with_a_fed_rate():
    graph = trace(tf.nn.dropout, [None], [])
    (y,) = run_irc(graph, {"x0": np.ones(COUNT, np.float32), "x1": np.float32(0.75)}, ["y"])
    assert set(y) == {0, 4}
    assert abs(y.mean() - 1) < 0.1
