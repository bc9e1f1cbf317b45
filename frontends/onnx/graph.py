"""Prunes and orders the nodes of a graph or function, and checks how they connect."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import attrs

from irc.formats.onnx.schema import AttributeType
from irc.frontends.onnx.storage import Proto
from irc.ir import ModelError


@attrs.frozen(eq=False)
class Step:
    """A node, with its graph attributes sorted, and copies of the fields that protobuf is slow to hand over."""

    node: Proto
    name: str
    domain: str
    op: str
    """The op type, after its domain unless that is the default one."""
    inputs: Sequence[str]
    outputs: Sequence[str]
    subgraphs: Mapping[str, SortedGraph]
    reads: Sequence[str]
    """Inputs, and what the subgraphs capture."""


@attrs.frozen(eq=False)
class SortedGraph:
    """The steps that compute `outputs` from `inputs`, in topological order."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    steps: Sequence[Step]
    initializers: Mapping[str, Proto]
    wanted: Collection[str]
    """The outputs of steps that are read or returned."""
    captures: Sequence[str]
    """The names that the graph reads but does not define."""
    declared: Mapping[str, Proto]
    """The TypeProtos that the file claims."""

    def read_outputs(self, step: Step) -> list[str]:
        """The step's outputs, with "" for those that nothing reads or that a cut replaces."""
        return [name if name in self.wanted else "" for name in step.outputs]


def domain_name(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def initializers_of(graph: Proto) -> dict[str, Proto]:
    named = [(tensor.name, tensor) for tensor in graph.initializer]
    named += [(sparse.values.name, sparse) for sparse in graph.sparse_initializer]
    check_distinct((name for name, _ in named), "initializers")
    return dict(named)


def check_distinct(names: Iterable[str], what: str) -> None:
    seen: set[str] = set()
    for name in names:
        if not isinstance(name, str):  # protobuf hands over what it cannot decode
            raise ModelError(f"the name {name!r} is not UTF-8; the file is damaged")
        if name in seen:
            raise ModelError(f"two {what} are named {name!r}; each needs a name of its own")
        seen.add(name)


def sort_graph(graph: Proto, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> SortedGraph:
    """A GraphProto, whole or cut at other tensors."""
    initializers, own_inputs = initializers_of(graph), [info.name for info in graph.input]
    check_distinct(own_inputs, "inputs")
    producers = _producers(graph.node, {*own_inputs, *initializers}, "tensors")
    if inputs is None:
        inputs = [name for name in own_inputs if name not in initializers]
    if outputs is None:
        outputs = [info.name for info in graph.output]
    return _sort(graph.node, producers, inputs, outputs, initializers, [*graph.value_info, *graph.output, *graph.input])


def sort_function(function: Proto, outputs: Sequence[str]) -> SortedGraph:
    producers = _producers(function.node, function.input, f"tensors of function {function.name!r}")
    return _sort(function.node, producers, list(function.input), outputs, {}, function.value_info)


def produced(nodes: Iterable[Proto]) -> list[str]:
    return [name for node in nodes for name in node.output[:] if name]


def all_nodes(nodes: Iterable[Proto]) -> list[Proto]:
    """The nodes, and those of their subgraphs."""
    found = list(nodes)
    for node in found:
        found += [inner for attribute in node.attribute[:] if attribute.HasField("g") for inner in attribute.g.node]
    return found


def _producers(nodes: Iterable[Proto], other_names: Iterable[str], what: str) -> dict[str, int]:
    """For each tensor that a node gives, the node's position."""
    positions = [(name, index) for index, node in enumerate(nodes) for name in node.output[:] if name]
    check_distinct([*other_names, *(name for name, _ in positions)], what)
    return dict(positions)


def _sort(
    nodes: Sequence[Proto],
    producers: Mapping[str, int],
    inputs: Sequence[str],
    outputs: Sequence[str],
    initializers: Mapping[str, Proto],
    infos: Iterable[Proto],
) -> SortedGraph:
    given = set(inputs)
    producers = {name: index for name, index in producers.items() if name not in given}
    steps: dict[int, Step] = {}
    read = dict.fromkeys(outputs)
    pending = list(outputs)
    while pending:
        index = producers.get(pending.pop())
        if index is not None and index not in steps:
            steps[index] = _step(nodes[index])
            read.update(dict.fromkeys(steps[index].reads))
            pending += steps[index].reads
    outer = [name for name in read if name not in given and name not in producers]
    return SortedGraph(
        inputs,
        outputs,
        _in_order(steps, producers),
        {name: initializers[name] for name in outer if name in initializers},
        read.keys() & producers.keys(),
        [name for name in outer if name not in initializers],
        {info.name: info.type for info in infos},
    )


def _step(node: Proto) -> Step:
    inputs, outputs, domain = node.input[:], node.output[:], domain_name(node.domain)
    subgraphs, reads = {}, list(filter(None, inputs))
    for item in node.attribute[:]:
        if item.type == AttributeType.GRAPH and not item.ref_attr_name:
            subgraphs[item.name] = sort_graph(item.g)
            reads += subgraphs[item.name].captures
    name = node.name or next(filter(None, outputs), node.op_type)
    op = f"{domain}.{node.op_type}" if domain else node.op_type
    return Step(node, str(name), domain, str(op), inputs, outputs, subgraphs, reads)


def _in_order(steps: Mapping[int, Step], producers: Mapping[str, int]) -> list[Step]:
    """The file's order, except that a producer listed too late moves up."""
    done: dict[int, Step] = {}
    entered: set[int] = set()
    stack = [(index, False) for index in sorted(steps, reverse=True)]
    while stack:
        index, ready = stack.pop()
        if ready:
            done[index] = steps[index]
        elif index not in done:
            if index in entered:
                raise ModelError(f"the graph has a cycle through node {steps[index].name!r}")
            entered.add(index)
            stack.append((index, True))
            stack += [(producers[name], False) for name in steps[index].reads if name in producers]
    return list(done.values())
