import numpy as np
import pytest

import irc
from irc.transforms.quantized import match_group
from tests.support.kernels import normal
from tests.support.onnx.families import Fed, check_node, feeds_of, import_model, node_model, op_names, run_onnxruntime

single = np.float32


def qvalues(*shape, dtype=np.uint8):
    # Signed values stay within 7 bits, as ONNX Runtime's AVX2 products saturate beyond.
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize(
    ("opset", "shape", "options"),
    [(10, (), {}), (10, (1,), {}), (13, (5,), {}), (13, (3,), {"axis": -1}), (21, (2, 3, 3), {"block_size": 2})],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantize_and_dequantize(opset, shape, options, dtype):
    parameters = [np.abs(normal(*shape)) / 40, qvalues(*shape, dtype=dtype)]
    check_node("QuantizeLinear", [Fed(normal(2, 5, 3), "n"), *parameters], opset, tolerance=0, **options)
    check_node(
        "DequantizeLinear", [Fed(qvalues(2, 5, 3, dtype=dtype), "n"), *parameters], opset, tolerance=0, **options
    )


def test_dequantised_weights_stay_quantised():
    assert op_names(check_node("DequantizeLinear", [qvalues(4, 3), single(0.1)], 13)) == ["dequantize"]


@pytest.mark.parametrize("x", [normal(50, 40), np.abs(normal(2, 3)), -np.abs(normal(2, 3)), np.zeros((2, 3), single)])
def test_dynamic_quantize(x):
    assert op_names(check_node("DynamicQuantizeLinear", [Fed(x, "n")], 11, 3, tolerance=0)) == ["dynamic_quantize"]


@pytest.mark.parametrize(
    "zeros", [[], [Fed(np.uint8(9))], [None, np.int8(3)], [np.uint8(9), qvalues(4, dtype=np.int8)]]
)
def test_matmul_integer(zeros):
    inputs = [Fed(qvalues(2, 3, 900), "bs"), qvalues(900, 4, dtype=np.int8), *zeros]
    assert op_names(check_node("MatMulInteger", inputs, 10, tolerance=0)) == ["matmul_integer"]


def test_matmul_integer_of_vectors():
    check_node("MatMulInteger", [Fed(qvalues(5)), qvalues(2, 5, 4)], 10, tolerance=0)
    check_node("MatMulInteger", [Fed(qvalues(3, 5), "n"), qvalues(5)], 10, tolerance=0)


@pytest.mark.parametrize("options", [{"pads": [1, 0, 2, 1], "dilations": [2, 1]}, {"auto_pad": "SAME_UPPER"}])
def test_conv_integer(options):
    inputs = [Fed(qvalues(2, 4, 7, 6), "n.hw"), qvalues(6, 2, 3, 2), np.uint8(100), np.uint8(7)]
    module = check_node("ConvInteger", inputs, 10, tolerance=0, group=2, strides=[2, 1], **options)
    assert op_names(module) == ["conv_integer"]


def qlinear_nodes(scale, x_scale):
    def inputs(x, weights):
        return [x, x_scale, np.uint8(120), weights, scale, np.zeros_like(scale, np.int8), single(0.3), np.uint8(99)]

    yield "QLinearMatMul", inputs(Fed(qvalues(2, 30, 9), "bs"), qvalues(9, 4, dtype=np.int8)), {}
    convolved = inputs(Fed(qvalues(2, 3, 9, 8), "n.hw"), qvalues(4, 3, 3, 3, dtype=np.int8))
    yield "QLinearConv", [*convolved, np.int32([900, -4000, 0, 5])], {"pads": [1, 1, 1, 1]}


WEIGHT_SCALES = pytest.mark.parametrize("scale", [single(0.02), single([0.01, 0.02, 0.03, 0.013])])


@WEIGHT_SCALES
def test_qlinear_products_with_a_fed_scale(scale):
    for op, inputs, options in qlinear_nodes(scale, Fed(single(0.05))):
        check_node(op, inputs, 10, tolerance=0, **options)


@WEIGHT_SCALES
def test_static_qlinear_products_are_groups_and_keep_their_ties(scale, tmp_path):
    for op, inputs, options in qlinear_nodes(scale, single(0.05)):
        model = node_model(op, inputs, 10, **options)
        module = import_model(model)
        assert any(map(match_group, module.walk()))
        package = irc.load_package(irc.compile(module, "numpy", tmp_path / op).out)
        np.testing.assert_array_equal(package.run(feeds_of(inputs))["y0"], run_onnxruntime(model, inputs)[0])
