"""Whole quantised models, beside TensorFlow and TFLiteConverter."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import irc
from tests.support.cases.case_builder import weights
from tests.support.runtimes.tflite import RUNTIMES, float_tensors, operators, versions

SHAPE = (1, 12, 12, 4)
SAMPLES = np.random.default_rng(0).uniform(-1, 1, (8, *SHAPE)).astype(np.float32)


def traced(function):
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(SHAPE, name="x"))


def rounded(x, low, high):
    return tf.quantization.fake_quant_with_min_max_vars(x, low, high)


def per_channel(filters):
    reach = np.abs(filters).reshape(-1, filters.shape[-1]).max(0)
    return tf.quantization.fake_quant_with_min_max_vars_per_channel(filters, -reach, reach, narrow_range=True)


def lopsided(filters):
    """As `tf.contrib.quantize` trained them, with a zero point that int8 kernels cannot take."""
    return tf.quantization.fake_quant_with_min_max_vars(filters, -0.4, 1.0, narrow_range=True)


def trained_for_integers(x, stored):
    x = rounded(x, -1.0, 1.0)
    x = rounded(tf.nn.relu6(tf.nn.conv2d(x, stored(weights(3, 3, 4, 8)), 2, "SAME") + weights(8)), 0.0, 6.0)
    y = rounded(tf.nn.depthwise_conv2d(x, stored(weights(3, 3, 8, 1)), [1] * 4, "SAME"), -30.0, 30.0)
    x = tf.nn.max_pool2d(rounded(tf.nn.relu(x + y), 0.0, 30.0), 2, 2, "VALID")
    x = tf.reshape(rounded(tf.reduce_mean(x, [1, 2], keepdims=True), 0.0, 20.0), [1, 8])
    return rounded(x @ stored(weights(8, 5)) + weights(5), -40.0, 40.0)


@pytest.mark.parametrize(("stored", "runtimes"), [(per_channel, RUNTIMES), (lopsided, RUNTIMES.keys() - {"micro"})])
def test_fake_quantisation_becomes_an_integer_file(stored, runtimes, tmp_path):
    function = traced(lambda x: trained_for_integers(x, stored))
    (tmp_path / "m.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    report = irc.compile(tmp_path / "m.pb", "tflite", tmp_path / "m.tflite")
    assert (float_tensors(report.out), report.float_ops) == (2, ())
    assert operators(report.out).count("QUANTIZE") == 1
    for name in sorted(runtimes):
        (got,) = RUNTIMES[name](report.out, {"x": SAMPLES[0]}).values()
        # One step of the mean is worth at most a quarter of a step here, so the last rounding is all that shows.
        np.testing.assert_allclose(got, function(tf.constant(SAMPLES[0])), atol=1.01 * 80 / 255)


def many_operators(x):
    x = tf.nn.relu6(tf.nn.conv2d(tf.pad(x, [[0, 0], [2, 0], [0, 2], [0, 0]]), weights(3, 3, 4, 8), 2, "VALID"))
    x = tf.nn.leaky_relu(tf.nn.depthwise_conv2d(x, weights(3, 3, 8, 1), [1] * 4, "SAME")) * tf.sigmoid(x)
    x = tf.nn.conv2d_transpose(tf.nn.avg_pool2d(x, 2, 2, "VALID"), weights(2, 2, 4, 8), [1, 6, 6, 4], 2) + weights(4)
    x = tf.nn.max_pool2d(tf.nn.depth_to_space(tf.concat([x, tf.tanh(x)], 3), 2), 2, 2, "VALID")
    x = tf.image.resize(x, [12, 12]) - tf.image.resize(x, [12, 12], "nearest")
    x = tf.reshape(tf.transpose(x, [0, 3, 1, 2])[:, :, ::2], [1, 12, 12])
    return tf.nn.softmax(tf.reduce_mean(x @ x + x, 1) @ weights(12, 5) / 100)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """TFLiteConverter's int8 file, and irc's of that."""
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced(many_operators)])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in SAMPLES)
    converter.inference_input_type = converter.inference_output_type = tf.int8
    source = tmp_path_factory.mktemp("converted") / "source.tflite"
    source.write_bytes(converter.convert())
    return source, irc.compile(source, "tflite", source.with_name("m.tflite")).out


def test_versions_of_integer_operators_are_the_converters(converted):
    theirs, ours = (versions(path.read_bytes()) for path in converted)
    assert len(ours) > 15
    assert ours == {name: theirs[name] for name in ours}


def test_integer_source_keeps_its_values_and_scales(converted):
    qvalues, results = np.int8(SAMPLES[0] * 127), []
    for path in converted:
        interpreter = Interpreter(str(path))
        interpreter.allocate_tensors()
        (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.set_tensor(x["index"], qvalues)
        interpreter.invoke()
        results.append((x["quantization"], y["quantization"], interpreter.get_tensor(y["index"]).tolist()))
    assert results[0] == results[1]
    assert float_tensors(converted[1]) == 0


def test_calibration_leaves_a_norm_in_float(tmp_path):
    def normalised(x):
        x = tf.nn.conv2d(x, weights(1, 1, 4, 8), 1, "VALID")
        return x / tf.sqrt(tf.reduce_sum(x * x, 3, keepdims=True))

    (tmp_path / "m.pb").write_bytes(traced(normalised).graph.as_graph_def().SerializeToString())
    report = irc.compile(tmp_path / "m.pb", "tflite", tmp_path / "m", quantize="int8", calibrate=SAMPLES[:, 0])
    assert {"mul", "sqrt", "div"} <= {found.op for found in report.float_ops}
    assert report.quantization.fidelity_db > 25
