"""Cuts, defaults, gaps, foreign ops and metadata."""

import numpy as np
import onnx
import pytest

import irc
from irc.formats.onnx import ModelInfo
from irc.ir import OptionError, UnsupportedError, ops
from irc.runtime import run
from tests.support.onnx.models import floats, load, parse, save

CHAIN = "g (float[n,3] x, float[3] other) => (y) { a = Relu(x) b = Neg(a) y = Add(b, other) }"


def test_cut_at_intermediate_tensors(tmp_path):
    module = load(tmp_path, CHAIN, inputs=["a"], outputs=["b", "a"])
    assert str(module.inputs["a"].type) == "float32[n, 3]"
    np.testing.assert_equal(run(module, {"a": floats(2, 3)}), {"b": -floats(2, 3), "a": floats(2, 3)})


def test_outputs_alone_drop_the_inputs_that_they_do_not_need(tmp_path):
    assert load(tmp_path, CHAIN, outputs=["b"]).input_names == ["x"]


def test_cut_after_an_unsupported_op_uses_the_declared_type(tmp_path):
    module = load(tmp_path, "g (float[2] x) => (y) <int32[5] a> { a = Nonsense(x) y = Neg(a) }", inputs=["a"])
    assert str(module.outputs["y"].type) == "int32[5]"


def test_freeze_and_input_shape(tmp_path):
    module = load(tmp_path, CHAIN, freeze={"other": "1,2,3"}, input_shapes={"x": [1, 3]})
    assert run(module, {"x": np.ones((1, 3), np.float32)})["y"].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["x"]}, "depend on input 'other'"),
        ({"outputs": ["othr"]}, "did you mean 'other'"),
        ({"input_shapes": {"a": [1, 3]}}, "'a' is not an input"),
    ],
)
def test_options_that_do_not_fit(tmp_path, options, message):
    with pytest.raises(OptionError, match=message):
        load(tmp_path, CHAIN, **options)


def test_an_initializer_is_frozen_unless_named(tmp_path):
    path = save(tmp_path, parse("g (float[2] x, float[2] w) => (y) { y = Mul(x, w) }", w=np.float32([2, 3])))
    assert irc.load(path).input_names == ["x"]
    module, x = irc.load(path, inputs=["w", "x"]), np.float32([1, 10])
    assert run(module, {"x": x})["y"].tolist() == [2, 30]
    assert run(module, {"x": x, "w": x})["y"].tolist() == [1, 100]


def test_an_undeclared_rank_comes_from_a_reader(tmp_path):
    assert load(tmp_path, "g (float[] x) => (y) { y = MaxPool<kernel_shape=[2]>(x) }").inputs["x"].rank == 3
    with pytest.raises(OptionError, match="--input-shape x="):
        load(tmp_path, "g (float[] x) => (y) { y = Neg(x) }")


def test_all_gaps_come_at_once_and_dead_ones_not_at_all(tmp_path):
    text = """g (float[2,3] x, int64[1] axes, bool c) => (y, z) {
        dead = Unused(x)
        a = First(x)
        b = If<then_branch = t () => (p) { p = Second(a) }, else_branch = e () => (q) { q = Neg(a) }>(c)
        y = custom.Third(b)
        z = ReduceSum(x, axes)
    }"""
    with pytest.raises(UnsupportedError) as caught:
        load(tmp_path, text)
    assert {gap.op for gap in caught.value.gaps} == {"First", "Second", "custom.Third", "ReduceSum"}


@pytest.mark.parametrize(("opset", "message"), [(6, "Add .*too old"), (99, "opset 99")])
def test_unknown_opsets(tmp_path, opset, message):
    with pytest.raises(UnsupportedError, match=message):
        load(tmp_path, "g (float[2] x) => (y) { y = Add(x, x) }", opset)


def test_a_foreign_op_keeps_its_node(tmp_path):
    model = parse("g (float[n] x) => (y) <int32[n,2] a> { a = custom.Thing<level=4>(x, , x) y = Neg(a) }")
    model.graph.node[0].attribute.append(
        onnx.helper.make_attribute("table", onnx.numpy_helper.from_array(floats(5000)))
    )
    module = irc.load(save(tmp_path, model))
    (node,) = (node for node in module.walk() if isinstance(node.op, ops.Opaque))
    assert onnx.NodeProto.FromString(node.op.payload) == model.graph.node[0]
    assert (len(node.operands), node.result.dtype, node.result.shape[1]) == (2, "int32", 2)
    assert ModelInfo.from_metadata(module.metadata).opsets == {"custom": 3}


def test_an_undeclared_foreign_output_takes_the_type_that_follows_from_others(tmp_path):
    module = load(tmp_path, "g (float[n] x) => (double[2,2] y) { a = custom.Thing(x) b = Relu(a) y = Softmax(b) }")
    assert str(module.outputs["y"].type) == "float64[2, 2]"
    module = load(tmp_path, "g (float[n,3] x) => (y) { a = com.microsoft.Gelu(x) y = Shape(a) }")
    assert module.outputs["y"].shape == (2,)
    with pytest.raises(UnsupportedError, match="need a declared dtype and rank"):
        load(tmp_path, "g (float[n] x) => (int64[1] y) { a = custom.Thing(x) y = Shape(a) }")


def test_what_the_model_says_of_itself_is_kept(tmp_path):
    model = parse("net (float[n,3] x) => (float[rows,3] y) { hidden = Relu(x) y = Neg(hidden) dead = Abs(x) }")
    model.doc_string, model.model_version = "Größe", 7
    onnx.helper.set_model_props(model, {"labels": "cat\ndog"})
    module = irc.load(save(tmp_path, model))
    assert ModelInfo.from_metadata(module.metadata) == ModelInfo(
        doc_string="Größe",
        model_version=7,
        graph_name="net",
        properties={"labels": "cat\ndog"},
        dim_names={"x": ["n", None], "y": ["rows", None]},
    )
    assert module.source_node_count == 3
    assert [node.result.name for node in module.walk()] == ["hidden", "y"]
