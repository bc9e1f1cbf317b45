import contextlib
import copy
import random

import numpy as np
import pytest
import tensorflow as tf

from irc.frontends import LoadOptions
from irc.frontends.tensorflow.containers import import_graphdef
from irc.ir import Error, ModelError, UnsupportedError, verify
from irc.runtime import run
from tests.support.tensorflow.graphs import STYLES, floats, trace

X = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'shape' value { shape { dim { size: 2 } } } } }"  # noqa: E501


def node(name, op, *inputs, rest=""):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {rest} }}\n"


def constant(sizes, data):
    shape = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    value = f"attr {{ key: 'value' value {{ tensor {{ dtype: DT_FLOAT tensor_shape {{ {shape} }} {data} }} }} }}"
    return node("c", "Const", rest=value) + node("y", "Identity", "c")


def function(name, *callees):
    calls = [
        f"node_def {{ name: 'n{i}' op: '{callee}' input: '{f'n{i - 1}:r:0' if i else 'a'}' }}"
        for i, callee in enumerate(callees)
    ]
    signature = f"signature {{ name: '{name}' input_arg {{ name: 'a' }} output_arg {{ name: 'r' }} }}"
    return f"function {{ {signature} {' '.join(calls)} ret {{ key: 'r' value: 'n{len(callees) - 1}:r:0' }} }}"


def calling(*functions):
    return X + node("y", "f0", "x") + f"library {{ {' '.join(functions)} }}"


def load(text):
    return import_graphdef(text.encode(), LoadOptions())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (X + node("a", "Add", "x", "b") + node("b", "Neg", "a") + node("y", "Neg", "b"), "cycle: 'a' -> 'b' -> 'a'"),
        (node("a", "Neg", "a"), "cycle: 'a' -> 'a'"),
        (X + node("y", "Add", "x", "gone:1"), r"'y' \(Add\): its input 'gone' is not in the graph"),
        (X + node("y", "Neg", "x", "^gone"), "its input 'gone'"),
        (X + node("a", "Neg", "x") + node("y", "Neg", "a:1"), "no tensor 'a:1'"),
        (X + node("x", "Neg", "x"), "two nodes are named 'x'"),
        (X + node("y", "Neg", "x", "x"), "cannot take 2 inputs"),
        (X + constant([3], "") + node("z", "Add", "x", "y"), r"'z' \(Add\)"),
        (constant([3], "tensor_content: 'abcd'"), "'c'.*4 bytes of data, but float32.3. takes 12"),
        (constant([1], "float_val: [1, 2]"), "lists 2 values"),
        (constant([-1], ""), "cannot have the shape"),
        (constant([10**5, 10**5], "float_val: [1, 2]"), "at most 268435456 elements"),
        (constant([1], "float_value: 1"), "no field named .float_value"),
        (X[:-10], "not a valid text GraphDef"),
        (X, "no node that looks like an output"),
        (calling(function("f0", "f1"), function("f1", "f0")), "'f0' is recursive"),
        (calling(*(function(f"f{i}", f"f{i + 1}") for i in range(200))), "at most 64 deep"),
    ],
    ids=lambda value: value[-30:],
)
def test_broken_graph_is_explained(text, message):
    with pytest.raises(ModelError, match=message):
        load(text)


@pytest.mark.slow
def test_calls_that_expand_exponentially_are_stopped():
    with pytest.raises(ModelError, match="limit"):
        load(calling(*(function(f"f{i}", f"f{i + 1}", f"f{i + 1}") for i in range(50)), function("f50", "Neg")))


def test_all_unsupported_ops_are_reported_together():
    chain = node("a", "Foo", "x") + node("b", "Neg", "a") + node("c", "Bar", "b") + node("y", "Foo", "c")
    with pytest.raises(UnsupportedError, match=r"Bar \(1 node, 'c'\)\n  Foo \(2 nodes, such as 'a'\)"):
        load(X + chain)


def test_huge_splat_takes_no_memory():
    (value,) = load(constant([10**5, 10**5], "float_val: 1")).outputs.values()
    assert (value.shape, value.const.strides) == ((10**5, 10**5), (0, 0))


def test_text_as_editors_save_it():
    text = (
        "\ufeff# négation\n"
        + X
        + "\n"
        + node("y é", "Neg", "x", rest="experimental_debug_info { original_node_names: 'y' }")
    )
    assert run(load(text.replace("\n", "\r\n")), {"x": np.ones(2, np.float32)})["y é"].tolist() == [-1, -1]


def test_long_chain_needs_no_recursion():
    chain = "".join(node(f"n{i}", "Identity", f"n{i - 1}" if i else "x") for i in reversed(range(3000)))
    assert load(X + chain).output_names == ["n2999"]


def mutate(generator, definition):
    nodes = [*definition.node, *(node for f in definition.library.function for node in f.node_def)]
    victim, other = generator.sample(nodes, 2)
    match generator.randrange(6):
        case 0:
            victim.op = other.op
        case 1 if victim.input and other.input:
            victim.input[generator.randrange(len(victim.input))] = generator.choice(other.input)
        case 2 if victim.input:
            del victim.input[generator.randrange(len(victim.input))]
        case 3 if victim.attr and other.attr:
            victim.attr[generator.choice(sorted(victim.attr))].CopyFrom(
                other.attr[generator.choice(sorted(other.attr))]
            )
        case 4 if victim.attr:
            del victim.attr[generator.choice(sorted(victim.attr))]
        case _:
            data = bytearray(definition.SerializeToString(deterministic=True))
            data[generator.randrange(len(data))] = generator.randrange(256)
            return bytes(data)
    return definition.SerializeToString()


@pytest.mark.filterwarnings("ignore::irc.ir.errors.CompileWarning")
@pytest.mark.parametrize("style", STYLES)
def test_mutations_end_in_a_valid_module_or_a_message(style, rounds=60):
    def program(x):
        total = tf.compat.v1.Variable(floats(3), use_resource=True)
        rows = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * total.assign_add(row), lambda: -row), x)
        return tf.nn.softmax(rows @ floats(3, 2))

    graph, _ = trace(program, {"x": floats(2, 3)}, style)
    definition, loaded = graph.as_graph_def(), 0
    for seed in range(rounds):
        module = None
        with contextlib.suppress(Error):
            module = import_graphdef(mutate(random.Random(seed), copy.deepcopy(definition)), LoadOptions())
        if module:
            verify(module)
            loaded += 1
    assert 0 < loaded < rounds
