"""Weights of types that NumPy lacks stay packed, and ONNX Runtime's lookups in them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import irc
from irc import ir, runtime
from tests.support.onnx.models import assert_same, floats, onnx_runtime, save

IDS = {"x": np.array([[4, -2, 39]])}


def random_tensor(name, data_type, shape, bits):
    data = np.random.default_rng(shape).integers(0, 256, -(-np.prod(shape) * bits // 8), np.uint8)
    return TensorProto(name=name, data_type=data_type, dims=shape, raw_data=data.tobytes())


def model_of(nodes, initializers, feed):
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(feed.dtype), feed.shape)
    graph = helper.make_graph(nodes, "g", [x], [onnx.ValueInfoProto(name="y")], initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def check_stays_packed(folder, model, feeds):
    source = save(folder, model)
    stored = irc.compile(source, "ir", folder / "model.ir").out
    assert (folder / "model.ir.weights").stat().st_size < 1.1 * source.stat().st_size
    expected = onnx_runtime(source, feeds)
    assert_same(runtime.run(ir.read(stored), feeds), expected)
    written = irc.compile(stored, "onnx", folder / "out.onnx").out
    assert written.stat().st_size < 1.1 * source.stat().st_size
    assert_same(onnx_runtime(written, feeds), expected)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("data_type", "bits"),
    [(TensorProto.UINT8, 4), (TensorProto.UINT8, 8), (TensorProto.INT4, 4), (TensorProto.UINT4, 4)],
)
def test_a_lookup_in_blocks(tmp_path, data_type, bits, has_zero_points):
    stored_bits = 8 if data_type == TensorProto.UINT8 else 4
    table = random_tensor("table", data_type, [200, 96 * bits // stored_bits], stored_bits)
    zeros = random_tensor("zeros", data_type, [200, -(-3 * bits // stored_bits)], stored_bits)
    names = ["table", "x", "scales", *["zeros"] * has_zero_points]
    node = helper.make_node("GatherBlockQuantized", names, ["y"], domain="com.microsoft", bits=bits, block_size=32)
    initializers = [table, numpy_helper.from_array(floats(200, 3), "scales"), *[zeros] * has_zero_points]
    check_stays_packed(tmp_path, model_of([node], initializers, IDS["x"]), IDS)


@pytest.mark.parametrize("shape", [[100, 64], [99, 63]])
@pytest.mark.parametrize("data_type", [TensorProto.INT4, TensorProto.UINT4])
def test_four_bit_initializers(tmp_path, data_type, shape):
    nodes = [
        helper.make_node("DequantizeLinear", ["qvalues", "scales"], ["w"], axis=1),
        helper.make_node("Gather", ["w", "x"], ["y"]),
    ]
    initializers = [random_tensor("qvalues", data_type, shape, 4), numpy_helper.from_array(floats(shape[1]), "scales")]
    check_stays_packed(tmp_path, model_of(nodes, initializers, IDS["x"]), IDS)


def test_bfloat16_initializers(tmp_path):
    bits = (floats(300, 200).view(np.uint32) >> 16).astype(np.uint16)
    weights = TensorProto(name="narrow", data_type=TensorProto.BFLOAT16, dims=bits.shape, raw_data=bits.tobytes())
    nodes = [
        helper.make_node("Cast", ["narrow"], ["w"], to=TensorProto.FLOAT),
        helper.make_node("Gather", ["w", "x"], ["y"]),
    ]
    check_stays_packed(tmp_path, model_of(nodes, [weights], IDS["x"]), IDS)
