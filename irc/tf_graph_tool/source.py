"""Imports the graph, after the transforms that speak of TensorFlow's own nodes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.formats.tensorflow import read_message
from irc.formats.wire import map_file
from irc.frontends.options import LoadOptions
from irc.frontends.registry import reading
from irc.frontends.tensorflow.graph.nodes import Graph, Tensor
from irc.frontends.tensorflow.importing.convert import convert
from irc.frontends.tensorflow.importing.graph_ops import PLACEHOLDERS
from irc.ir import Module, OptionError, verify
from irc.ir.errors import suggest
from irc.tf_graph_tool.settings import Settings


def load(path: Path, inputs: Sequence[str], outputs: Sequence[str], settings: Settings) -> Module:
    with reading(path):
        proto, contents = read_message("GraphDef", map_file(path), str(path))
    fed, fetched = ([*dict.fromkeys(map(Tensor.parse, names))] for names in (inputs, outputs))
    _bypass(proto.node, settings.removed, {tensor.node for tensor in (*fed, *fetched)})
    nodes = {node.name: node for node in proto.node}
    known = [str(tensor) for tensor in fed]
    for name in filter(None, (*settings.shapes, *settings.dtypes)):
        if name not in known:
            raise OptionError(f"strip_unused_nodes: {name!r} is not among --inputs{suggest(name, known)}")

    described = [tensor for tensor in fed if tensor.node in nodes and not _has_own_type(nodes[tensor.node])]
    shapes = {str(x): settings.shapes.get(str(x), settings.shapes.get(None)) for x in described}
    options = LoadOptions(
        inputs=[*map(str, fed), *_other_placeholders(nodes, fed, fetched)] if fed else None,
        outputs=[*map(str, fetched)] or None,
        input_shapes={name: shape for name, shape in shapes.items() if shape is not None},
    )
    module = convert(Graph(proto, contents), options, None, None)
    verify(module)
    for tensor in described:
        wanted, value = settings.dtypes.get(str(tensor), settings.dtypes.get(None)), module.inputs.get(str(tensor))
        if value and wanted not in (None, value.dtype) and nodes[tensor.node].op not in PLACEHOLDERS:
            raise OptionError(f"strip_unused_nodes: the graph reads {str(tensor)!r} as {value.dtype}, not as {wanted}")
    return module


def _has_own_type(node: Any) -> bool:
    """A placeholder keeps its type, unless that leaves the rank open, which irc needs."""
    return node.op in PLACEHOLDERS and "shape" in node.attr and not node.attr["shape"].shape.unknown_rank


def _data_inputs(node: Any) -> list[Tensor]:
    return [Tensor.parse(name) for name in node.input if not name.startswith("^")]


def _bypass(nodes: Sequence[Any], removed: Mapping[str, int], kept: Collection[str]) -> None:
    """Turn the removed nodes into identities, which leave no trace. So irc need not know their ops."""
    with_more_outputs = {tensor.node for node in nodes for tensor in _data_inputs(node) if tensor.port}
    for node in nodes:
        data = _data_inputs(node)
        if 1 <= len(data) <= removed.get(node.op, 0) and node.name not in kept and node.name not in with_more_outputs:
            node.op, node.input[:] = "Identity", [str(data[0]), *node.input[len(data) :]]
            node.ClearField("attr")


def _other_placeholders(nodes: Mapping[str, Any], fed: Sequence[Tensor], fetched: Sequence[Tensor]) -> list[str]:
    """The placeholders that the outputs need besides the named inputs, which scripts seldom list."""
    seen, waiting, needed = set(fed), list(fetched), set()
    while waiting:
        tensor = waiting.pop()
        if tensor not in seen and tensor.node in nodes:
            seen.add(tensor)
            needed.add(tensor.node)
            waiting += _data_inputs(nodes[tensor.node])
    return [name for name, node in nodes.items() if name in needed and node.op in PLACEHOLDERS]
