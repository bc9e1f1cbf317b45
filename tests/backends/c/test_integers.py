"""The integer kernels against ONNX Runtime, under the sanitizers, and against each other on every instruction set."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from onnx.numpy_helper import to_array

import irc
from irc.ir import ops
from tests.support.c import layer_cases
from tests.support.c.batches import CHECKED, ON_X86, OTHERS, Batch, Build
from tests.support.c.integer_cases import ASYMMETRIC, CASES, I8, Maker
from tests.support.onnx.models import onnx_runtime, save

BY_NAME = {case.name: case for case in CASES}
# Quantised values may round the other way only where they lie within a few units in the last place of a tie.
MAX_ROUNDED_APART = 0.002


def check(case, outputs):
    for got, want in zip(outputs, onnx_runtime(case.model.SerializeToString(), case.feeds).values(), strict=True):
        assert len(np.unique(want)) > 1
        if case.is_rough:
            np.testing.assert_allclose(got, want, rtol=0, atol=1, strict=True)
            assert (got != want).mean() <= MAX_ROUNDED_APART
        else:
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("integers")
    for case in CASES:
        (folder / f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
    return {case.name: irc.load(folder / f"{case.name}.onnx") for case in CASES}


@pytest.fixture(scope="module")
def batch(modules):
    return Batch(modules, CHECKED, level=2, trimmed=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(batch, case):
    called = set(re.findall(r"CALL\((\w+),", batch.code_of(case.name)))
    assert called - {"fill_quantized_border", "formula"} == case.kernels
    for threads in (1, 2):
        check(case, batch.run(case.name, case.feeds, threads))


@pytest.mark.parametrize("name", ["residual-24", "moves"])
def test_int8_values_are_flipped_only_at_the_ends(batch, name):
    assert batch.code_of(name).count(" ^ ") == 2


@pytest.mark.parametrize("name", ["stem", "depthwise", "multiply-keys-24", "max-pools", "means", "dynamic-layer"])
def test_an_empty_batch(batch, name):
    feeds = {key: array[:0] for key, array in BY_NAME[name].feeds.items()}
    assert len(batch.run(name, feeds)[0]) == 0


def test_a_product_of_no_terms_is_zero(batch):
    case = BY_NAME["multiply-lone"]
    (zero_point,) = (node.input[2] for node in case.model.graph.node if node.op_type == "QuantizeLinear")
    (zero,) = (to_array(tensor) for tensor in case.model.graph.initializer if tensor.name == zero_point)
    (result,) = batch.run(case.name, {"x0": case.feeds["x0"][:, :0], "x1": case.feeds["x1"][:0]})
    np.testing.assert_array_equal(result, np.full((300, 129), zero), strict=True)


def test_a_calibrated_model_stays_in_bytes(tmp_path):
    """Calibration quantises whatever the target claims to have an integer form for, so each claim must hold."""
    b = layer_cases.Maker("calibrated")
    same = {"strides": (1, 1), "pads": ((1, 1), (1, 1))}
    x = b.emit(ops.HardSwish(), b.conv(b.feed(1, 8, 8, 3), (3, 3), 8, **same))
    gate = b.emit(ops.Sigmoid(), b.conv(b.emit(ops.ReduceMean((1, 2), keepdims=True), x), (1, 1), 8, strides=(1, 1)))
    y = b.emit(ops.Relu(), b.add(b.conv(b.mul(x, gate), (3, 3), 8, groups=8, **same), x))
    pools = [b.emit(pool(window=(2, 2), strides=(2, 2)), y) for pool in (ops.MaxPool, ops.AvgPool)]
    y = b.emit(ops.ConvTranspose(strides=(2, 2)), b.concat(pools, 3), b.filters(2, 2, 4, 16))
    rows = b.emit(ops.Dense(), b.reshape(b.pad(y, [(0, 0), (1, 1), (0, 0), (0, 0)]), [-1, 10, 32]), b.filters(32, 6))
    case = b.done("", b.emit(ops.MatMul(), rows, b.transpose(rows, (0, 2, 1))))
    samples = [{"x0": b.normal(1, 8, 8, 3)} for _ in range(16)]
    out = irc.compile(case.module, "c", tmp_path / "net", quantize="int8", calibrate=samples).out
    called = Counter(re.findall(r"CALL\((\w+),", (out / "src" / "graph.c").read_text()))
    assert (called.pop("quantize"), called.pop("dequantize"), called["convolve_quantized"]) == (1, 1, 5)
    assert all(name == "look_up" or "quantized" in name for name in called)


SETS = {
    "generic": Build(("gcc",), ("-O1",), ("generic",)),
    "avx2": Build(("clang",), ("-O2",), ("avx2",), OTHERS["haswell"].emulator),
    "neon_dot": OTHERS["aarch64"],
    "neon": OTHERS["cortex-a53"],
}


@pytest.mark.slow
@pytest.mark.skipif(not ON_X86, reason="cross-compiles from x86-64")
@pytest.mark.parametrize(("chosen", "build"), SETS.items(), ids=list(SETS))
def test_every_set_gives_the_same_numbers(modules, batch, chosen, build):
    other = Batch(modules, build, level=2, trimmed=True)
    for case in CASES:
        for got, want in zip(other.run(case.name, case.feeds), batch.run(case.name, case.feeds), strict=True):
            np.testing.assert_array_equal(got, want, case.name, strict=True)
    assert other.report.endswith(f"on {chosen} kernels\n")


def test_a_native_package_stores_its_weights_once_and_falls_back_to_them(tmp_path, monkeypatch):
    """A step in NumPy parts the quantised values from their second reader."""
    b = Maker("native", I8)
    x = b.pair(b.conv(b.input(1, 64, 20, 20), (256, 64, 3, 3), weights=ASYMMETRIC))
    volume = b.op("Det", b.op("Slice", x, *np.array([[0, 0], [1, 1], [2, 3]])))
    y = b.pair(b.conv(x, (256, 1, 5, 3), group=256))
    y = b.pair(b.op("Add", b.pair(b.conv(y, (256, 64, 1, 1), group=4)), y), 1 / 8)
    case = b.done("", volume, b.pair(b.conv(y, (256, 64, 4, 3), "ConvTranspose", strides=[2, 3]), 1 / 8))
    monkeypatch.setenv("CFLAGS", "-O1")
    out = irc.compile(save(tmp_path, case.model), out=tmp_path / "model", native=True, isa=["generic"]).out
    assert "convolve_quantized" in (out / "native" / "graph.c").read_text()
    assert (out / "weights.bin").stat().st_size < 1.2 * case.model.ByteSize()
    check(case, irc.load_package(out).run(case.feeds).values())

    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns("native"))
    with pytest.warns(RuntimeWarning):
        fallback = irc.load_package(copy)
    for got, want in zip(
        fallback.run(case.feeds).values(), irc.load_package(out).run(case.feeds).values(), strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=0, atol=1)
