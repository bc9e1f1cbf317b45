"""Builds graphs with TensorFlow, and holds irc's import of them against a session."""

import contextlib
import random
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from irc.frontends import LoadOptions
from irc.frontends.tensorflow.containers import import_graphdef
from irc.ir import verify
from irc.runtime import run

v1 = tf.compat.v1
STYLES = ("frames", "functional")

_CONFIG = v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
_CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).normal(size=shape), np.float32)


@contextlib.contextmanager
def building(style="frames"):
    """A new graph whose control flow is Switch and Merge nodes, or If and While."""
    with (
        mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", style != "frames"),
        tf.Graph().as_default() as g,
    ):
        yield g


def session(graph):
    return v1.Session(graph=graph, config=_CONFIG)


def trace(program, example, style="frames"):
    """A graph with a placeholder of unknown sizes per argument, and the names of its outputs."""
    with building(style) as graph:
        example = {name: np.asarray(value) for name, value in example.items()}
        inputs = {name: v1.placeholder(x.dtype, [None] * x.ndim, name) for name, x in example.items()}
        outputs = [tf.identity(y, f"y{i}").op.name for i, y in enumerate(tf.nest.flatten(program(**inputs)))]
    return graph, outputs


def load(graph, **options):
    """The module of a graph, from a file whose nodes are shuffled."""
    definition = graph.as_graph_def() if isinstance(graph, tf.Graph) else graph
    nodes = list(definition.node)
    movable = [node for node in nodes if node.op != "Placeholder"]
    random.Random(0).shuffle(movable)
    shuffled = type(definition)(library=definition.library, versions=definition.versions)
    shuffled.node.extend([node for node in nodes if node.op == "Placeholder"] + movable)
    module = import_graphdef(shuffled.SerializeToString(), LoadOptions(**options))
    verify(module)
    return module


def assert_same(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


def check(program, feeds, style="frames", **options):
    """The module of `program`, once it has matched TensorFlow on each of the feeds."""
    return check_graph(*trace(program, feeds[0], style), feeds, **options)


def check_graph(graph, outputs, feeds, **options):
    module = load(graph, outputs=outputs, **options)
    with session(graph) as oracle:
        for feed in feeds:
            expected = oracle.run([f"{name}:0" for name in outputs], {f"{name}:0": x for name, x in feed.items()})
            results = run(module, {name: np.asarray(feed[name]) for name in module.input_names})
            for name, want in zip(outputs, expected, strict=True):
                assert_same(results[name], want)
    return module


def op_names(module):
    return [node.op.name for node in module.walk() if node.op.name != "constant"]


def source_ops(graph):
    definition = graph.as_graph_def()
    return {
        node.op for nodes in (definition.node, *(f.node_def for f in definition.library.function)) for node in nodes
    }


def ops_of(table, module):
    return {op for op, handler in table.items() if handler.__module__ == module.__name__}
