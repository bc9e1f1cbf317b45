"""TFLite files with signatures, loops and variables."""

from ai_edge_litert import schema_py_generated as schema

from tests.support.tflite.files import (
    Graph,
    Op,
    build,
    const,
    data,
    fed,
    out,
)

ROW = data(3)


def handle(name="v"):
    tensor = out("resource")
    return tensor, Op("VAR_HANDLE", [], [tensor], {"sharedName": name, "container": ""})


def initialiser(**values):
    operators = []
    for name, value in values.items():
        tensor, declare = handle(name)
        operators += [declare, Op("ASSIGN_VARIABLE", [tensor, value], [])]
    return Graph([], [], operators)


def accumulate(resource, x, total):
    """`total = v = v + x`"""
    old = out(shape=(3,))
    return [
        Op("READ_VARIABLE", [resource], [old]),
        Op("ADD", [old, x], [total]),
        Op("ASSIGN_VARIABLE", [resource, total], []),
    ]


def accumulator():
    """`v` sums the inputs, and `w` is only read."""
    (v, declare_v), (w, declare_w), total, factor, y = handle(), handle("w"), out(shape=(3,)), out(shape=(3,)), out()
    operators = [Op("CALL_ONCE", [], [], {"initSubgraphIndex": 1}), declare_v, declare_w, *accumulate(v, ROW, total)]
    operators += [Op("READ_VARIABLE", [w], [factor]), Op("MUL", [total, factor], [y])]
    return Graph([ROW], [y], operators), initialiser(v=const([1.0, 2, 3]), w=const([2.0, 0.5, -1]))


def counting_loop(grows=False):
    """Doubles a vector, or with `grows` its length, `x0` times."""

    def state():
        return [out("int32"), out(shape=(3,))]

    count, (tested, body, following), more, results = fed(3), (state() for _ in range(3)), out("bool"), state()
    doubling = Op("CONCATENATION" if grows else "ADD", [body[1], body[1]], following[1:])
    return (
        Graph(
            [count, ROW],
            results,
            [Op("WHILE", [count, ROW], results, {"condSubgraphIndex": 1, "bodySubgraphIndex": 2})],
        ),
        Graph(tested, [more], [Op("GREATER", [tested[0], const(0)], [more])]),
        Graph(body, following, [Op("SUB", [body[0], const(1)], following[:1]), doubling]),
    )


def signed(keys=("serving_default",)):
    """Each signature is `result = (left - right) ** 2`, and lists its inputs in another order than its subgraph."""
    left, right, difference, y = data(1, 3, shapeSignature=[-1, 3]), data(3), out(shape=(1, 3)), out()
    graph = Graph([right, left], [y], [Op("SUB", [left, right], [difference]), Op("SQUARE", [difference], [y])])
    model = build(*[graph] * len(keys))
    inputs, outputs = [schema.TensorMapT("left", 1), schema.TensorMapT("right", 0)], [schema.TensorMapT("result", 2)]
    model.signatureDefs = [schema.SignatureDefT(inputs, outputs, key, index) for index, key in enumerate(keys)]
    return model
