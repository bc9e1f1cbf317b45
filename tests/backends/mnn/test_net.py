import numpy as np
import pytest

import irc
from irc.ir import ops, parse
from tests.support.cases.case_builder import weights
from tests.support.cases.composite_cases import GUARD
from tests.support.runtimes.mnn import load, operators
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


@pytest.fixture
def write(tmp_path):
    return lambda module, **options: irc.compile(module, "mnn", tmp_path / "m.mnn", **options)


@pytest.mark.parametrize(("layout", "boundary"), [("channels_first", []), ("channels_last", ["Permute"])])
def test_cnn_has_fused_activations_and_converts_only_around_reshapes(write, layout, boundary):
    module = residual_classifier(layout)
    report = write(module)
    trunk = ["ConvertTensor", "Convolution", "Convolution", "BinaryOp", "ReLU6", "Pooling", "Convolution"]
    head = ["ConvertTensor", "Convolution", "Convolution", "ConvertTensor", "Reshape"]
    expected = [*boundary, *trunk, "ConvertTensor", "Reshape", "Reshape", *head]
    written = operators(report.out)
    assert written[: len(expected)] == expected
    assert "ConvertTensor" not in written[len(expected) :]  # which is the softmax
    assert_matches(load(report), module)


def _mean(b, x, keepdims=True):
    return b.emit(ops.ReduceMean((2, 3), keepdims), x)


PACKED = {
    "sum": lambda b, x: b.add(x, conv(b, x, 5)),
    "difference from a number": lambda b, x: b.sub(2, x),
    "scale": lambda b, x: b.add(b.mul(x, weights(5, 1, 1)), weights(1, 5, 1, 1)),
    "constant plane": lambda b, x: b.emit(ops.Max(), x, weights(1, 1, 6, 7)),
    "excitation": lambda b, x: b.mul(x, b.emit(ops.Sigmoid(), _mean(b, x))),
    "mean of each row": lambda b, x: b.sub(x, b.emit(ops.ReduceMean((3,), True), x)),
    "one channel": lambda b, x: b.mul(conv(b, x, 1), x),
    "one pixel": lambda b, x: b.add(x, _mean(b, conv(b, x, 1))),
    "gelu": lambda b, x: b.emit(ops.Gelu(), b.emit(ops.HardSwish(), b.emit(ops.LeakyRelu(0.2), x))),
    "clip": lambda b, x: b.emit(ops.Clip(0.5, np.inf), x),
    "prelu": lambda b, x: b.emit(ops.PRelu(), x, weights(5, 1, 1)),
    "channel concat": lambda b, x: b.concat([conv(b, x, 3), x, conv(b, x, 2)], 1),
    "row concat": lambda b, x: b.concat([x, conv(b, x, 5)], 2),
    "channel slice": lambda b, x: b.slice(x, 1, 1, 4),
    "column slice": lambda b, x: b.slice(x, 3, 1, 6, 2),
    "pad": lambda b, x: b.pad(x, [(0, 0), (1, 2), (0, 1), (2, 0)]),
}


@pytest.mark.parametrize("batch", [1, None])
@pytest.mark.parametrize("name", PACKED)
def test_op_between_convolutions_stays_packed(write, name, batch):
    module = module_of(lambda b, x: conv(b, PACKED[name](b, conv(b, x, 5)), 3), x=[batch, 3, 6, 7])
    report = write(module, level=0)
    assert operators(report.out).count("ConvertTensor") == 2 + (name == "constant plane")
    assert_matches(load(report), module, 1e-3)


def test_shape_and_vectors_are_read_from_packed_tensors(write):
    def build(b, x):
        features = conv(b, x, 5)
        pooled = _mean(b, features, keepdims=False)
        return [b.shape(features), pooled, b.emit(ops.Dense(), pooled, weights(5, 2)), b.add(features, weights(7))]

    module = module_of(build, x=[None, 3, None, 7])
    assert_matches(load(write(module, level=0)), module)


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", LAYERS)
def test_compressed_weights_stay_small(write, layer, form, layout):
    module, most = compressed_layer(layer, form, layout)
    report = write(module)
    assert report.out.stat().st_size < most
    assert_matches(load(report), module, 1e-3)


def test_shared_matrix_is_stored_once(write):
    def build(b, x):
        matrix = b.const(weights(100, 100) / 10)
        return b.emit(ops.Dense(), b.emit(ops.Relu(), b.emit(ops.Dense(), x, matrix, weights(100))), matrix)

    module = module_of(build, x=[None, 100])
    report = write(module)
    assert report.out.stat().st_size < 42_000
    assert_matches(load(report), module)


def test_report_gives_the_names_and_dtypes_that_were_written(write):
    report = write(parse('graph(%x: int64[2]) { %y = equal(%x, %x)  return %x, %y as "x_out" }'), level=0)
    ports = [(port.source_name, port.name, port.dtype) for port in (*report.inputs, *report.outputs)]
    assert ports == [("x", "x", "int32"), ("x", "x_out_out", "int32"), ("x_out", "x_out", "int32")]
    np.testing.assert_array_equal(load(report)({"x": np.array([3, -4])}), [[3, -4], [1, 1]])


def test_failed_guard_fails_the_run(write):
    assert load(write(parse(GUARD)))({"x": np.ones(3, np.float32), "ok": np.array(False)}) == []


@pytest.mark.parametrize("form", ["float16", "int8"])
def test_compress_option(tmp_path, form):
    check_compress_option("mnn", load, tmp_path, form)
