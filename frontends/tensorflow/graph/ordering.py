"""Pruning and topological order, without recursion."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping

from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.ir import ModelError


def ancestors(
    nodes: Mapping[str, GraphNode],
    roots: Iterable[str],
    predecessors: Callable[[GraphNode], Iterable[str]] = lambda node: node.predecessors,
) -> dict[str, GraphNode]:
    """The roots and all that they depend on, as far as these are among `nodes`."""
    found: dict[str, GraphNode] = {}
    stack = list(roots)
    while stack:
        name = stack.pop()
        if name in nodes and name not in found:
            found[name] = nodes[name]
            stack += predecessors(nodes[name])
    return found


def check_edges(nodes: Mapping[str, GraphNode], given: Container[str]) -> None:
    for node in nodes.values():
        for name in node.predecessors:
            if name not in nodes and name not in given:
                raise node.error(f"its input {name!r} is not in the graph")


def in_order(nodes: Mapping[str, GraphNode]) -> list[GraphNode]:
    """Each node after its predecessors, and otherwise in the order of the file."""
    return [node for batch in batches(nodes, lambda node: None) for node in batch]


def batches(nodes: Mapping[str, GraphNode], group: Callable[[GraphNode], Hashable]) -> Iterator[list[GraphNode]]:
    """The nodes in topological order. Those whose `group` is None come singly.

    The others wait until nothing else is ready, and then come with all that are ready in their group.
    """
    waits_for = {name: dict.fromkeys(p for p in node.predecessors if p in nodes) for name, node in nodes.items()}
    successors: dict[str, list[str]] = {name: [] for name in nodes}
    for name, predecessors in waits_for.items():
        for predecessor in predecessors:
            successors[predecessor].append(name)
    ready: list[tuple[bool, int, str]] = []
    groups: dict[Hashable, list[GraphNode]] = {}

    def release(node: GraphNode) -> None:
        if (key := group(node)) is not None:
            groups.setdefault(key, []).append(node)
        heapq.heappush(ready, (key is not None, node.position, node.name))

    for name, predecessors in waits_for.items():
        if not predecessors:
            release(nodes[name])
    while ready:
        is_grouped, _, name = heapq.heappop(ready)
        if name not in waits_for:
            continue
        batch = sorted(groups.pop(group(nodes[name])), key=lambda node: node.position) if is_grouped else [nodes[name]]
        yield batch
        for node in batch:
            del waits_for[node.name]
            for successor in successors[node.name]:
                del waits_for[successor][node.name]
                if not waits_for[successor]:
                    release(nodes[successor])
    if waits_for:
        raise ModelError(f"the graph has a cycle: {_cycle(waits_for)}")


def _cycle(waits_for: Mapping[str, Iterable[str]]) -> str:
    path: dict[str, int] = {}
    name = min(waits_for)
    while name not in path:
        path[name] = len(path)
        name = next(iter(waits_for[name]))
    names = [repr(step) for step in (name, *reversed(list(path)[path[name] :]))]
    return " -> ".join(names if len(names) <= 10 else [*names[:8], "...", names[-1]])
