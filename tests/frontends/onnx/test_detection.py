import numpy as np
import pytest

from tests.frontends.onnx.families import Fed, check_node
from tests.runtime.families import normal

single = np.float32
FEATURES = Fed(normal(2, 3, 9, 11), "n.hw")
BOXES = single([[0, 0, 20, 16], [3.3, 1, 9.1, 14.7], [-6, -5, 4, 30], [5, 5, 5, 5], [40, 40, 50, 50]])
IMAGES = np.int64([1, 0, 0, 1, 0])


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("bounds", [[], [[5]], [[50], single([0.3])], [np.int64(50), single(0.5), single(0.2)]])
def test_non_max_suppression(centred, bounds):
    inputs = [Fed(np.abs(normal(2, 30, 4)), "bn"), Fed(normal(2, 3, 30), "b.n"), *bounds]
    check_node("NonMaxSuppression", inputs, 11, center_point_box=centred)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align(opset, mode, samples):
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": samples}
    check_node("RoiAlign", [FEATURES, Fed(BOXES, "r"), Fed(IMAGES, "r")], opset, mode=mode, **options)


def test_max_roi_pool():
    regions = Fed(np.hstack([single(IMAGES[:, None]), BOXES]), "r")
    check_node("MaxRoiPool", [FEATURES, regions], 7, pooled_shape=[2, 3], spatial_scale=0.5)


def test_deform_conv():
    x, offsets, mask = normal(2, 4, 7, 6), normal(2, 24, 3, 6) * 2, normal(2, 12, 3, 6)
    inputs = [Fed(x, "n.hw"), normal(6, 2, 3, 2), Fed(offsets, "n.ab"), normal(6), Fed(mask, "n.ab")]
    options = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [2, 1], "pads": [1, 0, 1, 1]}
    check_node("DeformConv", inputs, 19, **options)


@pytest.mark.parametrize("options", [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}])
def test_unique(options):
    check_node("Unique", [Fed(np.int64(normal(9, 2) > 0)[:, [0, 1, 0]], "n")], 11, outputs=4, **options)


def test_det():
    check_node("Det", [Fed(normal(3, 4, 4), "n")], 11)
