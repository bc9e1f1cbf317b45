"""Whole processes: start-up beside ONNX Runtime, and compiling beside the Python optimisers."""

import numpy as np
import pytest

import irc
from benchmarks import models, process

LOAD_INPUTS = "import sys, numpy; feeds = dict(numpy.load(sys.argv[1]))\n"
OURS = LOAD_INPUTS + "sys.path.insert(0, sys.argv[2]); import model; model.run(feeds)"
ONNX_RUNTIME = (
    LOAD_INPUTS + "import onnxruntime as o; s = o.SessionOptions(); s.intra_op_num_threads = 1\n"
    "o.InferenceSession(sys.argv[2], s).run(None, feeds)"
)
PEERS = {
    "onnxsim": "import onnxsim; onnx.save(onnxsim.simplify(onnx.load(source))[0], out)",
    "onnxslim": "import onnxslim; onnxslim.slim(source, out)",
    "onnxscript": "import onnxscript.optimizer as o; onnx.save(o.optimize(onnx.load(source)), out)",
}
PEER_SECONDS = 60


def peer(name, source, out):
    """A peer's time. One that takes over a minute is stopped, and counts as having taken that."""
    pytest.importorskip(name)
    limit = f"import signal; signal.alarm({PEER_SECONDS})\n"
    script = limit + "import onnx, sys; _, source, out = sys.argv\n" + PEERS[name]
    return process.python("-c", script, source, out, stopped_after=PEER_SECONDS).seconds


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2", "minilm"])
def test_start_to_first_result(benchmark, record, open_case, tmp_path, name):
    case = open_case(f"onnx-{name}")
    irc.compile(case.model, out=tmp_path / "model")
    np.savez(inputs := tmp_path / "inputs.npz", **case.feeds)
    ours, theirs = process.compare(["-c", OURS, inputs, tmp_path], ["-c", ONNX_RUNTIME, inputs, case.model], rounds=5)
    record(time=ours.seconds / theirs.seconds, memory=ours.megabytes / theirs.megabytes)
    benchmark.pedantic(process.python, ["-c", OURS, inputs, tmp_path])


@pytest.mark.parametrize("name", models.LARGE_ONNX)
def test_onnx_to_onnx(benchmark, record, open_case, tmp_path, name):
    source = open_case(f"onnx-{name}").model
    command = ["-m", "irc", "compile", source, "--target", "onnx", "--out", tmp_path / "ours.onnx"]
    ours = benchmark.pedantic(process.python, command, warmup_rounds=1)
    fastest = min(peer(other, source, tmp_path / "theirs.onnx") for other in PEERS)
    record(time=ours.seconds / fastest, seconds=ours.seconds)


@pytest.mark.parametrize("suffix", [".onnx", ".pb"])
def test_a_long_chain(benchmark, record, tmp_path, suffix):
    def command(length):
        return [
            "-m",
            "irc",
            "compile",
            models.chain(tmp_path / f"chain{length}{suffix}", length),
            "-o",
            tmp_path / "model",
        ]

    short = process.python(*command(10_000))
    long = benchmark.pedantic(process.python, command(100_000))
    (result,) = irc.load_package(tmp_path / "model").run({"v0": np.ones(8, np.float32)}).values()
    expected = np.ones(8, np.float32)
    for _ in range(50_000):
        expected = np.tanh(np.sin(expected))
    np.testing.assert_allclose(result, expected, rtol=1e-4)
    onnxsim = peer("onnxsim", models.chain(tmp_path / "peer.onnx", 100_000), tmp_path / "theirs.onnx")
    record(tenfold=long.seconds / short.seconds, time=long.seconds / onnxsim, megabytes=long.megabytes)
