"""Constants, and the ops that leave no trace."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.frontends.tensorflow.graph.structure import IDENTITIES, SWITCHES
from irc.frontends.tensorflow.importing.importer import GRAPH_OPS, Importer
from irc.frontends.tensorflow.importing.items import Item, Missing
from irc.ir import DType, OptionError, Value, ops

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
PASS_THROUGHS = {"StopGradient", "PreventGradient", "Snapshot", "CheckNumerics", "CheckNumericsV2", "Print"}
PASS_THROUGHS |= {"PlaceholderWithDefault", "GuaranteeConst", "DeepCopy"}


@GRAPH_OPS.register("Const")
def constant(importer: Importer, node: GraphNode) -> Value:
    array = node.tensor("value")
    return importer.b.emit(ops.Constant(array, node.dtype("dtype", DType.of(array.dtype))))


@GRAPH_OPS.register(*PLACEHOLDERS)
def unfed_placeholder(importer: Importer, node: GraphNode) -> Missing:
    """The placeholders that are inputs never get here."""
    problem = f"the outputs also depend on {node.name!r}; add it to --inputs, or give it a value with --freeze"
    return Missing(OptionError(problem))


@GRAPH_OPS.register(*IDENTITIES)
def identity(importer: Importer, node: GraphNode, *inputs: Item) -> Sequence[Item]:
    """A reference variable stays unread, as in TensorFlow, where the copy shares its memory."""
    return inputs


@GRAPH_OPS.register(*PASS_THROUGHS)
def pass_through(importer: Importer, node: GraphNode, x: Item, *printed: Item) -> Item:
    return importer.snapshot(x)


@GRAPH_OPS.register(*SWITCHES)
def switch(importer: Importer, node: GraphNode, x: Item, predicate: Item) -> Sequence[Item]:
    """Its readers are scheduled inside the right branch already."""
    return x, x


@GRAPH_OPS.register("NoOp", "Assert", "PrintV2", "DisableCopyOnRead", "TensorArrayCloseV3")
def nothing(importer: Importer, node: GraphNode, *inputs: Item) -> Sequence[Item]:
    return ()
