"""Outlines of TensorFlow's containers."""

from __future__ import annotations

import collections
import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from irc.formats.tensorflow import read_message
from irc.formats.wire import map_file
from irc.frontends import LoadOptions
from irc.frontends.outline import Endpoint, Outline, Vertex
from irc.frontends.tensorflow.containers import checkpoint_prefix, choose_meta_graph, choose_signature
from irc.frontends.tensorflow.graph.nodes import Attributes, Graph, GraphNode, Tensor
from irc.frontends.tensorflow.importing.graph_ops import PLACEHOLDERS
from irc.frontends.tensorflow.interface.endpoints import declared_dtype, declared_shape, likely_outputs
from irc.frontends.tensorflow.interface.request import Signature
from irc.frontends.tensorflow.resources.variable_ops import VARIABLES
from irc.ir import Error

# Each is matched against a node's op, a space, and its name.
_LEFTOVERS = {
    "gradients": r"\S* (.*/)?(gradients|gradient_tape)(_\d+)?/|\w*Grad ",
    "optimiser": r"\w*Apply[A-Z]",
    "saving": r"(Save|Restore|MergeV2|ShardedFilename)|\S* save(_\d+)?/",
    "summaries": r"\w*Summary",
    "input queues": r"\w*(Queue|Reader|Iterator|Dataset)",
    "initialisers": r"\S* .*/Initializer/|Assign\w* |VarIsInitializedOp",
    "dropout": r"\S* (.*/)?dropout(_\d+)?/",
    "checks": r"(Assert|CheckNumerics|Print)",
    "no-ops": r"(Identity|IdentityN|NoOp|StopGradient|PreventGradient|Snapshot) ",
}


def graphdef(path: Path, options: LoadOptions) -> Outline:
    return _outline(Graph(*read_message("GraphDef", map_file(path), str(path))), Signature())


def saved_model(path: Path, options: LoadOptions) -> Outline:
    if path.is_dir():
        path /= "saved_model.pb" if (path / "saved_model.pb").exists() else "saved_model.pbtxt"
    model, contents = read_message("SavedModel", map_file(path), str(path))
    meta_graph = choose_meta_graph(model.meta_graphs, options.tags)
    return _outline(Graph(meta_graph.graph_def, contents), choose_signature(meta_graph.signature_def, options))


def checkpoint(path: Path, options: LoadOptions) -> Outline:
    meta = Path(f"{checkpoint_prefix(path)}.meta")
    meta_graph, contents = read_message("MetaGraphDef", map_file(meta if meta.is_file() else path), str(path))
    return _outline(Graph(meta_graph.graph_def, contents), choose_signature(meta_graph.signature_def, options))


def _outline(graph: Graph, signature: Signature) -> Outline:
    nodes = graph.nodes
    outputs = signature.outputs or {node.name: Tensor(node.name) for node in likely_outputs(nodes)}
    inputs = signature.inputs or {name: Tensor(name) for name, node in nodes.items() if node.op in PLACEHOLDERS}
    aliases = {key: str(tensor) for key, tensor in {**inputs, **outputs}.items()}
    aliases |= {f"{name}:0": name for name in nodes}
    top = Outline(list(_vertices(nodes, "")), (), (), aliases)

    # A SavedModel also holds functions that train and save; only those that the outputs call are shown.
    vertices, used = list(top.vertices), top.upstream(outputs)
    pending, seen = [name for vertex in used for name in _callees(graph, nodes[vertex.name])], set()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            body = graph.function(name).nodes
            vertices += _vertices(body, f"{name}/")
            pending += [callee for node in body.values() for callee in _callees(graph, node)]

    needed = {*signature.inputs, *(vertex.name for vertex in used)}
    defaulted = [name for name, node in nodes.items() if node.op == "PlaceholderWithDefault"]
    return Outline(
        vertices,
        [_endpoint(key, tensor, nodes) for key, tensor in inputs.items() if key in needed],
        [_endpoint(key, tensor, nodes) for key, tensor in outputs.items()],
        aliases,
        is_marked=bool(signature.outputs),
        optional_inputs=[_endpoint(name, Tensor(name), nodes) for name in defaulted],
        spare_inputs=[_endpoint(key, tensor, nodes) for key, tensor in inputs.items() if key not in needed],
    )


def _vertices(nodes: Mapping[str, GraphNode], prefix: str) -> Iterator[Vertex]:
    ports = collections.defaultdict(set)
    for node in nodes.values():
        for tensor in node.inputs:
            ports[tensor.node].add(tensor.port)
    for name, node in nodes.items():
        label = f"{node.op} {name}"
        yield Vertex(
            f"{prefix}{name}",
            str(node.op),
            [f"{prefix}{tensor}" for tensor in node.inputs],
            [f"{prefix}{Tensor(name, port)}" for port in sorted(ports[name] | {0})],
            [f"{key} = {_attribute_text(node, key)}" for key in node.attributes if key[:1] != "_"],
            _weights(node),
            is_constant=node.op in ("Const", *VARIABLES),
            leftover=next((kind for kind, pattern in _LEFTOVERS.items() if re.match(pattern, label)), ""),
        )


def _callees(graph: Graph, node: GraphNode) -> list[str]:
    values = node.attributes.node.attr.values() if isinstance(node.attributes, Attributes) else ()
    names = [function.name for value in values for function in (value.func, *value.list.func)]
    return [name for name in (node.op, *names) if graph.has_function(name)]


def _attribute(node: GraphNode, key: str) -> Any:
    with contextlib.suppress(Error):
        return node.attributes.get(key)
    return None


def _attribute_text(node: GraphNode, key: str) -> str:
    value = _attribute(node, key)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}" + (f" {value.tolist()}" if 0 < value.size <= 8 else "")
    return "?" if value is None else str(value)


def _weights(node: GraphNode) -> int:
    if node.op == "Const" and isinstance(value := _attribute(node, "value"), np.ndarray):
        return value.size if value.dtype.kind == "f" or value.itemsize == 1 else 0
    shape = _attribute(node, "shape") if node.op in VARIABLES else None
    return math.prod(size or 0 for size in shape) if isinstance(shape, tuple) else 0


def _endpoint(name: str, tensor: Tensor, nodes: Mapping[str, GraphNode]) -> Endpoint:
    with contextlib.suppress(Error, KeyError):
        dtype = declared_dtype(nodes[tensor.node], tensor.port, {})
        return Endpoint(name, dtype and str(dtype), declared_shape(nodes[tensor.node], tensor.port))
    return Endpoint(name)
