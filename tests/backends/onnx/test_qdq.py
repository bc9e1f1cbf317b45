import onnx
import onnxruntime
import pytest

import irc
from irc.ir import OptionError, ops
from irc.runtime import run
from tests.support.cases.quantized_cases import CASES, Net, assert_within_a_step, build
from tests.support.runtimes.onnx import load

FLOAT_OPS = {"Conv", "FusedConv", "Gemm", "MatMul", "Mul", "Concat", "Sigmoid", "LeakyRelu", "Softmax", "Relu", "Clip"}
FLOAT_OPS |= {"AveragePool", "GlobalAveragePool", "ReduceMean"}
LEFT = {
    "dense_of_a_sequence": {"Mul", "Concat"},  # on sizes
    "softmax_on_another_grid": {"Softmax"},
    "avg_pool_overhanging": {"AveragePool"},
}


def optimised(name, dtype, folder, **options):
    """The model that ONNX Runtime makes of a case, once its values are checked with and without its optimiser."""
    module, feeds = build(name, dtype)
    report, expected = irc.compile(module, "onnx", folder / "model.onnx", **options), run(module, feeds)["y"]
    assert_within_a_step(load(report)(feeds)[0], expected)
    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(folder / "optimised.onnx")
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    assert_within_a_step(onnxruntime.InferenceSession(report.out, settings).run(None, feeds)[0], expected)
    return onnx.load(folder / "optimised.onnx")


@pytest.mark.parametrize(("dtype", "options"), [("int8", {"opset": 21}), ("uint8", {}), ("int8", {"qdq": "u8s8"})])
@pytest.mark.parametrize("name", CASES)
def test_the_runtime_fuses_every_group(name, dtype, options, tmp_path):
    graph = optimised(name, dtype, tmp_path, **options).graph
    assert not {node.op_type for node in graph.node} & FLOAT_OPS - LEFT.get(name, set())


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", ["conv", "conv_of_floats", "dense_of_a_sequence", "matmul", "softmax"])
def test_the_types_of_the_source_survive_the_optimiser(name, level, tmp_path):
    optimised(name, "int8", tmp_path, qdq="source", opset=21, level=level)
    written = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert onnx.TensorProto.UINT8 not in {tensor.data_type for tensor in written}


@pytest.mark.parametrize("options", [{}, {"qdq": "u8u8"}])
def test_unsigned_weights_leave_nothing_to_saturate(options, tmp_path):
    written = optimised("conv_of_floats", "int8", tmp_path, **options).graph.initializer
    assert onnx.TensorProto.INT8 not in {tensor.data_type for tensor in written}


def test_an_unknown_form_is_refused(tmp_path):
    with pytest.raises(OptionError, match="u8s8"):
        irc.compile(build("conv", "int8")[0], "onnx", tmp_path / "model.onnx", qdq="u8s9")


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("op", [ops.Transpose((0, 2, 1, 3)), ops.MaxPool(window=(2, 2), strides=(1, 1))], ids=str)
def test_the_optimiser_takes_int8_beside_an_op_that_it_would_cross(op, level, tmp_path):
    net = Net("int8")
    after_pair = net.b.emit(ops.Tanh(), net.b.emit(op, net.image(floats=True)))
    net.b.module.add_output("y", net.pair(net.b.emit(op, after_pair), 0.01))
    report = irc.compile(net.b.module, "onnx", tmp_path / "model.onnx", opset=21, level=level)
    (actual,) = onnxruntime.InferenceSession(report.out).run(None, net.feeds)
    assert_within_a_step(actual, run(net.b.module, net.feeds)["y"])
