"""Runs one TensorFlow op in TensorFlow and in irc, from the same serialized GraphDef."""

from collections.abc import Callable

import attrs
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

from irc.frontends.options import LoadOptions
from irc.frontends.tensorflow.containers import import_graphdef
from irc.ir import verify
from irc.runtime import run

FLOATS = ("float32", "float64", "float16")
INTEGERS = ("int32", "int64")
REALS = FLOATS + INTEGERS
BOTH = (False, True)

# Relative and absolute, by the bytes of one float.
TOLERANCES = {2: 4e-3, 4: 1e-5, 8: 1e-12}

_SESSION = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)
_SESSION.graph_options.rewrite_options.disable_meta_optimizer = True


def data(*shape, dtype="float32", low=-3, high=3, seed=0):
    """Numbers from `low` up to `high` that depend on the arguments alone."""
    generator = np.random.default_rng([seed, *shape])
    numbers = generator.uniform(low, high, shape)
    match np.dtype(dtype).kind:
        case "b":
            numbers = numbers > 0
        case "c":
            numbers = numbers + 1j * generator.uniform(low, high, shape)
        case "i" | "u":
            numbers = np.floor(numbers).astype(np.int64)
    return np.asarray(numbers).astype(dtype)


def fed(values, dtype="int32"):
    return np.array(values, dtype)


@attrs.frozen
class Const:
    """An operand that is a constant. Plain numbers and lists are too, as int32 or float32."""

    array: np.ndarray


@attrs.frozen
class Fixed:
    """A fed operand whose shape stays static."""

    array: np.ndarray


def sizes(values):
    """The same sizes as int32 and int64 constants, and fed."""
    return [values, Const(fed(values, "int64")), Fixed(fed(values))]


def _operand(given):
    if isinstance(given, Const | Fixed | np.ndarray):
        return given
    array = np.asarray(given)
    return Const(array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype)))


def array_of(given):
    if isinstance(given, tuple):
        return [array_of(item) for item in given]
    operand = _operand(given)
    return operand if isinstance(operand, np.ndarray) else operand.array


@attrs.frozen
class Case:
    """One node. An array is a fed operand, and a tuple a list of operands."""

    op: str
    operands: tuple
    attributes: dict
    oracle: Callable | None = None
    """Computes the outputs from the operands, where TensorFlow's CPU kernels refuse the node itself."""
    outputs: int | None = None
    """How many leading outputs TensorFlow defines, if not all."""

    def __str__(self):
        arrays = [
            array_of(x[0] if isinstance(x, tuple) else x) for x in self.operands[:2] if not isinstance(x, tuple) or x
        ]
        operands = [f"{array.dtype}{list(array.shape)}" for array in arrays]
        attributes = [f"{name}={getattr(value, 'name', value)}" for name, value in self.attributes.items()]
        return "-".join([self.op, *operands, *attributes]).replace(" ", "")

    def against(self, oracle):
        return attrs.evolve(self, oracle=oracle)

    def first(self, outputs):
        return attrs.evolve(self, outputs=outputs)

    def graph(self, dynamic=False):
        """The GraphDef, its feeds and its outputs. A dynamic one has no sizes, and no attribute at its default."""
        definition, graph, feeds = op_def_registry.get(self.op), tf.compat.v1.GraphDef(), {}
        graph.versions.producer = tf.version.GRAPH_DEF_VERSION
        node, values = graph.node.add(name="op", op=self.op), {}
        for argument, given in zip(definition.input_arg, self.operands, strict=True):
            items = given if isinstance(given, tuple) else (given,)
            types = [tf.as_dtype(array_of(item).dtype) for item in items]
            values |= {argument.number_attr: len(items), argument.type_list_attr: types}
            values[argument.type_attr] = types[0] if types else None
            for item in items:
                node.input.append(_add_source(graph, feeds, _operand(item), dynamic))
        values |= self.attributes
        assert set(self.attributes) <= {attribute.name for attribute in definition.attr}
        for attribute in definition.attr:
            value = attribute.default_value
            if attribute.name in values:
                value = op_def_library.value_to_attr_value(values[attribute.name], attribute.type, attribute.name)
            if not (dynamic and attribute.HasField("default_value") and value == attribute.default_value):
                node.attr[attribute.name].CopyFrom(value)
        count = sum(values[output.number_attr] if output.number_attr else 1 for output in definition.output_arg)
        return graph, feeds, [f"op:{port}" for port in range(self.outputs or count)]

    def expected(self):
        if self.oracle:
            return [np.asarray(output) for output in tf.nest.flatten(self.oracle(*map(array_of, self.operands)))]
        return run_tensorflow(*self.graph())


def case(op, *operands, **attributes):
    return Case(op, operands, attributes)


def _add_source(graph, feeds, operand, dynamic):
    array = array_of(operand)
    node = graph.node.add(name=f"x{len(graph.node)}", op="Const" if isinstance(operand, Const) else "Placeholder")
    node.attr["dtype"].type = tf.as_dtype(array.dtype).as_datatype_enum
    if isinstance(operand, Const):
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
    else:
        unknown = dynamic and not isinstance(operand, Fixed)
        node.attr["shape"].shape.CopyFrom(tf.TensorShape([None] * array.ndim if unknown else array.shape).as_proto())
        feeds[node.name] = array
    return node.name


def run_tensorflow(graph_def, feeds, outputs):
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with tf.compat.v1.Session(config=_SESSION) as session:
            return session.run(outputs, {f"{name}:0": array for name, array in feeds.items()})


def load(graph_def, outputs):
    module = import_graphdef(graph_def.SerializeToString(), LoadOptions(outputs=outputs))
    verify(module)
    return module


def _plain(array):
    """TensorFlow wraps quantised values in a record, and the IR carries bfloat16 in float32."""
    array = np.asarray(array)
    if array.dtype.names:
        return array[array.dtype.names[0]]
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def run_irc(graph_def, feeds, outputs):
    module = load(graph_def, outputs)
    return list(run(module, {name: _plain(feeds[name]) for name in module.input_names}).values())


def assert_same(actual, expected):
    for ours, theirs in zip(actual, map(_plain, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind in "fc":
            tolerance = TOLERANCES[theirs.real.dtype.itemsize]
            sizes = np.abs(theirs).astype(np.float64)
            ordinary = sizes[sizes < 1e30]  # neither NaN nor a stand-in for infinity
            scale = ordinary.mean() if ordinary.size else 1
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * min(max(float(scale), 1), 100))
        else:
            np.testing.assert_array_equal(ours, theirs)


def check(case):
    expected = case.expected()
    for dynamic in BOTH:
        assert_same(run_irc(*case.graph(dynamic)), expected)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def trace(function, *shapes, dtype=tf.float32):
    """The GraphDef of `function` over placeholders x0, x1 and so on, with the output y."""
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(dtype, shape, f"x{index}") for index, shape in enumerate(shapes)]
        tf.identity(function(*inputs), "y")
    return graph.as_graph_def()


def check_program(function, shape, *sizes):
    """Checks a function of one float tensor of the declared `shape` at each of `sizes`, and returns its module."""
    graph = trace(function, shape)
    for size in sizes:
        feeds = {"x0": data(*size)}
        assert_same(run_irc(graph, feeds, ["y:0"]), run_tensorflow(graph, feeds, ["y:0"]))
    return load(graph, ["y"])


def in_both_formats(case, image=0, sizes=None):
    """A channels-last case, and its channels-first variant, whose oracle is the first case, transposed.

    `image` and `sizes` are the positions of the operands that are in the data format.
    """
    rank = array_of(case.operands[image]).ndim
    order = [0, rank - 1, *range(1, rank - 1)]
    operands = list(case.operands)
    for position, move in ((image, lambda x: x.transpose(order)), (sizes, lambda x: x[order])):
        if position is not None:
            operand = _operand(operands[position])
            moved = np.ascontiguousarray(move(array_of(operand)))
            operands[position] = moved if isinstance(operand, np.ndarray) else type(operand)(moved)
    attributes = case.attributes | {"data_format": "NCDHW" if rank == 5 and case.op != "BiasAdd" else "NCHW"}
    for name in {"strides", "dilations", "ksize", "explicit_paddings"} & set(attributes):
        attributes[name] = np.reshape(attributes[name], (rank, -1))[order].ravel().tolist()

    def oracle(*_):
        first, *rest = case.expected()
        return [first.transpose(order), *rest]

    return [case, attrs.evolve(case, operands=tuple(operands), attributes=attributes, oracle=oracle)]
