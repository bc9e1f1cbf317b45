"""`irc transform-graph`, with TensorFlow running the graph before and after."""

import re
import zlib
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from google.protobuf import text_format

from irc.backends.graphdef.signatures import SIGNATURES
from irc.cli.main import main
from irc.formats.tensorflow import GraphDef
from irc.ir import OptionError
from irc.tf_graph_tool.defaults import add_default_attributes
from irc.tf_graph_tool.syntax import Transform, parse_transforms
from tests.support.cases.case_builder import weights
from tests.support.runtimes.graphdef import tf

v1 = tf.compat.v1
IMAGE = weights(2, 9, 9, 8)
CLASSIC = """
    add_default_attributes
    strip_unused_nodes(type=float, shape="1,299,299,3")
    remove_nodes(op=Identity, op=CheckNumerics)
    fold_constants(ignore_errors=true)
    fold_batch_norms fold_old_batch_norms merge_duplicate_nodes
    remove_device remove_control_dependencies sort_by_execution_order
"""


def graph_of(build):
    """The nodes come in reverse, and on a device."""
    with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
        tf.identity(build(v1.placeholder(tf.float32, [None, 9, 9, 8], "x")), "y")
    proto = graph.as_graph_def()
    return v1.GraphDef(node=reversed(proto.node), versions=proto.versions, library=proto.library)


def network(x):
    x = tf.nn.conv2d(x, tf.identity(weights(3, 3, 8, 32) / 8), 1, "SAME", name="secret/first")
    scale, bias, mean, variance = weights(4, 32)
    x = v1.nn.fused_batch_norm(x, scale, bias, mean, variance + 2, is_training=False)[0]
    with tf.control_dependencies([tf.no_op()]):
        x = tf.nn.relu(tf.debugging.check_numerics(x, "secret"), "features")
    tf.reduce_sum(x, name="unused")
    x = tf.matmul(tf.reduce_mean(x, [1, 2]), weights(32, 20))
    return x * tf.math.rsqrt(weights(20) + 2) + weights(20)


def evaluate(proto, feeds=None):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(proto, name="")
        return session.run("y:0", feeds or {"x:0": IMAGE})


def kinds(proto):
    return Counter(node.op for node in proto.node)


def constants(proto):
    return [tf.make_ndarray(node.attr["value"].tensor) for node in proto.node if node.op == "Const"]


@pytest.fixture
def invoke(tmp_path):
    def run(proto, transforms, *flags, inputs="x", status=0):
        (tmp_path / "in.pb").write_bytes(proto.SerializeToString())
        paths = f"--in_graph={tmp_path / 'in.pb'}", f"--out_graph={tmp_path / 'out.pb'}"
        arguments = [*paths, f"--inputs={inputs}", "--outputs=y:0", f"--transforms={transforms}", *flags]
        result = CliRunner().invoke(main, ["transform-graph", *arguments])
        assert result.exit_code == status, result.output
        assert "internal fault" not in result.output
        assert (tmp_path / "out.pb").exists() == (status == 0)
        return result.stderr

    return run


@pytest.fixture
def transform(invoke, tmp_path):
    def run(*arguments, **options):
        invoke(*arguments, **options)
        return v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())

    return run


def assert_same_values(after, before, feeds=None, atol=1e-5):
    np.testing.assert_allclose(evaluate(after, feeds), evaluate(before, feeds), rtol=1e-5, atol=atol)


def test_the_usual_recipe(transform):
    before = graph_of(network)
    after = transform(before, CLASSIC, inputs="x:0")
    assert_same_values(after, before)
    layers = {"Conv2D": 1, "BiasAdd": 2, "Relu": 1, "Mean": 1, "MatMul": 1}
    assert kinds(after) == {"Placeholder": 1, "Const": 5, **layers}
    earlier = set()
    for node in after.node:
        assert set(node.input) <= earlier
        assert not node.device
        earlier.add(node.name)


def test_norms_are_folded_only_on_request(transform):
    before = graph_of(network)
    after = transform(before, "fold_constants")
    assert_same_values(after, before)
    assert (kinds(after)["Mul"], kinds(after)["Rsqrt"]) == (2, 0)


@pytest.mark.parametrize(
    "arguments",
    ['type=float, shape="-1,9,9,32"', 'name="features:0", type_for_name=float, shape_for_name="-1,9,9,32"', ""],
)
def test_a_cut_makes_a_placeholder(transform, arguments):
    before = graph_of(network)
    after = transform(before, f"strip_unused_nodes({arguments})", inputs="features")
    assert_same_values(after, before, {"features:0": weights(3, 9, 9, 32)})
    assert [node.name for node in after.node if node.op in ("Placeholder", "Conv2D")] == ["features"]


def test_a_new_placeholder_takes_the_given_shape(transform):
    after = transform(graph_of(network), 'strip_unused_nodes(shape="1,4,4,32")', inputs="features")
    assert [size.size for size in after.node[0].attr["shape"].shape.dim] == [1, 4, 4, 32]


def test_placeholders_that_are_not_listed_stay(transform):
    before = graph_of(lambda x: x * v1.placeholder(tf.float32, [], "keep"))
    assert_same_values(transform(before, "strip_unused_nodes"), before, {"x:0": IMAGE, "keep:0": 0.5})


def test_any_op_can_be_removed(transform):
    before = graph_of(lambda x: tf.nn.relu(tf.sigmoid(tf.tanh(x)) * 3))
    next(node for node in before.node if node.op == "Tanh").op = "HomeMade"
    after = transform(before, "remove_nodes(op=HomeMade, op=Sigmoid, op=Mul)")
    assert_same_values(after, graph_of(lambda x: tf.nn.relu(x * 3)))
    after = transform(before, "remove_nodes(op=HomeMade, op=Sigmoid, op=Mul, max_inputs=2)")
    assert_same_values(after, graph_of(tf.nn.relu))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("convolve", [tf.nn.conv2d, tf.nn.depthwise_conv2d])
def test_atrous_convolutions_become_plain(transform, convolve, padding):
    def layer(x, _, padding):
        return convolve(x, weights(3, 3, 8, 2), [1, 1, 1, 1], padding)

    before = graph_of(lambda x: tf.nn.with_space_to_batch(x, [2, 2], padding, layer, [3, 3, 8, 2]))
    after = transform(before, "flatten_atrous_conv")
    assert_same_values(after, before)
    assert (kinds(before)["SpaceToBatchND"], kinds(after)["SpaceToBatchND"]) == (1, 0)
    assert (5, 5, 8, 2) in [array.shape for array in constants(after)]


def test_duplicates_merge(transform):
    before = graph_of(lambda x: tf.tanh(x + weights(8)) * tf.tanh(x + weights(8)))
    assert kinds(transform(before, "remove_device"))["Tanh"] == 2
    after = transform(before, "merge_duplicate_nodes")
    assert_same_values(after, before)
    assert (kinds(after)["Tanh"], kinds(after)["Const"]) == (1, 1)


def test_names_are_hidden(transform):
    before = graph_of(network)
    assert b"secret" in transform(before, "remove_device").SerializeToString()
    after = transform(before, "obfuscate_names")
    assert_same_values(after, before)
    assert not re.search(b"secret|features", after.SerializeToString())


@pytest.mark.parametrize(("arguments", "count"), [("", 1), ("minimum_size=100", 2), ("minimum_size=5000", 0)])
def test_large_weights_are_stored_in_eight_bits(transform, arguments, count):
    before = graph_of(network)
    after = transform(before, f"quantize_weights({arguments}) fold_old_batch_norms")
    assert_same_values(after, before, atol=0.02)
    assert sum(array.dtype == np.int8 for array in constants(after)) == count


def test_rounded_weights_zip_smaller(transform):
    before = graph_of(network)
    after = transform(before, "round_weights(num_steps=200) fold_batch_norms")
    assert_same_values(after, before, atol=0.05)
    assert max(np.unique(array).size for array in constants(after)) <= 200
    assert len(zlib.compress(after.SerializeToString())) < len(zlib.compress(before.SerializeToString())) * 0.6


def test_default_attributes_are_those_of_tensorflow(transform):
    def branching(x):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: network(x), lambda: -network(x))

    after = transform(graph_of(branching), "add_default_attributes")
    bare = GraphDef(node=[{"op": op} for op in (*SIGNATURES, "If", "While", "StatelessWhile", "Assert")])
    add_default_attributes(bare)
    filled = v1.GraphDef.FromString(bare.SerializeToString())
    for node in filled.node:
        for attribute in tf.Graph().op_def_for_type(node.op).attr:
            if attribute.HasField("default_value") and attribute.type != "type" and node.op != "Placeholder":
                assert node.attr[attribute.name] == attribute.default_value, (node.op, attribute.name)
    for node in (*after.node, *(node for function in after.library.function for node in function.node_def)):
        assert set(node.attr) == {attribute.name for attribute in tf.Graph().op_def_for_type(node.op).attr}


@pytest.mark.parametrize("flag", ["--output_as_text", "--output_as_text=true"])
def test_text_output(invoke, tmp_path, flag):
    before = graph_of(network)
    invoke(before, "fold_constants", flag)
    assert_same_values(text_format.Parse((tmp_path / "out.pb").read_text(), v1.GraphDef()), before)


def test_other_transforms_are_refused_together(invoke):
    message = invoke(graph_of(network), "quantize_nodes fold_constant insert_logging(op=Relu)", status=1)
    assert re.search("quantize_nodes: .*\n.*fold_constant: .*fold_constants.*\n.*insert_logging: ", message)


def test_ignore_errors_skips_with_a_warning(invoke):
    transforms = "quantize_nodes(ignore_errors=True) remove_nodes(ignore_errors=true) round_weights(steps=2)"
    warned = invoke(graph_of(network), transforms)
    assert re.search("skipped quantize_nodes.*\n.*skipped remove_nodes.*\n.*no parameter 'steps'", warned)


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ("round_weights(num_steps=0)", "positive"),
        ("round_weights(num_steps=2, num_steps=3)", "2 times"),
        ("fold_constants(ignore_errors=yes)", "true or false"),
        ("remove_nodes", "at least one op"),
        ("strip_unused_nodes(type=flaot)", "'float'"),
        ("strip_unused_nodes(type=int32)", "as float32, not as int32"),
        ('strip_unused_nodes(shape="1,a")', "no shape"),
        ("strip_unused_nodes(name=a, name=b, type_for_name=float)", "for each name"),
        ("strip_unused_nodes(name=feature, type_for_name=float)", "not among --inputs"),
    ],
)
def test_bad_parameters(invoke, transforms, message):
    assert message in invoke(graph_of(network), transforms, inputs="features", status=1)


def test_syntax():
    text = '\n a b() \\\r\n c(op=A,op=B/c-1.5, shape="1, 2", empty="" )\\\n'
    parameters = {"op": ["A", "B/c-1.5"], "shape": ["1, 2"], "empty": [""]}
    assert parse_transforms(text) == [Transform("a"), Transform("b"), Transform("c", parameters)]


@pytest.mark.parametrize("text", ["", " ", "a(", "a(b)", "a(b=)", 'a(b="c)', "a(shape=1,2)", "a)", "(a)"])
def test_bad_syntax(text):
    with pytest.raises(OptionError, match="--transforms"):
        parse_transforms(text)
