"""Lays an outline out in layers, with igraph's implementation of Sugiyama's method."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from irc.frontends.outline import Outline, Vertex
from irc.ir import OptionError

_COLUMN, _ROW = 190, 72
_MAX_SPAN = 24
"""Longer edges take no part in the layout, where each would cost a hidden node per layer."""
_MAX_DETAIL = 200


def draw(outline: Outline, unsupported: Collection[str] = ()) -> dict[str, Any]:
    """The nodes and edges as the page's script takes them. A constant shows only in the details of its readers."""
    every_tensor = (tensor for vertex in outline.vertices for tensor in vertex.writes)
    # A loop of TensorFlow 1 is a cycle, which reads best if it is cut where it jumps back.
    jumps = [tensor for vertex in outline.vertices if vertex.op.endswith("NextIteration") for tensor in vertex.writes]
    order = outline.upstream([*(port.name for port in outline.outputs), *every_tensor], jumps)
    shown = [vertex for vertex in dict.fromkeys([*order, *outline.vertices]) if not vertex.is_constant]
    index = {vertex: number for number, vertex in enumerate(shown)}
    pairs = ((outline.writers.get(tensor), vertex) for vertex in shown for tensor in vertex.reads)
    edges = list(dict.fromkeys((index[writer], index[reader]) for writer, reader in pairs if writer in index))
    layers = _layers(len(shown), edges)
    near = [(a, b) for a, b in edges if 0 < layers[b] - layers[a] <= _MAX_SPAN]
    points, bends = _sugiyama(layers, near)
    routes = dict(zip(near, bends, strict=True))

    roles = {outline.writer(port.name): "output" for port in outline.outputs}
    roles |= {outline.writer(port.name): "input" for port in outline.inputs}
    nodes = [
        {
            "name": vertex.name,
            "op": vertex.op or "input",
            "type": vertex.type,
            "kind": "unsupported" if vertex.name in unsupported else roles.get(vertex, vertex.leftover and "leftover"),
            "sources": list(vertex.sources),
            "details": [line[:_MAX_DETAIL] for line in (*vertex.details, *_constants(outline, vertex))],
            "at": point,
        }
        for vertex, point in zip(shown, points, strict=True)
    ]
    return {"nodes": nodes, "edges": [[a, b, routes.get((a, b))] for a, b in edges]}


def _constants(outline: Outline, vertex: Vertex) -> list[str]:
    writers = filter(None, map(outline.writers.get, vertex.reads))
    return [" ".join(["reads", w.name, w.type, *w.details[-1:]]) for w in writers if w.is_constant]


def _layers(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Each node goes as low as its readers allow, but one that nothing reads goes just below what it reads.

    The nodes are numbered in execution order, so the edges that lead back are those of loops.
    """
    layers, forward = [0] * count, sorted((a, b) for a, b in edges if a < b)
    for a, b in forward:
        layers[b] = max(layers[b], layers[a] + 1)
    lowest: dict[int, int] = {}
    for a, b in reversed(forward):
        layers[a] = lowest[a] = min(lowest.get(a, count), layers[b] - 1)
    return layers


def _sugiyama(layers: list[int], edges: list[tuple[int, int]]) -> tuple[list[list[int]], list[list[list[int]]]]:
    """The place of each node, and the bends of each edge."""
    try:
        import igraph  # noqa: PLC0415  (an optional dependency)
    except ModuleNotFoundError:
        remedy = 'run `pip install ".[html]"` in a checkout of irc'
        raise OptionError(f"--html needs igraph, which is not installed; {remedy}") from None
    if not layers:
        return [], []
    layout = igraph.Graph(len(layers), edges, directed=True).layout_sugiyama(layers, maxiter=20)

    def scaled(points: Sequence[Sequence[float]]) -> list[list[int]]:
        return [[round(x * _COLUMN), round(y * _ROW)] for x, y in points]

    points = scaled(layout.coords)
    # igraph can leave two nodes of a layer on one spot.
    for left, right in itertools.pairwise(sorted(points, key=lambda point: point[::-1])):
        if left[1] == right[1]:
            right[0] = max(right[0], left[0] + _COLUMN)
    return points, list(map(scaled, layout.edge_routing))
