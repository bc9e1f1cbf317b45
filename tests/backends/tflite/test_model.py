import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import irc
from irc.ir import UnsupportedError, ops, parse
from tests.support.cases.case_builder import op, weights
from tests.support.cases.composite_cases import GUARD
from tests.support.runtimes.tflite import load, operators, read
from tests.support.tflite.models import (
    FORMS,
    LAYERS,
    assert_matches,
    check_compress_option,
    compressed_layer,
    conv,
    module_of,
    residual_classifier,
)

TRUNK = ["CONV_2D", "CONV_2D", "ADD", "MAX_POOL_2D", "CONV_2D"]
HEAD = ["RESHAPE", "FULLY_CONNECTED", "FULLY_CONNECTED", "SOFTMAX"]


@pytest.fixture
def write(tmp_path):
    return lambda module, **options: irc.compile(module, "tflite", tmp_path / "m.tflite", **options)


@pytest.mark.parametrize(("layout", "boundary"), [("channels_last", []), ("channels_first", ["TRANSPOSE"])])
def test_cnn_has_fused_activations_and_transposes_only_at_its_boundary(write, layout, boundary):
    module = residual_classifier(layout)
    report = write(module)
    assert operators(report.out) == boundary + TRUNK + HEAD
    assert_matches(load(report), module)


def test_clamp_stays_where_the_sum_has_another_reader(write):
    module = parse("graph(%x: float32[n]) { %a = add(%x, %x)  %y = relu(%a)  return %y, %a }")
    report = write(module, level=0)
    assert operators(report.out) == ["ADD", "RELU"]
    assert_matches(load(report), module)


def test_uneven_padding_keeps_the_activation_fused_and_pads_with_zeros(write):
    def build(b, x):
        features = b.emit(ops.Relu(), conv(b, x, 4, "channels_last"))
        return b.emit(ops.MaxPool(window=(3, 3), strides=(2, 2), pads=((1, 1), (1, 1))), features)

    module = module_of(build, x=[1, 8, 8, 3])
    report = write(module)
    assert operators(report.out) == ["CONV_2D", "PAD", "MAX_POOL_2D"]
    assert_matches(load(report), module)


def test_channel_softmax_runs_before_the_last_transpose(write):
    module = module_of(lambda b, x: b.emit(ops.Softmax(1), conv(b, x, 4)), x=[1, 3, 5, 5])
    report = write(module)
    assert operators(report.out) == ["TRANSPOSE", "CONV_2D", "SOFTMAX", "TRANSPOSE"]
    assert_matches(load(report), module)


def test_signature_keeps_names_order_and_dynamic_sizes(write):
    module = parse('graph(%x: float32[n, 2], %a: int64[]) { %y = neg(%x)  return %y as "out put", %a }')
    module.input_names[0] = "z/é:1"
    report = write(module)
    (signature,) = (model := read(report.out)).signatureDefs
    assert [port.name.decode() for port in (*signature.inputs, *signature.outputs)] == ["z/é:1", "a", "out put", "a"]
    assert list(model.subgraphs[0].tensors[0].shapeSignature) == [-1, 2]
    assert [port["name"] for port in Interpreter(str(report.out)).get_output_details()] == ["out put", "a"]


def test_buffers_are_aligned(write):
    data = write(residual_classifier("channels_first")).out.read_bytes()
    model, start = schema.Model.GetRootAs(data), np.frombuffer(data, np.uint8).ctypes.data
    places = [model.Buffers(index).DataAsNumpy().ctypes.data - start for index in range(1, model.BuffersLength())]
    assert len(places) > 8
    assert not any(place % 16 for place in places)


def test_weights_that_branches_share_are_stored_once(write):
    def build(b, x):
        matrix = b.const(np.random.default_rng(0).random((100, 100), np.float32))
        positive = b.emit(ops.Greater(), b.emit(ops.ReduceSum((0, 1)), x), 0)
        return b.if_(
            positive, lambda: [b.emit(ops.Dense(), x, matrix)], lambda: [b.emit(ops.Dense(), b.mul(x, x), matrix)]
        )

    module = module_of(build, x=[None, 100])
    report = write(module)
    assert "IF" in operators(report.out)
    assert report.out.stat().st_size < 44_000
    assert_matches(load(report), module)


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", LAYERS)
def test_compressed_weights_stay_small(write, layer, form, layout):
    module, most = compressed_layer(layer, form, layout)
    report = write(module)
    assert report.out.stat().st_size < most
    assert operators(report.out).count("DEQUANTIZE") == 1
    assert_matches(load(report), module)
    assert_matches(load(report, delegate=False), module)


@pytest.mark.parametrize("delegate", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("scales", [[0.01, 0, 1e-40, 0.02] * 32, 0, 1e-40], ids=["per-channel", "zero", "subnormal"])
def test_dead_channels_load_and_stay_small(write, scales, dtype, delegate):
    def build(b, x):
        zero_points = np.full(np.shape(scales), 3 * (dtype == "uint8"), dtype)
        matrix = b.emit(ops.Dequantize(axis=1), weights(320, 128, dtype=dtype), np.float32(scales), zero_points)
        return b.emit(ops.Dense(), x, matrix)

    module = module_of(build, x=[2, 320])
    report = write(module)
    assert report.out.stat().st_size < 320 * 128 + 4000
    assert_matches(load(report, delegate), module)


def test_rsqrt_of_zero_is_infinite(write):
    (y,) = load(write(op("rsqrt", "float32[2]").module()))({"x0": np.float32([0, 4])})
    assert y.tolist() == [np.inf, 0.5]


def test_failed_guard_fails_the_run(write):
    with pytest.raises(RuntimeError, match="out of bounds"):
        load(write(parse(GUARD)))({"x": np.ones(3, np.float32), "ok": np.array(False)})


def test_every_gap_is_reported_at_once(write, tmp_path):
    text = """graph(%x: float32[2, 2], %d: float64[2], %s: sequence<float32[2]>) {
      %a = det(%x) from "first"  %b = exp(%d) from "second"  return %a, %b }"""
    with pytest.raises(UnsupportedError) as caught:
        write(parse(text))
    assert [(gap.op, gap.source) for gap in caught.value.gaps] == [("det", "first"), ("exp", "second"), ("input", "s")]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["float16", "int8"])
def test_compress_option(tmp_path, form):
    check_compress_option("tflite", load, tmp_path, form)
