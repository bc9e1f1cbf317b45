"""Finds each variable's tensor in a checkpoint, by reading the graph's own restoring code."""

from __future__ import annotations

import re
from collections.abc import Mapping

import attrs

from irc.formats.tensorflow.checkpoint import Checkpoint
from irc.frontends.tensorflow.graph.nodes import Attributes, Graph, GraphNode, Tensor
from irc.frontends.tensorflow.graph.ordering import ancestors
from irc.frontends.tensorflow.graph.structure import original
from irc.frontends.tensorflow.importing.items import Table, Variable
from irc.frontends.tensorflow.resources.table_ops import IMPORTS, TABLES, table_of
from irc.frontends.tensorflow.resources.variable_ops import ASSIGNMENTS, VARIABLES, variable_of
from irc.ir import Array, ModelError

_RESTORES = ("Restore", "RestoreSlice", "RestoreV2")


@attrs.frozen
class _Entry:
    key: str
    part: str = ""
    """For one partition of a tensor, the whole shape and then the extents, as in `10 4 0,5:-`."""


class SavedVariables:
    """A checkpoint, read by variable.

    Keys need not be node names: TensorFlow 2 uses object paths, and a Saver may restore moving averages instead.
    """

    def __init__(self, graph: Graph, checkpoint: Checkpoint, restore_op: str = "") -> None:
        self._checkpoint = checkpoint
        root = Tensor.parse(restore_op).node
        self._entries = _find_entries(graph, ancestors(graph.nodes, [root]) if root in graph.nodes else graph.nodes)

    def get(self, variable: Variable) -> Array | None:
        """None for a variable that is not meant to be saved."""
        if variable not in self._entries:
            return self._checkpoint.get(variable.name)
        return self._read(self._entries[variable][0])

    def get_table(self, table: Table) -> list[Array]:
        """The keys and the values, or nothing for a table that is not meant to be saved."""
        return [self._read(entry) for entry in self._entries.get(table, ())]

    def _read(self, entry: _Entry) -> Array:
        array = self._checkpoint.get(entry.key)
        if not self._checkpoint.exists:
            raise ModelError(f"{self._checkpoint.prefix}.index is missing; it and its .data files hold the variables")
        if array is None:
            raise ModelError(f"the checkpoint {self._checkpoint.prefix} lacks {entry.key!r}; is it another model's?")
        if not entry.part:
            return array
        extents = [re.fullmatch(r"-|(\d+),(\d+)", extent) for extent in entry.part.rpartition(" ")[2].split(":")]
        subscript = [slice(int(e[1]), int(e[1]) + int(e[2])) if e[1] else slice(None) for e in extents if e]
        if not len(subscript) == len(extents) == array.ndim:
            raise ModelError(f"{entry.part!r} is no part of {entry.key!r}, which has the shape {list(array.shape)}")
        return array[tuple(subscript)]


def _find_entries(graph: Graph, top: Mapping[str, GraphNode]) -> dict[Variable, list[_Entry]]:
    entries: dict[Variable, list[_Entry]] = {}
    pending: list[tuple[Mapping[str, GraphNode], dict[str, Variable]]] = [(top, {})]
    visited = set()
    while pending:
        nodes, handles = pending.pop()
        handles |= {name: variable_of(node) for name, node in nodes.items() if node.op in VARIABLES}
        handles |= {name: table_of(node) for name, node in nodes.items() if node.op in TABLES}
        for node in nodes.values():
            if (node.op in ASSIGNMENTS and len(node.inputs) == 2) or (node.op in IMPORTS and len(node.inputs) == 3):
                target, *sources = (original(nodes, tensor) for tensor in node.inputs)
                restored = [entry for source in sources if (entry := _entry(nodes, source))]
                if target.node in handles and len(restored) == len(sources):
                    entries.setdefault(handles[target.node], restored)
            elif node.op.endswith("PartitionedCall") and node.text("f") not in visited:
                visited.add(node.text("f"))
                function = graph.function(node.text("f"))
                passed = zip(function.parameters, (original(nodes, t).node for t in node.inputs), strict=False)
                pending.append((function.nodes, {name: handles[given] for name, given in passed if given in handles}))
    return entries


def _entry(nodes: Mapping[str, GraphNode], source: Tensor) -> _Entry | None:
    restore = nodes.get(source.node)
    if restore is None or restore.op not in _RESTORES:
        return None
    texts = []
    for tensor in restore.inputs[1:3]:
        constant = nodes.get(original(nodes, tensor).node)
        if constant is None or not isinstance(constant.attributes, Attributes):
            return None
        # Equal strings at the end of a tensor may be left out.
        strings = constant.attributes.strings("value")
        texts.append(strings[min(source.port, len(strings) - 1)].decode(errors="replace") if strings else "")
    return _Entry(*texts) if texts else None
