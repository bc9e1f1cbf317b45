import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from irc.frontends.tensorflow import supported_ops
from irc.frontends.tensorflow.output_names import OUTPUT_NAMES
from irc.ir import DType, Error, OptionError, TensorType
from irc.runtime import run
from tests.support.tensorflow.graphs import assert_same, building, floats, load, op_names, v1


@pytest.fixture
def graph():
    with building() as graph:
        yield graph


def test_inputs_and_outputs_are_found(graph):
    b, a, _ = (v1.placeholder(tf.float32, [None, 4], name) for name in ("b", "a", "unused"))
    tf.math.top_k(a + b, name="best")
    v1.summary.histogram("histogram", a)
    tf.Assert(tf.size(a) > 0, [a])
    tf.constant(1, name="version")
    module = load(graph)
    assert (module.input_names, module.output_names) == (["b", "a"], ["best", "best:1"])
    assert module.inputs["a"].shape[0] != module.inputs["b"].shape[0]
    assert module.source_node_count == len(graph.get_operations())


def test_cut_takes_its_type_from_upstream_and_its_name_as_typed(graph):
    _, indices = tf.math.top_k(v1.placeholder(tf.float32, [2, 5], "x"), 3, name="best")
    tf.negative(indices, "y")
    module = load(graph, inputs=["best:1"], outputs=["y:0"])
    assert module.inputs["best:1"].type == TensorType(DType.INT32, [2, 3])
    assert (module.output_names, op_names(module)) == (["y:0"], ["neg"])


def test_cut_after_an_unsupported_op(graph):
    image = tf.io.decode_jpeg(v1.placeholder(tf.string, [], "file"), name="image")
    tf.cast(image, tf.float32, "y")
    with pytest.raises(OptionError, match="--input-shape"):
        load(graph, inputs=["image"])
    module = load(graph, inputs=["image"], input_shapes={"image:0": (4, 4, 3)})
    assert (module.inputs["image"].type, module.output_names) == (TensorType(DType.UINT8, [4, 4, 3]), ["y"])


def test_rank_comes_from_a_reader(graph):
    x = v1.placeholder(tf.uint8, name="x")
    tf.nn.conv2d(tf.cast(x, tf.float32) - [1.0, 2.0], floats(1, 1, 2, 3), 1, "SAME")
    assert load(graph).inputs["x"].rank == 4


def test_broadcast_operand_does_not_take_the_readers_rank(graph):
    tf.raw_ops.MatMul(a=v1.placeholder(tf.float32, name="scale") * floats(2, 2), b=floats(2, 2))
    with pytest.raises(OptionError, match="rank of input 'scale'"):
        load(graph)


def test_old_graphs_write_unknown_rank_as_a_scalar(graph):
    x, scale = v1.placeholder(tf.float32, name="x"), v1.placeholder(tf.float32, name="scale")
    tf.raw_ops.MatMul(a=x, b=floats(2, 2)) * scale
    definition = graph.as_graph_def()
    definition.versions.producer = 21
    for node in definition.node[:2]:
        node.attr["shape"].shape.unknown_rank = False
    assert [value.rank for value in load(definition).inputs.values()] == [2, 0]


def test_dropout_works_fed_or_frozen(graph):
    x = v1.placeholder(tf.float32, [8], "x")
    tf.identity(v1.nn.dropout(x, v1.placeholder(tf.float32, name="keep")), "y")
    assert_same(run(load(graph), {"x": floats(8), "keep": np.float32(1)})["y"], floats(8))
    assert_same(run(load(graph, freeze={"keep:0": "1"}), {"x": floats(8)})["y"], floats(8))


def test_default_is_frozen_unless_named(graph):
    tf.multiply(v1.placeholder(tf.float32, [], "x"), v1.placeholder_with_default(3.0, [], "gain"), "y")
    x = np.float32(2)
    assert load(graph).input_names == ["x"]
    assert run(load(graph, freeze={"gain": 4}), {"x": x})["y"] == 8
    named = load(graph, inputs=["x", "gain"])
    assert (run(named, {"x": x})["y"], run(named, {"x": x, "gain": x})["y"]) == (6, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["totl"]}, "did you mean 'total'"),
        ({"outputs": ["total:1"]}, "no tensor 'total:1'"),
        ({"inputs": ["a"]}, "also depend on 'b'"),
        ({"inputs": ["a", "a:0"]}, "the same tensor"),
        ({"input_shapes": {"total": ()}}, "not an input"),
        ({"freeze": {"a": "maybe"}}, "not a float32 value"),
        ({"signature": "serve"}, "within a SavedModel"),
    ],
)
def test_options_that_do_not_fit(graph, options, message):
    tf.add(v1.placeholder(tf.float32, [], "a"), v1.placeholder(tf.float32, [], "b"), "total")
    with pytest.raises(Error, match=message):
        load(graph, **options)


def test_output_names_are_tensorflows():
    for op in supported_ops() | set(OUTPUT_NAMES):
        outputs = op_def_registry.get(op).output_arg if op_def_registry.get(op) else ()
        if len(outputs) > 1 or any(output.number_attr or output.type_list_attr for output in outputs):
            assert OUTPUT_NAMES.get(op, ("output",)) == tuple(output.name for output in outputs), op


def test_an_input_takes_the_channels_that_its_layer_demands(graph):
    tf.nn.conv2d(v1.placeholder(tf.float32, name="x"), floats(3, 3, 5, 2), 1, "SAME")
    assert load(graph).inputs["x"].shape[3] == 5


def test_a_refused_input_pipeline_names_the_cut_that_passes_it(graph):
    rows = v1.data.Dataset.from_tensors((floats(2, 3), floats(2)))
    features, _ = v1.data.make_one_shot_iterator(rows).get_next("next")
    tf.negative(features, "y")
    with pytest.raises(Error, match=r"--inputs next$"):
        load(graph, outputs=["y"])
    assert load(graph, inputs=["next"]).inputs["next"].shape == (2, 3)
