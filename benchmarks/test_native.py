"""Generated C beside OpenVINO and another C generator, and what new sizes and compiling cost."""

import ctypes
import functools
import importlib
import statistics
import subprocess
import sys
import time

import numpy as np
import onnxruntime
import pytest

import irc
from benchmarks import models, process
from benchmarks.race import ratio
from irc.ir import Builder, DType, Module, TensorType, dims, ops

CALL_IRC = """
#include "net.h"
void call(const float *x, float *y) {
    static net_weights weights;
    static net_model *model;
    net_outputs outputs;
    if (!model) net_load_weights(&weights, 0), net_create(&model, &weights, 1);
    net_run(model, &(net_inputs){.x = x}, &outputs);
    for (int at = 0; at < 10; at++) y[at] = outputs.y.data[at];
}"""


def native_model(source, out, **options):
    return irc.load_package(irc.compile(source, out=out, native=True, **options).out).Model(threads=1)


def openvino_call(case, precision):
    sys.modules["openvino_telemetry"] = None  # it would report usage when imported
    core = importlib.import_module("openvino").Core()
    if precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        pytest.skip("the processor has no products in bfloat16")
    model = core.read_model(case.model)
    model.reshape({key: list(array.shape) for key, array in case.feeds.items()})
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(case.feeds, share_inputs=True, share_outputs=True)


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2", "minilm"])
def test_beside_openvino(benchmark, record, open_case, tmp_path, name):
    case = open_case(f"onnx-{name}")
    model = native_model(case.model, tmp_path / "model")
    case.check(model.run(case.feeds))
    record(time=ratio(lambda: model.run(case.feeds), openvino_call(case, "f32")))
    benchmark.pedantic(model.run, [case.feeds], rounds=10)


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2", "minilm"])
def test_bfloat16_beside_openvino(benchmark, record, open_case, tmp_path, name):
    """The errors are root mean squares, against float32."""
    case = open_case(f"onnx-{name}")
    theirs, exact = openvino_call(case, "bf16"), openvino_call(case, "f32")()[0].copy()
    shapes = {key: array.shape for key, array in case.feeds.items()}
    model = native_model(case.model, tmp_path / "model", precision="bfloat16", input_shapes=shapes)
    error = np.linalg.norm(model.run(case.feeds)[case.outputs[0]] - exact) / np.linalg.norm(theirs()[0] - exact)
    record(time=ratio(lambda: model.run(case.feeds), theirs), error=error)
    assert error <= 1.5
    benchmark.pedantic(model.run, [case.feeds], rounds=10)


@pytest.mark.parametrize(
    ("name", "compress"),
    [("resnet50", "float16"), ("resnet50", "int8"), ("mobilenetv2", "float16"), ("minilm", "float16")],
)
def test_narrow_weights_beside_float32(benchmark, record, open_case, tmp_path, name, compress):
    case = open_case(f"onnx-{name}")
    narrow, wide = native_model(case.model, tmp_path / "a", compress=compress), native_model(case.model, tmp_path / "b")
    sizes = [(tmp_path / folder / "weights.bin").stat().st_size for folder in "ab"]
    record(time=ratio(lambda: narrow.run(case.feeds), lambda: wide.run(case.feeds)), size=sizes[0] / sizes[1])
    benchmark.pedantic(narrow.run, [case.feeds], rounds=10)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_few_rows_beside_reading_the_weights(benchmark, record, tmp_path, dtype):
    """The weights are far larger than the caches. The peer only finds the largest of their file's words."""
    b, rng = Builder(Module()), np.random.default_rng(0)
    y = b.module.add_input("x", TensorType(DType.FLOAT32, (dims.symbol("rows"), 1024)))
    for _ in range(64):
        weights = (rng.standard_normal((1024, 1024), np.float32) / 32).astype(dtype).astype(np.float32)
        y = b.emit(ops.Tanh(), b.emit(ops.Dense(), y, weights))
    b.module.add_output("y", y)
    model = native_model(b.module, tmp_path / "model")
    words = np.memmap(tmp_path / "model/weights.bin", np.uint32, "r")
    runs = {rows: functools.partial(model.run, {"x": np.ones((rows, 1024), np.float32)}) for rows in (1, 4, 8)}
    record(**{f"rows_{rows}": ratio(run, words.max, rounds=7) for rows, run in runs.items()})
    benchmark.pedantic(runs[1], rounds=10)


def test_a_size_never_seen(benchmark, record, open_case, tmp_path):
    """Each length is the longest so far, which is the worst order."""
    case = open_case("onnx-minilm")
    model = native_model(case.model, tmp_path / "model")

    def seconds(length):
        feeds = {key: array[:, :length].copy() for key, array in case.feeds.items()}
        start = time.perf_counter()
        model.run(feeds)
        return time.perf_counter() - start

    seconds(16)
    first, second = zip(*((seconds(length), seconds(length)) for length in range(17, 129)), strict=True)
    record(time=sum(first) / sum(second), median=statistics.median(np.divide(first, second)))
    case.check(benchmark.pedantic(model.run, [case.feeds]))


def test_compiling_with_warm_kernels(benchmark, record, open_case, tmp_path):
    plain = ["-m", "irc", "compile", open_case("onnx-resnet50").model, "--out", tmp_path / "model"]
    ours, theirs = process.compare([*plain, "--native"], plain)
    record(time=ours.seconds / theirs.seconds, seconds=ours.seconds)
    benchmark.pedantic(process.python, [*plain, "--native"])


@pytest.mark.parametrize(("isa", "flags"), [(None, "-O2"), ("generic", "-O2"), ("generic", "-Os")])
def test_beside_emx_onnx_cgen(benchmark, record, tmp_path, isa, flags):
    """Against irc's dispatching build, the peer may use this processor's whole instruction set."""
    source, x = models.small_cnn(tmp_path / "net.onnx"), np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    (expected,) = onnxruntime.InferenceSession(source).run(None, {"x": x})

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    def linked(name, entry, *words):
        """A call of the library's entry point, and its bytes of machine code."""
        run("cc", "-shared", "-fPIC", *words, "-lm", "-o", name)
        function, y = getattr(ctypes.CDLL(tmp_path / name), entry), np.zeros_like(expected)
        pointers = x.ctypes.data_as(ctypes.c_void_p), y.ctypes.data_as(ctypes.c_void_p)
        function(*pointers)
        np.testing.assert_allclose(y, expected, atol=1e-4)
        sections = dict(line.split()[:2] for line in run("size", "-A", name).splitlines() if line.startswith("."))
        return lambda: function(*pointers), int(sections[".text"])

    irc.compile(source, "c", tmp_path / "net", embed_weights=True, isa=isa)
    run("make", "-C", "net", "static", "THREADS=0", f"CFLAGS={flags}")
    (tmp_path / "call.c").write_text(CALL_IRC)
    ours, our_bytes = linked("ours.so", "call", flags, "-Inet", "call.c", "net/build/libnet.a")
    run(
        sys.executable,
        "-m",
        "emx_onnx_cgen",
        "compile",
        "--model-name=theirs",
        "--large-weight-threshold=0",
        source,
        "theirs.c",
    )
    theirs, their_bytes = linked("theirs.so", "theirs", *([flags] if isa else ["-O3", "-march=native"]), "theirs.c")
    record(time=ratio(ours, theirs), kilobytes=our_bytes / 1000, peer_kilobytes=their_bytes / 1000)
    benchmark.pedantic(ours, rounds=10)
