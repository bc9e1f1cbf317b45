"""Recovers loops from frames: Enter, Merge, LoopCond, Switch, NextIteration and Exit nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs

from irc.frontends.tensorflow.graph.conditionals import schedule
from irc.frontends.tensorflow.graph.nodes import GraphNode, Tensor, private_name
from irc.frontends.tensorflow.graph.ordering import ancestors, check_edges, in_order
from irc.frontends.tensorflow.graph.structure import MERGES, SWITCHES, Body, Loop, original
from irc.ir.graph import MAX_NESTING

Frame: TypeAlias = tuple[str, ...]

ENTERS = ("Enter", "RefEnter")
EXITS = ("Exit", "RefExit")
_NEXT_ITERATIONS = ("NextIteration", "RefNextIteration")


def structure(
    nodes: Mapping[str, GraphNode], parameters: Sequence[str], results: Sequence[Tensor], effects: Sequence[str] = ()
) -> Body:
    """The graph pruned to its results and effects, ordered, and with its loops and conditionals recovered."""
    needed = ancestors(nodes, [*(tensor.node for tensor in results), *effects])
    check_edges(needed, set(parameters))
    if any(node.op in ENTERS for node in needed.values()):
        needed = _collapse_frames(needed)
    return Body(parameters, schedule(needed, results), results)


def _collapse_frames(nodes: dict[str, GraphNode]) -> dict[str, GraphNode]:
    """The nodes outside all frames, with a `Loop` for each outermost one."""
    back_edges: dict[str, Tensor] = {}
    for merge in [node for node in nodes.values() if node.op in MERGES and len(node.inputs) == 2]:
        for first, following in (merge.inputs, merge.inputs[::-1]):
            if following.node in nodes and nodes[following.node].op in _NEXT_ITERATIONS:
                back_edges[merge.name] = following
                nodes[merge.name] = attrs.evolve(merge, inputs=(first,))

    frames: dict[str, Frame] = {}
    members: dict[Frame, dict[str, GraphNode]] = defaultdict(dict)
    exits: dict[Frame, list[GraphNode]] = defaultdict(list)
    for node in in_order(nodes):
        sources = {frames.get(name, ()) for name in node.predecessors}
        frame = frames[node.name] = max(sources, key=len, default=())
        if any(frame[: len(source)] != source for source in sources):
            raise node.error("its inputs come from different loops")
        if node.op in EXITS and frame:
            exits[frame].append(node)
            frames[node.name] = frame[:-1]
        elif node.op in ENTERS:
            if len(frame) >= MAX_NESTING:
                raise node.error(f"control flow may nest at most {MAX_NESTING} deep")
            members[frame][node.name] = attrs.evolve(node, op="Identity")
            frames[node.name] = (*frame, node.text("frame_name"))
        else:
            members[frame][node.name] = node

    for frame in sorted(exits, key=len, reverse=True):
        outside = _loop(members[frame], exits[frame], back_edges)
        members[frame[:-1]] |= {node.name: node for node in outside}
    return members[()]


def _loop(
    members: Mapping[str, GraphNode], exits: Sequence[GraphNode], back_edges: Mapping[str, Tensor]
) -> list[GraphNode]:
    """The `Loop` of one frame, and its Exits as readers of it."""
    tests = [Tensor(node.name) for node in members.values() if node.op == "LoopCond"]
    if len(tests) != 1:
        raise exits[0].error(f"its loop has {len(tests)} LoopCond nodes, where it needs one")
    name = private_name(tests[0].node)
    merges = [node for node in members.values() if node.name in back_edges]
    state = {merge.name: index for index, merge in enumerate(merges)}
    inner = {node.name: node for node in members.values() if node.name not in state}
    for node in members.values():
        if node.op in SWITCHES and list(node.inputs[1:]) == tests:
            inner[node.name] = node.forwarding(node.inputs[0], node.inputs[0])

    def body(results: Sequence[Tensor]) -> Body:
        return Body(list(state), schedule(ancestors(inner, (tensor.node for tensor in results)), results), results)

    following = [back_edges[merge.name] for merge in merges]
    read = [*following, *(tensor for node in inner.values() for tensor in node.inputs)]
    loop = Loop(
        name,
        "Enter",
        inputs=(*(merge.inputs[0] for merge in merges), *dict.fromkeys(t for t in read if t.node not in members)),
        controls=tuple(control for node in members.values() for control in node.controls if control not in members),
        position=exits[0].position,
        test=body(tests),
        body=body(following),
    )
    outside: list[GraphNode] = [loop]
    for node in exits:
        source = original(inner, node.inputs[0]).node if node.inputs else None
        if source is None or source not in state:
            raise node.error("it must read a variable of its loop, through a Switch")
        outside.append(node.forwarding(Tensor(name, state[source])))
    return outside
