"""Box selection and cropping against TensorFlow and OpenCV."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from irc.ir import ExecutionError, ops
from tests.support.kernels import assert_close, compute, normal

single = np.float32


def crowded_boxes(count):
    """Boxes that overlap, with flipped and flat ones among them, and scores with ties."""
    corners = normal(count, 2) * 0.5
    boxes = np.hstack([corners, corners + 1 + normal(count, 2, seed=1) * 0.2])
    boxes[::7] = boxes[::7, [2, 1, 0, 3]]
    boxes[3, 2:] = boxes[3, :2]
    return boxes, np.abs(normal(count)).round(1)


@pytest.mark.parametrize(
    ("limit", "iou", "floor"), [(100, 0.5, -np.inf), (4, 0.3, 0.2), (100, 0.0, 0.5), (0, 1.0, 0.0)]
)
def test_suppression_matches_tensorflow(limit, iou, floor):
    boxes, scores = crowded_boxes(300)
    rows = compute(ops.NonMaxSuppression(), boxes[None], scores[None, None], limit, single(iou), single(floor))
    assert rows[:, 2].tolist() == tf.image.non_max_suppression(boxes, scores, limit, iou, floor).numpy().tolist()


def test_adaptive_suppression_matches_opencv():
    corners, sides, scores = normal(60, 2) * 0.2, 1 + np.abs(normal(60, 2, seed=1)) * 0.2, np.abs(normal(60))
    expected = cv2.dnn.NMSBoxes(np.hstack([corners, sides]).tolist(), scores.tolist(), 0.1, 0.9, eta=0.9)
    boxes = np.hstack([corners, corners + sides])
    rows = compute(ops.NonMaxSuppression(0.9), boxes[None], scores[None, None], 60, single(0.9), single(0.1))
    assert rows[:, 2].tolist() == list(expected)


@pytest.mark.parametrize("sigma", [0.0, 0.3])
@pytest.mark.parametrize("iou", [0.4, 1.0])
def test_soft_suppression_matches_tensorflow(sigma, iou):
    boxes, scores = crowded_boxes(40)
    expected = tf.image.non_max_suppression_with_scores(boxes, scores, 20, iou, 0.15, sigma)
    indices, kept = compute(ops.SoftNonMaxSuppression(), boxes, scores, 20, *single([iou, 0.15, sigma]))
    assert indices.tolist() == expected[0].numpy().tolist()
    assert_close(kept, expected[1])


@pytest.mark.parametrize(("mode", "method"), [("linear", "bilinear"), ("nearest", "nearest")])
@pytest.mark.parametrize("sizes", [[3, 5], [1, 4]])
def test_crop_and_resize_matches_tensorflow(mode, method, sizes):
    x, images = normal(2, 6, 9, 3), np.array([1, 0, 0, 1], np.int32)
    boxes = single([[0, 0, 1, 1], [0.1, 0.7, 0.8, 0.2], [-0.3, 0.2, 0.6, 1.4], [0.5, 0.5, 0.5, 0.5]])
    expected = tf.image.crop_and_resize(x, boxes, images, sizes, method, 7.0)
    assert_close(compute(ops.CropAndResize(mode, 7), x, boxes, images, sizes), expected)


@pytest.mark.parametrize("op", [ops.RoiAlign((2, 3)), ops.RoiPool((2, 3))])
def test_no_boxes_and_bad_images(op):
    assert compute(op, normal(1, 4, 4, 5), normal(0, 4), np.zeros(0, np.int64)).shape == (0, 2, 3, 5)
    with pytest.raises(ExecutionError, match="outside the batch of 1"):
        compute(op, normal(1, 4, 4, 5), normal(1, 4), [-1])
