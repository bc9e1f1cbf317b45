import itertools

import numpy as np
import pytest

from irc.ir import ModelError, ops
from tests.support.kernels import normal
from tests.support.onnx.families import Fed, check_node, import_model, node_model, op_names

single = np.float32
IMAGE = Fed(normal(2, 3, 5, 7), "n.hw")
RULES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_rules_by_scales_and_sizes(rule, mode):
    options = {"mode": mode, "coordinate_transformation_mode": rule}
    for scales in ([1, 1, 2, 0.5], [1, 1, 1.7, 0.6], [1, 1, 3, 1.1]):
        check_node("Resize", [IMAGE, None, single(scales)], 19, **options)
    check_node("Resize", [IMAGE, None, None, Fed(np.int64([2, 3, 1, 12]))], 19, **options)


@pytest.mark.parametrize("rule", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_ties(rule, rounding):
    for size, count in [(2, 41), (6, 4), (14, 46), (26, 22), (20, 6), (7, 21), (30, 94)]:
        inputs = [Fed(np.arange(size, dtype=np.int32)), None, None, [count]]
        check_node("Resize", inputs, 13, coordinate_transformation_mode=rule, nearest_mode=rounding)


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_opset_11_with_its_empty_inputs_and_own_rule(rounding):
    inputs = [IMAGE, single([]), single([]), [2, 3, 10, 4]]
    check_node("Resize", inputs, 11, coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode=rounding)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(mode):
    check_node("Upsample", [IMAGE], 7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    check_node("Upsample", [IMAGE, Fed(single([1, 1, 3, 2.5]))], 9, mode=mode)
    check_node("Resize", [IMAGE, single([1, 1, 0.6, 1.5])], 10, mode=mode)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    check_node("Resize", [IMAGE, None, None, [9, 4]], 18, mode="linear", axes=[3, 2], keep_aspect_ratio_policy=policy)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialias(mode):
    inputs = [Fed(normal(1, 2, 17, 9), "n.hw"), None, single([1, 1, 0.3, 1.5])]
    check_node("Resize", inputs, 18, mode=mode, antialias=1, exclude_outside=1)


def test_crop():
    inputs = [IMAGE, Fed(single([0, 0, 0.1, -0.2, 1, 1, 0.7, 1.1])), None, [2, 3, 4, 6]]
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    check_node("Resize", inputs, 13, mode="linear", **options)


def test_simple_scales_keep_sizes_symbolic_and_untouched_axes_out():
    module = check_node("Resize", [IMAGE, None, single([1, 1, 2, 0.5])], 13)
    assert str(module.outputs["y0"].type) == "float32[n, 3, 2*h, floordiv(w, 2)]"
    assert module.outputs["y0"].producer(ops.Resize).op.axes == (2, 3)
    assert op_names(check_node("Resize", [IMAGE, None, single([1, 1, 1, 1])], 13)) == []


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([IMAGE], {}, "needs scales or sizes"),
        ([IMAGE, None, single([1, 1, 0, 2])], {}, "scales must be positive"),
        ([IMAGE, None, single([1, 1, 2, 2])], {"mode": "area"}, "mode must be one of"),
    ],
)
def test_malformed_resizes(inputs, options, message):
    with pytest.raises(ModelError, match=message):
        import_model(node_model("Resize", inputs, 13, **options))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample(mode):
    for padding, corners in itertools.product(["zeros", "border", "reflection"], [0, 1]):
        inputs = [IMAGE, Fed(normal(2, 6, 4, 2) * 1.5, "nab.")]
        check_node("GridSample", inputs, 16, mode=mode, padding_mode=padding, align_corners=corners)


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(corners):
    check_node("AffineGrid", [Fed(normal(2, 2, 3), "n"), [2, 3, 4, 5]], 20, align_corners=corners)
    check_node("AffineGrid", [Fed(normal(2, 3, 4), "n"), Fed(np.int64([2, 1, 3, 2, 5]))], 20, align_corners=corners)
