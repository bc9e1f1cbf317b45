"""Generated C beside OpenVINO and another C generator, and what new sizes and compiling cost."""

import ctypes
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


def native_model(source, out):
    return irc.load_package(irc.compile(source, out=out, native=True).out).Model(threads=1)


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2", "minilm"])
def test_beside_openvino(benchmark, record, open_case, tmp_path, name):
    sys.modules["openvino_telemetry"] = None  # it would report usage when imported
    core, case = importlib.import_module("openvino").Core(), open_case(f"onnx-{name}")
    model, theirs = native_model(case.model, tmp_path / "model"), core.read_model(case.model)
    case.check(model.run(case.feeds))
    theirs.reshape({key: list(array.shape) for key, array in case.feeds.items()})
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(theirs, "CPU", settings).create_infer_request()
    record(
        time=ratio(
            lambda: model.run(case.feeds), lambda: request.infer(case.feeds, share_inputs=True, share_outputs=True)
        )
    )
    benchmark.pedantic(model.run, [case.feeds], rounds=10)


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
