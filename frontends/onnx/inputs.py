"""Decides the types of a model's inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from irc.frontends.onnx.declarations import declared_shape
from irc.frontends.onnx.graph import SortedGraph
from irc.frontends.onnx.storage import Proto
from irc.frontends.options import ShapeSpec

_PLACEHOLDERS = {"none", "null", "unk", "unknown", "dyn", "dynamic"}
_FIXED_RANKS = {"Gemm": 2, "LSTM": 3, "GRU": 3, "RNN": 3, "DepthToSpace": 4, "SpaceToDepth": 4}


def unreliable_names(declarations: Iterable[Proto]) -> set[str]:
    """The names of sizes that do not promise equality: placeholders such as `?`, and those that one shape repeats."""
    found = set()
    for declared in declarations:
        names = [size for size in declared_shape(declared) or () if isinstance(size, str)]
        for name in names:
            if names.count(name) > 1 or name.lower() in _PLACEHOLDERS or not any(map(str.isalpha, name)):
                found.add(name)
    return found


def shape_from_consumers(name: str, graph: SortedGraph) -> ShapeSpec | None:
    """For an input of undeclared rank, a shape of the rank that some reader demands."""
    for step in graph.steps:
        if step.node.input[:1] == [name] and (rank := _demanded_rank(step.op, step.node, graph.initializers)):
            return [None] * rank
    return None


def _demanded_rank(op: str, node: Proto, initializers: Mapping[str, Proto]) -> int | None:
    lengths = {attribute.name: len(attribute.ints) for attribute in node.attribute}
    if "kernel_shape" in lengths:
        return lengths["kernel_shape"] + 2
    if op in ("Conv", "ConvTranspose") and len(node.input) > 1 and node.input[1] in initializers:
        return len(initializers[node.input[1]].dims)
    return lengths.get("perm") if op == "Transpose" else _FIXED_RANKS.get(op)
