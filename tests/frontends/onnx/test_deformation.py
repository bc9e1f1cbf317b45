from tests.support.kernels import normal
from tests.support.onnx.families import Fed, check_node


def test_deform_conv():
    x, offsets, mask = normal(2, 4, 7, 6), normal(2, 24, 3, 6) * 2, normal(2, 12, 3, 6)
    inputs = [Fed(x, "n.hw"), normal(6, 2, 3, 2), Fed(offsets, "n.ab"), normal(6), Fed(mask, "n.ab")]
    options = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [2, 1], "pads": [1, 0, 1, 1]}
    check_node("DeformConv", inputs, 19, **options)
