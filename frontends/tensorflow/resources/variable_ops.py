"""The ops that read and write variables."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.frontends.tensorflow.importing.importer import GRAPH_OPS, Importer
from irc.frontends.tensorflow.importing.items import Asset, Item, Variable
from irc.frontends.tensorflow.lowering import LOWERINGS
from irc.frontends.tensorflow.ops.indexing import scatter_into
from irc.ir import Value, ops
from irc.ir.sizes import sizes_of

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
ASSIGNMENTS = ("Assign", "AssignVariableOp")

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # TensorFlow's `shared_name` for what is not shared
_SCATTER_REDUCTIONS: dict[str, ops.indexing.Reduction] = {
    "Update": "none",
    "Add": "add",
    "Sub": "add",
    "Mul": "mul",
    "Min": "min",
    "Max": "max",
}


def variable_of(node: GraphNode) -> Variable:
    """Nodes with the same `shared_name` are handles of one variable."""
    name, container = node.text("shared_name", ""), node.text("container", "")
    if name in ("", _ANONYMOUS):
        return Variable(node.name, node)
    return Variable(f"{container}/{name}" if container else name, node)


@GRAPH_OPS.register(*VARIABLES)
def variable(importer: Importer, node: GraphNode) -> Variable:
    return variable_of(node)


@GRAPH_OPS.register("ReadVariableOp")
def read_variable(importer: Importer, node: GraphNode, handle: Item) -> Item:
    return importer.read(handle)


@GRAPH_OPS.register("VarIsInitializedOp", "IsVariableInitialized")
def is_initialised(importer: Importer, node: GraphNode, handle: Item) -> Value:
    return importer.b.const(True)


@GRAPH_OPS.register("VariableShape")
def variable_shape(importer: Importer, node: GraphNode, handle: Item) -> Value | Sequence[Value]:
    return LOWERINGS["Shape"](importer.b, node, importer.tensor(handle))


@GRAPH_OPS.register("ResourceGather")
def resource_gather(importer: Importer, node: GraphNode, handle: Item, indices: Item) -> Value | Sequence[Value]:
    return LOWERINGS["Gather"](importer.b, node, importer.tensor(handle), importer.tensor(indices))


@GRAPH_OPS.register("ResourceGatherNd")
def resource_gather_nd(importer: Importer, node: GraphNode, handle: Item, indices: Item) -> Value | Sequence[Value]:
    return LOWERINGS["GatherNd"](importer.b, node, importer.tensor(handle), importer.tensor(indices))


def _store(importer: Importer, target: Item, value: Value | Asset) -> Item:
    """Freezing leaves assignments to what are now constants. Those only yield the value."""
    if not isinstance(target, Variable):
        return value
    importer.state.assigned[target] = value
    return target


@GRAPH_OPS.register(*ASSIGNMENTS)
def assign(importer: Importer, node: GraphNode, target: Item, value: Item) -> Item:
    return _store(importer, target, value if isinstance(value, Asset) else importer.tensor(value))


@GRAPH_OPS.register("AssignAdd", "AssignAddVariableOp", "AssignSub", "AssignSubVariableOp")
def accumulate(importer: Importer, node: GraphNode, target: Item, value: Item) -> Item:
    combine = importer.b.add if "Add" in node.op else importer.b.sub
    return _store(importer, target, combine(importer.tensor(target), importer.tensor(value)))


@GRAPH_OPS.register(*(f"{kind}Scatter{name}" for kind in ("", "Resource") for name in _SCATTER_REDUCTIONS))
@GRAPH_OPS.register(*(f"{kind}ScatterNd{name}" for kind in ("", "Resource") for name in ("Update", "Add", "Sub")))
def scatter(importer: Importer, node: GraphNode, target: Item, indices: Item, updates: Item) -> Item:
    b, x, where, values = importer.b, importer.tensor(target), importer.tensor(indices), importer.tensor(updates)
    kind = node.op.rpartition("Scatter")[2]
    if not kind.startswith("Nd"):
        if values.rank == 0:
            values = b.expand(values, [*sizes_of(b, where), *sizes_of(b, x, 1)])
        where = b.unsqueeze(where, [where.rank])
    if kind.endswith("Sub"):
        values = b.sub(0, values)
    op = ops.ScatterND(_SCATTER_REDUCTIONS[kind.removeprefix("Nd")])
    return _store(importer, target, scatter_into(b, node, op, x, where, values))
