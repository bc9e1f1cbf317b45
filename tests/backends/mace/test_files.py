from pathlib import Path

import numpy as np
import pytest

import irc
from irc.backends.mace.runner import run
from irc.ir import Builder, DType, Error, Module, OptionError, TensorType, UnsupportedError, ops, parse
from irc.ir.errors import CompileWarning
from irc.runtime import run as interpret
from tests.support.cases.case_builder import op, weights
from tests.support.runtimes.mace import arguments, forward, needs_mace, read
from tests.support.tflite.models import module_of

DIGITS = Path(__file__).parents[3] / "examples" / "digits" / "model.pb"
FILTERS, DEPTHWISE, MATRIX = weights(3, 3, 3, 4), weights(3, 3, 1, 8), weights(8, 5)


def cnn(b, x):
    x = b.emit(ops.Clip(0, 6), b.emit(ops.Conv(strides=(2, 2), pads=((0, 1), (0, 1))), x, FILTERS, weights(4)))
    x = b.emit(ops.Conv(strides=(1, 1), groups=4), x, DEPTHWISE)
    return b.emit(ops.Relu(), b.emit(ops.Dense(), b.emit(ops.ReduceMean((1, 2)), x), MATRIX))


@pytest.fixture
def report(tmp_path):
    return irc.compile(module_of(cnn, x=(1, 8, 8, 3)), "mace", tmp_path / "model")


def test_layers_have_their_shapes_and_fused_activations(report):
    layers = [layer for layer in read(report).op if layer.type not in ("Reshape", "Identity")]
    assert [(layer.type, layer.output_shape[0].dims, arguments(layer).get("activation")) for layer in layers] == [
        ("Conv2D", [1, 4, 4, 4], b"RELUX"),
        ("DepthwiseConv2d", [1, 8, 2, 2], None),
        ("Reduce", [8, 1, 1], None),
        ("FullyConnected", [1, 5, 1, 1], b"RELU"),
    ]
    assert (arguments(layers[0])["padding_values"], arguments(layers[0])["max_limit"]) == ([1, 1], 6)


def test_weights_lie_at_their_offsets_in_the_order_of_the_kernels(report):
    net, data = read(report), (report.out / "model.data").read_bytes()
    stored = {t.name: np.frombuffer(data, "<f4", t.data_size, t.offset).reshape(t.dims) for t in net.tensors}
    filters = {layer.type: stored[layer.input[1]] for layer in net.op if len(layer.input) > 1}
    np.testing.assert_array_equal(filters["Conv2D"], FILTERS.transpose(3, 2, 0, 1))
    np.testing.assert_array_equal(filters["DepthwiseConv2d"], DEPTHWISE.reshape(3, 3, 4, 2).transpose(3, 2, 0, 1))
    np.testing.assert_array_equal(filters["FullyConnected"], MATRIX.T.reshape(5, 8, 1, 1))


@pytest.mark.parametrize(
    ("layout", "shape", "data_format"),
    [("channels_last", [1, 4, 4, 3], 1), ("channels_last", [1, 4, 4, 1], 1), ("channels_first", [1, 3, 4, 4], 2)],
)
def test_an_image_keeps_its_layout(tmp_path, layout, shape, data_format):
    case = op(f'avg_pool layout="{layout}", window=[2, 2], strides=[2, 2]', f"float32{shape}")
    net = read(irc.compile(case.module(), "mace", tmp_path / "model"))
    assert (net.input_info[0].dims, net.input_info[0].data_format) == (shape, data_format)
    assert net.op[0].type == "Pooling"


def test_constant_data_is_never_stored_with_rank_4(tmp_path):
    case = op("add", "float32[2, 3, 4, 5]", weights(2, 3, 4, 5))
    assert [tensor.dims for tensor in read(irc.compile(case.module(), "mace", tmp_path / "model")).tensors] == [[120]]


def awkward_names():
    module = Module()
    inputs = [module.add_input(name, TensorType(DType.FLOAT32, [2])) for name in ("a", "a/b", "a_b", "c,d")]
    module.add_output("a", Builder(module).concat(inputs, 0))
    return module


def test_names_that_mace_run_would_confuse_are_changed(tmp_path):
    report = irc.compile(awkward_names(), "mace", tmp_path / "model")
    read(report)
    assert [port.name for port in (*report.inputs, *report.outputs)] == ["a", "a/b", "a_b_1", "c_d", "a_1"]


@needs_mace
def test_awkward_names_run(tmp_path):
    feeds = dict(zip(awkward_names().input_names, weights(4, 2), strict=True))
    (got,) = forward(irc.compile(awkward_names(), "mace", tmp_path / "model"), feeds)
    np.testing.assert_array_equal(got, weights(4, 2).ravel())


@pytest.mark.parametrize("level", [0, 2])
def test_a_dynamic_batch_becomes_one(tmp_path, level):
    with pytest.warns(CompileWarning, match="batch of 1"):
        report = irc.compile(DIGITS, "mace", tmp_path / "model", level=level)
    assert read(report).output_info[0].dims == [1, 10]


@needs_mace
def test_the_example_runs(tmp_path):
    module, feeds = irc.load(DIGITS, input_shapes={"image": [3, 16, 16, 1]}), {"image": weights(3, 16, 16, 1)}
    (got,) = forward(irc.compile(module, "mace", tmp_path / "model", obfuscate=True), feeds)
    np.testing.assert_allclose(got, interpret(module, feeds)["probabilities"], atol=1e-5)


@pytest.mark.parametrize("shape", ["[n, m]", "[n, n]", "[n]"])
def test_other_dynamic_sizes_are_refused(tmp_path, shape):
    with pytest.raises(UnsupportedError, match=r"(?s)'x0'.*--input-shape"):
        irc.compile(op("relu", f"float32{shape}").module(), "mace", tmp_path / "model")


def test_one_refusal_names_every_op(tmp_path):
    module = parse("graph(%x: float32[2], %i: int32[1]) { %a = sin(%x) %b = gather(%a, %i) return %b }")
    with pytest.raises(UnsupportedError, match=r"(?s)gather.*int32.*input.*'i'.*sin"):
        irc.compile(module, "mace", tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_compression_is_refused(tmp_path):
    with pytest.raises(OptionError, match="compressed"):
        irc.compile(DIGITS, "mace", tmp_path / "model", compress="int8")


@pytest.mark.parametrize(
    ("program", "shape", "message"),
    [
        ("", (1, 8, 8, 3), "set MACE_RUN"),
        ("./missing", (1, 8, 8, 3), "cannot run"),
        ("true", (2, 8, 8, 3), "--input-shape"),
        ("true", (1, 8, 8, 3), "wrote no 'y0'"),
        ("false", (1, 8, 8, 3), "status 1"),
    ],
)
def test_the_runner_reports_failures(report, monkeypatch, program, shape, message):
    monkeypatch.setenv("MACE_RUN", program)
    with pytest.raises(Error, match=message):
        run(report.out, {"x": weights(*shape)}, ["y0"])
