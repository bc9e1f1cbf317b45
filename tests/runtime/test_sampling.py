"""Resizing against TensorFlow. The ONNX frontend's tests hold the other rules against ONNX Runtime."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from irc.ir import ExecutionError, InferenceError, ops
from tests.support.kernels import assert_close, compute, normal

TENSORFLOW = {
    "nearest": tf.raw_ops.ResizeNearestNeighbor,
    "linear": tf.raw_ops.ResizeBilinear,
    "cubic": tf.raw_ops.ResizeBicubic,
}
FLAGS = [(False, False), (True, False), (False, True)]


@pytest.mark.parametrize("mode", TENSORFLOW)
@pytest.mark.parametrize(("corners", "centres"), FLAGS)
def test_resize_matches_tensorflow(mode, corners, centres):
    op, x = ops.Resize.from_tensorflow((1, 2), mode, corners, centres), normal(2, 5, 7, 3)
    assert op.tensorflow_flags() == (corners, centres)
    for sizes in ([10, 14], [3, 4], [1, 1], [5, 16], [13, 2]):
        expected = TENSORFLOW[mode](images=x, size=sizes, align_corners=corners, half_pixel_centers=centres)
        assert_close(compute(op, x, sizes), expected)


@pytest.mark.parametrize(("corners", "centres"), FLAGS)
def test_nearest_breaks_ties_as_tensorflow(corners, centres):
    op = ops.Resize.from_tensorflow([2], "nearest", corners, centres)
    for size, count in itertools.product([2, 6, 14, 26, 30], [3, 22, 23, 41, 46, 47, 82, 94]):
        x = np.arange(size, dtype=np.int32).reshape(1, 1, size, 1)
        expected = TENSORFLOW["nearest"](images=x, size=[1, count], align_corners=corners, half_pixel_centers=centres)
        assert_close(compute(op, x, [count]), expected, 0)


@pytest.mark.parametrize(("mode", "method"), [("linear", "bilinear"), ("cubic", "bicubic")])
def test_antialias_matches_tensorflow(mode, method):
    op = ops.Resize((1, 2), mode, cubic_coefficient=-0.5, exclude_outside=True, antialias=True)
    x = normal(1, 17, 9, 2)
    assert op.tensorflow_flags() is None
    assert_close(compute(op, x, [5, 12]), tf.image.resize(x, [5, 12], method, antialias=True))


def test_interpolated_integers_round_and_saturate():
    x = np.array([0, 0, 255, 255], np.uint8)
    op = ops.Resize.from_tensorflow([0], "cubic", False, False)
    exact = tf.raw_ops.ResizeBicubic(images=x.reshape(1, 4, 1, 1), size=[9, 1]).numpy().ravel()
    assert exact.max() > 255
    assert_close(compute(op, x, [9]), np.rint(exact).clip(0, 255).astype(np.uint8), 0)


def test_empty_tensors():
    assert compute(ops.Resize((1,), "linear"), normal(0, 3), [5]).shape == (0, 5)
    assert compute(ops.Resize((1,), "linear"), normal(2, 3), [0]).shape == (2, 0)
    with pytest.raises(ExecutionError, match="cannot resize an empty tensor"):
        compute(ops.Resize((1,)), normal(2, 0), [3])


def test_crop_needs_a_roi():
    with pytest.raises(InferenceError, match="roi"):
        compute(ops.Resize((0,), coordinates="crop"), normal(3), [2])


def test_grid_sample_at_pixel_centres_is_the_identity():
    x = normal(1, 3, 5, 2)
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, 5), np.linspace(-1, 1, 3)), -1)[None].astype(np.float32)
    assert_close(compute(ops.GridSample("cubic", align_corners=True), x, grid), x)
