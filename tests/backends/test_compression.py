"""`--compress` on each target that runs compressed weights."""

import numpy as np
import onnx
import pytest

import irc
from irc import ir, runtime
from irc.backends.base import find_backend
from irc.ir import DType, ops
from irc.verification.verdict import verify

ENTRIES, WIDTH = 300, 96
FEEDS = {"ids": np.array([[5, 299, -1], [0, 17, 5]])}


def language_model(width=WIDTH, tied="transposed", bfloat16=False):
    """A lookup, a layer, and a product with the table again."""
    module, rng = ir.parse("graph(%ids: int64[n, m]) { return }"), np.random.default_rng(0)
    b, table = ir.Builder(module), rng.standard_normal((ENTRIES, width), np.float32)
    if bfloat16:
        bits = (table.view(np.uint32) >> 16).astype(np.uint16)
        entries = b.cast(b.emit(ops.Unpack(DType.BFLOAT16), bits), DType.FLOAT32)
    else:
        entries = b.const(table)
    found = b.emit(ops.Gather(), entries, *module.body.arguments)
    weights, bias = rng.standard_normal((width, width), np.float32) / 10, np.ones(width, np.float32)
    hidden = b.emit(ops.Relu(), b.emit(ops.Dense(), found, weights, bias))
    head = b.const(table.T.copy()) if tied == "copy" else b.transpose(entries, (1, 0))
    module.add_output("logits", b.emit(ops.MatMul(), hidden, head))
    return module


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def run(target, out):
    return find_backend(target).runtime.open(out).run(FEEDS, ["logits"])["logits"]


@pytest.mark.parametrize("width", [WIDTH, 100])
@pytest.mark.parametrize("target", ["numpy", "onnx", "tflite"])
def test_int4_runs_as_its_ir_does(tmp_path, target, width):
    module = language_model(width, "copy")
    out = irc.compile(module, target, tmp_path / "model", compress="int4").out
    portable = "true" if target == "tflite" else "false"
    compressed = irc.optimize(module.clone(), passes=f"compress(to=int4, portable={portable})")
    logits = run(target, out)
    assert relative_error(logits, runtime.run(compressed, FEEDS)["logits"]) < 0.01
    assert relative_error(logits, runtime.run(module, FEEDS)["logits"]) < 0.15
    bytes_per_weight = 1.2 if target == "tflite" and width % 32 else 0.95
    assert (out / "weights.bin" if out.is_dir() else out).stat().st_size < bytes_per_weight * (ENTRIES + width) * width


def test_onnx_gets_the_ops_of_onnx_runtime(tmp_path):
    written = onnx.load(irc.compile(language_model(), "onnx", tmp_path / "model.onnx", compress="int4").out)
    names = [node.op_type for node in written.graph.node]
    assert names == ["Reshape", "GatherBlockQuantized", "MatMulNBits", "Relu", "MatMulNBits"]
    assert written.opset_import[0].version == 17


@pytest.mark.parametrize("target", ["graphdef", "mnn"])
def test_other_targets_refuse_int4(tmp_path, target):
    with pytest.raises(irc.ir.OptionError, match="cannot store 4-bit weights; try --compress int8"):
        irc.compile(language_model(), target, tmp_path / "model", compress="int4")


@pytest.mark.parametrize(("to", "bytes_per_weight"), [("int8", 1.1), ("int4", 0.7)])
@pytest.mark.parametrize("options", [{}, {"tied": "copy"}, {"bfloat16": True}], ids=str)
def test_c_stores_a_tied_table_once(tmp_path, to, bytes_per_weight, options):
    out = irc.compile(language_model(**options), "c", tmp_path / "model", compress=to).out
    assert (out / "weights.bin").stat().st_size < bytes_per_weight * (ENTRIES + WIDTH) * WIDTH
    assert "look_up_blocks" in (out / "src/graph.c").read_text()


def test_tflite_runs_without_its_delegate_too(tmp_path):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType  # noqa: PLC0415

    out = irc.compile(language_model(), "tflite", tmp_path / "model.tflite", compress="int4").out
    plain = Interpreter(str(out), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    assert relative_error(plain.get_signature_runner()(**FEEDS)["logits"], run("tflite", out)) < 0.02
    assert relative_error(runtime.run(irc.load(out), FEEDS)["logits"], run("tflite", out)) < 0.02


def test_verify_allows_for_a_source_that_rounds_its_inputs(tmp_path):
    source = irc.compile(language_model(), "onnx", tmp_path / "model.onnx", compress="int4").out
    verdict = verify(source, irc.compile(source, "numpy", tmp_path / "package"), {}, FEEDS)
    assert verdict.to_json()["ok"]
    assert 1e-4 < verdict.outputs["logits"].relative_error < 0.01
