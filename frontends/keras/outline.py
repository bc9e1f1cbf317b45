"""Outlines of Keras models: the layers of the outermost model."""

from __future__ import annotations

import collections
import json
from pathlib import Path
from typing import Any

from irc.frontends import LoadOptions
from irc.frontends.keras import blaming, importing_tensorflow
from irc.frontends.keras.graph import Graph, declared_shape, ports_in
from irc.frontends.outline import Endpoint, Outline, Vertex


def outline(path: Path, options: LoadOptions) -> Outline:
    with importing_tensorflow():
        from irc.frontends.keras.archive import open_archive  # noqa: PLC0415

    with blaming(f"{path} is damaged, or is no Keras model"):
        archive = open_archive(path)
        parameters = archive.count_parameters()
        archive.file.close()
        graph = Graph(archive.description)
        names = {port: name for name, port in graph.names().items()}
        reads, writes = (collections.defaultdict[str, list[str]](list) for _ in range(2))
        for (layer, _), call in graph.calls.items():
            reads[layer] += [names[port] for port in call.ports]
        for port, name in names.items():
            writes[port.layer].append(name)
        vertices = [_vertex(name, layer, reads[name], writes[name]) for name, layer in graph.layers.items()]
        configs = {names[port]: graph.layers[port.layer]["config"] for port in ports_in(graph.inputs)}
        return Outline(
            [*vertices, Vertex("weights", "", weights=parameters, is_constant=True)],
            [Endpoint(name, config.get("dtype"), declared_shape(config)) for name, config in configs.items()],
            [Endpoint(names[port]) for port in ports_in(graph.outputs)],
        )


def _vertex(name: str, layer: Any, reads: list[str], writes: list[str]) -> Vertex:
    settings = layer["config"].items() if isinstance(layer["config"], dict) else ()
    details = [f"{key} = {json.dumps(value)}" for key, value in settings if value and not isinstance(value, dict)]
    is_noise = "Dropout" in layer["class_name"] or layer["class_name"] == "GaussianNoise"
    return Vertex(name, layer["class_name"], reads, writes, details, leftover="dropout" if is_noise else "")
