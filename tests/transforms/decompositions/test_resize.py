import typing

import numpy as np
import pytest

from irc.ir import ops
from irc.ir.ops.sampling import Rounding
from irc.testing import assert_same_values, check_unchanged, run_pass
from irc.transforms.passes.legalize import Legalize
from tests.support.decompositions.families import check_decomposes
from tests.support.kernels import normal, single_op

RULES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
MODES = ["nearest", "linear", "cubic"]


@pytest.mark.parametrize("rule", RULES)
def test_each_coordinate_rule(rule):
    scales = np.float32([1.7, 0.3])
    check_decomposes(ops.Resize((0, 2), "linear", rule), normal(4, 2, 5), [6, 1], scales, constants=[1])


@pytest.mark.parametrize("rounding", typing.get_args(Rounding))
def test_each_rounding(rounding):
    check_decomposes(ops.Resize((0,), "nearest", "asymmetric", rounding), np.arange(5), [10], constants=[1])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", [(False, False), (True, False), (False, True)])
def test_tensorflow_rules(mode, flags):
    check_decomposes(ops.Resize.from_tensorflow([0], mode, *flags), normal(14, 2), [46], constants=[1])


def test_crop_and_integers():
    x, roi = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4), np.float32([[0.1, -0.3], [0.8, 1.2]])
    check_decomposes(ops.Resize((0, 1), "cubic", "crop", fill=9), x, [1, 6], np.float32([1, 1]), roi, constants=[1])


def test_antialias_needs_a_static_scale():
    module, _ = single_op(ops.Resize((0,), "cubic", antialias=True), normal(11, 2), [4], constants=[1])
    result = run_pass(Legalize(only="resize"), module)
    assert "resize" not in [node.op.name for node in result.walk()]
    assert_same_values(module, result, atol=1e-5)
    check_unchanged(
        Legalize(only="resize"),
        "graph(%x: float32[n], %s: int64[1]) {"
        ' %y = resize(%x, %s, axes=[0], mode="linear", antialias=true) return %y }',
    )


@pytest.mark.parametrize(("mode", "layout"), [("linear", "channels_first"), ("nearest", "channels_last")])
def test_crop_and_resize(mode, layout):
    boxes = np.float32([[0, 0, 1, 1], [0.1, 0.7, 0.8, 0.2], [-0.3, 0.2, 0.6, 1.4]])
    check_decomposes(
        ops.CropAndResize(mode, 7, layout=layout), normal(2, 6, 9, 3), boxes, [1, 0, 1], [3, 5], constants=[3]
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("padding", "corners"), [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)])
def test_grid_sample(mode, padding, corners):
    op = ops.GridSample(mode, padding, corners, layout="channels_first")
    check_decomposes(op, normal(2, 3, 4, 5), normal(2, 6, 3, 2) * 1.5)
