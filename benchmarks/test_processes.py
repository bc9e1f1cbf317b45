"""Whole processes: start-up beside ONNX Runtime, and compiling beside the Python optimisers."""

import math
import statistics

import numpy as np
import onnxruntime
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


def compile_command(source, target, out):
    return ["-m", "irc", "compile", source, "--target", target, "--out", out]


def peer_seconds(name, source, out, limit=PEER_SECONDS):
    """A peer that passes the limit is stopped, and counts as having finished then."""
    script = "import onnx, sys; _, source, out = sys.argv\n" + PEERS[name]
    return process.python("-c", script, source, out, stopped_after=math.ceil(limit)).busy_seconds


@pytest.fixture(scope="module")
def warm_caches(tmp_path_factory):
    """Runs every compiler on a tiny model, so that none is later timed while it writes bytecode."""
    folder = tmp_path_factory.mktemp("warm")
    source = models.mlp(folder / "mlp.onnx")
    for name in PEERS:
        pytest.importorskip(name)
        peer_seconds(name, source, folder / "theirs.onnx")
    process.python(*compile_command(source, "onnx", folder / "ours.onnx"))
    process.python(*compile_command(models.chain(folder / "chain.pb", 2), "numpy", folder / "model"))


@pytest.fixture(scope="module")
def onnxsim_chain_seconds(warm_caches, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    return peer_seconds("onnxsim", models.chain(folder / "chain.onnx", 100_000), folder / "theirs.onnx")


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2", "minilm"])
def test_start_to_first_result(benchmark, record, open_case, tmp_path, name):
    case = open_case(f"onnx-{name}")
    irc.compile(case.model, out=tmp_path / "model")
    np.savez(inputs := tmp_path / "inputs.npz", **case.feeds)
    ours, theirs = process.compare(["-c", OURS, inputs, tmp_path], ["-c", ONNX_RUNTIME, inputs, case.model], rounds=15)
    record(time=ours.seconds / theirs.seconds, memory=ours.megabytes / theirs.megabytes)
    benchmark.pedantic(process.python, ["-c", OURS, inputs, tmp_path])


@pytest.mark.parametrize("name", models.LARGE_ONNX)
def test_onnx_to_onnx(benchmark, record, open_case, warm_caches, tmp_path, name):
    case = open_case(f"onnx-{name}")
    command = compile_command(case.model, "onnx", tmp_path / "ours.onnx")
    benchmark.pedantic(process.python, command)
    results = onnxruntime.InferenceSession(tmp_path / "ours.onnx").run(case.outputs, case.feeds)
    case.check(dict(zip(case.outputs, results, strict=True)))
    ours, fastest = [], PEER_SECONDS
    for peer in PEERS:
        ours.append(process.python(*command).busy_seconds)
        fastest = min(fastest, peer_seconds(peer, case.model, tmp_path / "theirs.onnx", limit=fastest))
    record(time=statistics.median(ours) / fastest, seconds=statistics.median(ours), peer_seconds=fastest)


@pytest.mark.parametrize("suffix", [".onnx", ".pb"])
def test_a_long_chain(benchmark, record, onnxsim_chain_seconds, tmp_path, suffix):
    short, long = (
        compile_command(models.chain(tmp_path / f"chain{length}{suffix}", length), "numpy", tmp_path / f"model{length}")
        for length in (10_000, 100_000)
    )
    before = process.python(*short)
    cost = benchmark.pedantic(process.python, long)
    after = process.python(*short)
    expected = np.ones(8, np.float32)
    (result,) = irc.load_package(tmp_path / "model100000").run({"v0": expected}).values()
    for _ in range(50_000):
        expected = np.tanh(np.sin(expected))
    np.testing.assert_allclose(result, expected, rtol=1e-4)
    record(
        tenfold=cost.busy_seconds / statistics.mean([before.busy_seconds, after.busy_seconds]),
        time=cost.busy_seconds / onnxsim_chain_seconds,
        seconds=cost.busy_seconds,
        megabytes=cost.megabytes,
    )
