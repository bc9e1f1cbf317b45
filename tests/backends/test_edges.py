"""What ONNX Runtime, TensorFlow and LiteRT make of the edges of ops, and how exact their sums are."""

import functools
import math

import numpy as np
import pytest
import tensorflow as tf

import irc
from tests.support.cases.case_builder import fed, op
from tests.support.cases.edge_cases import EDGE_CASES
from tests.support.conformance import check_case
from tests.support.runtimes import graphdef, onnx, tflite

RUNTIMES = {
    "onnx": ("onnx", onnx.load),
    "graphdef": ("graphdef", graphdef.load),
    "tflite": ("tflite", tflite.load),
    "tflite-without-xnnpack": ("tflite", functools.partial(tflite.load, delegate=False)),
}
pytestmark = pytest.mark.parametrize(("target", "load"), RUNTIMES.values(), ids=RUNTIMES)


@pytest.fixture
def compiled(target, load, tmp_path):
    return lambda case: load(irc.compile(case.module(), target, tmp_path / "m"))


@pytest.mark.parametrize("case", EDGE_CASES, ids=lambda case: case.name)
def test_edge(case, target, load, tmp_path):
    check_case(case, target, load, tmp_path / "m", refused=())


@pytest.mark.parametrize(
    ("sizes", "declared"),
    [((1, 1080, 1920, 2), None), ((1, 1080, 1920, 2), "n, h, w, 2"), ((1, 1, 2_000_003, 2), None)],
)
def test_instance_norm_of_a_large_image_keeps_its_digits(compiled, sizes, declared):
    x = np.random.default_rng(0).normal(100, 2, sizes).astype(np.float32)
    (y,) = compiled(op("layer_norm axes=[1, 2], epsilon=0.00001", fed(x, shape=declared)))({"x0": x})
    exact = (x - x.mean((1, 2), np.float64)) / np.sqrt(x.var((1, 2), np.float64) + 1e-5)
    assert np.abs(y - exact).max() < 2e-4


def test_mean_of_a_long_dynamic_axis_keeps_its_digits(compiled):
    x = np.random.default_rng(0).normal(100, 2, (1, 2_000_000, 2)).astype(np.float32)
    (y,) = compiled(op("reduce_mean axes=[1]", fed(x, shape="n, t, 2")))({"x0": x})
    np.testing.assert_allclose(y, x.mean(1, np.float64), rtol=1e-5)


def test_pool_over_a_large_image_keeps_its_digits(compiled):
    x = np.full((1, 720, 1280, 2), 0.7, np.float32)
    (y,) = compiled(op("avg_pool window=[720, 1280], strides=[1, 1]", fed(x)))({"x0": x})
    np.testing.assert_allclose(y, 0.7, rtol=3e-5)


@pytest.mark.parametrize("step", np.float32([0.01, 0.3, -0.03]))
def test_float_range_is_as_long_as_in_tensorflow(compiled, step):
    forward = compiled(op("range", fed(0), fed(1), step))
    for start in np.float32([0, 0.1, 5]):
        for stop in np.float32(start + np.arange(1, 101, 3) * float(step)):
            (got,) = forward({"x0": np.array(start), "x1": np.array(stop)})
            np.testing.assert_allclose(got, tf.range(start, stop, step), atol=1e-4, strict=True)


def test_erf_keeps_its_digits_near_zero(compiled):
    x = np.float32(np.geomspace(1e-20, 6, 200))
    (y,) = compiled(op("erf", fed(x)))({"x0": x})
    np.testing.assert_allclose(y, list(map(math.erf, x)), rtol=2e-6)


def test_erfc_keeps_its_digits_in_the_tail(compiled):
    x = np.float32(np.linspace(-4, 9, 200))
    (y,) = compiled(op("erfc", fed(x)))({"x0": x})
    np.testing.assert_allclose(y, list(map(math.erfc, x)), rtol=2e-5)
