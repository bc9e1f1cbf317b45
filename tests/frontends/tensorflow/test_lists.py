import functools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.ops import list_ops as tl

from irc.frontends.tensorflow.importing.importer import GRAPH_OPS
from irc.frontends.tensorflow.resources import list_ops
from irc.runtime import run
from tests.support.tensorflow.graphs import (
    STYLES,
    assert_same,
    check_graph,
    floats,
    load,
    op_names,
    ops_of,
    source_ops,
    trace,
)

FEEDS = [{"x": floats(4, 3), "n": np.int32(3)}, {"x": floats(5, 2), "n": np.int32(1)}]
F32 = tf.float32
raw = tf.raw_ops


def fill(n, array, write):
    return tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, write(i, a)), (0, array))[1]


def mapped(x, n):
    return tf.map_fn(lambda row: row * 2, x)


def scanned(x, n):
    return tf.scan(lambda total, row: total * 0.5 + row, x)


def mapped_twice(x, n):
    return tf.map_fn(lambda row: tf.map_fn(tf.exp, row), x)


def written_in_a_branch(x, n):
    def write(i, a):
        return tf.cond(i > 0, lambda: a.write(i, x[i]), lambda: a.write(i, -x[0]))

    return fill(n, tf.TensorArray(F32, n), write).stack()


def partly_written(x, n):
    return fill(n, tf.TensorArray(F32, 5, element_shape=[2]), lambda i, a: a.write(i, x[i, :2] + [0, 0])).stack()


def read_while_written(x, n):
    first = tf.TensorArray(F32, n + 1, clear_after_read=False).write(0, x[0])
    return fill(n, first, lambda i, a: a.write(i + 1, a.read(i) * x[i])).read(n)


def scattered(x, n):
    array = tf.TensorArray(F32, 3, clear_after_read=False).scatter([2, 0, 1], x[:3])
    return array.gather([1, 2]), array.concat(), array.size()


def unrolled_growth(x, n):
    return tf.TensorArray(F32, 0, dynamic_size=True).write(0, x).write(1, -x).stack()


def growing(x, n):
    array = fill(n, tf.TensorArray(F32, 0, dynamic_size=True), lambda i, a: a.write(i, x[i]))
    return array.stack(), array.size()


def never_grown(x, n):
    array = tf.TensorArray(F32, 0, dynamic_size=True, element_shape=[2])
    return fill(n - 1, array, lambda i, a: a.write(i, tf.ones(2))).stack()


def ragged(x, n):
    return fill(n, tf.TensorArray(F32, n, infer_shape=False), lambda i, a: a.write(i, x[: i + 1])).concat()


def split(x, n):
    return tf.TensorArray(F32, 2, infer_shape=False).split(x, [1, tf.shape(x)[0] - 1]).read(1)


def pushed_and_popped(x, n):
    stack = fill(n, tl.empty_tensor_list(None, F32), lambda i, a: tl.tensor_list_push_back(a, x[i]))
    rest, top = tl.tensor_list_pop_back(tl.tensor_list_push_back(stack, -x[0]), F32)
    return top, tl.tensor_list_stack(rest, F32)


def resized(x, n):
    items = tl.tensor_list_from_tensor(x, None)
    return [tl.tensor_list_stack(tl.tensor_list_resize(items, size), F32) for size in (n, 7)]


def concatenated_with_lengths(x, n):
    pieces = tl.tensor_list_split(x, None, tf.cast([n, tf.shape(x)[0] - n], tf.int64))
    pieces = tl.tensor_list_scatter(x[None, :2], [2], input_handle=pieces)
    return [
        list(raw.TensorListConcat(input_handle=a, element_dtype=F32))
        for a in (pieces, tl.tensor_list_from_tensor(x[None], None))
    ]


def scattered_into_new_lists(x, n):
    lists = (
        tl.tensor_list_scatter(x[:2], [3, n - 1]),
        raw.TensorListScatter(tensor=x[:1], indices=[n], element_shape=-1),
    )
    return [tl.tensor_list_stack(items, F32) for items in lists]


def never_written(x, n):
    return tl.tensor_list_get_item(tl.tensor_list_reserve([2], n, F32), 0, F32)


DENSE = [mapped, scanned, mapped_twice, written_in_a_branch, read_while_written, scattered, unrolled_growth]
DENSE += [resized, scattered_into_new_lists, never_written]
OTHERS = [partly_written, growing, never_grown, ragged, split, pushed_and_popped, concatenated_with_lengths]


@functools.cache
def traced(program, style):
    return trace(program, FEEDS[0], style)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("program", DENSE + OTHERS)
def test_lists_match_tensorflow(program, style):
    module = check_graph(*traced(program, style), FEEDS)
    if program in DENSE:
        assert not [name for name in op_names(module) if name.startswith("sequence")]


def test_every_list_op_is_tested():
    tested = {op for p in DENSE + OTHERS for style in STYLES for op in source_ops(traced(p, style)[0])}
    assert ops_of(GRAPH_OPS, list_ops) <= tested


def test_recurrent_layer_with_dynamic_batch_and_length_needs_no_sequence():
    layer = tf.keras.layers.LSTM(4, return_sequences=True)
    layer.build((None, None, 3))
    function = tf.function(layer, autograph=False).get_concrete_function(tf.TensorSpec([None, None, 3]))
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    module = load(frozen.graph)
    x = floats(2, 5, 3)
    (result,) = run(module, {module.input_names[0]: x}).values()
    assert_same(result, layer(x).numpy())
    assert not [name for name in op_names(module) if name.startswith("sequence")]
