"""The versions of operators, against those that TFLiteConverter gives the same graph."""

import pytest
import tensorflow as tf

import irc
from tests.support.runtimes.tflite import versions


def five_axes(x, y):
    moved = tf.pad(tf.transpose(x, [4, 2, 3, 1, 0])[:, ::2, :, 1:], [[0, 0], [1, 1], [1, 0], [0, 1], [0, 0]])
    return tf.minimum(tf.maximum(moved / y, y), y) - y


def arithmetic(x, y):
    return (x + y) * x - y


def moves(x, y):
    return tf.gather(tf.concat([tf.transpose(x)[::2], y], 0), [2, 0, 0])


GRAPHS = {
    "five-axes": (five_axes, "float32", [2, 3, 4, 5, 6], [2], "TRANSPOSE PAD STRIDED_SLICE DIV MAXIMUM MINIMUM SUB"),
    "int64": (arithmetic, "int64", [4], [4], "ADD MUL SUB"),
    "float32": (arithmetic, "float32", [4], [4], "ADD MUL SUB"),
    "int32": (lambda x, y: tf.where(tf.sign(x) + tf.abs(y)), "int32", [4], [4], "SIGN ABS"),
    "bool": (moves, "bool", [3, 4], [2, 3], "TRANSPOSE STRIDED_SLICE CONCATENATION GATHER"),
    "int8": (moves, "int8", [3, 4], [2, 3], "TRANSPOSE STRIDED_SLICE CONCATENATION GATHER"),
    "int16": (lambda x, y: tf.gather(tf.concat([x, y], 0), [2, 0, 0]), "int16", [3], [2], "CONCATENATION GATHER"),
}


@pytest.mark.parametrize(("function", "dtype", "first", "second", "operators"), GRAPHS.values(), ids=GRAPHS)
def test_versions_are_the_converters(function, dtype, first, second, operators, tmp_path):
    specs = tf.TensorSpec(first, dtype, "x"), tf.TensorSpec(second, dtype, "y")
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    theirs = versions(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert())
    (tmp_path / "m.pb").write_bytes(concrete.graph.as_graph_def().SerializeToString())
    ours = versions(irc.compile(tmp_path / "m.pb", "tflite", tmp_path / "m.tflite").out.read_bytes())
    assert {name: ours[name] for name in operators.split()} == {name: theirs[name] for name in operators.split()}
