import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import irc
from irc.backends.numpy import backend as numpy_backend
from irc.cli import terminal
from irc.frontends import caffe, onnx, tensorflow
from irc.ir import DType, ops
from irc.transforms import base
from irc.verification import probing
from irc.verification.roles import table_rows
from irc.verification.trial import Trial
from tests.support import small_models as models
from tests.support.c.batches import CPU_FLAGS
from tests.support.caffe import nets
from tests.support.onnx.models import floats


@pytest.fixture
def verify(irc_command, shared_children):
    def run(model, *flags, status=0):
        result = irc_command("verify", Path(model).resolve(), *flags, "--json", status=status)
        verdict = json.loads(result.stdout)["verification"]
        assert verdict["ok"] == (status == 0)
        return verdict

    return run


def culprit(verdict):
    return tuple(verdict["culprit"][key] for key in ("stage", "name", "node"))


def write_keras():
    import keras  # noqa: PLC0415

    layers = [keras.layers.Dense(3, name="project"), keras.layers.ReLU(name="rectify"), keras.layers.Softmax()]
    model = keras.Sequential([keras.Input((4,)), *layers])
    layers[0].kernel.assign([[1, -1, 2]] * 4)  # so that any input gives the ReLU something negative
    model.save("m.keras")
    return Path("m.keras").rename("m.model")


def write_graph():
    nodes = models.node("rectify", "Relu", "x"), models.node("y", "Tanh", "rectify")
    return models.write_graph(models.placeholder(shape="dim { size: -1 } dim { size: 8 }"), *nodes)


@pytest.mark.parametrize("target", ["numpy", "onnx", "graphdef", "tflite", "mnn", "ir"])
def test_every_target_runs_on_its_runtime(verify, target):
    verdict = verify("model.pb", "--target", target, "--input-shape", "image=3,16,16,1")
    assert (verdict["oracle"], verdict["input_shapes"]) == ("TensorFlow", {"image": [3, 16, 16, 1]})
    assert verdict["outputs"]["probabilities"]["max_error"] < 2e-3


@pytest.mark.parametrize(
    ("write", "format_", "node"),
    [
        (models.write_onnx, "onnx", "rectify"),
        (write_graph, "graphdef", "rectify"),
        (models.write_saved_model, "savedmodel", "rectify"),
        (models.write_caffe, "caffe", "relu"),
        (write_keras, "keras", "rectify"),
    ],
)
def test_a_wrong_lowering_is_located(verify, monkeypatch, write, format_, node):
    model = write()
    verify(model)
    monkeypatch.setitem(onnx.LOWERINGS, "Relu", lambda b, node: b.emit(ops.Abs(), node.input()))
    monkeypatch.setitem(caffe.LOWERINGS, "ReLU", lambda b, layer, x: b.emit(ops.Abs(), x))
    for name in ("Relu", "Relu6"):
        monkeypatch.setitem(tensorflow.LOWERINGS, name, lambda b, node, x: b.emit(ops.Abs(), x))
    assert culprit(verify(model, status=1)) == ("frontend", format_, node)


@pytest.mark.parametrize(("op", "node"), [("Relu", "rectify"), ("Softmax", "norm")])
def test_a_lowering_that_does_nothing_is_located(verify, monkeypatch, op, node):
    monkeypatch.setitem(onnx.LOWERINGS, op, lambda b, node: node.input())
    assert culprit(verify(models.write_onnx(), status=1)) == ("frontend", "onnx", node)


PLUGIN = """
from irc.ir import ops
from irc.transforms import RewritePass, define_pass

@define_pass("hasty")
class Hasty(RewritePass):
    "A wrong pass."

@Hasty.rule(ops.{root})
def shortcut(node, b):
    return {replacement}
"""


@pytest.mark.parametrize(
    ("root", "replacement", "node"),
    [
        ("Tanh", "b.emit(ops.Sin(), node.operands[0])", "bend"),
        ("Relu", "node.operands[0]", "rectify"),
        ("Softmax", "node.operands[0]", "norm"),
    ],
)
def test_a_wrong_plugin_pass_is_located(irc_command, verify, request, root, replacement, node):
    request.addfinalizer(lambda: base.PASSES.pop("hasty"))
    Path("hasty.py").write_text(PLUGIN.format(root=root, replacement=replacement))
    assert culprit(verify(models.write_onnx(), "--plugin", "hasty.py", status=1)) == ("pass", "hasty", node)


def test_a_wrong_backend_is_located(irc_command, shared_children, monkeypatch):
    def write_wrongly(module, folder, write=numpy_backend.write_plain_package, **options):
        write(module, folder, **options)
        (folder / "graph.py").write_text((folder / "graph.py").read_text().replace("np.tanh(", "np.sin("))

    monkeypatch.setattr(numpy_backend, "write_plain_package", write_wrongly)
    model, out = Path(models.write_onnx()).resolve(), Path("out").resolve()
    result = irc_command("compile", model, "-o", out, "--verify", status=1)
    assert re.search(r"DIFFERS +y: max error .*\d of 6 elements differ", result.stdout)
    assert "arises in the numpy backend, first at source node 'bend' (Tanh)" in result.stderr


def test_cuts_frozen_inputs_and_given_data(verify):
    text = "g (float[n, 4] x, float[4] k) => (float[n, 4] y) { a = Exp(x) b = Mul(a, k) y = Neg(b) }"
    np.save("a.npy", floats(5, 4))
    verdict = verify(models.write_onnx(text), "--inputs", "a", "--freeze", "k=3", "--outputs", "b", "--input", "a.npy")
    assert verdict["input_shapes"] == {"a": [5, 4]}
    verify("model.pb", "--inputs", "digits/pool1/MaxPool2d", "--outputs", "digits/scores/BiasAdd")
    verify(models.write_checkpoint())


def test_a_training_prototxt(verify):
    head = nets.layer("Data", "", "data label", "include { phase: TEST }")
    model = models.write_caffe(head, nets.layer("SoftmaxWithLoss", "out label", "loss"))
    assert verify(model, "--input-shape", "data=2,2,5,5")["oracle"] == "OpenCV"


def test_made_up_inputs_suit_the_model(verify):
    text = """g (int64[n, t] ids, float[n, 1, h, w] image) => (float[n, t, 3] rows, float[n, 1, a, b] roots) {
        rows = Gather(table, ids)  c = Conv(image, kernel)  roots = Sqrt(c) }"""
    model = models.write_onnx(text, table=floats(2, 3), kernel=np.ones((1, 1, 40, 40), np.float32))
    assert verify(model)["input_shapes"] == {"ids": [1, 256], "image": [1, 1, 256, 256]}
    text = "g (float[n, k] x) => (float[n, 3] y) { y = MatMul(x, w) }"
    assert verify(models.write_onnx(text, w=floats(7, 3)))["input_shapes"] == {"x": [2, 7]}


def test_mace_needs_its_runtime(irc_command, monkeypatch):
    monkeypatch.delenv("MACE_RUN", raising=False)
    irc_command("compile", models.write_onnx(), "--target", "ir")
    assert re.search("not verified: .*set MACE_RUN", irc_command("verify", "m.ir", "--target", "mace", status=1).stderr)


def test_tolerances(verify):
    verify(models.write_onnx(), "--target", "ir", "--rtol", "1e-5")
    verify("model.pb", "--compress", "float16")
    assert culprit(verify("model.pb", "--compress", "int8", "--rtol", "1e-5", status=1))[:2] == ("pass", "compress")


def test_made_up_inputs_are_named(irc_command, shared_children):
    np.save("x.npy", floats(2))
    model = Path(models.write_onnx("g (float[2] x, float[2] k) => (float[2] y) { y = Sub(x, k) }")).resolve()
    assert re.search(r"x \[2\]\nfed +k \[2\], made up\n", irc_command("verify", model, "--input", "x=x.npy").stdout)


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("(int64[n, t] mask) => (int64[n, t] y) { y = Sign(mask) }", "padding"),
        ("(int32[n, t] ids) => (int32[n, t] y) { y = Sign(ids) }", "padding"),
        ("(float[n, t, 3] x) => (float[n, t, 3] y) { a = Abs(x) y = Sign(a) }", "padding"),
        (
            "(float[n, t] x) => (float[n, t] y) <float p = {-2.5}>"
            "{ e = Equal(x, p) n = Not(e) c = Cast<to = 1>(n) y = Sign(c) }",
            "padding",
        ),
        ("(int64[n] x) => (int64[n] y) <int64 c = {4294967296}> { d = Sub(c, x) y = Sign(d) }", "large integers"),
        ("(int32[n] x) => (int32[n] y) <int32 c = {16777216}> { d = Sub(c, x) y = Sign(d) }", "large integers"),
    ],
)
def test_a_fault_that_plain_noise_misses_is_found(verify, monkeypatch, text, variant):
    def always_one(b, node):
        return b.emit(ops.Max(), b.emit(ops.Sign(), node.input()), b.const(1, node.input().dtype))

    model = models.write_onnx(f"g {text}")
    assert variant in verify(model)["variants"]
    monkeypatch.setitem(onnx.LOWERINGS, "Sign", always_one)
    verdict = verify(model, status=1)
    assert (verdict["variants"][-1], culprit(verdict)) == (variant, ("frontend", "onnx", "y"))


def test_a_table_is_found_behind_the_wrapping_of_negative_indices(irc_command):
    text = """g (int64[n, t] ids) => (float[n, t, 3] y) <int64 zero = {0}, int64 rows = {50}> {
        below = Less(ids, zero)  wrapped = Add(ids, rows)  index = Where(below, wrapped, ids)
        y = Gather(table, index) }"""
    assert table_rows(irc.load(models.write_onnx(text, table=floats(50, 3))).inputs["ids"]) == 50


def test_a_size_is_never_made_large(verify):
    text = "g (int64[1] n) => (float[k] y) <int64[1] one = {1}> { m = Add(n, one) y = ConstantOfShape(m) }"
    assert verify(models.write_onnx(text))["variants"] == []


def write_classifier(outlier):
    """Its first feature is tiny in real data, and has weights of the outlier's size."""
    random = np.random.default_rng(0)
    weights, x = random.normal(0, 0.02, (128, 10)).astype("f4"), random.normal(0, 1, (200, 128)).astype("f4")
    weights[0], x[:, 0] = random.normal(0, outlier, 10), x[:, 0] / 1000
    np.save("x.npy", x)
    return models.write_onnx("g (float[n, 128] x) => (float[n, 10] y) { y = MatMul(x, w) }", w=weights)


def test_int8_is_judged_on_real_data_alone(verify):
    for outlier in (0.02, 20):
        verdict = verify(write_classifier(outlier), "--compress", "int8", status=1)
        assert "made up" in verdict["doubt"]
    verdict = verify("m.onnx", "--compress", "int8", "--input", "x.npy", status=1)
    assert culprit(verdict)[:2] == ("pass", "compress")
    assert verdict["outputs"]["y"]["changed"][0] > 100
    verdict = verify(write_classifier(0.02), "--compress", "int8", "--input", "x.npy")
    assert 0 < verdict["outputs"]["y"]["relative_error"] < 0.01


@pytest.mark.skipif("avx512_bf16" not in CPU_FLAGS, reason="the processor lacks AVX512-BF16")
def test_products_in_bfloat16_are_judged_as_lossy(verify):
    model = models.write_onnx("g (float[8, 64] x) => (float[8, 64] y) { y = MatMul(x, w) }", w=floats(64, 64))
    flags = "--native", "--precision", "bfloat16"
    assert 0.001 < verify(model, *flags)["outputs"]["y"]["relative_error"] < 0.005
    assert verify(model, *flags, "--rtol", "1e-5", status=1)["culprit"]


def write_wave(gain, start="(float[64, 64] x)", first="h = Identity(x)"):
    """The sine of a large number keeps only the low digits of a product, which each BLAS rounds in its own way."""
    body = f"{first} p = MatMul(h, w) a = Mul(p, gain) b = Add(a, p) s = Sin(b) y = Tanh(s)"
    weights = {"w": floats(64, 64), "table": floats(50, 64), "gain": np.float32(gain)}
    return models.write_onnx(f"g {start} => (float[64, 64] y) {{ {body} }}", **weights)


@pytest.fixture
def other_rounding(monkeypatch):
    """A right lowering that is sure to round otherwise than the source, on any machine."""

    def multiply(b, node):
        wide = [b.cast(node.input(index), DType.FLOAT64) for index in (0, 1)]
        return b.cast(b.emit(ops.MatMul(), *wide), DType.FLOAT32)

    monkeypatch.setitem(onnx.LOWERINGS, "MatMul", multiply)


@pytest.mark.usefixtures("other_rounding")
@pytest.mark.parametrize("start", [(), ("(int64[64] ids)", "h = Gather(table, ids)")], ids=["floats", "ids"])
def test_no_stage_is_blamed_for_the_sources_own_rounding(verify, start):
    assert verify(write_wave(300, *start))["outputs"]["y"]["noise"] > 1e-4
    verdict = verify(write_wave(1e6, *start), status=1)
    assert verdict["culprit"] is None
    assert "ill-conditioned" in verdict["doubt"]


@pytest.mark.usefixtures("other_rounding")
def test_rounding_excuses_neither_a_fault_nor_a_set_tolerance(irc_command, verify, request):
    assert verify(write_wave(300), "--rtol", "1e-6", status=1)["doubt"]
    request.addfinalizer(lambda: base.PASSES.pop("hasty"))
    Path("hasty.py").write_text(PLUGIN.format(root="Tanh", replacement="node.operands[0]"))
    assert culprit(verify("m.onnx", "--plugin", "hasty.py", status=1))[:2] == ("pass", "hasty")


def test_outputs_without_a_number_prove_nothing(verify):
    model = models.write_onnx("g (float[3] x) => (float[3] y) { e = Exp(x) n = Neg(e) y = Sqrt(n) }")
    assert "empty or NaN" in verify(model, status=1)["doubt"]


def test_a_large_model_is_searched_a_few_tensors_at_a_time(verify, monkeypatch):
    def ask_oracle(self, feeds, probes, ask=Trial.ask_oracle):
        batches.append(len(probes))
        return ask(self, feeds, probes)

    batches = []
    monkeypatch.setattr(Trial, "ask_oracle", ask_oracle)
    monkeypatch.setattr(probing, "BATCH_BYTES", 4 * 400)
    monkeypatch.setitem(onnx.LOWERINGS, "Sin", lambda b, node: b.emit(ops.Cos(), node.input()))
    steps = (f"t{i} = {'Sin' if i == 41 else 'Neg'}(h{i}) s{i} = Abs(h0) h{i + 1} = Add(t{i}, s{i})" for i in range(60))
    model = models.write_onnx(f"g (float[100] h0) => (float[100] h60) {{ {' '.join(steps)} }}")
    assert culprit(verify(model, status=1)) == ("frontend", "onnx", "t41")
    assert max(batches) <= 4
    assert len(batches) < 16


@pytest.mark.parametrize("target", ["onnx", "graphdef"])
def test_large_weights_reach_the_oracle_from_outside_the_graph(verify, monkeypatch, target):
    text = "g (float[2, 256] x) => (float[2, 256] y) { p = MatMul(x, w) y = Tanh(p) }"
    model = irc.compile(models.write_onnx(text, w=floats(256, 256) / 16), target).out
    verify(model)
    monkeypatch.setitem(onnx.LOWERINGS, "Tanh", lambda b, node: b.emit(ops.Abs(), node.input()))
    monkeypatch.setitem(tensorflow.LOWERINGS, "Tanh", lambda b, node, x: b.emit(ops.Abs(), x))
    assert verify(model, status=1)["culprit"]["op"] == "Tanh"


def test_a_slow_check_reports_progress_in_a_pipe(irc_command, shared_children, monkeypatch):
    monkeypatch.setattr(terminal, "_LOG_INTERVAL_SECONDS", -1)
    assert "progress: running the source on" in irc_command("verify", Path(models.write_onnx()).resolve()).stderr


def test_random_models_cannot_be_verified(irc_command, shared_children):
    model = models.write_onnx("g (float[9] x) => (float[9] y) { y = RandomUniformLike(x) }")
    assert re.search("not verified.*random", irc_command("verify", Path(model).resolve(), status=1).stderr)


@pytest.mark.parametrize(
    ("stub", "message"),
    [
        ("raise ModuleNotFoundError(name='onnxruntime')", r"ONNX Runtime is not installed.*pip install \"\.\[verify\]"),
        ("import os, sys; print('oh no', file=sys.stderr); os._exit(9)", "ONNX Runtime crashed with status 9. oh no"),
    ],
)
def test_a_missing_or_crashing_oracle_is_no_pass(irc_command, monkeypatch, stub, message):
    Path("onnxruntime.py").write_text(stub), Path("onnx.py").touch()
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    model = models.write_onnx("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    np.save("x.npy", floats(2))
    result = irc_command("compile", model, "--verify", "--input", "x.npy", status=1)
    assert re.search(f"error: not verified: {message}", result.stderr)
    assert "ok" not in result.stdout.split()
