"""Values at the edges of an op's domain, held against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from irc import api
from irc.ir import ExecutionError
from irc.runtime import run
from irc.transforms import PassManager
from irc.transforms.passes.legalize import Legalize
from tests.support.tensorflow import harness
from tests.support.tensorflow.graphs import STYLES, assert_same, check, floats, load, op_names, session, trace, v1
from tests.support.tensorflow.harness import Fixed, case, data, each, fed

STRAYS = Fixed(fed([[0, 1], [-1, 0], [2, 2], [3, 0], [1, 3]]))
IGNORE = {"bad_indices_policy": "IGNORE"}
WITH_NAN = fed([[np.nan, 1, 2], [1, np.nan, 2], [2, 1, np.nan], [np.nan] * 3], "float32")


@each(
    [
        case("GatherNd", data(3, 3, 2), STRAYS, **IGNORE),
        case("GatherNd", data(3, 3), Fixed(fed([1, 3])), **IGNORE),
        case("ScatterNd", STRAYS, data(5, 2), [3, 3, 2], **IGNORE),
        *(case(f"TensorScatter{kind}", data(3, 3), STRAYS, data(5), **IGNORE) for kind in ("Update", "Sub", "Max")),
        *(case(op, Fixed(data(2)), Fixed(data(3)), incompatible_shape_error=False) for op in ("Equal", "NotEqual")),
        case("Equal", data(2, 1), data(3), incompatible_shape_error=False),
        *(case(op, WITH_NAN, axis) for op in ("ArgMax", "ArgMin") for axis in (0, 1)),
        *(case(op, fed([[1, 2, 3]] * 4, "float32"), WITH_NAN) for op in ("LowerBound", "UpperBound")),
        *(
            case("Cast", np.tile(np.float32([-3, 256, 1e5, -1e5]), 16), DstT=dtype)
            for dtype in (tf.uint8, tf.int8, tf.int16, tf.uint16)
        ),
    ]
)
def test_matches_tensorflow(case):
    harness.check(case)


@each(
    [
        case("GatherV2", data(3), fed([0, -1]), 0),
        case("GatherV2", data(3), [-1], 0),
        case("GatherNd", data(3, 3), Fixed(fed([[0, -1]]))),
        case("TensorScatterAdd", data(3), Fixed(fed([[-1]])), data(1)),
        case("SparseToDense", fed([-1]), [3], data(1), 0.0),
        case("SegmentSum", data(2), fed([-1, 0])),
        case("SparseSegmentSum", data(2), fed([-1]), fed([0])),
        case("UnsortedSegmentSum", data(2), fed([0, 2]), 2),
        case("SparseSoftmaxCrossEntropyWithLogits", data(1, 3), fed([-1])),
        *(case(op, fed([7, 7]), fed([1, 0])) for op in ("Div", "FloorDiv", "TruncateDiv", "FloorMod", "TruncateMod")),
    ]
)
def test_fails_where_tensorflow_does(case):
    with pytest.raises(tf.errors.OpError):
        case.expected()
    with pytest.raises(ExecutionError, match=r"negative|out of bounds|division by zero"):
        harness.run_irc(*case.graph())


def test_indices_that_cannot_be_negative_are_not_checked():
    def program(x):
        return tf.gather(x, tf.math.top_k(x, 2).indices), tf.gather(x, tf.range(tf.size(x) // 2) * 2)

    assert "guard" not in op_names(check(program, [{"x": floats(5)}]))


def test_a_scatter_into_a_variable_ignores_bad_indices_on_request():
    def program(x):
        variable = v1.Variable(tf.zeros([3, 3]), use_resource=True)
        with tf.control_dependencies([variable.assign(tf.ones([3, 3]))]):
            update = tf.raw_ops.ResourceScatterNdAdd(ref=variable.handle, indices=STRAYS.array, updates=x, **IGNORE)
        with tf.control_dependencies([update]):
            return variable.read_value()

    check(program, [{"x": floats(5)}])


@pytest.mark.parametrize(("dtype", "end", "tolerance"), [("float32", 9, 2e-5), ("float64", 26, 1e-12)])
def test_erfc_keeps_its_digits_in_the_tail(dtype, end, tolerance):
    feed = {"x": np.append(np.linspace(-end, end, 1001), [np.inf, -np.inf, np.nan]).astype(dtype)}
    module, expected = load(trace(tf.math.erfc, feed)[0]), tf.math.erfc(feed["x"]).numpy()
    for steps in [], [Legalize(only="erfc")]:
        PassManager(module).run(steps)
        np.testing.assert_allclose(run(module, feed)["y0"], expected, rtol=tolerance, strict=True)


def test_gelu_is_found_in_its_erfc_form():
    module = check(lambda x: 0.5 * x * tf.math.erfc(-x * 0.5**0.5), [{"x": floats(5)}])
    PassManager(module).run(api.build_pipeline(None))
    assert op_names(module) == ["gelu"]


def test_an_array_is_read_behind_a_control_edge():
    def program(x):
        array = tf.TensorArray(tf.float32, 2, element_shape=[3])
        with tf.control_dependencies([array.write(0, x).flow, array.write(1, -x).flow]):
            return array.stack()

    check(program, [{"x": floats(3)}])


def test_an_array_is_written_by_a_loop_that_does_not_carry_its_flow():
    def program(x):
        array = tf.TensorArray(tf.float32, 3, element_shape=[])

        def body(i):
            with tf.control_dependencies([array.write(i, x[i] * 2).flow]):
                return [i + 1]

        with tf.control_dependencies(tf.nest.flatten(tf.while_loop(lambda i: i < 3, body, [0]))):
            return array.stack()

    check(program, [{"x": floats(3)}])


def growing(x, depth):
    def body(i, y):
        return i + 1, tf.concat([y, growing(x, depth - 1)], 0)

    invariants = [tf.TensorShape([]), tf.TensorShape([None])]
    return tf.while_loop(lambda i, _: i < 1, body, [0, tf.ones([1])], invariants)[1] if depth else x


def collecting(x, depth):
    def body(i, array):
        return i + 1, array.write(i, collecting(x, depth - 1))

    first = [0, tf.TensorArray(tf.float32, 1)]
    return tf.reduce_sum(tf.while_loop(lambda i, _: i < 1, body, first)[1].stack(), 0) if depth else x


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("nest", [growing, collecting])
def test_deep_loops_whose_state_needs_revising_stay_within_the_limit_on_work(nest, style):
    feed = {"x": floats(2)}
    graph, outputs = trace(lambda x: nest(x, 16), feed, style)
    with session(graph) as oracle:
        assert_same(run(load(graph, outputs=outputs), feed)["y0"], oracle.run("y0:0", {"x:0": feed["x"]}))
