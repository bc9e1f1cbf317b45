import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_ops

from irc.ir import ModelError, OptionError, UnsupportedError, ops
from irc.runtime import run
from tests.support.tensorflow.graphs import STYLES, building, check, floats, load, op_names, trace, v1

styles = pytest.mark.parametrize("style", STYLES)
X = floats(2, 3)
FLAGS = [{"x": X, "p": p, "q": q} for p in (False, True) for q in (False, True)]
COUNTS = [{"x": X, "n": np.int32(n)} for n in (0, 1, 4)]


def constants_only(x, p, q):
    return tf.cond(p, lambda: (1.0, 2), lambda: (3.0, 4))


def nested(x, p, q):
    return tf.cond(p, lambda: tf.cond(q, lambda: x + 1, lambda: x * 2), lambda: tf.cond(q, lambda: -x, lambda: x))


def nested_on_one_predicate(x, p, q):
    return tf.cond(p, lambda: tf.cond(p, lambda: x + 1, lambda: x * 2), lambda: tf.cond(~p, lambda: -x, lambda: x))


def chained_on_one_predicate(x, p, q):
    first = tf.cond(p, lambda: x + 1, lambda: x - 1)
    return tf.cond(p, lambda: (first * 2, x), lambda: (x, first * 3))


def predicate_from_a_branch(x, p, q):
    return tf.cond(p, lambda: tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: -x), lambda: x[:1])


def first_match(x, p, q):
    return tf.case([(p, lambda: x + 1), (q, lambda: x + 2)], default=lambda: x + 3)


@styles
@pytest.mark.parametrize(
    "program",
    [constants_only, nested, nested_on_one_predicate, chained_on_one_predicate, predicate_from_a_branch, first_match],
)
def test_conditionals_match_tensorflow(program, style):
    assert "if" in op_names(check(program, FLAGS, style))


@styles
def test_results_of_one_conditional_share_an_if(style):
    def program(x, p, q):
        return tf.cond(p, lambda: (y := tf.exp(x), y + 1), lambda: (x, -x))

    assert sorted(op_names(check(program, FLAGS, style))) == ["add", "exp", "if", "neg"]


def test_merge_of_many_inputs_tells_which_was_taken():
    def program(x, p, q):
        low, high = control_flow_ops.switch(x, p)
        middle, top = control_flow_ops.switch(high, q)
        return list(control_flow_ops.merge([low + 1, middle * 2, -top]))

    check(program, FLAGS)


def test_random_draw_shared_by_two_conditionals_is_not_repeated():
    def program(x, p, q):
        low, high = control_flow_ops.switch(x, p)
        noise = tf.random.uniform(tf.shape(high))
        first = control_flow_ops.merge([low, noise])[0]
        return control_flow_ops.merge([low, first - noise])[0]

    with pytest.raises(ModelError, match="two separate conditionals"):
        load(trace(program, FLAGS[0])[0])


def test_merge_that_no_predicate_decides_is_refused():
    graph, _ = trace(lambda x, p, q: control_flow_ops.merge([x + 1, control_flow_ops.switch(x, p)[1]])[0], FLAGS[0])
    with pytest.raises(UnsupportedError, match=r"Merge .* exactly one input"):
        load(graph)


@styles
def test_frozen_predicate_never_lowers_the_other_branch(style):
    def program(x, p, q):
        return tf.cond(p, lambda: tf.strings.to_number(tf.as_string(x)), lambda: x * 2)

    assert op_names(check(program, FLAGS[:1], style, freeze={"p": "false"})) == ["mul"]
    with pytest.raises(UnsupportedError, match="AsString"):
        check(program, FLAGS, style)


@styles
def test_branches_of_different_rank_are_refused(style):
    with pytest.raises(UnsupportedError, match="rank"):
        check(lambda x, p, q: tf.cond(p, lambda: x, lambda: x[0]), FLAGS, style)


@styles
def test_predicate_of_unknown_rank_is_a_scalar(style):
    with building(style) as graph:
        tf.identity(tf.cond(v1.placeholder(tf.bool, name="p"), lambda: 1.0, lambda: 2.0), "y")
    module = load(graph)
    assert module.output_names == ["y"]
    assert run(module, {"p": np.array(False)})["y"] == 2


def test_tensor_inside_a_branch_is_no_output():
    graph, outputs = trace(lambda x, p, q: tf.cond(p, lambda: tf.exp(x), lambda: x), FLAGS[0])
    with pytest.raises(OptionError, match="only inside a branch"):
        load(graph, outputs=[*outputs, "cond/Exp"])


@styles
def test_case_takes_the_last_branch_when_out_of_range(style):
    def program(x, n):
        return tf.switch_case(n, [lambda k=k: x * k for k in range(5)])

    check(program, [{"x": X, "n": np.int32(n)} for n in range(-1, 7)], style)


def count(n, body, *state, **options):
    return tf.while_loop(lambda i, *_: i < n, lambda i, *s: (i + 1, *body(i, *s)), (0, *state), **options)[1:]


def swapping(x, n):
    return count(n, lambda i, a, b: (b, a + b), x, x * 2)


def growing(x, n):
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    return count(n, lambda i, a: [tf.concat([a, [i]], 0)], tf.constant([7]), shape_invariants=shapes)


def loop_in_loop(x, n):
    return count(n, lambda i, a: count(i, lambda j, b: [b + x * tf.cast(j, tf.float32)], a), x)


def conditional_in_loop(x, n):
    return count(n, lambda i, a: [tf.cond(tf.equal(i % 2, 0), lambda: a + x, lambda: a * 0.5)], x)


def loop_in_conditional(x, n):
    return tf.cond(n > 1, lambda: count(n, lambda i, a: [a * x], x)[0], lambda: x - 1)


def loops_in_sequence(x, n):
    return count(n, lambda i, a: [a + 1], count(n, lambda i, a: [a * 2], x)[0])


def constant_and_outer_results(x, n):
    return count(n, lambda i, a, b: (tf.constant(5.0), x), 1.0, -x)


def limited(x, n):
    return count(n, lambda i, a: [a + 1], x, maximum_iterations=2)


@styles
@pytest.mark.parametrize(
    "program",
    [
        swapping,
        growing,
        loop_in_loop,
        conditional_in_loop,
        loop_in_conditional,
        loops_in_sequence,
        constant_and_outer_results,
        limited,
    ],
)
def test_loops_match_tensorflow(program, style):
    assert "while" in op_names(check(program, COUNTS, style))


@styles
def test_unchanged_state_stays_a_constant(style):
    def program(x, n):
        return count(n, lambda i, a, axis: (tf.cumsum(a, axis), axis), x, 1)[0]

    (loop,) = (node for node in check(program, COUNTS, style).walk() if isinstance(node.op, ops.While))
    assert sum(value.rank == 2 for value in loop.operands) == 1


@styles
def test_state_that_cannot_be_lowered_matters_only_if_it_is_used(style):
    def program(x, n):
        return count(n, lambda i, a, log: (a * 2, tf.strings.join([log, tf.as_string(i)])), x, "")

    check(lambda x, n: program(x, n)[0], COUNTS, style)
    with pytest.raises(UnsupportedError, match=r"(?s)AsString.*StringJoin.*StringLength"):
        check(lambda x, n: tf.strings.length(program(x, n)[1]), COUNTS, style)


def test_unread_exits_are_not_outputs():
    graph, outputs = trace(lambda x, n: swapping(x, n)[0], COUNTS[0])
    assert load(graph).output_names == outputs


def test_functions_are_inlined_and_their_outputs_found_by_name():
    @tf.function(autograph=False)
    def inner(x, message):
        tf.debugging.Assert(tf.size(x) > 0, [message])
        return tf.math.top_k(x, 2), tf.split(x, 3, 1)[2]

    outer = tf.function(lambda x: inner(x * 2, tf.constant("empty")), autograph=False)
    check(lambda x: outer(x), [{"x": X}], "functional")


def test_function_called_by_its_own_name():
    graph, outputs = trace(lambda x: tf.function(lambda y: y * y, autograph=False)(x), {"x": X})
    definition = graph.as_graph_def()
    (call,) = (node for node in definition.node if node.op == "PartitionedCall")
    call.op = call.attr["f"].func.name
    np.testing.assert_array_equal(run(load(definition), {"x": X})[outputs[0]], X * X)
