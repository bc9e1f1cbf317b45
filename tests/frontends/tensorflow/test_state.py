import functools

import numpy as np
import pytest
import tensorflow as tf

from irc.frontends.tensorflow.importing import graph_ops
from irc.frontends.tensorflow.importing.importer import GRAPH_OPS
from irc.frontends.tensorflow.resources import variable_ops
from irc.ir import ModelError, UnsupportedError
from irc.ir.errors import CompileWarning
from irc.runtime import run
from tests.support.tensorflow.graphs import (
    STYLES,
    assert_same,
    check,
    floats,
    load,
    op_names,
    ops_of,
    session,
    source_ops,
    trace,
    v1,
)

FEEDS = [{"x": floats(3, 2, seed=n), "n": np.int32(n)} for n in (2, 0, 3)]
START = floats(3, 2, seed=9)
KINDS = [("frames", False), ("frames", True), ("functional", True)]
raw = tf.raw_ops


def after(operation, result):
    with tf.control_dependencies([operation]):
        return result()


def accumulating(v, x, n):
    return after(v1.assign_add(v, x), lambda: after(v1.assign_sub(v, x * x), lambda: v.read_value() * 2))


def read_then_assigned(v, x, n):
    y = v * x
    return after(after(y, lambda: v1.assign(v, y + 1)), lambda: tf.identity(y))


def assigned_in_a_branch(v, x, n):
    return tf.cond(n > 0, lambda: v1.assign_add(v, x) + 0, lambda: v * 2)


def assigned_in_a_loop(v, x, n):
    def body(i, total):
        return after(y := v1.assign_add(v, x) + 0, lambda: (i + 1, total + y))

    return tf.while_loop(lambda i, _: i < n, body, (0, x), parallel_iterations=1)[1]


def scattered(v, x, n):
    rows = [v1.scatter_update, v1.scatter_add, v1.scatter_sub, v1.scatter_mul, v1.scatter_min, v1.scatter_max]
    steps = [functools.partial(scatter, v, [i % 3, (i + 1) % 3], x[:2] + i) for i, scatter in enumerate(rows)]
    for i, scatter in enumerate([v1.scatter_nd_update, v1.scatter_nd_add, v1.scatter_nd_sub]):
        steps.append(functools.partial(scatter, v, [[i, 1]], x[0, :1]))
    steps += [lambda: v1.scatter_add(v, [1, 1], 2.0), lambda: v.read_value() + 0]
    return functools.reduce(after, steps, tf.no_op())


def looked_up(v, x, n):
    def look():
        shape = raw.VariableShape(input=v.handle) if hasattr(v, "handle") else tf.shape(v)
        checks = tf.cast(v1.is_variable_initialized(v), tf.float32)
        return tf.gather(v, [2, 0]) * checks, tf.gather_nd(v, [[1, 1]]), shape

    return after(v1.assign_add(v, x), look)


STATEFUL = [accumulating, read_then_assigned, assigned_in_a_branch, assigned_in_a_loop, scattered, looked_up]


@functools.cache
def with_variable(program, style="frames", resource=False):
    return trace(lambda x, n: program(v1.Variable(START, name="v", use_resource=resource), x, n), FEEDS[0], style)


@pytest.mark.parametrize(("style", "resource"), KINDS)
@pytest.mark.parametrize("program", STATEFUL)
def test_state_fed_back_follows_a_session(program, style, resource):
    graph, outputs = with_variable(program, style, resource)
    module = load(graph, outputs=outputs)
    assert module.output_names == [*outputs, "v_next"]
    state = {}
    with session(graph) as oracle:
        oracle.run("v/Assign")
        for feed in FEEDS:
            expected = oracle.run([f"{name}:0" for name in outputs], {f"{name}:0": x for name, x in feed.items()})
            results = run(module, {name: feed[name] for name in feed if name in module.input_names} | state)
            for name, want in zip(outputs, expected, strict=True):
                assert_same(results[name], want)
            state = {"v": results["v_next"]}


def test_inputs_decide_whether_state_is_exposed():
    graph, outputs = with_variable(read_then_assigned)
    frozen = load(graph, inputs=["x"], outputs=outputs)
    assert (frozen.input_names, frozen.output_names, op_names(frozen)) == (["x"], outputs, ["mul"])
    named = load(graph, inputs=["v", "x"], outputs=["v_next", *outputs])
    assert (named.input_names, named.output_names) == (["v", "x"], ["v_next", *outputs])
    np.testing.assert_array_equal(named.defaults["v"], START)


@pytest.mark.parametrize("resource", [False, True])
def test_initialising_assignment_leaves_no_trace(resource):
    graph, outputs = with_variable(lambda v, x, n: after(v.initializer, lambda: v.read_value() * x), resource=resource)
    module = load(graph)
    assert (module.input_names, module.output_names, op_names(module)) == (["x"], outputs, ["mul"])
    assert_same(run(module, {"x": START})["y0"], START * START)


def test_variable_without_a_checkpoint_warns_or_is_refused():
    with pytest.warns(CompileWarning, match="'v' has no saved value"):
        load(with_variable(lambda v, x, n: v * x)[0])
    graph, _ = trace(lambda x, n: v1.Variable(tf.random.normal([2]), name="w") * x, FEEDS[0])
    with pytest.raises(ModelError, match=r"'w' has no saved value.*--weights"):
        load(graph)


@pytest.mark.parametrize("resource", [False, True])
def test_unsupported_update_is_not_silently_skipped(resource):
    def program(v, x, n):
        return after(v1.train.GradientDescentOptimizer(0.1).apply_gradients([(x, v)]), lambda: v.read_value() * 2)

    graph, outputs = with_variable(program, resource=resource)
    with pytest.raises(UnsupportedError, match="ApplyGradientDescent"):
        load(graph, outputs=outputs)


def traceless(x, n):
    y = tf.identity_n([x, n])[0]
    for op in (raw.StopGradient, raw.PreventGradient, raw.Snapshot, raw.GuaranteeConst):
        y = op(input=y)
    y = raw.CheckNumericsV2(tensor=raw.CheckNumerics(tensor=raw.DeepCopy(x=y), message=""), message="")
    y = v1.placeholder_with_default(v1.Print(y, [tf.as_string(x)], first_n=0), None)
    checks = [v1.assert_non_negative(n), tf.Assert(tf.size(x) > 0, [tf.as_string(x)]), tf.print(end="")]
    return after(tf.group(checks), lambda: tf.exp(y))


@pytest.mark.parametrize("style", STYLES)
def test_checks_and_copies_leave_no_trace(style):
    module = check(traceless, FEEDS, style)
    assert (module.input_names, op_names(module)) == (["x"], ["exp"])


def test_every_graph_op_is_tested():
    graphs = [with_variable(program, *kind)[0] for program in STATEFUL for kind in KINDS]
    tested = set().union(*map(source_ops, [*graphs, trace(traceless, FEEDS[0])[0]]))
    # Today's TensorFlow no longer writes these. Each shares its code with an op that is tested, or does nothing.
    aliases = {
        "Variable",
        "PlaceholderV2",
        "RefIdentity",
        "RefNextIteration",
        "DisableCopyOnRead",
        "TensorArrayCloseV3",
    }
    assert (ops_of(GRAPH_OPS, graph_ops) | ops_of(GRAPH_OPS, variable_ops)) - aliases <= tested
