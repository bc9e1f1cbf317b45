import numpy as np
import pytest

from tests.support.kernels import normal
from tests.support.onnx.families import Fed, check_node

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
