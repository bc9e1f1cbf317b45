import tracemalloc

import numpy as np
import onnx
import pytest

import irc
from irc import ir
from irc.backends.onnx import storage
from tests.support.cases.composite_cases import COMPOSITE, GUARD
from tests.support.runtimes.onnx import load

NAMED = {case.name: case for case in COMPOSITE}


@pytest.fixture
def write(tmp_path):
    def compile_(module, **options):
        module = ir.parse(module) if isinstance(module, str) else module
        report = irc.compile(module, "onnx", tmp_path / "m.onnx", **options)
        return onnx.load(report.out, load_external_data=False), report

    return compile_


def op_types(graph):
    return [node.op_type for node in graph.node]


def dims(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_signature_keeps_names_and_order(write):
    model, _ = write(NAMED["aliased-outputs"].text)
    assert [port.name for port in model.graph.input] == ["x", "unused"]
    assert [port.name for port in model.graph.output] == ["first", "copy", "second", "fixed"]
    assert dims(model.graph.input[0]) == dims(model.graph.output[0]) == ["n"]


def test_default_may_be_left_out_or_overridden(write):
    _, report = write("graph(%x: float32[2], %gain: float32[] = float32[] 3) { %y = mul(%x, %gain)  return %y }")
    run, x = load(report), np.float32([1, 2])
    assert run({"x": x})[0].tolist() == [3, 6]
    assert run({"x": x, "gain": np.array(5, "f")})[0].tolist() == [5, 10]


def test_one_name_for_two_values_is_an_error(write):
    with pytest.raises(irc.Error, match="'x' to both"):
        write('graph(%x: float32[2]) { %y = neg(%x)  return %y as "x" }')


def test_metadata_and_foreign_ops_pass_through(write, tmp_path):
    source = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 15, "com.microsoft": 1], doc_string: "about", model_version: 7,
         metadata_props: ["labels": "cat,dog"]>
        net (float[batch, 4] x) => (float[batch, 4] y) <float[batch, 4] gated> {
          gated = com.microsoft.QuickGelu <alpha = 1.5> (x)
          y = Neg(gated)
        }""")
    onnx.save(source, tmp_path / "source.onnx")
    model, report = write(tmp_path / "source.onnx")
    assert (model.doc_string, model.model_version, model.graph.name) == ("about", 7, "net")
    assert model.metadata_props == source.metadata_props
    assert dims(model.graph.output[0]) == ["batch", 4]
    assert model.graph.node[0].attribute == source.graph.node[0].attribute
    x = np.float32([[1, -2, 0, 3]])
    np.testing.assert_allclose(load(report)({"x": x})[0], -x / (1 + np.exp(-1.5 * x)), rtol=1e-5)


BITWISE = "graph(%a: int32[2], %b: int32[2]) { %y = xor(%a, %b)  return %y }"
GELU = "graph(%x: float32[2]) { %y = gelu(%x)  return %y }"


@pytest.mark.parametrize(("text", "opset"), [(GELU, 17), (BITWISE, 18), (NAMED["int4-weights"].text, 21)])
def test_default_opset_rises_only_where_it_must(write, text, opset):
    assert write(text)[0].opset_import[0].version == opset


def test_given_opset_is_kept_or_refused(write):
    assert op_types(write(GELU, opset=20)[0].graph) == ["Gelu"]
    with pytest.raises(ir.UnsupportedError, match=r"xor .* needs --opset 18"):
        write(BITWISE, opset=17)
    with pytest.raises(ir.OptionError, match="from 13"):
        write(GELU, opset=12)


def test_provable_reshape_needs_no_shape_nodes(write):
    model, report = write("""
        graph(%x: float32[n, m, 4]) {
          %shape = shape(%x)
          %front = constant int64[2] [0, 1]
          %tail = constant int64[2] [2, 2]
          %kept = gather(%shape, %front)
          %sizes = concat(%kept, %tail, axis=0)
          %y = reshape(%x, %sizes)
          return %y
        }""")
    assert op_types(model.graph) == ["Reshape"]
    assert load(report)({"x": np.zeros((0, 3, 4), "f")})[0].shape == (0, 3, 2, 2)


@pytest.mark.parametrize("opset", [13, 17])
def test_computed_reshape_takes_empty_tensors(write, opset):
    _, report = write(NAMED["reshape-to-computed-sizes"].text, opset=opset)
    assert load(report)({"x": np.zeros((0, 3, 4), "f")})[1].shape == (3, 0, 2, 2)


def test_counting_while_is_a_counted_loop(write):
    model, _ = write(NAMED["while-int64-from-0-to-4"].text)
    (loop,) = model.graph.node
    assert loop.input == ["limit", "", "x"]
    assert not {"Less", "And"} & set(op_types(loop.attribute[0].g))


def test_fourier_transforms_are_dft(write):
    case = NAMED["spectrum-round-trip"]
    model, report = write(case.text)
    assert op_types(model.graph).count("DFT") == 4
    case.check(load(report)(case.feeds()), case.feeds())


def test_failed_guard_fails_the_run(write):
    run = load(write(GUARD)[1])
    with pytest.raises(Exception, match="out of data bounds"):
        run({"x": np.ones(2, "f"), "ok": np.array(False)})


@pytest.mark.parametrize("dtype", [ir.DType.FLOAT32, ir.DType.INT4])
@pytest.mark.parametrize("chunk", [10, 100, 2**20])
def test_transposed_weights_are_written_in_order(write, monkeypatch, dtype, chunk):
    monkeypatch.setattr(storage, "_CHUNK_ELEMENTS", chunk)
    weights = np.random.default_rng(0).integers(-8, 8, (33, 3, 31)).astype(dtype.numpy).T
    module = ir.Module()
    b = ir.Builder(module)
    module.add_output("y", b.cast(b.const(weights, dtype), ir.DType.FLOAT64))
    model, _ = write(module, level=0)
    (stored,) = model.graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored).astype(dtype.numpy), weights)


def test_large_weights_stream_to_a_file_beside_the_model(write, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_FILE", 2**20)
    monkeypatch.setattr(storage, "_CHUNK_ELEMENTS", 2**14)
    weights = np.random.default_rng(0).random((1000, 2000), "f").T
    module = ir.Module()
    b = ir.Builder(module)
    x = module.add_input("x", ir.TensorType(ir.DType.FLOAT32, [1, 2000]))
    module.add_output("y", b.emit(ir.ops.Dense(), x, weights, weights[0]))
    tracemalloc.start()
    _, report = write(module, level=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 4
    assert report.out.stat().st_size < 1000 < weights.nbytes < (tmp_path / "m.onnx.data").stat().st_size
    ones = np.ones((1, 2000), "f")
    np.testing.assert_allclose(load(report)({"x": ones})[0], ones @ weights + weights[0], rtol=1e-5)
