"""Outlines of TensorFlow's containers."""

from __future__ import annotations

import collections
import contextlib
import math
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc.formats.tensorflow import read_message
from irc.formats.wire import map_file
from irc.frontends import LoadOptions
from irc.frontends.outline import Endpoint, Outline, Region, Vertex, type_text, value_text
from irc.frontends.tensorflow.containers import checkpoint_prefix, choose_meta_graph, choose_signature
from irc.frontends.tensorflow.graph.nodes import Attributes, Graph, GraphNode, Tensor, private_name
from irc.frontends.tensorflow.importing.graph_ops import PLACEHOLDERS
from irc.frontends.tensorflow.interface.endpoints import declared_dtype, declared_shape, likely_outputs
from irc.frontends.tensorflow.interface.request import Signature
from irc.frontends.tensorflow.resources.variable_ops import VARIABLES
from irc.ir import Error
from irc.ir.graph import MAX_NESTING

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
    vertices = _Outliner(graph).vertices(nodes)
    used = Outline(vertices, (), (), aliases).upstream(outputs)
    # A SavedModel also holds functions that train and save; only those that the outputs call are shown.
    callers = set(used)
    vertices = [attrs.evolve(v, regions=()) if v.regions and v not in callers else v for v in vertices]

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


class _Outliner:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._functions: dict[str, Region] = {}

    def vertices(self, nodes: Mapping[str, GraphNode], results: Sequence[Tensor] = (), depth: int = 0) -> list[Vertex]:
        ports = collections.defaultdict(set)
        for tensor in (*results, *(tensor for node in nodes.values() for tensor in node.inputs)):
            ports[tensor.node].add(tensor.port)
        return [self._vertex(node, nodes, sorted(ports[name] | {0}), depth) for name, node in nodes.items()]

    def _vertex(self, node: GraphNode, peers: Container[str], ports: Sequence[int], depth: int) -> Vertex:
        label = f"{node.op} {node.name}"
        array = _attribute(node, "value") if node.op == "Const" else None
        type_ = value = ""
        if isinstance(array, np.ndarray):
            type_, value = type_text(array.dtype.name, array.shape), value_text(array)
        elif node.op in VARIABLES:
            type_ = type_text(_attribute(node, "dtype"), _attribute(node, "shape"))
        return Vertex(
            node.name,
            str(node.op),
            [_tensor_name(tensor, peers) for tensor in node.inputs],
            [str(Tensor(node.name, port)) for port in ports],
            [] if type_ else [f"{key} = {_attribute_text(node, key)}" for key in node.attributes if key[:1] != "_"],
            _weights(node),
            is_constant=node.op in ("Const", *VARIABLES),
            leftover=next((kind for kind, pattern in _LEFTOVERS.items() if re.match(pattern, label)), ""),
            type=type_,
            value=value,
            regions=[self._region(key, name, depth) for key, name in _callees(self.graph, node)],
        )

    def _region(self, label: str, name: str, depth: int) -> Region:
        if name not in self._functions:
            self._functions[name] = Region("", name, ())  # what a function that calls itself finds
            with contextlib.suppress(Error):  # importing tells what is wrong with it, if it is needed
                function = self.graph.function(name)
                vertices = self.vertices(function.nodes, function.results, depth + 1) if depth < MAX_NESTING else ()
                parameters = [_tensor_name(Tensor(parameter), function.nodes) for parameter in function.parameters]
                results = [_tensor_name(tensor, function.nodes) for tensor in function.results]
                self._functions[name] = Region("", name, vertices, list(map(Endpoint, parameters)), results)
        region = self._functions[name]
        carried = [(position, position) for position in range(len(region.arguments))] if label == "body" else []
        return attrs.evolve(region, label=label, carried=carried)


def _tensor_name(tensor: Tensor, nodes: Container[str]) -> str:
    """A function's parameter loses its private mark, unless one of the nodes has the same name."""
    plain = tensor.node.removeprefix(private_name(""))
    return str(tensor) if plain in nodes else str(Tensor(plain, tensor.port))


def _callees(graph: Graph, node: GraphNode) -> list[tuple[str, str]]:
    """The functions that a node runs, each after a label."""
    attributes = node.attributes.node.attr if isinstance(node.attributes, Attributes) else {}
    found = [("function", node.op)]
    for key in sorted(attributes, key=lambda key: (key not in ("then_branch", "cond"), key)):
        found.append(("function" if key == "f" else key, attributes[key].func.name))
        found += [(f"{key} {index}", function.name) for index, function in enumerate(attributes[key].list.func)]
    return [(label, name) for label, name in found if graph.has_function(name)]


def _attribute(node: GraphNode, key: str) -> Any:
    with contextlib.suppress(Error):
        return node.attributes.get(key)
    return None


def _attribute_text(node: GraphNode, key: str) -> str:
    value = _attribute(node, key)
    if isinstance(value, np.ndarray):
        return value_text(value) or f"a tensor of type {type_text(value.dtype.name, value.shape)}"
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
